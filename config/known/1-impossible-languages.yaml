# Kallini, Papadimitriou, Futrell, Mahowald and Potts (2024), arXiv:2401.06416.
# Their perplexities are read off a plot. They shuffle tokens, and this study shuffles words.
study: impossible-languages
description: >-
  Kallini et al. (2024) find that a language is the harder to learn, the further its word order is
  from that of English.

corpus: {name: childrens_books, spelling: plain, max_bytes: 5MB, held_out: 3%, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 2}}
train: {tokens: 600k, packing: run_on}  # a shuffled text has no sentences to cut it at
data_seed: 0
seeds: auto

transforms:
  within_3: {function: shuffle_words, window: 3, fixed: true}
  within_10: {function: shuffle_words, window: 10, fixed: true}
  one_order: {function: shuffle_words, fixed: true}
transform_held_out: true

baseline: english
arms:
  english: {mix: {raw: 1}}
  local-3: {mix: {raw: 1}, corpus: {transforms: within_3}}
  local-10: {mix: {raw: 1}, corpus: {transforms: within_10}}
  fixed: {mix: {raw: 1}, corpus: {transforms: one_order}}
  random: {mix: {raw: 1}, corpus: {transforms: shuffle_words}}
controls: {scrambled: 3, twin: 3}

statistics:
  endpoints: held_out
  arms: local-3
  contrasts:  # each language against the one before it
    local-10-vs-3: {weights: {local-10: 1, local-3: -1}}
    fixed-vs-local-10: {weights: {fixed: 1, local-10: -1}}
    random-vs-fixed: {weights: {random: 1, fixed: -1}}
  predictions:
    - {question: local-3, expect: higher, published: perplexity 85 against 55}
    - {question: local-10-vs-3, expect: higher, published: 200 against 85}
    - {question: fixed-vs-local-10, expect: higher, published: 330 to 450 against 200}
    - {question: random-vs-fixed, expect: higher, published: 530 against 330 to 450}
