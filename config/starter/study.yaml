# yaml-language-server: $schema=study.schema.json
# Run it with `l2tlab run study.yaml`. After an edit, `l2tlab plan study.yaml` says what will rerun.
study: starter                  # results go to results/starter/

corpus:                         # one source; paths are relative to where you run l2tlab
  grammar: {documents: 4000}    # a synthetic fragment of English, which needs no download
  # name: childrens_books       # 69 books, which it downloads
  # files: ["data/*.jsonl.gz"]  # text, JSONL, CSV or Parquet
  # dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  # max_bytes: 100MB
  # spelling: plain             # lower case and four marks, which helps a small model

tokenizer:
  train: {vocab_size: 600}      # or, in its place: pretrained: HuggingFaceTB/SmolLM2-135M

model:
  preset: tiny                  # tiny, tiny-deep, small, 100m, 500m or 1b
  config: {hidden_size: 64, intermediate_size: 192}

train:
  tokens: 300k                  # the optimiser, rate and batch follow from this and the model
  checkpoints: 3                # points on the learning curve

resources: {gpus: 0}            # for each run; changing this reruns nothing

objectives:
  backwards: {file: backwards.py}   # your own objective
  # typo: {rate: [0.01, 0.08]}      # a built-in task's settings

seeds: [0, 1]                   # or `auto`, which adds seeds until there is an answer
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  backwards: {mix: {raw: 0.5, backwards: 0.5}}
  # l2t: {mix: {raw: 0.5, l2t: 0.5}}

# controls: [scrambled, twin]   # arms that test the study: one must lose, and one must not differ

# grids:                        # 14 more arms: L2T with one task left out
#   without: {vary: {without: all}, arm: {mix: {raw: 0.5, l2t: 0.5}}}

evaluate:
  grammar: {dataset: grammar, limit: 100}   # pairs per paradigm
  # zorro: {dataset: zorro, convention: context}
  # blimp: {dataset: blimp}
