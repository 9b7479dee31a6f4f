"""Sentences that begin alike share a row as a tree, so that each prefix is computed once."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

Tokens = tuple[int, ...]


@dataclass
class Tree:
    ids: list[int] = field(default_factory=list)
    paths: dict[Tokens, list[int]] = field(default_factory=dict)  # the node before each token

    def arrays(self, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the nodes' tokens, their positions, and a mask that lets each see its ancestors."""
        ids, positions = np.zeros((2, width), np.int64)
        ids[: len(self.ids)], sees = self.ids, np.eye(width, dtype=bool)
        for path in self.paths.values():
            positions[path] = np.arange(len(path))
            sees[np.ix_(path, path)] |= np.tri(len(path), dtype=bool)
        return ids, positions, sees


def trees(sequences: set[Tokens], start: int, width: int) -> Iterator[Tree]:
    """Yield trees of at most `width` nodes. A last token is only predicted, so it has no node."""
    tree = Tree()
    earlier: Tokens = ()
    path: list[int] = []
    for sequence in sorted(sequences):
        read = (start, *sequence[:-1])
        pairs = zip(read, earlier, strict=False)
        shared = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(read), len(earlier)))
        if len(tree.ids) + len(read) - shared > width:
            yield tree
            tree, shared = Tree(), 0
        path = [*path[:shared], *range(len(tree.ids), len(tree.ids) + len(read) - shared)]
        tree.ids += read[shared:]
        tree.paths[sequence], earlier = path, read
    if tree.ids:
        yield tree
