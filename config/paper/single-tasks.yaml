# After Yamaguchi, Mi and Aletras (2026). Run `l2tlab plan` on it first: this takes GPU-months.
study: paper-single-tasks
description: Each of the 14 tasks alone, against raw text and the mixture.

corpus:
  dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  citation: "Ben Allal et al. (2024). SmolLM-Corpus, fineweb-edu-dedup. Licence: ODC-By."
  max_bytes: 150GB
  shards: 60
  held_out: 0.0025
  deduplicate: true
  first_rows: true
  utterances: false
tokenizer:
  pretrained: mistralai/Mistral-7B-Instruct-v0.3  # gated: run `hf auth login` first
model: {preset: 500m}
train:
  tokens: 26_214_400_000            # 50,000 steps,
  schedule_tokens: 104_857_600_000  # on the schedule of 200,000
  sequence_length: 2048
  batch_size: 256
  learning_rate: 3e-4
  warmup: 0.01
  precision: bf16
  checkpoints: 10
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
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
grids:
  only:
    vary: {task: all}
    arm: {mix: {l2t: 1}}
evaluate:
  blimp: {dataset: blimp}
