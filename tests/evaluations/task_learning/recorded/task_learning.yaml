result:
  scores:
  - [items, level, metric, subset, tokens, value]
  - [4, detail, loss_saved, half, 2560, -6.626924e-05]
  - [4, detail, bits_after_own_input, half, 2560, 7.788455]
  - [4, detail, bits_after_other_input, half, 2560, 7.787939]
  - [4, detail, loss_saved, typo, 2560, 0.0001296709]
  - [4, detail, bits_after_own_input, typo, 2560, 7.753928]
  - [4, detail, bits_after_other_input, typo, 2560, 7.754934]
  tested_on: 99f2793df76e
version: 1
