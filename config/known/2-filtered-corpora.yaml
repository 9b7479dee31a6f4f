# Patil, Jumelet, Chiu, Lapastora, Shen, Wang, Willrich and Steinert-Threlkeld (2024),
# arXiv:2405.15750. The published figures are means over their five transformers.
# They filter by parse, and this study by pattern. Their two filters of determiners are one here.
study: filtered-corpora
description: >-
  Patil et al. (2024) find that a construction is learnt less well if its sentences are filtered
  out of the training text.

corpus: {name: childrens_books, spelling: plain, held_out_bytes: 100kB}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep, config: {num_hidden_layers: 2}}
train: {tokens: 1.5M}
data_seed: 0  # the filters draw nothing at random
seeds: {auto: 12}

transforms:
  no_there:  # "there" with a form of "be" and a weak quantifier, as in "there were many"
    function: drop_sentences
    pattern: '\bthere(''s|( \S+){0,2} (is|are|was|were|be|been)(n''t)?)( \S+)? (an?|no|some|few|many)\b'
  no_demonstratives:  # before a function word they are no determiners, but "that came" is lost too
    function: drop_sentences
    pattern: >-
      (?x) \b(this|that|these|those)\s(?!(
      is|are|was|were|ha(s|d|ve)|do(es)?|did|[cw]ould|should|will|shall|can|may|might|must|
      i|you|s?he|it|we|they|there|my|your|his|her|its|our|their|the|an?|no|all|some|every|
      of|in|to|at|on|for|with|by|as|and|but|or|if|when|who|which|what|not
      )(n't)?\b)\w

baseline: full
arms:
  full: {mix: {raw: 1}}
  no-there: {mix: {raw: 1}, corpus: {transforms: no_there}}
  no-demonstratives: {mix: {raw: 1}, corpus: {transforms: no_demonstratives}}
controls: {scrambled: 3, twin: 3}
evaluate:
  blimp: {dataset: blimp, limit: 200}

statistics:
  endpoints:  # each is the target of one filter, and unrelated to the other
    - {evaluation: blimp, subsets: existential_there_quantifiers_1, margin: 5%}
    - {evaluation: blimp, subsets: determiner_noun_agreement, margin: 2%}
  predictions:
    - question: no-there
      endpoint: &there blimp/existential_there_quantifiers_1
      expect: lower
      published: 83.2 against 95.3
    - question: no-there
      endpoint: &agreement blimp/determiner_noun_agreement
      expect: equivalent
      published: 83.6 against 84.4
    - {question: no-demonstratives, endpoint: *agreement, expect: lower, published: 80.3 against 84.4}
    - {question: no-demonstratives, endpoint: *there, expect: equivalent, published: 96.2 against 95.3}
