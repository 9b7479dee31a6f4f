result: {id: shard/validation-4d06792006cc, texts: ac45019d0d13}
version: 1
