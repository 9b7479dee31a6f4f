# ../2-filtered-corpora.yaml at the published scale. It has not been run.
# It reads about 85M words of Wikipedia, and its sizes are not checked against the authors' code.
study: filtered-corpora-published
description: >-
  Patil et al. (2024) find that a construction is learnt less well if its sentences are filtered
  out of the training text.

corpus:
  dataset: {name: wikimedia/wikipedia, config: 20231101.en}
  citation: "Wikipedia contributors. Licence: CC BY-SA 3.0."
  max_bytes: 520MB
  shards: 8
tokenizer: {train: {vocab_size: 32768}}
model: {preset: 100m, config: {num_hidden_layers: 8}}
train: {tokens: 4B, max_passes: 60}
data_seed: 0
seeds: auto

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
  blimp: {dataset: blimp}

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
