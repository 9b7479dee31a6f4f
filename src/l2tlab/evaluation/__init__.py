"""Scores of a model: minimal pairs and held-out text."""
