result: {id: shard/test-0428e96849b0, texts: e9984dc0d901}
version: 1
