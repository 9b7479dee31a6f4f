"""A run's `metrics.jsonl`, which the job appends to and others read while it runs."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from l2tlab.core.files import write_text

LOG_EVERY = 10  # updates; each checkpoint is logged too
_FILE = "metrics.jsonl"


def read_metrics(run: Path) -> list[dict[str, Any]]:
    if not (run / _FILE).exists():
        return []
    records = []
    for line in (run / _FILE).read_bytes().splitlines():
        with contextlib.suppress(ValueError):  # still being written, or torn by a node's crash
            records.append(json.loads(line))
    return records


def last_metrics(run: Path) -> dict[str, Any] | None:
    """Read only the end of the file, since a long run's has many thousands of lines."""
    with (
        contextlib.suppress(FileNotFoundError, IndexError, ValueError),
        (run / _FILE).open("rb") as file,
    ):
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2**14))
        return dict(json.loads(file.read().split(b"\n")[-2]))
    return None


def append_metrics(run: Path, record: dict[str, Any]) -> None:
    with (run / _FILE).open("a") as file:
        file.write(json.dumps(record) + "\n")


def roll_back_metrics(run: Path, step: int) -> None:
    """Forget the steps after `step`, which are about to be trained again."""
    write_metrics(run, [record for record in read_metrics(run) if record["step"] <= step])


def write_metrics(run: Path, records: list[dict[str, Any]]) -> None:
    write_text(run / _FILE, "".join(json.dumps(record) + "\n" for record in records))
