# For ../7-l2t.yaml: what does a small model need in order to learn the tasks? No grammar is scored.
study: l2t-pilot

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
task_learning: {examples: 24, checkpoints: all}
seeds: [100, 101, 102]
only: {long-3m: [100], short-5m: [100], short-4m: [101, 102]}

arms:
  long-3m:
    mix: &half {raw: 0.5, l2t: 0.5}
    train: {tokens: 3M, sequence_length: 128, checkpoints: 6}
  short-5m:
    mix: *half
    examples: {chunk_tokens: 16}
    train: {<<: &rows {sequence_length: 64, batch_size: 16, attention: within}, tokens: 5M, checkpoints: 10}
  short-4m:
    mix: *half
    examples: {chunk_tokens: 16}
    train: {<<: *rows, tokens: 4M, cooldown: 0.3, checkpoints: 8}
    data_seed: 100
