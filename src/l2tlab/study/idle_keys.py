"""Keys that act only together with others. A study in which one acts on no arm is refused."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from l2tlab.core.errors import UserError
from l2tlab.core.records import find_files, format_of
from l2tlab.core.yaml_source import Key, Source
from l2tlab.data.schema import Corpus
from l2tlab.study.schema import Arm


class _Need(NamedTuple):
    key: str
    is_met: Callable[[Arm], object]
    what: str  # ends the sentence "it acts only ..."


def _formats(corpus: Corpus | None) -> set[str]:
    if not corpus or corpus.is_generated:
        return set()
    if not (corpus.files or corpus.urls):
        return {"text" if corpus.name else "dataset"}
    with contextlib.suppress(UserError):
        addresses = (Path(urlsplit(item.url).path) for item in corpus.urls or [])
        return set(map(format_of, [*find_files(corpus.files or []), *addresses]))
    return {"text", "dataset"}  # planning reports such a file, with its line


def _draws_weights(arm: Arm) -> bool:
    is_new = not (arm.start_from or arm.model.pretrained)
    return bool(is_new or arm.weights or arm.losses or arm.encoder_objective)


_NEEDS = [
    _Need("train.shared_source", lambda arm: arm.scenario == "shared", "with `scenario: shared`"),
    _Need(
        "train.checkpoint_spacing",
        lambda arm: arm.train and arm.train.most_checkpoints > 1,
        "with two or more `checkpoints`",
    ),
    _Need("init_seed", _draws_weights, "where new weights are drawn"),
    _Need("order_seed", lambda arm: arm.phases, "on an arm that is trained"),
    _Need("tune", lambda arm: arm.phases, "on an arm that is trained"),
    _Need("tokenizer", lambda arm: not arm.model.pretrained, "on a model that is not pretrained"),
    _Need(
        "corpus.text_split",
        lambda arm: _formats(arm.corpus) & {"text", "chat"},
        "on plain text and CHAT files. Elsewhere, each row is a document",
    ),
    _Need(
        "corpus.text_column",
        lambda arm: _formats(arm.corpus) - {"text", "chat"},
        "on a table or a dataset",
    ),
]


def _is_stated(data: Any, key: Key) -> bool:
    for part in key:
        data = (
            {str(k): v for k, v in data.items()}.get(str(part)) if isinstance(data, dict) else None
        )
    return data is not None


def check_keys_act(source: Source, arms: Mapping[str, Arm], places: Mapping[str, Key]) -> None:
    """A key of the whole study must act on some arm, and one of an arm or a grid on its own."""
    groups: dict[tuple[str, ...], list[Arm]] = {(): list(arms.values())}
    for name, place in places.items():
        if name in arms:
            groups.setdefault(tuple(map(str, place)), []).append(arms[name])
    for place, members in groups.items():
        for need in _NEEDS:
            parts = need.key.split(".")
            spellings = [parts, ["arm", *parts], ["vary", need.key]] if place else [parts]
            for key in ((*place, *one) for one in spellings):
                if _is_stated(source.data, key) and not any(map(need.is_met, members)):
                    raise source.error(key, f"this has no effect, since it acts only {need.what}.")
