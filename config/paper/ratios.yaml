# After Yamaguchi, Mi and Aletras (2026). Run `l2tlab plan` on it first: this takes GPU-months.
study: paper-ratios
description: The share of documents that become L2T examples.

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
model: {preset: 500m}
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
baseline: raw
arms:
  raw: {mix: {raw: 1}}
grids:
  l2t:
    vary: {task_share: [0.25, 0.5, 0.75, 1]}
published: {raw: raw-500m-disjoint, l2t-0.5: l2t-500m-disjoint}
evaluate:
  blimp: {dataset: blimp}
