# In ../3-speech-and-writing.yaml, three of the four scores stay near or below their floors. Here the
# models have three times the layers, and read the same text for two and a half times as long.
study: speech-and-writing-second-look

corpus: {name: speech_sample, spelling: plain}
tokenizer: {train: {vocab_size: 2048}}
model: {preset: tiny-deep}
train: {tokens: 3M, max_passes: 10}
data_seed: 0
seeds: [0, 1, 2]

baseline: speech
arms:
  speech: {mix: {raw: 1}}
  wikipedia: {mix: {raw: 1}, corpus: {name: wikipedia_sample}, train: {match: tokens}}
evaluate:
  zorro: {dataset: zorro, limit: 300}

statistics:
  predictions:
    - {question: wikipedia, endpoint: &attractor zorro/local_attractor, expect: lower}
    - {question: wikipedia, endpoint: &polarity zorro/npi_licensing-matrix_question, expect: lower}
    - question: wikipedia
      endpoint: &phrase zorro/agreement_subject_verb-across_prepositional_phrase
      expect: higher
  endpoints: [*attractor, *polarity, *phrase]
