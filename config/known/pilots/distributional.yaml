# For ../5-distributional-hypothesis.yaml: are the synonyms found, is the rule learnt, and are the tests unseen?
study: distributional-pilot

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
seeds: [100]

arms:
  with: {mix: {mlm: 1}}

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
