"""Evaluations that are one function of a model and its tokenizer: a user's own, or built in."""
