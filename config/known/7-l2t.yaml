# Yamaguchi, Mi and Aletras (2026), arXiv:2601.03448: their 500M model, in the Disjoint scenario.
# In pilots/l2t.yaml, a model of this size learns to copy from its input where examples are about
# ten words long and attend within themselves. The default format cuts raw text as short, so
# `gain-from-format` includes the effect of a longer context. This study has not been run.
study: l2t
description: >-
  Yamaguchi et al. (2026) find that a model scores higher on BLiMP if language-learning tasks
  replace half of its raw text.

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
examples: {chunk_tokens: 16}
train: {tokens: 5M, sequence_length: 64, batch_size: 16, attention: within}
data_seed: 0
seeds: {auto: 8}

baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
  # In the paper's format, raw text runs on from row to row, and is not cut into chunks as tasks are.
  paper-raw:
    <<: &format
      train: {packing: run_on, count_padding: true}
      examples: {line_breaks: false}
      mix_unit: documents
    mix: {raw: 1}
  paper-l2t: {<<: *format, mix: {raw: 0.5, l2t: 0.5}}
controls: {scrambled: 3, twin: 3}
evaluate:
  blimp: {dataset: blimp, limit: 100}  # scored bare, as in the paper, and also in context

statistics:
  arms: l2t
  contrasts:
    paper-format: {weights: {paper-l2t: 1, paper-raw: -1}}
    gain-from-format: {weights: {paper-l2t: 1, paper-raw: -1, l2t: -1, raw: 1}}
  predictions:
    - {question: paper-format, expect: higher, published: &gain 80.2 against 78.6}
    - {question: l2t, expect: higher, published: *gain}
