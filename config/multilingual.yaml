# L2T in German, at a size for a laptop. For Dutch or Turkish, write nl or tr in both places.
study: multilingual
description: Raw German text against L2T, scored on MultiBLiMP.
corpus:
  fineweb2: de
  max_bytes: 25MB
  citation: "Penedo et al. (2025). FineWeb2. arXiv:2506.20920. Licence: ODC-By 1.0."
model: {preset: tiny}
train:
  tokens: 3M
  checkpoints: 3
seeds: [0, 1, 2]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
evaluate:
  multiblimp: {multiblimp: de}
