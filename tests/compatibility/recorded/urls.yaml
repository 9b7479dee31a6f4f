result:
  files: {5708b9fbedd4.jsonl: '{"text": "\u00c9mile counts 0 sheep.", "source": 0}

      {"text": "\u00c9mile counts 1 sheep.", "source": 1}

      '}
  id: download/urls-e7c82908172d
version: 1
