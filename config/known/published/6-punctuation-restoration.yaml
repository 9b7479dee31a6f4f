# ../6-punctuation-restoration.yaml at the published scale. It has not been run.
# config/paper/punctuation.yaml has the same sizes, and also the authors' optimiser and seven tasks.
study: punctuation-restoration-published
description: >-
  Min et al. (2025) find that T5 does structure tasks better, in and out of distribution, after it
  has learnt to restore punctuation.

corpus:
  dataset: {name: wikimedia/wikipedia, config: 20231101.en}
  citation: "Wikipedia contributors. Licence: CC BY-SA 3.0."
  max_bytes: 420MB
model: {pretrained: google-t5/t5-base}
examples: {chunk_tokens: 200}
train: {tokens: 7.5B, sequence_length: 1024, batch_size: 256, learning_rate: 3e-4, decay: linear, max_passes: 100}
data_seed: 0
seeds: auto

baseline: span-corruption
arms:
  span-corruption: {mix: {span_corruption: 1}}
  punctuation: {mix: {punctuation: 1}}
controls: {twin: 3}

finetune:
  pos:
    <<: &recipe {epochs: 10, batch_size: 32, beams: 4}
    task: pos
    train: ud_ewt
    test: {ewt: ud_ewt, pud: ud_pud}
  ner:
    <<: *recipe
    task: ner
    train: "uner_ewt:dev"
    test: {ewt: uner_ewt, pud: uner_pud}

statistics:
  margin: 2%  # the paper reports gains of at least this much in 16 of its 18 experiments
  predictions:
    - {question: punctuation, endpoint: pos/ewt, expect: higher, published: &gain mostly +2 or more}
    - {question: punctuation, endpoint: pos/pud, expect: higher, published: *gain}
    - {question: punctuation, endpoint: ner/ewt, expect: higher, published: *gain}
    - {question: punctuation, endpoint: ner/pud, expect: higher, published: *gain}
