"""From sources to de-duplicated shards, and the tokenizer."""
