# ../5-distributional-hypothesis.yaml at the published scale. It has not been run.
# config/paper/distributional.yaml has the same sizes, and also the authors' optimiser and arms.
study: distributional-hypothesis-published
description: >-
  Chiang and Yogatama (2023) find that a task is learnt from fewer examples, which use two
  vocabularies, if synonyms shared their contexts in pre-training.

corpus:
  pseudo: {synsets: 1000, sequences: 100k, length: 255, task_length: 100, set_size: 12}
  held_out: 0
model: {preset: encoder-base, config: {num_hidden_layers: 6}}
train: {tokens: 760M, sequence_length: 256, batch_size: 128, learning_rate: 5e-5, warmup: 0.1, decay: linear, max_passes: 15}
seeds: auto

baseline: without
arms:
  with: {mix: {mlm: 1}}
  without: {mix: {mlm: 1}, corpus: {pseudo: {property: false}}}
controls: {twin: 3}

finetune:
  one-domain:
    <<: &recipe {task: classification, mode: discriminative, updates: 30k, learning_rate: 5e-5}
    train: {pseudo: a-d1}
    test: {a-d1: {pseudo: a-d1}, a-d2: {pseudo: a-d2}}
  mixed:
    <<: *recipe
    sizes: [10k, 30k, 100k]
    train: {pseudo: {a-d1: 50, b-d2: 50}}
    test: {a-d1: {pseudo: a-d1}, b-d2: {pseudo: b-d2}}

statistics:
  endpoints: {evaluation: mixed, name: trained-cells, subsets: [a-d1, b-d2]}
  predictions:
    - {question: with, expect: higher, published: better sample efficiency}
