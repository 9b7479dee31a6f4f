# The default study. It needs no network, and takes about a minute on two cores.
study: demo
description: Raw text against L2T, on a synthetic fragment of English.
corpus:
  grammar: {documents: 1500}
tokenizer:
  train: {vocab_size: 600}
model:
  preset: tiny
  config: {hidden_size: 64, intermediate_size: 192}
train:
  tokens: 130k
  checkpoints: 4
resources: {gpus: 0}
seeds: [0, 1, 2, 3]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
evaluate:
  grammar: {dataset: grammar, limit: 100, convention: context}
finetune:
  pos:
    task: pos
    mode: discriminative
    train: {name: grammar, limit: 30}
    test: {grammar: {name: grammar, limit: 200}}
    batch_size: 8
    learning_rate: 3e-3
