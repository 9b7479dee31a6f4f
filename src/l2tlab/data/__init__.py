"""From sources of text to shards without duplicates, to a tokenizer, to packed rows of tokens."""
