# The step after the demo: real text and real minimal pairs, at a size for a laptop.
# docs/measurements.md says how the model and the endpoint were chosen.
study: small
description: Raw text against L2T on children's books, scored on Zorro.
corpus: {name: childrens_books, spelling: plain}
model: {preset: tiny-deep}
train: {tokens: 2.5M}
seeds: auto
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
controls: {scrambled: 3, twin: 3}
evaluate:
  zorro: {dataset: zorro, limit: 500}
statistics:
  margin: 2%
  endpoints:  # the phenomena that stood steadily above their floors in small-pilot.yaml
    - evaluation: zorro
      name: agreement
      subsets: [agreement_determiner_noun, agreement_subject_verb]
