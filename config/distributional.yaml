# The twin of paper/distributional.yaml, for two cores: a small language and a small encoder.
study: distributional
description: Do synonyms that share contexts explain what masked pre-training buys?

corpus:
  pseudo: {synsets: 64, sequences: 20k, length: 31, task_length: 16, set_size: 5}
  held_out: 0
  deduplicate: true
model:
  preset: encoder-tiny
  config:
    hidden_size: 64
    intermediate_size: 128
    num_attention_heads: 4
    hidden_dropout_prob: 0  # on a CPU, dropout takes as long as the rest of so small a model
    attention_probs_dropout_prob: 0
train:
  tokens: 2M
  sequence_length: 32
  batch_size: 64
  learning_rate: 3e-3
  warmup: 0.1
  decay: linear
  weight_decay: 0.001
  betas: [0.9, 0.98]
  epsilon: 1e-6
  max_passes: 15
resources: {gpus: 0, micro_batch: 64}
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
      sizes: [250, 1000, 4000]
      updates: 300
      learning_rate: 2e-3
      warmup: 0.1
      test:
        a-d1: {pseudo: a-d1, limit: 1000}
        b-d1: {pseudo: b-d1, limit: 1000}
        a-d2: {pseudo: a-d2, limit: 1000}
        b-d2: {pseudo: b-d2, limit: 1000}
    train: {pseudo: a-d1, limit: 4000}
    dev: {pseudo: a-d1, limit: 300}
  mostly-a:
    <<: *recipe
    train: {pseudo: {a-d1: 90, b-d2: 10}, limit: 4000}
    dev: {pseudo: {a-d1: 90, b-d2: 10}, limit: 300}
  half:
    <<: *recipe
    train: {pseudo: {a-d1: 50, b-d2: 50}, limit: 4000}
    dev: {pseudo: {a-d1: 50, b-d2: 50}, limit: 300}
