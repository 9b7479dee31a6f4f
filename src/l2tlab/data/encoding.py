"""Encodes text with tiktoken, which is faster, wherever it must give the tokenizer's own ids."""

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


class FastTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._tiktoken = tokenizer, None
        if ranks := _ranks(tokenizer):
            self._tiktoken = tiktoken.Encoding(
                "own", pat_str=_GPT2_PIECES, mergeable_ranks=ranks, special_tokens={}
            )
            self._token_bytes = np.zeros(max(ranks.values()) + 1, np.int64)
            self._token_bytes[list(ranks.values())] = list(map(len, ranks))

    def __call__(self, text: str) -> Encoded:
        if self._tiktoken and _has_no_long_run(text) and _has_no_new_characters(text):
            return Encoded(self._tiktoken.encode_to_numpy(text, disallowed_special=()))
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        return Encoded(np.array(encoding.ids, np.uint32), encoding)

    def boundaries(self, text: str, encoded: Encoded, end: int, start: int) -> tuple[int, int]:
        """Count the tokens that begin before the character `end`, and those that end by `start`."""
        if encoded.offsets is not None:
            spans = encoded.offsets.offsets
            begun = bisect.bisect_left(spans, end, key=lambda span: span[0])
            return begun, bisect.bisect_right(spans, start, key=lambda span: span[1])
        ends = self._token_bytes[encoded.ids].cumsum()
        end, start = len(text[:end].encode()), len(text[:start].encode())
        return int(ends.searchsorted(end)) + (end > 0), int(ends.searchsorted(start, "right"))


def _has_no_long_run(text: str) -> bool:
    """Look for a word's end in every window, since a long run overflows tiktoken's matcher."""
    starts = range(0, len(text) - _WINDOW, _WINDOW)
    return all(_WORD_END.search(text, start, start + _WINDOW) for start in starts)


def _has_no_new_characters(text: str) -> bool:
    """The two libraries may know other versions of Unicode, and so disagree on new characters."""
    return text.isascii() or not _new_characters().search(text)


@functools.cache
def _new_characters() -> Any:
    def is_stable(character: str) -> bool:
        old, new = unicodedata.ucd_3_2_0.category(character), unicodedata.category(character)
        return old != "Cn" and old[0] == new[0]

    stable = "".join(filter(is_stable, map(chr, range(2**16))))
    return re.compile(f"[^{re.escape(stable)}]")


def _ranks(tokenizer: Tokenizer) -> dict[bytes, int] | None:
    """Give each token's id by its bytes, if the tokenizer is plain byte-level BPE like GPT-2's.

    tiktoken joins the two neighbours whose join has the lowest id, and not the first listed pair.
    The two are the same if ids follow the merges, and each token's own bytes become that token.
    """
    spec = json.loads(tokenizer.to_str())
    model, splitter = spec["model"], spec["pre_tokenizer"] or {}
    extras = ("dropout", "continuing_subword_prefix", "end_of_word_suffix")
    is_plain = (
        (model["type"], splitter.get("type"), spec["normalizer"]) == ("BPE", "ByteLevel", None)
        and (splitter["add_prefix_space"], splitter["use_regex"]) == (False, True)
        and not any(map(model.get, extras))
        and '"trim_offsets": true' not in json.dumps(spec["post_processor"])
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
