# For ../7-l2t.yaml: does raw text alone lift this model clear of BLiMP's floor? No arm learns L2T.
study: l2t-floor-pilot

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048, corpus_of: raw}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
train: {tokens: 3M, sequence_length: 128}
data_seed: 100
seeds: [100, 101]

arms:
  copying:
    mix: {typo: 1}
    objectives: {typo: {rate: 0.001}}
    corpus: {transforms: [shuffle_words]}
    examples: {chunk_tokens: 32}
    train: {tokens: 250k, attention: within, loss: answer}
  raw: {start_from: copying, mix: {raw: 1}}
evaluate:
  blimp: {dataset: blimp, limit: 100}
