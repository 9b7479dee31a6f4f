result:
  file: eef5ea49f906
  summary:
    examples: [The nun that Paul calls works slowly., These young girls need the basket., 'The clever
        sisters near this aunt need the letter, and 20 aunts helped themselves.', 12 boys near Tom are
        clever., 16 kings that Ruth follows are quiet.]
    sentences: 63
version: 1
