"""Scores token sequences in float32, with a model that predicts their tokens in order."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
from torch.nn.functional import cross_entropy

from l2tlab.core.errors import NotFinite, UserError
from l2tlab.models.batches import IGNORE, Row, collate
from l2tlab.models.devices import choose_device, to_device
from l2tlab.models.inference import by_length, copies_for_logits, for_scoring, inferring
from l2tlab.models.loading import (
    check_tokens,
    context_length,
    embedded_tokens,
    last_layer,
    load_tokenizer,
    plain_head,
    quieten,
    start_token,
)
from l2tlab.models.modeling_own import OwnModel

Tokens = tuple[int, ...]
_BATCH_TOKENS = {"cpu": 768, "mps": 4096, "cuda": 16384}
_MOST_LOGITS = 2**29  # 2 GB in float32
_TREE_NODES, _CHECKED_SEQUENCES, _TOLERANCE = 192, 4, 5e-4
_HEAD_ROWS = 128  # the logits of so few positions stay in a CPU's cache
_NEEDS_NO_SPACE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}。！？]")


def running_text(context: str, sentence: str) -> str:
    """Put a sentence after its context, with a space between them if the script has spaces."""
    needs_space = bool(context) and not _NEEDS_NO_SPACE.match(context[-1])
    return f"{context} {sentence}" if needs_space else context + sentence


@dataclass
class Sentences:
    """Sentences to score, which models that share a tokenizer can score in turn."""

    texts: list[str]
    convention: str
    pll: str = "original"  # the variant of a masked model's pseudo-log-likelihood
    contexts: Sequence[str] = ()  # one for each text, which is read but not scored
    encoded: list[list[int]] = field(default_factory=list)  # filled by the first model


@dataclass
class Tree:
    """Sentences that begin alike share a row as a tree, so that each prefix is computed once."""

    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[Tokens, list[int]] = field(default_factory=dict)  # the node before each token

    def arrays(self, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes' tokens, their positions, and a mask that lets each see its ancestors."""
        padding, nodes = [0] * (width - len(self.ids)), np.arange(width, dtype=np.int16)
        # Nodes are numbered depth first, so those below a node run from it to its last descendant.
        paths, last = list(self.paths.values()), nodes.copy()
        ends = np.repeat([path[-1] for path in paths], list(map(len, paths)))
        np.maximum.at(last, list(itertools.chain(*paths)), ends.astype(nodes.dtype))
        sees = (nodes <= nodes[:, None]) & (nodes[:, None] <= last)
        return np.array(self.ids + padding), np.array(self.positions + padding), sees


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
        tree.positions += range(shared, len(read))
        tree.paths[sequence], earlier = path, read
    if tree.ids:
        yield tree


def _log_softmax_at(logits: torch.Tensor, *index: Any) -> torch.Tensor:
    """The log-probabilities of some tokens. It overwrites the logits, to avoid a large copy."""
    return torch.log_softmax(logits, dim=-1, out=logits)[index].cpu().double()


