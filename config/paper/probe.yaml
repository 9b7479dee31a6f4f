# The real-data probe of Chiang and Yogatama (2023). It needs the extras `probe` and
# `parser` with spaCy's en_core_web_sm. The paraphraser is the default: through German and back.
study: paper-probe
description: Where BERT treats two paraphrases alike, does its fine-tuned classifier?
arms:
  bert: {model: {pretrained: google-bert/bert-base-uncased}}
seeds: [0, 1, 2]

finetune:
  sst2:
    <<: &recipe {mode: discriminative, max_length: 128, batch_size: 8, learning_rate: 5e-5, warmup: 0}
    task: classification
    sizes: [6735, 20205, 33675, 67349]  # 10, 30, 50 and 100%
    train: {dataset: {name: nyu-mll/glue, config: sst2}}
    test: {validation: {dataset: {name: nyu-mll/glue, config: sst2, split: validation}}}
    probe: {parser: en_core_web_sm}
  mnli:
    <<: *recipe
    task: pair
    sizes: [39270, 117811, 196351, 392702]
    train: {dataset: {name: nyu-mll/multi_nli}}
    test:
      matched: {dataset: {name: nyu-mll/multi_nli, split: validation_matched}}
      mismatched: {dataset: {name: nyu-mll/multi_nli, split: validation_mismatched}}
    probe: {trees: data, limit: 20k}
