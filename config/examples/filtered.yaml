# Filtered corpus training (Patil et al. 2024): is a construction learnt without examples of it?
# Paths are relative to the working directory, so run this from its own folder.
study: filtered
description: Agreement of determiner and noun, with the sentences that show it filtered out.
corpus: {name: childrens_books}
transforms:
  no_determiners: {file: no_determiners.py}
tokenizer:
  train: {vocab_size: 4096}
train:
  tokens: 2M  # for both arms, although the filter leaves less text
seeds: [31, 32, 33, 34, 35]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  filtered: {mix: {raw: 1}, corpus: {transforms: [no_determiners]}}
evaluate:
  zorro: {dataset: zorro, limit: 500, convention: context}
statistics:
  # This paradigm stood furthest above its floor in small-pilot.yaml, which has other seeds.
  endpoints: [zorro/agreement_determiner_noun-across_1_adjective]
