result:
  splits:
    test:
    - [choices, label, question]
    - - [the boy, the old girl]
      - 0
      - Who sees 0?
    - - [xq, the kings]
      - 0
      - Who sees 1?
    - - [Ruth, a]
      - 1
      - Who sees 2?
    - - [sleeps, z z]
      - 0
      - Who sees 3?
    - - [the boy, the old girl]
      - 0
      - Who sees 4?
    train:
    - [choices, label, question]
    - - [the boy, the old girl]
      - 0
      - Who sees 0?
    - - [xq, the kings]
      - 0
      - Who sees 1?
    - - [Ruth, a]
      - 1
      - Who sees 2?
    - - [sleeps, z z]
      - 0
      - Who sees 3?
    - - [the boy, the old girl]
      - 0
      - Who sees 4?
  summary:
    characters: 18
    choices: 2.0
    items: 5
    revisions: {}
    without_shots: []
version: 1
