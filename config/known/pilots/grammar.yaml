# For ../2-filtered-corpora.yaml: which scores stand clear of their floors?
study: grammar-pilot

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 3}}
train: {tokens: 1.5M}
seeds: [100, 101, 102]
arms:
  raw: {mix: {raw: 1}}
evaluate:
  zorro: {dataset: zorro, limit: 200}
  blimp: {dataset: blimp, limit: 150}
