# Chiang and Yogatama (2023), with the defaults of their code. ../distributional.yaml is its twin.
# For forms of several tokens, set `spelling` to `shared` or `separate`, and `max_length` to 320.
study: paper-distributional
description: Do synonyms that share contexts explain what masked pre-training buys?

corpus:
  pseudo: {synsets: 1000, sequences: 100k, length: 255, task_length: 100, set_size: 12}
  held_out: 0
  deduplicate: true
model:
  preset: encoder-base
  config: {num_hidden_layers: 6}
train:
  tokens: 760M  # just under 15 passes
  sequence_length: 256
  batch_size: 128
  learning_rate: 5e-5
  warmup: 0.1
  decay: linear
  weight_decay: 0.001
  betas: [0.9, 0.98]
  epsilon: 1e-6
  max_passes: 15
seeds: [0, 1, 2]

baseline: without
arms:
  with: {mix: {mlm: 1}}
  without: {mix: {mlm: 1}, corpus: {pseudo: {property: false}}}
  scratch: {weights: random}
  cbow: {weights: cbow}
  shuffled: {weights: shuffled, start_from: with}

finetune:
  only-a:
    <<: &recipe
      task: classification
      mode: discriminative
      sizes: [10k, 20k, 30k, 40k, 50k, 60k, 70k, 80k, 90k, 100k]
      updates: 30k
      learning_rate: 5e-5
      warmup: 0.1
      test: {a-d1: {pseudo: a-d1}, b-d1: {pseudo: b-d1}, a-d2: {pseudo: a-d2}, b-d2: {pseudo: b-d2}}
    train: {pseudo: a-d1}
    dev: {pseudo: a-d1}
  mostly-a:
    <<: *recipe
    train: {pseudo: {a-d1: 90, b-d2: 10}}
    dev: {pseudo: {a-d1: 90, b-d2: 10}}
  half:
    <<: *recipe
    train: {pseudo: {a-d1: 50, b-d2: 50}}
    dev: {pseudo: {a-d1: 50, b-d2: 50}}
