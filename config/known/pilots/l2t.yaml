# For ../7-l2t.yaml: what does a small model need in order to learn the tasks? No grammar is scored.
study: l2t-pilot

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048, corpus_of: from-scratch}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
train: {tokens: 3M, sequence_length: 128, checkpoints: 6}
task_learning: {checkpoints: all}
data_seed: 100
seeds: [100]

arms:
  from-scratch: {mix: &half {raw: 0.5, l2t: 0.5}}
  copying:
    mix: {typo: 1}
    objectives: {typo: {rate: 0.001}}
    corpus: {transforms: [shuffle_words]}
    examples: {chunk_tokens: 32}
    train: {tokens: 250k, attention: within, loss: answer}
  after-copying: {start_from: copying, mix: *half}
