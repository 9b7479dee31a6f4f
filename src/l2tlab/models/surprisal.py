"""The surprisal of words, and not of tokens, under a model that writes or fills masks.

Most tokenizers put a word's space on its first token. The product of a word's tokens is then the
probability of any word that *begins* with them, and the probability that the word ends there falls
on the next one. Oh and Schuler (2024) and Pimentel and Meister (2024) move it back.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from l2tlab.core.errors import UserError
from l2tlab.models import loading
from l2tlab.models.batches import padded
from l2tlab.models.devices import to_device
from l2tlab.models.families import family_of, writing_family
from l2tlab.models.inference import by_length, copies_for_logits, inferring
from l2tlab.models.masked_scoring import at_masks, labels_tokens

Words = str | Sequence[str]
_MASKS = (
    3  # after the text so far, so that a masked model does not take the first for its last token
)
_FEW_WINDOWS = 8  # for no more than these, preparing faster weights takes longer than it saves


def word_surprisal(
    model: Any,
    tokenizer: Any,
    words: Words,
    *,
    corrected: bool = True,
    separator: str = " ",
    start: bool = True,
    both_sides: bool = False,
) -> np.ndarray:
    """The surprisal of each word of a text in bits, after the start token.

    `words` is a list, or a text that is split at white space. Without `corrected`, a word's
    surprisal is the sum over its tokens. For a script without spaces, set `separator=""`, and words
    then share a token by its characters. A text that is longer than the model's context is read in
    windows that overlap by half. Without `start`, no start token is read, and the text's first
    token counts as certain.

    A masked model reads the tokens so far and three masks, of which it fills the first. With
    `both_sides`, it or a hybrid model also reads the later words, and nothing is corrected.
    """
    options: Any = {"corrected": corrected, "start": start, "both_sides": both_sides}
    return word_surprisals(model, tokenizer, [words], separator=separator, **options)[0]


def word_surprisals(
    model: Any,
    tokenizer: Any,
    texts: Sequence[Words],
    *,
    corrected: bool = True,
    separator: str = " ",
    start: bool = True,
    both_sides: bool = False,
) -> list[np.ndarray]:
    """Do as `word_surprisal` does for each of many texts, which is quicker than one by one."""
    if isinstance(texts, str):
        raise UserError("`word_surprisals` takes a list of texts. For one, use `word_surprisal`.")
    split = [text.split() if isinstance(text, str) else list(text) for text in texts]
    family = family_of(model.config)
    is_masked = both_sides or family.fills_masks
    if is_masked and (not family.masked_scorer or labels_tokens(model.config)):
        raise UserError(f"this '{model.config.model_type}' model has no head that fills in a mask")
    start |= is_masked or not family.continues_text  # only a causal model can do without it
    with loading.without_dropout(model, tokenizer):
        encoded = [_tokens(tokenizer, words, separator) for words in split]
        opens = _opens_a_word(tokenizer) if corrected and separator and not both_sides else None
        start_id = loading.start_token(tokenizer)
        whole = [[start_id, *ids] if start or not ids else ids for ids, _ in encoded]
        loading.check_tokens(model, tokenizer, [start_id, *map(max, whole)])
        if is_masked:
            read = _by_masks(model, tokenizer, encoded, opens, both_sides)
        else:
            read = _log_probabilities(model, tokenizer, whole, opens)
    if not start:
        read = [np.pad(of_text, ((0, 0), (1, 0))) for of_text in read]
    found = []
    for (ids, edges), (of_token, of_opening, of_rest) in zip(encoded, read, strict=True):
        so_far = np.cumsum([0, *of_token[:-1]])
        logps = np.diff(np.interp(edges, np.arange(len(so_far)), so_far))
        if opens is not None and ids:
            # A word is taken to end only where the next token does open one.
            firsts = edges[:-1]
            boundary = np.where([*opens[np.take(ids, firsts)], True], of_opening[edges], 0)
            boundary[0] = boundary[0] if opens[ids[0]] else of_rest[0]
            logps += boundary[1:] - boundary[:-1]
        found.append(-logps / math.log(2))
    return found


def _tokens(tokenizer: Any, words: list[str], separator: str) -> tuple[list[int], np.ndarray]:
    """A text's tokens, and the number of them before each word and after the last."""
    ends = np.cumsum([len(word) + len(separator) for word in words]) - len(separator)
    ids, spans = _with_offsets(tokenizer, words, separator)
    if not separator and ids and all(words):
        # Tokens run across words here, so a word may end within one.
        counts = {0: 0} | {end: number for number, (_, end) in enumerate(spans, start=1) if end}
        return ids, np.interp([0, *ends], list(counts), list(counts.values()))
    # A token that starts at the space before a word is that word's.
    owners = np.searchsorted(ends, [start for start, _ in spans], "right")
    if without := set(range(len(words))) - set(owners.tolist()):
        raise UserError(
            f"the word '{words[min(without)]}' has no token of its own, so it has no surprisal. "
            "Leave it out if it is empty, and else join it to the word before it."
        )
    return ids, np.append(np.searchsorted(owners, np.arange(len(words))), len(ids))


