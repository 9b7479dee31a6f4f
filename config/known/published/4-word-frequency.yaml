# ../4-word-frequency.yaml at the published scale. It has not been run.
# It trains GPT-2 small on 100M words, and its sizes are not checked against the authors' code.
study: word-frequency-published
description: >-
  Chang and Bergen (2022) find that a model learns a word the sooner, the more frequent it is in
  the training text.

corpus: {name: babylm_100m, shards: 8, held_out_bytes: 2MB}
corpora:
  wikipedia:
    dataset: {name: wikimedia/wikipedia, config: 20231101.en}
    citation: "Wikipedia contributors. Licence: CC BY-SA 3.0."
    max_bytes: 550MB
    shards: 8
    held_out: 0
tokenizer: {train: {vocab_size: 30000, corpora: wikipedia}}
model: {architecture: gpt2}
train: {tokens: 2B, sequence_length: 128, checkpoints: 60, checkpoint_spacing: log, max_passes: 20}
seeds: auto

baseline: wikipedia
arms:
  books: {mix: {raw: 1}}
  wikipedia: {mix: {raw@wikipedia: 1}}
controls: {twin: 3}  # scrambled text keeps its frequencies, so it is no control here
word_learning: {occurrences: 8}

statistics:
  endpoints: word_learning
  predictions:
    - {question: books, expect: higher, published: frequent words come first}
