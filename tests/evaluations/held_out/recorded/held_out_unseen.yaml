result:
- [bytes, left_out, scores, tested_on, unknown_tokens]
- - 416
  - 4
  - - {items: 6, level: overall, metric: bits_per_byte, subset: overall, tokens: 256, value: 2.301778}
  - ''
  - 0
- - 416
  - 4
  - - {items: 6, level: overall, metric: bits_per_byte, subset: overall, tokens: 256, value: 2.28346}
  - ''
  - 0
version: 1
