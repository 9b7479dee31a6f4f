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
    train: {name: "uner_ewt:dev", limit: 800}
    test:
      ewt: {name: uner_ewt, limit: 200}
      pud: {name: uner_pud, limit: 80}
  oie:
    <<: *generative
    task: oie
    train: {name: oie2016_wiki, limit: 500}
    test:
      oie2016: {name: oie2016_wiki, limit: 60}
      carb: {name: carb, limit: 60}
  sbd:
    <<: *generative
    task: sbd
    train: {name: ud_ewt, limit: 250}
    test:
      ewt: {name: ud_ewt, limit: 50}
      pud: {name: ud_pud, limit: 30}
  chunking:
    <<: &tags {<<: *generative, echo: true, batch_size: 4, max_length: 256}
    task: chunking
    train: {name: conll2000, limit: 300}
    test: {wsj: {name: conll2000, limit: 60}}
  pos:
    <<: *tags
    task: pos
    train: {name: ud_ewt, limit: 240}
    test:
      ewt: {name: ud_ewt, limit: 60}
      gum: {name: ud_gum, limit: 30}
  srl:
    <<: *generative
    task: srl
    train: {name: "up_ewt:dev", limit: 700}
    test: {ewt: {name: up_ewt, limit: 150}}
  re:
    <<: *generative
    task: re
    train: {name: semeval2010, limit: 800}
    test: {semeval: {name: semeval2010, limit: 200}}
  pos-head:
    task: pos
    mode: discriminative
    arms: distilbert
    epochs: 1
    batch_size: 16
    learning_rate: 2e-4
    train: {name: ud_ewt, limit: 1600}
    test: {ewt: ud_ewt, gum: {name: ud_gum, limit: 200}}
