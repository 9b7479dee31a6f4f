# In ../6-punctuation-restoration.yaml, T5 learns the objective only in part, and gains nothing.
# Here a third arm trains eight times as long. Sentence boundaries, which the objective teaches
# almost directly, show whether anything that it teaches survives fine-tuning.
study: punctuation-restoration-second-look

corpus: {name: childrens_books, max_bytes: 2MB, held_out: 3%, held_out_bytes: 8kB}
model: {pretrained: google-t5/t5-small}
examples: {chunk_tokens: 48}
train: {tokens: 40k, sequence_length: 256, batch_size: 2, learning_rate: 3e-4, decay: linear}
resources: {threads: 1}
restoration: {examples: 30}
task_learning: {examples: 16}
seeds: [0, 1, 2]

baseline: span-corruption
arms:
  span-corruption: {mix: {span_corruption: 1}}
  punctuation: {mix: {punctuation: 1}}
  longer: {mix: {punctuation: 1}, train: {tokens: 320k, batch_size: 8}}

finetune:
  pos:
    <<: &head {mode: discriminative, epochs: 1, batch_size: 8, learning_rate: 1e-3}
    task: pos
    train: {name: ud_ewt, limit: 500}
    test: {ewt: {name: ud_ewt, limit: 300}, pud: {name: ud_pud, limit: 150}}
  ner:
    <<: *head
    task: ner
    train: {name: "uner_ewt:dev", limit: 800}
    test: {ewt: {name: uner_ewt, limit: 400}, pud: {name: uner_pud, limit: 200}}
  sbd:
    <<: *head
    task: sbd
    batch_size: 2
    train: {name: ud_ewt, limit: 200}
    test: {ewt: {name: ud_ewt, limit: 120}, pud: {name: ud_pud, limit: 80}}

statistics: {margin: 2%}
