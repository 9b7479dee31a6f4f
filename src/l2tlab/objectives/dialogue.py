"""Finds the ends of sentences in quoted speech.

sentencex keeps all between two quotation marks together, so a long speech is one sentence and an
inch mark joins half a paragraph. It is therefore shown the text without them.
"""

import regex

_MARKS = "\"'“”„‟‘’‚«»‹›"
QUOTATION_MARK = regex.compile(rf"[{_MARKS}](?:(?<![\p{{L}}\p{{N}}].)|(?![\p{{L}}\p{{N}}]))")
# French puts a space before its closing mark.
_CLOSING = regex.compile(rf"(?:[{_MARKS})\]]|[^\S\n][»›](?!\S))*")
_SPEECH = (
    "asked|asks|said|says|cried|cries|called|exclaimed|shouted|whispered|replied|answered|added|"
    "inquired|enquired|demanded|repeated|echoed|muttered|murmured|gasped|screamed|shrieked|yelled|"
    "roared|snapped|growled|groaned|sighed|sobbed|stammered|begged|pleaded|protested|continued|"
    "thought|wondered|queried|retorted|remarked|observed|suggested|urged|insisted|declared"
)
_INTERJECTION = regex.compile(r"(?<=[!?])[^\S\n]+\p{Ll}")
# In most languages, what says who spoke starts in lower case. English may start it with a name.
_GOES_ON = regex.compile(r"\s+\p{Ll}")
_SPEAKER = regex.compile(
    rf"(?<=[?!…—-][{_MARKS}]+)[^\S\n]*\n?[^\S\n]*(?!(?:He|She|They|We|It|The|Then|But|And)\b)"
    rf"(?:(?:Mrs?|Ms|Dr|St)\.\s|\p{{Lu}}[\p{{L}}'’-]*\s){{1,3}}(?:had\s)?(?:{_SPEECH})\b"
)


def without_quotation_marks(text: str) -> str:
    """Turn quotation marks into spaces, so that positions stay. Apostrophes within words remain."""
    return QUOTATION_MARK.sub(" ", text)


def after_closing_marks(text: str, position: int) -> int:
    if text[position : position + 1].isspace() and text[position + 1 : position + 2] not in "»›":
        return position  # the usual case, which is quicker to tell than to match
    closing = _CLOSING.match(text, position)
    return closing.end() if closing else position


def sentence_goes_on(text: str, position: int) -> bool:
    """Tell whether a proposed end is false, as in `"Oh! dear me."` and `"Who?" Mara asked.`"""
    if text[position - 1] in "!?" and _INTERJECTION.match(text, position):
        return not text.islower()  # with no capitals at all, a small letter says nothing
    if text[position - 1] not in _MARKS or text.startswith("\n\n", position):
        return False
    return bool(_GOES_ON.match(text, position) or _SPEAKER.match(text, position))
