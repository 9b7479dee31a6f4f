# The twin of ../main.yaml, which differs from it in scale alone.
study: laptop-main
description: Raw text against L2T, at two sizes and in two scenarios.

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

mix_unit: documents
baseline: raw  # each L2T arm meets the raw arm of its own size and scenario
grids:
  raw:
    vary: &conditions {model.preset: [tiny, small], scenario: [disjoint, shared]}
    arm: {mix: {raw: 1}}
  l2t:
    vary: *conditions
    arm: {mix: {raw: 0.5, l2t: 0.5}}
published:
  raw-tiny-disjoint: raw-500m-disjoint
  l2t-tiny-disjoint: l2t-500m-disjoint
  raw-tiny-shared: raw-500m-shared
  l2t-tiny-shared: l2t-500m-shared
  raw-small-disjoint: raw-1b-disjoint
  l2t-small-disjoint: l2t-1b-disjoint
  raw-small-shared: raw-1b-shared
  l2t-small-shared: l2t-1b-shared
evaluate:
  blimp: {dataset: blimp, limit: 50}
