# Does the difference last as models grow? Three sizes, at which each arm tunes its own rate.
study: ladder
description: Raw text against L2T on children's books, at three sizes.
corpus: {name: childrens_books}
tokenizer:
  train: {vocab_size: 4096}
model: {preset: tiny}
train:
  optimizer: muon  # a rate that stood alone would be AdamW's
tune:
  learning_rate: [5e-3, 1e-2, 2e-2, 4e-2]
ladder:
  - model: {config: {hidden_size: 32, intermediate_size: 128}}
    train: {tokens: 200k}
    tune: {learning_rate: [2e-2, 4e-2, 8e-2, 0.16]}  # a narrow model takes a higher rate
  - {model: {config: {hidden_size: 64, intermediate_size: 256}}, train: {tokens: 500k}}
  - {train: {tokens: 1.2M}}
resources: {gpus: 0}
seeds: [0, 1, 2]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
evaluate:
  zorro: {dataset: zorro, limit: 200, convention: context}
statistics:
  endpoints:  # as in small.yaml
    - evaluation: zorro
      name: agreement_and_islands
      subsets: [agreement_determiner_noun, agreement_subject_verb, island-effects]
