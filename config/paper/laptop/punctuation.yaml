# The twin of ../punctuation.yaml: a smaller model, little text, and two fine-tunings with a head.
# ../../seven-tasks.yaml has every task at this scale.
study: laptop-punctuation
description: Does punctuation restoration, as continued training, help T5 with structure?

corpus:
  dataset: {name: wikimedia/wikipedia, config: 20231101.en}
  citation: "Wikipedia contributors. Licence: CC BY-SA 3.0."
  max_bytes: 3MB
  held_out: 0.03
  deduplicate: true
  first_rows: true
  utterances: false
model: {pretrained: google-t5/t5-small}
examples: {chunk_tokens: 48}
train:
  tokens: 24k
  sequence_length: 256
  batch_size: 2
  learning_rate: 3e-4
  warmup: 0
  decay: linear
  weight_decay: 0
  clip: 0.5
  max_passes: 100
  packing: run_on
  count_padding: true
restoration: {examples: 40}
resources: {threads: 1}
data_seed: 0
seeds: [0, 1, 2]

baseline: t5
arms:
  t5: {}
  punctuation: {mix: {punctuation: 1}}
  span_corruption: {mix: {span_corruption: 1}}

finetune:
  ner-head:
    task: ner
    mode: discriminative
    epochs: 1
    batch_size: 8
    learning_rate: 1e-3
    train: {name: "uner_ewt:dev", limit: 900}
    test:
      ewt: {name: uner_ewt, limit: 250}
      pud: {name: uner_pud, limit: 100}
  sbd-head:
    task: sbd
    mode: discriminative
    epochs: 1
    batch_size: 2
    learning_rate: 1e-3
    train: {name: ud_ewt, limit: 200}
    test:
      ewt: {name: ud_ewt, limit: 80}
      gum: {name: ud_gum, limit: 50}
