"""Text to token ids: by tiktoken where that must give the tokenizer's own ids, else by itself."""

import bisect
import functools
import json
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import tiktoken
from tokenizers import Tokenizer

_GPT2_PIECES = r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
_WINDOW, _WORD_END = 100_000, re.compile(r"\S[ \n]")


class Encoded(NamedTuple):
    ids: np.ndarray
    offsets: Any = None  # the tokenizer's own `Encoding`, where it made the ids


class Encoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._fast = tokenizer, None
        if ranks := _ranks(tokenizer):
            self._fast = tiktoken.Encoding(
                "own", pat_str=_GPT2_PIECES, mergeable_ranks=ranks, special_tokens={}
            )
            self._sizes = np.zeros(max(ranks.values()) + 1, np.int64)
            self._sizes[list(ranks.values())] = list(map(len, ranks))

    def __call__(self, text: str) -> Encoded:
        if self._fast and _has_no_long_run(text) and _is_settled(text):
            return Encoded(self._fast.encode_to_numpy(text, disallowed_special=()))
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        return Encoded(np.array(encoding.ids, np.uint32), encoding)

    def boundaries(self, text: str, encoded: Encoded, end: int, start: int) -> tuple[int, int]:
        """How many tokens begin before the character `end`, and how many finish by `start`."""
        if encoded.offsets is not None:
            spans = encoded.offsets.offsets
            begun = bisect.bisect_left(spans, end, key=lambda span: span[0])
            return begun, bisect.bisect_right(spans, start, key=lambda span: span[1])
        ends = self._sizes[encoded.ids].cumsum()
        end, start = len(text[:end].encode()), len(text[:start].encode())
        return int(ends.searchsorted(end)) + (end > 0), int(ends.searchsorted(start, "right"))


def _has_no_long_run(text: str) -> bool:
    """tiktoken's matcher can overflow on a run of more than two windows of one kind."""
    starts = range(0, len(text) - _WINDOW, _WINDOW)
    return all(_WORD_END.search(text, start, start + _WINDOW) for start in starts)


def _is_settled(text: str) -> bool:
    """The two libraries may know other versions of Unicode, and so disagree on new characters."""
    return text.isascii() or not _unsettled().search(text)


@functools.cache
def _unsettled() -> Any:
    def is_settled(character: str) -> bool:
        old, new = unicodedata.ucd_3_2_0.category(character), unicodedata.category(character)
        return old != "Cn" and old[0] == new[0]

    settled = "".join(filter(is_settled, map(chr, range(2**16))))
    return re.compile(f"[^{re.escape(settled)}]")


def _ranks(tokenizer: Tokenizer) -> dict[bytes, int] | None:
    """Each token's bytes and id, if the tokenizer is plain byte-level BPE, as GPT-2's is.

    tiktoken joins the two neighbours whose join has the lowest id, and not the first listed pair.
    The two are the same if ids follow the merges, and each token's own bytes become that token.
    """
    spec = json.loads(tokenizer.to_str())
    model, splitter, after = (
        spec["model"],
        spec["pre_tokenizer"] or {},
        spec["post_processor"] or {},
    )
    extras = ("dropout", "continuing_subword_prefix", "end_of_word_suffix")
    is_plain = (
        (model["type"], splitter.get("type"), spec["normalizer"]) == ("BPE", "ByteLevel", None)
        and (splitter["add_prefix_space"], splitter["use_regex"]) == (False, True)
        and not any(map(model.get, extras))
        and '"trim_offsets": true' not in json.dumps(after)
        and all(token["special"] for token in spec["added_tokens"])
    )
    if not is_plain:
        return None
    byte_of, ids, bpe = _bytes_by_symbol(), model["vocab"], tokenizer.model
    merged = ["".join(pair) for pair in model["merges"]]
    order = [ids[token] for token in merged]
    if order != sorted(set(order)) or not byte_of.keys() <= ids.keys():
        return None
    if any(len(bpe.tokenize(token)) != 1 for token in merged) or model.get("ignore_merges"):
        return None
    return {bytes(map(byte_of.__getitem__, token)): ids[token] for token in [*byte_of, *merged]}


def _bytes_by_symbol() -> dict[str, int]:
    """Byte-level BPE spells a byte as itself if that prints, and else as a character past 255."""
    printing = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printing]
    return {chr(b): b for b in printing} | {chr(256 + n): b for n, b in enumerate(others)}
