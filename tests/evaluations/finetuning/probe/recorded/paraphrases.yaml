result:
  pairs:
  - [category, level, original, paraphrase, second, side, start, text]
  - [adjective, word, small, little, '', 1, 4, The small houses buy the cars .]
  - [noun, word, cars, autos, '', 1, 25, The small houses buy the cars .]
  - [verb, word, buy, purchase, '', 1, 17, The small houses buy the cars .]
  - [noun, word, houses, homes, '', 1, 10, The small houses buy the cars .]
  - [adjective, short, small, the means houses houses houses houses houses houses houses houses houses
      houses houses houses, '', 1, 4, The small houses buy the cars .]
  - [noun, long, The small houses, '" houses the " " the " the " the " the " the " the the', '', 1, 0,
    The small houses buy the cars .]
  - [adjective, word, small, little, '', 1, 4, The small houses see the cars .]
  - [noun, word, houses, homes, '', 1, 10, The small houses see the cars .]
  - [noun, word, cars, autos, '', 1, 25, The small houses see the cars .]
  - [verb, word, see, watch, '', 1, 17, The small houses see the cars .]
  - [adjective, short, small, the means houses houses houses houses houses houses houses houses houses
      houses houses houses, '', 1, 4, The small houses see the cars .]
  - [noun, long, The small houses, '" houses the " " the " the " the " the " the " the the', '', 1, 0,
    The small houses see the cars .]
  - [adjective, word, old, aged, '', 1, 4, The old houses see the cars .]
  - [verb, word, see, watch, '', 1, 15, The old houses see the cars .]
  - [noun, word, cars, autos, '', 1, 23, The old houses see the cars .]
  - [noun, word, houses, homes, '', 1, 8, The old houses see the cars .]
  - [adjective, short, old, This " is is is is is is is is is is is is, '', 1, 4, The old houses see the
      cars .]
  - [noun, long, The old houses, '" the is is is is is is is is is is is is is is is', '', 1, 0, The old
      houses see the cars .]
  - [adjective, word, old, aged, '', 1, 4, The old dogs buy the cars .]
  - [noun, word, cars, autos, '', 1, 21, The old dogs buy the cars .]
  - [noun, word, dogs, hounds, '', 1, 8, The old dogs buy the cars .]
  - [verb, word, buy, purchase, '', 1, 13, The old dogs buy the cars .]
  - [adjective, short, old, This " is is is is is is is is is is is is, '', 1, 4, The old dogs buy the
      cars .]
  - [noun, long, The old dogs, hounds hounds hounds hounds hounds hounds hounds hounds hounds hounds hounds
      hounds hounds hounds hounds hounds hounds, '', 1, 0, The old dogs buy the cars .]
  - [adjective, word, old, aged, '', 1, 4, The old houses buy the cars .]
  - [noun, word, houses, homes, '', 1, 8, The old houses buy the cars .]
  - [verb, word, buy, purchase, '', 1, 15, The old houses buy the cars .]
  - [noun, word, cars, autos, '', 1, 23, The old houses buy the cars .]
  - [adjective, short, old, This " is is is is is is is is is is is is, '', 1, 4, The old houses buy the
      cars .]
  - [noun, long, The old houses, '" the is is is is is is is is is is is is is is is', '', 1, 0, The old
      houses buy the cars .]
  - [adjective, word, small, little, '', 1, 4, The small dogs see the cars .]
  - [noun, word, dogs, hounds, '', 1, 10, The small dogs see the cars .]
  - [noun, word, cars, autos, '', 1, 23, The small dogs see the cars .]
  - [verb, word, see, watch, '', 1, 15, The small dogs see the cars .]
  - [adjective, short, small, the means houses houses houses houses houses houses houses houses houses
      houses houses houses, '', 1, 4, The small dogs see the cars .]
  - [noun, long, The small dogs, purchase purchase purchase purchase purchase purchase purchase purchase
      means houses houses houses houses houses houses houses houses, '', 1, 0, The small dogs see the
      cars .]
  summary: {examples: 6, pairs: 36, unchanged: 0, unreadable: 0, without_phrases: 0}
version: 1
