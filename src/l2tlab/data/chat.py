"""Reads the utterances of a CHAT transcript, as TalkBank and CHILDES give them."""

import re
from collections.abc import Collection
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.core.records import read_lines

EVERYONE = "ALL"
_TARGET_CHILD = "CHI"
_UNINTELLIGIBLE = re.compile(r"\b(xxx|yyy|www)\b")
_TERMINATOR = re.compile(r"\+\S*([.?!])")  # such as +... for an utterance that trails off
_JOINS, _PROSODY = re.compile(r"[+_]"), re.compile(r"[:^↑↓ˈˌ]")
_SATELLITES = str.maketrans("‡„", ",,")  # these set off a vocative or a tag


def read_utterances(path: Path, speakers: Collection[str]) -> list[str]:
    """Give what the speakers said, by default all but the child, without CHAT's codes."""
    import pylangacq

    text = "".join(read_lines(path))
    try:
        # Old transcripts fail the strict checks, and their tiers of morphology are not needed.
        chat = pylangacq.CHAT.from_strs(
            [text], [str(path)], parallel=False, strict=False, mor_tier=None, gra_tier=None
        )
    except ValueError as error:
        raise UserError(f"{path} is no CHAT file that can be read: {error}") from None
    spoken = [one for one in chat.utterances() if one.participant]
    if not spoken:
        raise UserError(
            f"{path} is no CHAT transcript: no line starts with a speaker, as *MOT: does"
        )
    utterances = []
    for one in spoken:
        code = str(one.participant).upper()
        is_chosen = {code, EVERYONE} & set(speakers) if speakers else code != _TARGET_CHILD
        # The library leaves out a word that was not understood, which would leave a false sentence.
        if is_chosen and not _UNINTELLIGIBLE.search(one.audible or ""):
            words = _TERMINATOR.sub(r"\1", " ".join(token.word for token in one.tokens or []))
            words = words.translate(_SATELLITES)
            utterances.append(" ".join(_JOINS.sub(" ", _PROSODY.sub("", words)).split()))
    return [utterance for utterance in utterances if re.search(r"\w", utterance)]
