# Is the recipe's learning rate as good as any from a quarter to four times it?
study: recipe-small-2m
description: The recipe's learning rate against others, for small on 2M tokens.
corpus: {name: childrens_books}
tokenizer:
  train: {vocab_size: 4096}
model: {preset: small}
train: {tokens: 2M}
baseline: recipe
arms:
  recipe: {mix: {raw: 1}}  # its rate is 0.0033
grids:
  rate:
    vary: {train.learning_rate: [0.00165, 0.0066, 0.000825, 0.0132]}
    arm: {mix: {raw: 1}, train: {optimizer: muon}}
