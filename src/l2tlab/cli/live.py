"""The two views of a running study: a live one for a terminal, and a few lines for a file."""

import contextlib

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from l2tlab.cli.progress import Snapshot
from l2tlab.core.values import counted, duration

_STAGES = {
    "download": "Getting data",
    "shard": "Sharding",
    "tokenizer": "Making tokenizers",
    "generate": "Generating examples",
    "pretrain": "Pre-training",
    "finetune": "Fine-tuning",
    "evaluate": "Scoring",
}
_QUIET_SECONDS = 30  # a plain line of progress comes at most this often, and for each tenth


def _timing(now: Snapshot) -> str:
    if all(done == total for done, total in now.stages.values()):
        return f"Writing the report, after {duration(now.seconds)}."
    left = f" About {duration(now.seconds_left)} to go." if now.seconds_left is not None else ""
    return f"{now.share:.0%} of the work is done after {duration(now.seconds)}.{left}"


class PlainView(contextlib.AbstractContextManager["PlainView"]):
    def announce(self, opening: str) -> None:
        self._done: set[str] = set()
        self._share = self._seconds = 0.0  # at the last line of progress
        self.say(opening)

    def __exit__(self, *_: object) -> None:
        pass

    def say(self, text: str) -> None:
        print(text, flush=True)

    def show(self, now: Snapshot) -> None:
        for rule, (done, total) in now.stages.items():
            if done == total and rule not in self._done:
                self._done.add(rule)
                jobs = counted(total, "job")
                self.say(f"{_STAGES[rule]} is done: {jobs}, after {duration(now.seconds)}.")
        if self._share + 0.1 <= now.share < 1 and now.seconds > self._seconds + _QUIET_SECONDS:
            self._share, self._seconds = now.share, now.seconds
            self.say(_timing(now))


class LiveView(Live):
    def __init__(self) -> None:
        self._spinner = Spinner("dots", "Planning the study.")
        super().__init__(self._spinner, transient=True, refresh_per_second=4)

    def say(self, text: str) -> None:
        self.console.print(Text(text), soft_wrap=True)

    announce = say

    def show(self, now: Snapshot) -> None:
        label = Column(no_wrap=True, overflow="ellipsis", max_width=self.console.width // 3)
        table = Table.grid(label, Column(), Column(no_wrap=True), padding=(0, 2))

        def add(name: str, share: float, figures: str, style: str = "") -> None:
            bar = ProgressBar(1, share, min(40, self.console.width // 3), complete_style="blue")
            table.add_row(Text(name), bar, Text(figures), style=style)

        room = max(1, self.console.height - len(now.stages) - 5)
        for rule, (done, total) in now.stages.items():
            add(_STAGES[rule], done / total, f"{done:,} of {total:,}", "dim" * (done == total))
            for run in now.runs[:room] if rule == "pretrain" else []:
                add(f"  {run.label}", run.share, f"{run.share:.0%}, loss {run.loss:.3f}")
            if rule == "pretrain" and now.runs[room:]:
                table.add_row(f"  and {len(now.runs) - room} more")
        self._spinner.update(text=Text(_timing(now)))
        self.update(Group(Text(), table, Text(), self._spinner))
