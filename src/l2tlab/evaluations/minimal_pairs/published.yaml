# BLiMP accuracy in percent: Yamaguchi, Mi and Aletras (2026), Table 2. One seed, 100B tokens.
subsets: [quantifiers, npi_licensing, anaphor_agreement, irregular_forms, determiner_noun_agreement,
  subject_verb_agreement, argument_structure, binding, control_raising, ellipsis,
  filler_gap_dependency, island_effects, overall]
rows:
  raw-500m-disjoint: [65.6, 76.5, 93.8, 91.8, 93.1, 86.0, 78.2, 72.8, 78.5, 87.1, 77.5, 63.0, 78.6]
  l2t-500m-disjoint: [71.4, 78.3, 96.0, 93.2, 92.4, 88.6, 78.6, 75.5, 79.5, 86.0, 75.4, 70.8, 80.2]
  raw-500m-shared: [67.5, 68.8, 94.0, 92.3, 93.6, 86.5, 78.6, 77.9, 79.6, 88.5, 75.6, 60.6, 78.1]
  l2t-500m-shared: [74.9, 78.7, 97.9, 96.2, 93.4, 88.4, 80.5, 74.2, 81.4, 86.2, 76.4, 68.1, 80.9]
  raw-1b-disjoint: [71.1, 78.6, 95.3, 89.5, 94.5, 84.8, 78.0, 78.6, 79.3, 86.7, 75.4, 60.2, 79.0]
  l2t-1b-disjoint: [75.2, 77.9, 96.2, 92.7, 93.3, 88.3, 79.4, 76.1, 80.8, 86.5, 74.9, 71.5, 80.8]
  raw-1b-shared: [74.8, 71.2, 95.7, 90.8, 94.6, 87.4, 78.2, 75.7, 78.5, 86.5, 77.0, 61.7, 78.9]
  l2t-1b-shared: [72.1, 82.0, 97.0, 94.2, 92.7, 88.4, 80.0, 76.7, 82.0, 84.5, 77.0, 68.6, 81.2]
