# Chiang and Yogatama (2023), arXiv:2310.16261, whose figures were not at hand.
# Their task has five patterns of three sets. This one is easier, so that a small model learns the
# rule, which the other domain of `one-domain` shows. Long sequences keep the test sets unseen.
study: distributional-hypothesis
description: >-
  Chiang and Yogatama (2023) find that a task is learnt from fewer examples, which use two
  vocabularies, if synonyms shared their contexts in pre-training.

corpus:
  pseudo:
    synsets: 256
    sequences: 20k
    length: 63
    task_length: 63
    patterns: 1
    pattern_length: 2
    set_size: 7
  held_out: 0
model:  # a BERT of this size does not find the synonyms, and local attention is what helps
  architecture: modernbert
  config:
    num_hidden_layers: 2
    hidden_size: 48
    intermediate_size: 96
    num_attention_heads: 2
    local_attention: 4
train: {tokens: 1M, sequence_length: 64, batch_size: 16, learning_rate: 5e-3, decay: linear}
seeds: auto

baseline: without
arms:
  with: {mix: {mlm: 1}}
  without: {mix: {mlm: 1}, corpus: {pseudo: {property: false}}}
controls: {twin: 3}

finetune:
  one-domain:
    <<: &recipe {task: classification, mode: discriminative, updates: 500, learning_rate: 2e-3}
    train: {pseudo: a-d1, limit: 8000}
    test: {a-d1: {pseudo: a-d1, limit: 1000}, a-d2: {pseudo: a-d2, limit: 1000}}
  mixed:
    <<: *recipe
    sizes: [500, 2000, 8000]
    train: {pseudo: {a-d1: 50, b-d2: 50}, limit: 8000}
    test: {a-d1: {pseudo: a-d1, limit: 1000}, b-d2: {pseudo: b-d2, limit: 1000}}

statistics:
  endpoints: {evaluation: mixed, name: trained-cells, subsets: [a-d1, b-d2]}
  predictions:
    - {question: with, expect: higher, published: better sample efficiency}
