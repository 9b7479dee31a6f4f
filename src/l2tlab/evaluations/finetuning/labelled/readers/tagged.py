"""A sentence with one tag per word, from whatever format, as an item of its task."""

from collections.abc import Mapping, Sequence

from l2tlab.core.errors import UserError
from l2tlab.evaluations.finetuning.labelled.items import Item, Sentence
from l2tlab.evaluations.finetuning.labelled.tags import is_span_tag, one_span_each, spans_of


def tagged_sentence(
    task: str,
    words: list[str],
    tags: Sequence[str],
    places: Sequence[str],
    document: str,
    scheme: Mapping[str, str],
) -> Sentence:
    """`places` say where each word was found. `scheme` is the file's, from `with_prefixes`."""
    tags = tags if task == "pos" else [scheme.get(tag, tag) for tag in tags]
    for tag, where in zip(tags, places, strict=True):
        if task != "pos" and not is_span_tag(tag):
            raise UserError(
                f"{where}: '{tag[:40]}' is not a tag such as O, B-PER or I-PER. If the tags are "
                "in another column, set `column`. If they are numbers, list their `names`."
            )
        if tag == "_" or len(tag.split()) != 1:
            raise UserError(f"{where}: '{tag[:40]}' is no tag. Is `column` right?")
    spans = one_span_each(tags) if task == "pos" else spans_of(tags)
    return Sentence(words, [Item(words, list(spans))], document)
