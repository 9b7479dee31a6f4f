# Web text and BLiMP, at a size for a laptop. It downloads 70 MB.
study: fineweb
description: Raw text against L2T, on a sample of FineWeb-Edu.
corpus:
  dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  citation: "Ben Allal et al. (2024). SmolLM-Corpus, fineweb-edu-dedup. Licence: ODC-By."
  max_bytes: 40MB
  shards: 4
tokenizer:
  train: {vocab_size: 4096}
model:
  preset: tiny  # with a GPU, try `small` and ten times the tokens and text
train:
  tokens: 6M
  checkpoints: 4
seeds: [0, 1, 2]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
evaluate:
  blimp: {dataset: blimp, limit: 200}
