"""Labelled sets that a study can name. Each file is pinned by the sha256 of its bytes."""

import functools
from dataclasses import dataclass, field
from typing import Any

from l2tlab.core.downloads import read_yaml_beside

SYNTHETIC = "grammar"  # the one set that is generated, by the built-in grammar


@dataclass(frozen=True)
class Entry:
    tasks: list[str]
    licence: str
    citation: str
    base_url: str
    splits: dict[str, list[str]]  # the file, its sha256, and if it is a zip, the member to read
    reading: dict[str, Any] = field(default_factory=dict)


@functools.cache
def labelled_sets() -> dict[str, Entry]:
    entries = read_yaml_beside(__file__, "catalogue.yaml")
    return {name: Entry(**entry) for name, entry in entries.items()}


def set_names() -> list[str]:
    return [SYNTHETIC, *labelled_sets()]