def _with_offsets(
    tokenizer: Any, words: list[str], separator: str
) -> tuple[list[int], list[tuple[int, int]]]:
    """For a tokenizer that gives no offsets, such as one of bytes, each word is encoded alone."""
    encode = functools.partial(tokenizer, add_special_tokens=False)
    encoding = encode(separator.join(words), return_offsets_mapping=True)
    if "offset_mapping" in encoding:
        return list(encoding["input_ids"]), encoding["offset_mapping"]
    ids, spans, end = [], [], 0
    for piece in [*words[:1], *(separator + word for word in words[1:])]:
        piece_ids = encode(piece)["input_ids"]
        ids += piece_ids
        spans += [(end, end + len(piece))] * len(piece_ids)
        end += len(piece)
    if ids != encoding["input_ids"]:
        raise UserError(
            "this tokenizer does not say which word each token belongs to. Word surprisal needs "
            "one of bytes or characters, or one from the `tokenizers` library."
        )
    return ids, spans


@functools.lru_cache(maxsize=4)
def _opens_a_word(tokenizer: Any) -> np.ndarray:
    """Tell for each token whether it ends the word before it, by how the two are decoded."""
    anchor = tokenizer.encode("a", add_special_tokens=False)
    rows = [anchor, *([*anchor, id] for id in range(loading.vocabulary_size(tokenizer)))]
    if hasattr(tokenizer, "backend_tokenizer"):
        alone, *decoded = tokenizer.backend_tokenizer.decode_batch(rows, False)
    else:
        alone, *decoded = map(tokenizer.decode, rows)
    before = len(alone)
    opens = np.array([text[before : before + 1].isspace() for text in decoded])
    start = loading.start_token(tokenizer)
    opens[start] = opens[tokenizer.eos_token_id or start] = True
    return opens


def _log_probabilities(
    model: Any, tokenizer: Any, texts: list[list[int]], opens: np.ndarray | None
) -> list[np.ndarray]:
    """Three log-probabilities at each token but the first, and after the last one.

    They are those of the token itself, of any that opens a word or ends the text, and of any that
    goes on with a word or ends the text.
    """
    family, start = writing_family(model.config), loading.start_token(tokenizer)
    firsts, texts = [ids[0] for ids in texts], [ids[1:] for ids in texts]
    width = min(loading.context_length(model), tokenizer.model_max_length) - 1
    windows = [(n, *span) for n, ids in enumerate(texts) for span in _windows(len(ids), width)]
    found = [np.zeros((3, len(ids) + 1)) for ids in texts]
    vocabulary, token_sets = loading.embedded_tokens(model), _token_sets(model, opens, start)
    sizes = [1 + end - first for _, first, _, end in windows]
    with inferring(model) if len(windows) > _FEW_WINDOWS else torch.inference_mode():
        for batch in by_length(sizes, model.device, copies_for_logits(vocabulary)):
            some = [windows[number] for number in batch]
            rows = [[start if at else firsts[n], *texts[n][at:end]] for n, at, _, end in some]
            inputs = family.text_inputs(to_device(padded(rows, start), model.device))
            logits = model(**inputs, use_cache=False).logits
            for row, (n, first, new, end) in zip(logits, some, strict=True):
                logs = row[new - first : end - first + 1].float().log_softmax(dim=-1)
                wanted = torch.tensor([*texts[n], start][new : end + 1], device=logs.device)
                found[n][0, new : end + 1] = logs.gather(1, wanted[:, None])[:, 0].cpu().numpy()
                for line, among in enumerate(token_sets, start=1):
                    found[n][line, new : end + 1] = logs[:, among].logsumexp(dim=-1).cpu().numpy()
    return found


def _token_sets(model: Any, opens: np.ndarray | None, start: int) -> list[torch.Tensor]:
    if opens is None:
        return []
    goes_on, size = ~opens, loading.embedded_tokens(model)
    goes_on[start] = True
    return [to_device(np.flatnonzero(one[:size]), model.device) for one in (opens, goes_on)]


def _by_masks(
    model: Any,
    tokenizer: Any,
    encoded: list[tuple[list[int], np.ndarray]],
    opens: np.ndarray | None,
    both_sides: bool,
) -> list[np.ndarray]:
    """The same three log-probabilities, each place's from a copy of the text with a mask there."""
    start, mask = loading.start_token(tokenizer), tokenizer.mask_token_id
    opening, closing = loading.frame_of(tokenizer)
    longest = min(loading.context_length(model), tokenizer.model_max_length)
    width, found = longest - len(opening + closing), []
    token_sets = _token_sets(model, opens, start)
    for ids, edges in encoded:
        rows, places = [], []
        for place in range(len(ids) + 1):
            rest = [mask] * _MASKS
            if both_sides and place < len(ids):  # the rest of its own word would give it away
                end = math.ceil(edges[np.searchsorted(edges, place, "right")])
                rest = [mask] * (end - place) + ids[end : place + width]
            before = ids[max(0, place - width + min(len(rest), width // 2)) : place]
            rows.append([*opening, *before, *rest[: width - len(before)], *closing])
            places.append(len(opening) + len(before))
        found.append(np.zeros((3, len(rows))))
        for batch, logs in at_masks(model, family_of(model.config), rows, places):
            wanted = [ids[n] if n < len(ids) else start for n in batch]
            found[-1][0, batch] = logs[range(len(batch)), wanted].cpu().numpy()
            for line, among in enumerate(token_sets, start=1):
                found[-1][line, batch] = logs[:, among].logsumexp(dim=-1).cpu().numpy()
    return found


def _windows(length: int, width: int) -> Iterator[tuple[int, int, int]]:
    """Yield each window's first token, the first place that it scores, and its end."""
    first = new = 0
    while new <= length:
        end = min(length, first + width)
        yield first, new, end
        first, new = first + max(1, width // 2), end + 1
