"""When a model learns each word, and whether the frequent words come first."""
