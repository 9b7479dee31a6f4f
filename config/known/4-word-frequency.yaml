# Chang and Bergen (2022), arXiv:2110.02406.
# The score is the correlation between a word's frequency in the books and how early it is learnt.
# If frequency in the training text is the cause, it must fall for a model that reads other text.
study: word-frequency
description: >-
  Chang and Bergen (2022) find that a model learns a word the sooner, the more frequent it is in
  the training text.

corpus: {name: childrens_books, spelling: plain, max_bytes: 5MB, held_out: 3%, held_out_bytes: 60kB}
corpora:
  wikipedia: {name: wikipedia_sample, spelling: plain, held_out: 0}
tokenizer: {train: {vocab_size: 4096, corpora: wikipedia}}
model: {preset: tiny-deep, config: {num_hidden_layers: 2}}
train: {tokens: 500k, checkpoints: 10, checkpoint_spacing: log}
seeds: auto

baseline: wikipedia
arms:
  books: {mix: {raw: 1}}
  wikipedia: {mix: {raw@wikipedia: 1}}
controls: {twin: 3}  # scrambled text keeps its frequencies, so it is no control here
word_learning: {occurrences: 4}

statistics:
  endpoints: word_learning
  predictions:
    - {question: books, expect: higher, published: frequent words come first}
