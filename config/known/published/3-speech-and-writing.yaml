# ../3-speech-and-writing.yaml at the published scale. It has not been run.
# The authors' training sets are not pinned, so this takes about 4M words of BabyLM's CHILDES,
# which may not be used commercially, and as many of Wikipedia.
study: speech-and-writing-published
description: >-
  Padovani et al. (2025) find that child-directed speech teaches questions and imperatives better
  than Wikipedia does, and agreement across a phrase less well.

corpus:
  urls:
    url: https://huggingface.co/datasets/BabyLM-community/BabyLM-2026-Strict/resolve/9e57baaaa91ac3c638746be14d1d5fa6c789f4cf/childes.train.txt
    sha256: d6c0e39e2c283bfa5489cde80031a4fb9237ca8065a8301580df10e3b6843a98
  citation: "MacWhinney (2000). The CHILDES Project. Licence: CC BY-NC-SA 3.0."
  text_split: passage
  spelling: plain
  max_bytes: 25MB
tokenizer: {train: {vocab_size: 8192}}
model: {preset: small, config: {num_hidden_layers: 8}}
train: {tokens: 100M, max_passes: 25}
seeds: auto

baseline: speech
arms:
  speech: {mix: {raw: 1}}
  wikipedia:
    mix: {raw: 1}
    train: {match: tokens}
    corpus:
      dataset: {name: wikimedia/wikipedia, config: 20231101.en}
      citation: "Wikipedia contributors. Licence: CC BY-SA 3.0."
controls: {scrambled: 6, twin: 3}
evaluate:
  zorro: {dataset: zorro}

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
