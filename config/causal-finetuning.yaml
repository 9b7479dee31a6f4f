# Raw text against L2T, judged by what a fine-tuned head can read from each model.
study: causal-finetuning
description: Do language-learning tasks help a causal model with structure tasks?
corpus:
  dataset: {name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}
  citation: "Ben Allal et al. (2024). SmolLM-Corpus, fineweb-edu-dedup. Licence: ODC-By."
  max_bytes: 8MB
tokenizer: {train: {vocab_size: 4096}}
model: {preset: tiny}
train: {tokens: 600k}
seeds: [0, 1, 2]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
  l2t: {mix: {raw: 0.5, l2t: 0.5}}
finetune:
  pos:
    <<: &recipe {mode: discriminative, epochs: 2, batch_size: 16, learning_rate: 2e-3, repeats: 2}
    task: pos
    train: {name: ud_ewt, limit: 1000}
    test: {ewt: {name: ud_ewt, limit: 1000}, gum: {name: ud_gum, limit: 500}}
  ner:
    <<: *recipe
    task: ner
    train: {name: "uner_ewt:dev", limit: 1000}
    test: {ewt: {name: uner_ewt, limit: 1000}, pud: {name: uner_pud, limit: 500}}
