# The pilot that fixed the endpoint and the seeds of small.yaml. It has no L2T arm, and other seeds.
study: small-pilot
description: Which scores of Zorro carry a signal, for raw text from the children's books?
corpus: {name: childrens_books}
tokenizer:
  train: {vocab_size: 4096}
model: {preset: tiny}
train:
  tokens: 2M
  sequence_length: 256
  batch_size: 12
  packing: whole
  optimizer: muon
  learning_rate: 1e-2
  momentum: 0.8
  adamw_factor: 3
  betas: [0.8, 0.95]
  weight_decay: 0.02
  decay: wsd
  cooldown: 0.6
  checkpoints: 2
seeds: [101, 102, 103, 104]
arms:
  raw: {mix: {raw: 1}}
evaluate:
  zorro: {dataset: zorro, limit: 500, convention: context}
