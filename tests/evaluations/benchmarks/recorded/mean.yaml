result:
  scores:
  - [items, level, metric, subset, tokens, value]
  - [11, overall, mean_score, overall, 2560, 0.55]
  - [5, task, acc, first, 2560, 0.6]
  - [5, detail, acc_norm, first, 2560, 0.4]
  - [6, detail, acc, second, 2560, 0.6666667]
  - [6, task, acc_norm, second, 2560, 0.5]
  shots: {first: 0, second: 1}
version: 1
