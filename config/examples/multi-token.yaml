# Multi-token prediction (Gloeckle et al. 2024): further heads predict the tokens after the next.
# The heads are dropped when a model is saved, so every arm is scored as a plain language model.
study: multi-token
description: Does predicting further ahead help a small model?
corpus: {name: childrens_books}
tokenizer:
  train: {vocab_size: 4096}
train:
  tokens: 2M
  checkpoints: 4
  checkpoint_spacing: log
seeds: [0, 1, 2]
baseline: next_token
arms:
  next_token: {mix: {raw: 1}}
  two_ahead: {mix: {raw: 1}, losses: {multi_token: 0.3}}  # 0.3 is the weight of the loss
  four_ahead: {mix: {raw: 1}, losses: {multi_token: {weight: 0.3, ahead: 4}}}
evaluate:
  zorro: {dataset: zorro, limit: 500, convention: context}
