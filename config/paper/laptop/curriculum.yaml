# The twin of ../curriculum.yaml, which differs from it in scale alone.
study: laptop-curriculum
description: L2T early, late or fading, against a constant mix.

corpus:
  dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  citation: "Ben Allal et al. (2024). SmolLM-Corpus, fineweb-edu-dedup. Licence: ODC-By."
  max_bytes: 16MB
  held_out_bytes: 50kB
  deduplicate: true
  first_rows: true
  utterances: false
tokenizer:
  train: {vocab_size: 2048}
model: {preset: tiny}
train:
  tokens: 1.6M
  sequence_length: 256
  batch_size: 8
  learning_rate: 3e-3
  warmup: 0.01
  checkpoints: 4
  packing: run_on
  count_padding: true
seeds: [0, 1, 2]

# The authors' choices, where l2tlab's defaults differ.
# docs/reference/published-studies.md lists what remains.
scenario: halves
data_seed: 0
statistics: {seen_items: keep}
examples: {line_breaks: false}
objectives:
  char_count: {spaces: true}
  deletion: {answer: both}
  typo: {digits: true}
  masked_word: {digits: true}
  random: {digits: true}
  shuffle: {digits: true}

baseline: raw
arms:
  raw: {mix: {raw: 1}}
  # Each of these sees half raw text and half L2T. They differ in when.
  constant: {mix: {raw: 0.5, l2t: 0.5}}
  early:
    curriculum: [{at: 0, mix: {l2t: 1}}, {at: 0.5, mix: {raw: 1}}]
  late:
    curriculum: [{at: 0, mix: {raw: 1}}, {at: 0.5, mix: {l2t: 1}}]
  fading:
    curriculum: [{at: 0, mix: {l2t: 1}}, {at: 1, mix: {raw: 1}}]
    transition: linear
evaluate:
  blimp: {dataset: blimp, limit: 50}
