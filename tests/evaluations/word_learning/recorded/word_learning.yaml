result:
  scores:
  - [items, level, metric, subset, tokens, value]
  - [16, overall, frequency_correlation, overall, 15360, -0.2369539]
  - [16, detail, shortness_correlation, overall, 15360, -0.6457904]
  tested_on: 272112730b0e
  words: [184, 527, 150, 169, 106, 42, 174, 102, 107, 129, 927, 208, 191, 105, 146, 88]
version: 1
