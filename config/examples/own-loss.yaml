# Two losses of your own: one weights the tokens, and one has a head with parameters.
# Paths are relative to the working directory, so run this from its own folder.
study: own-loss
description: A focal loss, and a head that recalls the previous token.
corpus: {name: childrens_books}
losses:
  focal: {file: own_loss.py, gamma: 1}
  look_back: {file: own_loss.py}
tokenizer:
  train: {vocab_size: 4096}
train:
  tokens: 2M
seeds: [0, 1, 2]
baseline: plain
arms:
  plain: {mix: {raw: 1}}
  focal: {mix: {raw: 1}, losses: {focal: 1, cross_entropy: 0}}  # in place of the usual loss
  look_back: {mix: {raw: 1}, losses: {look_back: 0.2}}  # beside it
evaluate:
  zorro: {dataset: zorro, limit: 500, convention: context}
