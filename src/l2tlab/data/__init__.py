"""This package turns sources of text into shards, a tokenizer, and packed rows of tokens."""
