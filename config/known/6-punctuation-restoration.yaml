# Min, Lee, Lee and Lee (2025), arXiv:2402.08382. They compare with T5 as it is, and this study
# with T5 after as much training on span corruption. pilots/punctuation.yaml chose the two tasks.
study: punctuation-restoration
description: >-
  Min et al. (2025) find that T5 does structure tasks better, in and out of distribution, after it
  has learnt to restore punctuation.

corpus: {name: childrens_books, max_bytes: 2MB, held_out: 3%, held_out_bytes: 8kB}
model: {pretrained: google-t5/t5-small}
examples: {chunk_tokens: 48}
train: {tokens: 40k, sequence_length: 256, batch_size: 2, learning_rate: 3e-4, decay: linear}
resources: {threads: 1}
restoration: {examples: 30}
task_learning: {examples: 16}
seeds: {auto: 8}

baseline: span-corruption
arms:
  span-corruption: {mix: {span_corruption: 1}}
  punctuation: {mix: {punctuation: 1}}
controls: {twin: 3}  # a little scrambled text need not harm T5, so it is no control here

finetune:
  pos:
    <<: &head {mode: discriminative, epochs: 1, batch_size: 8, learning_rate: 1e-3}
    task: pos
    train: {name: ud_ewt, limit: 500}
    test: {ewt: {name: ud_ewt, limit: 300}, pud: {name: ud_pud, limit: 150}}
  ner:
    <<: *head
    task: ner
    train: {name: "uner_ewt:dev", limit: 800}
    test: {ewt: {name: uner_ewt, limit: 400}, pud: {name: uner_pud, limit: 200}}

statistics:
  margin: 2%  # the paper reports gains of at least this much in 16 of its 18 experiments
  predictions:
    - {question: punctuation, endpoint: pos/ewt, expect: higher, published: &gain mostly +2 or more}
    - {question: punctuation, endpoint: pos/pud, expect: higher, published: *gain}
    - {question: punctuation, endpoint: ner/ewt, expect: higher, published: *gain}
    - {question: punctuation, endpoint: ner/pud, expect: higher, published: *gain}
