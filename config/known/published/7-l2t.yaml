# ../7-l2t.yaml at the published scale. It has not been run.
# As in the paper, the models do not first learn to copy.
# config/paper/main.yaml follows the authors in every detail that is known, and decides on all of BLiMP.
study: l2t-published
description: >-
  Yamaguchi et al. (2026) find that a model scores higher on BLiMP if language-learning tasks
  replace half of its raw text.

corpus:
  dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  citation: "Ben Allal et al. (2024). SmolLM-Corpus, fineweb-edu-dedup. Licence: ODC-By."
  max_bytes: 560GB
  shards: 200
  held_out: 0.0025
tokenizer: {pretrained: mistralai/Mistral-7B-Instruct-v0.3}  # gated: run `hf auth login` first
model: {preset: 500m}
train: {tokens: 105B, sequence_length: 2048, batch_size: 256, learning_rate: 3e-4, warmup: 0.01}
resources: {gpus: 4, activation_checkpointing: true}
data_seed: 0
seeds: auto

baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
  # In the paper's format, raw text runs on from row to row, and is not cut into chunks as tasks are.
  paper-raw:
    <<: &format
      train: {packing: run_on, count_padding: true}
      examples: {line_breaks: false}
      mix_unit: documents
    mix: {raw: 1}
  paper-l2t: {<<: *format, mix: {raw: 0.5, l2t: 0.5}}
controls: {scrambled: 4, twin: 3}
evaluate:
  blimp: {dataset: blimp}  # scored bare, as in the paper, and also in context

statistics:
  arms: l2t
  endpoints: blimp/morphology
  contrasts:
    paper-format: {weights: {paper-l2t: 1, paper-raw: -1}}
    gain-from-format: {weights: {paper-l2t: 1, paper-raw: -1, l2t: -1, raw: 1}}
  predictions:
    - {question: paper-format, expect: higher, published: &gain 91.6 against 90.7}
    - {question: l2t, expect: higher, published: *gain}
