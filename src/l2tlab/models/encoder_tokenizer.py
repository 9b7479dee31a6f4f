"""Adapts a tokenizer to an encoder, which needs mask, padding and opening tokens."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, processors

from l2tlab.models.loading import load_tokenizer, start_token


def encoder_tokenizer(folder: Path) -> Any:
    """Load a tokenizer, and add a mask, a padding token and an opening token if it lacks them."""
    tokenizer = load_tokenizer(folder, reads_specials=True)  # This setting is saved with it.
    if tokenizer.mask_token is None:
        tokenizer.add_special_tokens({"mask_token": AddedToken("<mask>", lstrip=True)})
    if tokenizer.pad_token_id in (None, start_token(tokenizer)):
        tokenizer.add_special_tokens({"pad_token": "<pad>"})
    if not tokenizer("")["input_ids"]:
        id = start_token(tokenizer)
        start = tokenizer.convert_ids_to_tokens(id)
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            [start, "$A"], [start, "$A", f"{start}:1", "$B:1"], [(start, id)]
        )
    return tokenizer


def vocabulary_of(tokenizer: Any) -> dict[str, Any]:
    start, pad = start_token(tokenizer), tokenizer.pad_token_id
    return {"size": max(tokenizer.get_vocab().values()) + 1, "start_id": start, "pad_id": pad}


def frame(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Give the special tokens that an encoder's tokenizer puts before a text, and after it."""
    encoded = tokenizer("a")
    ids, text = encoded["input_ids"], [n for n, w in enumerate(encoded.word_ids()) if w is not None]
    return ids[: text[0]], ids[text[-1] + 1 :]
