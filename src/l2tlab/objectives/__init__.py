"""Objectives turn text into training examples. Imports no torch.

An objective is one function of a chunk and a random generator. Its keyword-only arguments are its
settings, and the first line of its docstring is its instruction:

    from l2tlab.objectives import Exercise, Skip

    def backwards(chunk, rng, *, longest: int = 60):
        "Put these words back in order."
        if len(chunk.words) > longest:
            raise Skip("too many words")
        return Exercise(" ".join(reversed(chunk.words)), chunk.text)
"""

from l2tlab.core.errors import Skip
from l2tlab.objectives.exercise import Chunk, Exercise

__all__ = ["Chunk", "Exercise", "Skip"]
