result:
  chosen_layers: [0]
  inputs_cut: 0
  scores:
  - [items, level, metric, subset, tokens, value]
  - [30, overall, accuracy, overall, 2560, 0.6153846]
  - [30, layer, accuracy, layer 0, 2560, 0.6153846]
  - [30, layer, accuracy, layer 1, 2560, 0.5791855]
  - [30, layer, accuracy, layer 2, 2560, 0.520362]
version: 1
