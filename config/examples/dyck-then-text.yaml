# Pre-pre-training (Hu et al. 2025): does a model learn more from text after a formal language?
# Both arms train on equal tokens, so the brackets take the place of a tenth of the text.
study: dyck-then-text
description: Shuffled Dyck for the first tenth of training, against text alone.
corpus: {name: childrens_books}
corpora:
  brackets: {formal: shuffle_dyck, held_out_bytes: 50kB}  # also scored, as held_out.brackets
tokenizer:
  train: {vocab_size: 4096}
train:
  tokens: 2M
seeds: [0, 1, 2]
baseline: text
arms:
  text: {mix: {raw: 1}}
  dyck_first:
    curriculum:
      - {at: 0, mix: {raw@brackets: 1}}
      - {at: 0.1, mix: {raw: 1}}
evaluate:
  zorro: {dataset: zorro, limit: 500, convention: context}
