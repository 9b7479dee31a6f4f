"""Labelled sets that a study can name. Each file is pinned by the sha256 of its bytes."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

SYNTHETIC = "grammar"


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
    text = (Path(__file__).parent / "catalogue.yaml").read_text(encoding="utf-8")
    return {name: Entry(**entry) for name, entry in yaml.safe_load(text).items()}
