"""Sentences that begin alike share a row as a tree, so that each prefix is computed once."""

import itertools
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
        ids, nodes = np.zeros(width, np.int64), np.arange(width)
        ids[: len(self.ids)] = self.ids
        # Nodes are numbered depth first, so those below a node run from it to its last descendant.
        paths, last = list(self.paths.values()), nodes.copy()
        ends = np.repeat([path[-1] for path in paths], list(map(len, paths)))
        np.maximum.at(last, list(itertools.chain(*paths)), ends)
        sees = (nodes <= nodes[:, None]) & (nodes[:, None] <= last)
        return ids, sees.sum(axis=1) - 1, sees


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
