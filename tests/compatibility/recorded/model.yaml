result:
  download/folder-157782152e94:
    files: {config.json: '{"model_type": "gpt2"}', merges.txt: the content of merges.txt}
    summary:
      checkpoints:
      - {folder: model, tokens: 0}
  download/folder-78fa12208478:
    files: {config.json: '{"model_type": "gpt2"}', merges.txt: the content of merges.txt, model.safetensors: the
        content of model.safetensors}
    summary:
      checkpoints:
      - {folder: model, tokens: 0}
version: 1
