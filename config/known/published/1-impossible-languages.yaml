# ../1-impossible-languages.yaml at the published scale. It has not been run.
# It trains GPT-2 small on 100M words, and its sizes are not checked against the authors' code.
study: impossible-languages-published
description: >-
  Kallini et al. (2024) find that a language is the harder to learn, the further its word order is
  from that of English.

corpus: {name: babylm_100m, shards: 8}
tokenizer: {pretrained: openai-community/gpt2}
model: {architecture: gpt2}
train: {tokens: 1.57B, sequence_length: 1024, batch_size: 512, learning_rate: 6e-4, warmup: 0.1, packing: run_on, max_passes: 15}
data_seed: 0
seeds: auto

transforms:
  within_3: {function: shuffle_words, window: 3, fixed: true}
  within_10: {function: shuffle_words, window: 10, fixed: true}
  one_order: {function: shuffle_words, fixed: true}
transform_held_out: true

baseline: english
arms:
  english: {mix: {raw: 1}}
  local-3: {mix: {raw: 1}, corpus: {transforms: within_3}}
  local-10: {mix: {raw: 1}, corpus: {transforms: within_10}}
  fixed: {mix: {raw: 1}, corpus: {transforms: one_order}}
  random: {mix: {raw: 1}, corpus: {transforms: shuffle_words}}
controls: {scrambled: 3, twin: 3}

statistics:
  endpoints: held_out
  arms: local-3
  contrasts:  # each language against the one before it
    local-10-vs-3: {weights: {local-10: 1, local-3: -1}}
    fixed-vs-local-10: {weights: {fixed: 1, local-10: -1}}
    random-vs-fixed: {weights: {random: 1, fixed: -1}}
  predictions:
    - {question: local-3, expect: higher, published: perplexity 85 against 55}
    - {question: local-10-vs-3, expect: higher, published: 200 against 85}
    - {question: fixed-vs-local-10, expect: higher, published: 330 to 450 against 200}
    - {question: random-vs-fixed, expect: higher, published: 530 against 330 to 450}
