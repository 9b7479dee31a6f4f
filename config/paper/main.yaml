# After Yamaguchi, Mi and Aletras (2026). Run `l2tlab plan` on it first: this takes GPU-months.
study: paper-main
description: Raw text against L2T, at two sizes and in two scenarios.

corpus:
  dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  citation: "Ben Allal et al. (2024). SmolLM-Corpus, fineweb-edu-dedup. Licence: ODC-By."
  max_bytes: 560GB
  shards: 200
  held_out: 0.0025
  deduplicate: true
  first_rows: true
  utterances: false
tokenizer:
  pretrained: mistralai/Mistral-7B-Instruct-v0.3  # gated: run `hf auth login` first
train:
  tokens: 104_857_600_000  # 200,000 steps
  sequence_length: 2048
  batch_size: 256
  learning_rate: 3e-4
  warmup: 0.01
  precision: bf16
  checkpoints: 20
  packing: run_on
  count_padding: true
resources: {gpus: 4, activation_checkpointing: true}
seeds: [42]  # as published; a verdict needs more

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
    vary: &conditions {model.preset: [500m, 1b], scenario: [disjoint, shared]}
    arm: {mix: {raw: 1}}
  l2t:
    vary: *conditions
    arm: {mix: {raw: 0.5, l2t: 0.5}}
published:
  raw-500m-disjoint: raw-500m-disjoint
  l2t-500m-disjoint: l2t-500m-disjoint
  raw-500m-shared: raw-500m-shared
  l2t-500m-shared: l2t-500m-shared
  raw-1b-disjoint: raw-1b-disjoint
  l2t-1b-disjoint: l2t-1b-disjoint
  raw-1b-shared: raw-1b-shared
  l2t-1b-shared: l2t-1b-shared
evaluate:
  blimp: {dataset: blimp}
benchmarks:  # needs the extra `harness`
  general: {suite: l2t}
