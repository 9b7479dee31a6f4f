# Is the recipe's learning rate as good as any from a quarter to four times it?
study: recipe-tiny-1m
description: The recipe's learning rate against others, for tiny on 1M tokens.
corpus: {name: childrens_books}
tokenizer:
  train: {vocab_size: 4096}
model: {preset: tiny}
train: {tokens: 1M}
baseline: recipe
arms:
  recipe: {mix: {raw: 1}}  # its rate is 0.01
grids:
  rate:
    vary: {train.learning_rate: [0.005, 0.02, 0.0025, 0.04]}
    arm: {mix: {raw: 1}, train: {optimizer: muon}}
