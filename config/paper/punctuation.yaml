# Min, Lee, Lee and Lee (2025), with public sets in place of their licensed and private ones.
# docs/reference/published-studies.md lists the differences,
# and docs/reference/labelled-sets.md how to use your own files.
study: paper-punctuation
description: Does punctuation restoration, as continued training, help T5 with structure?

corpus:
  dataset: {name: wikimedia/wikipedia, config: 20231101.en}
  citation: "Wikipedia contributors. Licence: CC BY-SA 3.0."
  max_bytes: 420MB  # about 450,000 excerpts
  deduplicate: true
  first_rows: true
  utterances: false
model: {pretrained: google-t5/t5-base}
examples: {chunk_tokens: 200}  # about 150 words
train:
  tokens: 7.5B  # 40 passes over inputs and answers
  sequence_length: 1024
  batch_size: 256  # about 512 excerpts
  learning_rate: 3e-4
  warmup: 0
  decay: linear
  weight_decay: 0
  clip: 0.5
  max_passes: 100
  packing: run_on
  count_padding: true
restoration: {examples: 2000, beams: 4}
data_seed: 0
seeds: [0, 1, 2, 3, 4]

baseline: t5
arms:
  t5: {}
  punctuation: {mix: {punctuation: 1}}
  span_corruption: {mix: {span_corruption: 1}}  # the control: as many tokens and updates

finetune:
  ner:
    <<: &recipe {epochs: 10, batch_size: 32, warmup: 0, clip: 0.5, beams: 4, select: last}
    task: ner
    train: uner_ewt:dev
    test:
      ewt: uner_ewt
      pud: uner_pud
      wikigold: {name: wikigold, labels: {MISC: O}}
  oie:
    <<: *recipe
    task: oie
    train: oie2016_wiki
    test: {oie2016: oie2016_wiki, carb: carb}
  sbd:
    <<: *recipe
    task: sbd
    train: ud_ewt
    test: {ewt: ud_ewt, gum: ud_gum, pud: ud_pud}
  chunking:
    <<: *recipe
    epochs: 20
    task: chunking
    train: conll2000
    test: {wsj: conll2000}
  pos:
    <<: *recipe
    task: pos
    train: ud_ewt
    test: {ewt: ud_ewt, gum: ud_gum, pud: ud_pud}
  srl:
    <<: *recipe
    task: srl
    train: up_ewt:dev
    test: {ewt: up_ewt}
  re:
    <<: *recipe
    task: re
    train: semeval2010
    test: {semeval: semeval2010}
  ner-head:  # the stability experiment
    task: ner
    mode: discriminative
    epochs: 10
    batch_size: 128
    learning_rate: 3e-4
    warmup: 0
    decay: none
    repeats: 4
    train: wnut17
    dev: wnut17
    test: {wnut: wnut17}
  joint:
    <<: *recipe
    tasks:
      ner: {task: ner, train: "uner_ewt:dev", test: {ewt: uner_ewt}}
      oie: {task: oie, train: oie2016_wiki, test: {oie2016: oie2016_wiki}}
