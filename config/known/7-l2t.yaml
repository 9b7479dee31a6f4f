# Yamaguchi, Mi and Aletras (2026), arXiv:2601.03448: their 500M model, in the Disjoint scenario.
# In pilots/l2t-floor.yaml, morphology is the only field of BLiMP on which a model of this size
# beats the floor. The published figures for it are the means over its 18 paradigms.
study: l2t
description: >-
  Yamaguchi et al. (2026) find that a model scores higher on BLiMP if language-learning tasks
  replace half of its raw text.

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048, corpus_of: raw}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
train: {tokens: 3M, sequence_length: 128}
data_seed: 0
seeds: {auto: 8}

baseline: raw
arms:
  # A model this small learns no task until it can copy from its input (pilots/l2t.yaml).
  # Every arm therefore starts from one that has copied shuffled words, which teach no grammar.
  copying:
    mix: {typo: 1}
    objectives: {typo: {rate: 0.001}}
    corpus: {transforms: [shuffle_words]}
    examples: {chunk_tokens: 32}
    train: {tokens: 250k, attention: within, loss: answer}
  raw: {start_from: copying, mix: {raw: 1}}
  l2t: {start_from: copying, mix: {raw: 0.5, l2t: 0.5}}
  # In the paper's format, raw text runs on from row to row, and is not cut into chunks as tasks are.
  paper-raw:
    <<: &format
      start_from: copying
      train: {packing: run_on, count_padding: true}
      examples: {line_breaks: false}
      mix_unit: documents
    mix: {raw: 1}
  paper-l2t: {<<: *format, mix: {raw: 0.5, l2t: 0.5}}
controls: {scrambled: 4, twin: 3}
evaluate:
  blimp: {dataset: blimp, limit: 300}  # scored bare, as in the paper, and also in context

statistics:
  arms: l2t
  endpoints: blimp/morphology
  contrasts:
    paper-format: {weights: {paper-l2t: 1, paper-raw: -1}}
    gain-from-format: {weights: {paper-l2t: 1, paper-raw: -1, l2t: -1, raw: 1}}
  predictions:
    - {question: paper-format, expect: higher, published: &gain 91.6 against 90.7}
    - {question: l2t, expect: higher, published: *gain}
