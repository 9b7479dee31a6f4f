result:
  cbow:
    files: [config.json, model.safetensors, tokenizer.json, tokenizer_config.json]
    norm: 39.31499
    projection: -2.935895
  random:
    files: [config.json, model.safetensors, tokenizer.json, tokenizer_config.json]
    norm: 40.5859
    projection: -3.508245
  shuffled:
    files: [config.json, model.safetensors, tokenizer.json, tokenizer_config.json]
    norm: 40.5859
    projection: -3.204908
version: 1
