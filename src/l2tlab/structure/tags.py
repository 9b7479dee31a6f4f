"""Between spans and one tag per word."""

import re
from collections.abc import Iterable, Sequence

from l2tlab.structure.items import Fact, Span

OUTSIDE = "O"
# IO, IOB1, IOB2, BIOES and BILOU.
_PREFIXED = re.compile(r"([BIESLU])[-_](\S+)", re.IGNORECASE)


def is_span_tag(tag: str) -> bool:
    return tag.upper() == OUTSIDE or bool(_PREFIXED.fullmatch(tag))


def spans_of(tags: Sequence[str]) -> list[Span]:
    """As conlleval reads tags: an `I-` that continues nothing opens a span."""
    spans: list[Span] = []
    is_open = False
    for position, tag in enumerate(tags):
        match = _PREFIXED.fullmatch(tag)
        if not match:
            is_open = False
            continue
        prefix, label = match[1].upper(), match[2]
        if is_open and prefix in "IEL" and spans[-1].label.casefold() == label.casefold():
            spans[-1] = spans[-1]._replace(end=position + 1)
        else:
            spans.append(Span(label, position, position + 1))
        is_open = prefix in "BI"
    return spans


def tags_of(spans: Iterable[Fact], length: int) -> list[str]:
    """IOB2."""
    tags = [OUTSIDE] * length
    for label, start, end in spans:
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return tags[:length]


def one_span_each(tags: Iterable[str]) -> list[Span]:
    return [Span(tag, position, position + 1) for position, tag in enumerate(tags) if tag]
