"""What the workflow tells `l2tlab run`, which keeps Snakemake's own output off the screen."""

import json
import os
from pathlib import Path

EVENTS = "L2TLAB_EVENTS"  # this variable names the file, which has a line of JSON for each event
STARTED, NOTE, REFUSED, STOPPED, FINISHED = "started", "note", "refused", "stopped", "finished"
ON_CPUS = "on cpus"  # the jobs run on this machine, and it has no GPU


def tell(kind: str, text: str = "") -> None:
    if path := os.environ.get(EVENTS):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, text]) + "\n")


def read_events(path: Path) -> list[tuple[str, str]]:
    whole_lines = path.read_text("utf-8").split("\n")[:-1]
    return [(kind, text) for kind, text in map(json.loads, whole_lines)]
