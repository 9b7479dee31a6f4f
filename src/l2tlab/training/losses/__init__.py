"""Losses that an arm adds to the cross-entropy, or trains with in its place."""
