# An evaluation of your own gets checkpoints, statistics, curves, MLflow and the report.
# Paths are relative to the working directory, so run this from its own folder.
study: own-evaluation
description: Does L2T make a model more surprised by a word that is out of place?
corpus: {name: childrens_books}
tokenizer:
  train: {vocab_size: 4096}
train:
  tokens: 2M
  checkpoints: [250k, 500k, 1M]  # the final model is always scored too
seeds: [0, 1, 2]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
evaluate:
  odd_word: {file: own_evaluation.py, better: higher}
