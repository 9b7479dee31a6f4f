# The twin of paper/probe.yaml, for two cores: a smaller model, small public sets and few items.
# It needs the extras `probe` and `parser` with spaCy's en_core_web_sm.
study: probe
description: Where a masked model treats two paraphrases alike, does its fine-tuned classifier?
arms:
  distilbert: {model: {pretrained: distilbert/distilbert-base-uncased}}
resources: {threads: 1}

finetune:
  sentiment:
    <<: &recipe {mode: discriminative, max_length: 128, batch_size: 16, epochs: 1, learning_rate: 1e-4}
    task: classification
    # Its four labels are negative, no impact, positive and mixed. The first and third are kept.
    train: {name: poem_sentiment, labels: &polar {0: null, 2: null}}
    epochs: 3
    test:
      dev: {name: "poem_sentiment:dev", labels: *polar}
      test: {name: poem_sentiment, labels: *polar}
    probe: &probe
      parser: en_core_web_sm
      limit: 40
      paraphraser:
        - {model: google-t5/t5-small, prompt: "translate English to German: {text}"}
        - {model: google/flan-t5-base, prompt: "Translate German to English: {text}"}
  inference:
    <<: *recipe
    task: pair
    train: {name: sick, limit: 800}
    test: {sick: {name: sick, limit: 200}}
    probe: {<<: *probe, limit: 20}
