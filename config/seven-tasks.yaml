# Each structure task by name, on samples that two cores can finish.
study: seven-tasks
description: t5-small writes the answers to seven tasks, and distilbert tags words with a head.
arms:
  t5: {model: {pretrained: google-t5/t5-small}}
  distilbert: {model: {pretrained: distilbert/distilbert-base-uncased}}
resources: {threads: 1}

finetune:
  ner:
    <<: &generative {arms: t5, epochs: 1, batch_size: 8, learning_rate: 1e-3, max_length: 128}
    task: ner
    train: {name: "uner_ewt:dev", limit: 1500}
    test:
      ewt: {name: uner_ewt, limit: 300}
      pud: {name: uner_pud, limit: 150}
  oie:
    <<: *generative
    task: oie
    train: {name: oie2016_wiki, limit: 500}
    test:
      oie2016: {name: oie2016_wiki, limit: 80}
      carb: {name: carb, limit: 80}
  sbd:
    <<: *generative
    task: sbd
    train: {name: ud_ewt, limit: 500}
    test:
      ewt: {name: ud_ewt, limit: 80}
      pud: {name: ud_pud, limit: 50}
  chunking:
    <<: *generative
    task: chunking
    train: {name: conll2000, limit: 1200}
    test: {wsj: {name: conll2000, limit: 150}}
  pos:
    <<: *generative
    task: pos
    train: {name: ud_ewt, limit: 1200}
    test:
      ewt: {name: ud_ewt, limit: 150}
      gum: {name: ud_gum, limit: 100}
  srl:
    <<: *generative
    task: srl
    train: {name: "up_ewt:dev", limit: 1200}
    test: {ewt: {name: up_ewt, limit: 200}}
  re:
    <<: *generative
    task: re
    train: {name: semeval2010, limit: 1500}
    test: {semeval: {name: semeval2010, limit: 300}}
  pos-head:
    task: pos
    mode: discriminative
    arms: distilbert
    epochs: 1
    batch_size: 16
    learning_rate: 2e-4
    train: {name: ud_ewt, limit: 4000}
    test: {ewt: ud_ewt, gum: ud_gum, pud: ud_pud}