class Scorer:
    def __init__(self, family: Any, source: str | Path, device: str) -> None:
        quieten()
        self.family, self.model = family, for_scoring(family.load(source), choose_device(device))
        family.check_attention(self.model)
        self.tokenizer = load_tokenizer(source)
        self.start_id = start_token(self.tokenizer)
        self.context = context_length(self.model)
        vocabulary = embedded_tokens(self.model)
        self._budget = min(_BATCH_TOKENS[self.model.device.type], _MOST_LOGITS // vocabulary)
        self._encoded: dict[str, list[int]] = {}

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Encode each text once, since contexts recur, and a text may be measured first."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._encoded]:
            found = self.tokenizer(new, add_special_tokens=False, return_attention_mask=False)
            self._encoded.update(zip(new, found["input_ids"], strict=True))
        return [self._encoded[text].copy() for text in texts]

    def lengths(self, texts: list[str]) -> list[int]:
        return list(map(len, self.encode(texts)))

    def windows(self, encoded: list[list[int]], positions: int) -> list[list[list[int]]]:
        """Cut each text into windows that leave room for the start token, and do not overlap."""
        length = min(positions, self.context) - 1
        return [[ids[n : n + length] for n in range(0, len(ids), length)] for ids in encoded]

    def convention(self, sentences: Sentences) -> str:
        return sentences.convention

    def score_sentences(self, sentences: Sentences) -> list[float]:
        texts, contexts = sentences.texts, list(sentences.contexts)
        if not contexts:
            if not sentences.encoded:
                sentences.encoded = self.encode_sentences(texts, sentences.convention)
            return self.log_probabilities(sentences.encoded)
        if not sentences.encoded:
            # Both are encoded as one text, since a tokenizer treats a text's start differently.
            joined = list(map(running_text, contexts, texts))
            sentences.encoded = self.encode_sentences(joined, "plain") + self.encode(contexts)
        both, before = np.reshape(self.log_probabilities(sentences.encoded), (2, -1))
        return list((both - before).tolist())

    def encode_sentences(self, sentences: list[str], convention: str) -> list[list[int]]:
        """`harness` puts a space before each sentence, as lm-eval does. `plain` does not."""
        lead = " " if convention == "harness" else ""
        encoded = self.encode([lead + sentence for sentence in sentences])
        for sentence, ids in zip(sentences, encoded, strict=True):
            if not 0 < len(ids) <= self.context:
                raise UserError(
                    f"the sentence '{sentence[:50]}' has {len(ids)} tokens, and the model takes "
                    f"from 1 to {self.context}"
                )
        return encoded

    def log_probabilities(self, sequences: Sequence[Sequence[int]]) -> list[float]:
        """Score each sequence after the start token. Equal sequences get exactly equal scores."""
        distinct, width = set(map(tuple, sequences)) - {()}, min(_TREE_NODES, self.context)
        check_tokens(self.model, self.tokenizer, [self.start_id, *map(max, distinct)])
        window = getattr(self.model.config, "sliding_window", None) or width
        short = {sequence for sequence in distinct if len(sequence) <= min(width // 2, window)}
        with inferring(self.model):
            forest = list(trees(short, self.start_id, width))
            uses_trees = len(forest) > 1 and self._can_read_tree(forest[0])
            scores = self._by_trees(forest) if uses_trees else {}
            scores |= self._by_rows(distinct - scores.keys())
        if not all(map(math.isfinite, scores.values())):
            raise NotFinite("the model's output is not finite, so it cannot be scored")
        return [scores[tuple(sequence)] if sequence else 0.0 for sequence in sequences]

    def loss_on(self, rows: Sequence[Row]) -> float:
        """The summed cross-entropy of rows of training, in nats."""
        total, device = 0.0, self.model.device
        copies = copies_for_logits(embedded_tokens(self.model))
        with inferring(self.model):
            for numbers in by_length([row.tokens for row in rows], device, copies):
                batch = collate([rows[number] for number in numbers], self.family.attention)
                inputs = {name: to_device(array, device) for name, array in batch.inputs.items()}
                logits = self.model(**inputs, use_cache=False).logits
                targets = to_device(batch.targets, device)
                scored = targets != IGNORE
                total += float(cross_entropy(logits[scored], targets[scored], reduction="sum"))
        if not math.isfinite(total):
            raise NotFinite("the model's output is not finite, so it cannot be scored")
        return total

    def _can_read_tree(self, tree: Tree) -> bool:
        """Try one tree, which fails on recurrent models and those that place tokens by distance."""
        # A user's module may have a window that a tree's mask would lift, and a trial could miss.
        if not self.family.continues_text or isinstance(self.model, OwnModel):
            return False
        try:
            shared = self._by_trees([tree])
        except (RuntimeError, TypeError, ValueError, IndexError):
            return False
        alone = self._by_rows(set(list(tree.paths)[-_CHECKED_SEQUENCES:]))
        return all(abs(shared[sequence] - score) < _TOLERANCE for sequence, score in alone.items())

    def _by_trees(self, forest: list[Tree]) -> dict[Tokens, float]:
        scores: dict[Tokens, float] = {}
        # Without all their logits at once, more trees fit in a pass. Those of a size pad least.
        device, count = self.model.device, max(1, self._budget // _TREE_NODES)
        count, forest = 2 * count if self._head else count, sorted(forest, key=lambda t: len(t.ids))
        for first in range(0, len(forest), count):
            some = forest[first : first + count]
            parts = zip(*(tree.arrays(max(len(t.ids) for t in some)) for tree in some), strict=True)
            ids, positions, sees = (torch.from_numpy(np.stack(part)).to(device) for part in parts)
            mask = torch.where(sees[:, None], 0.0, torch.finfo(torch.float32).min)
            inputs = {"input_ids": ids, "position_ids": positions, "attention_mask": mask}
            rows, sequences, paths = zip(
                *((n, *item) for n, tree in enumerate(some) for item in tree.paths.items()),
                strict=True,
            )
            lengths = np.array(list(map(len, paths)))
            places, tokens = (list(itertools.chain(*parts)) for parts in (paths, sequences))
            nodes = np.repeat(rows, lengths) * ids.shape[1] + places
            each = self._at_nodes(inputs, nodes, np.array(tokens))
            sums = np.add.reduceat(each, lengths.cumsum() - lengths).tolist()
            scores.update(zip(sequences, sums, strict=True))
        return scores

    @functools.cached_property
    def _head(self) -> Any:
        """The output layer, where it pays to apply it to a few positions at a time."""
        head = plain_head(self.model) if self.model.device.type == "cpu" else None
        return last_layer(self.model, head, self.family.text_inputs)

    def _at_nodes(self, inputs: Any, nodes: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The log-probability of each token after its node. Nodes are counted through all rows."""
        if not self._head:
            logits = self.model(**inputs, use_cache=False).logits.flatten(0, 1)
            wanted = to_device(np.stack([nodes, tokens]), self.model.device)
            return _log_softmax_at(logits, *wanted).numpy()
        states, each = [], np.empty(len(nodes))

        def put_off(_: Any, given: Any) -> torch.Tensor:
            states.extend(given[0].flatten(0, 1).split(_HEAD_ROWS))
            return given[0][:1, :1]

        with self._head.register_forward_pre_hook(put_off):
            self.model(**inputs, use_cache=False)
        chunks, places = np.divmod(nodes, _HEAD_ROWS)
        for number, logits in enumerate(map(self._head, states)):
            here, logs = chunks == number, torch.log_softmax(logits, dim=-1, out=logits).numpy()
            each[here] = logs[places[here], tokens[here]]
        return each

    def _by_rows(self, sequences: set[Tokens]) -> dict[Tokens, float]:
        scores: dict[Tokens, float] = {}
        for batch in self._batches(sequences):
            ids = torch.tensor([(self.start_id, *row) for row in batch], device=self.model.device)
            logits = self.model(**self.family.text_inputs(ids[:, :-1]), use_cache=False).logits
            rows, places = (torch.arange(size, device=ids.device) for size in logits.shape[:2])
            each = _log_softmax_at(logits, rows[:, None], places, ids[:, 1:])
            scores.update(zip(batch, each.sum(dim=1).tolist(), strict=True))
        return scores

    def _batches(self, sequences: set[Tokens]) -> Iterator[list[Tokens]]:
        """Batch sequences of one length together, so that no position is padding."""
        for length, group in itertools.groupby(sorted(sequences, key=len), key=len):
            rows, size = sorted(group), max(1, self._budget // length)
            yield from (rows[first : first + size] for first in range(0, len(rows), size))
