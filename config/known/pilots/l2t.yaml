# For ../7-l2t.yaml: what does a small model need in order to learn the tasks? No grammar is scored.
study: l2t-pilot

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
task_learning: {examples: 24, checkpoints: all}
seeds: [100]

arms:
  long-examples:
    mix: &half {raw: 0.5, l2t: 0.5}
    train: {tokens: 3M, sequence_length: 128, checkpoints: 6}
  short-examples:
    mix: *half
    examples: {chunk_tokens: 16}
    train: {tokens: 5M, sequence_length: 64, batch_size: 16, checkpoints: 10, attention: within}
