# For ../6-punctuation-restoration.yaml: on which tasks does T5, as it is, stand furthest above the trivial rule,
# in standard deviations between fine-tunings?
study: punctuation-pilot
seeds: [100]
arms:
  t5: {model: {pretrained: google-t5/t5-small}}
finetune:
  ner:
    <<: &head {mode: discriminative, epochs: 1, learning_rate: 1e-3, repeats: 3}
    task: ner
    batch_size: 8
    train: {name: "uner_ewt:dev", limit: 800}
    test:
      ewt: {name: uner_ewt, limit: 400}
      pud: {name: uner_pud, limit: 200}
  sbd:
    <<: *head
    task: sbd
    batch_size: 2
    train: {name: ud_ewt, limit: 200}
    test:
      ewt: {name: ud_ewt, limit: 120}
      pud: {name: ud_pud, limit: 80}
  pos:
    <<: *head
    task: pos
    batch_size: 8
    train: {name: ud_ewt, limit: 500}
    test:
      ewt: {name: ud_ewt, limit: 300}
      pud: {name: ud_pud, limit: 150}
