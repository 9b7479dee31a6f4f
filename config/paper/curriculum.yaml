# Not in the paper, whose authors left curricula as future work. Its scale and method are theirs.
study: paper-curriculum
description: L2T early, late or fading, against a constant mix.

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
  blimp: {dataset: blimp}
