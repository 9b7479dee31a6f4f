# Each task that ../7-l2t.yaml learns, alone against raw text. As in the paper's ablation, these
# arms read no raw text, and train for less long than the main study's.
study: l2t-second-look

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048, corpus_of: raw}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
train: {tokens: 1M, sequence_length: 128}
data_seed: 0
seeds: [0, 1, 2]

baseline: raw
arms:
  copying:
    mix: {typo: 1}
    objectives: {typo: {rate: 0.001}}
    corpus: {transforms: [shuffle_words]}
    examples: {chunk_tokens: 32}
    train: {tokens: 250k, attention: within, loss: answer}
  raw: {start_from: copying, mix: {raw: 1}}
grids:
  alone:
    vary: {task: [typo, last, masked_word, random, shuffle, deletion, reordering]}
    arm: {start_from: copying, mix: {l2t: 1}}
evaluate:
  blimp: {dataset: blimp, limit: 200}

statistics:
  arms: alone
  endpoints: blimp/morphology
