"""Punctuation restoration on held-out text, for the arms that learn it."""
