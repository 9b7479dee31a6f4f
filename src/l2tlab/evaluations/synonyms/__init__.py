"""Whether a model of the pseudo-language has given its synonyms similar embeddings."""
