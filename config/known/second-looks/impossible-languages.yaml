# In ../1-impossible-languages.yaml, a fixed shuffle is no easier than a random one. To use a fixed
# order, a model must know where a sentence begins, and shuffling hides that in running text. Here
# each sentence is short and follows the start token. The speech may not be used commercially.
study: impossible-languages-second-look

corpus: {name: speech_sample, spelling: plain, held_out: 5%}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 2}}
train: {tokens: 300k, packing: run_on}
data_seed: 0
seeds: auto

transforms:
  one_order: {function: shuffle_words, fixed: true}
transform_held_out: true

baseline: fixed
arms:
  fixed: {mix: {raw: 1}, corpus: {transforms: one_order}}
  random: {mix: {raw: 1}, corpus: {transforms: shuffle_words}}

statistics:
  predictions:
    - {question: random, expect: higher, published: perplexity 530 against 330 to 450}
