result:
  scores:
  - [items, level, metric, subset, tokens, value]
  - [16, overall, frequency_correlation, overall, 15360, -0.2369539]
  - [16, detail, shortness_correlation, overall, 15360, -0.6457904]
  tested_on: 272112730b0e
  words:
  - [In, 184]
  - [The, 527]
  - [behind, 150]
  - [beside, 169]
  - [clever, 106]
  - [girl, 42]
  - [near, 174]
  - [old, 102]
  - [quiet, 107]
  - [that, 129]
  - [the, 927]
  - [these, 208]
  - [this, 191]
  - [tired, 105]
  - [who, 146]
  - [young, 88]
version: 1
