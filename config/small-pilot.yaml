# The pilot that fixed the endpoint of small.yaml. It has no L2T arm, and other seeds.
study: small-pilot
description: Which scores of Zorro carry a signal, for raw text from the children's books?
corpus: {name: childrens_books, spelling: plain}
tokenizer:
  train: {vocab_size: 4096}
model: {preset: tiny-deep}
train: {tokens: 2M}
seeds: [101, 102, 103, 104]
arms:
  raw: {mix: {raw: 1}}
evaluate:
  zorro: {dataset: zorro, limit: 500}
