# The step after the demo: real text and real minimal pairs, at a size for a laptop.
# docs/measurements.md says how the recipe, the endpoint and the number of seeds were chosen.
study: small
description: Raw text against L2T on children's books, scored on Zorro.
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
seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
controls: [scrambled, twin]
only:  # the controls get three seeds each, to save time
  raw: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
  l2t: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
  scrambled: [10, 11, 12]
  twin: [1000010, 1000011, 1000012]
evaluate:
  zorro: {dataset: zorro, limit: 500, convention: context, checkpoints: final}
statistics:
  endpoints:  # the phenomena that carried a signal in small-pilot.yaml
    - evaluation: zorro
      name: agreement_and_islands
      subsets: [agreement_determiner_noun, agreement_subject_verb, island-effects]
