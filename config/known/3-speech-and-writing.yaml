# Padovani, Jumelet, Matusevych and Bisazza (2025), arXiv:2505.23689.
# The corpora are their two validation sets, with about a tenth of the words that they train on.
# The speech comes from CHILDES, and may not be used commercially.
study: speech-and-writing
description: >-
  Padovani et al. (2025) find that child-directed speech teaches questions and imperatives better
  than Wikipedia does, and agreement across a phrase less well.

corpus: {name: speech_sample, spelling: plain}
tokenizer: {train: {vocab_size: 2048}}  # each arm learns its own
model: {preset: tiny-deep, config: {num_hidden_layers: 2}}
train: {tokens: 1.2M}
seeds: {auto: 8}

baseline: speech
arms:
  speech: {mix: {raw: 1}}
  wikipedia: {mix: {raw: 1}, corpus: {name: wikipedia_sample}, train: {match: tokens}}
controls: {scrambled: 6, twin: 3}
evaluate:
  zorro: {dataset: zorro, limit: 300}

statistics:
  endpoints:
    - &attractor zorro/local_attractor
    - &argument zorro/argument_structure-dropped_argument
    - &polarity zorro/npi_licensing-matrix_question
    - &phrase zorro/agreement_subject_verb-across_prepositional_phrase
  predictions:
    - {question: wikipedia, endpoint: *attractor, expect: lower, published: 31 against 91}
    - {question: wikipedia, endpoint: *argument, expect: lower, published: 43 against 86}
    - {question: wikipedia, endpoint: *polarity, expect: lower, published: 8 against 65}
    - {question: wikipedia, endpoint: *phrase, expect: higher, published: 83 against 55}
