"""Keeps `results/<study>/` usable without the store, and old results from passing as new ones."""

import csv
import html
import os
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from l2tlab.core.checksums import CHECKPOINT_SUMS, check_intact
from l2tlab.core.errors import UserError
from l2tlab.core.files import write_text
from l2tlab.core.store import MANIFEST, RESULTS, Store, read_versioned, write_versioned
from l2tlab.study.plan import PLAN_FILE, Plan, read_plan

_RECORDS, _PAGE = "records.json", "report.html"
REPORT_FILES = (
    *(_PAGE, "results.csv", "comparisons.csv", "signal.csv", "ladder.csv", "tables", "figures"),
    *("methods.md", "methods.tex", "references.bib", "verdict.json"),
)
_WARNING = re.compile(r'<body>(\n<p class="notice" id="outdated">.*</p>)?')
_EMPTY_PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>l2tlab report</title>\n<body>\n'


@dataclass(frozen=True)
class StoreOrRecords(Store):
    """A store that falls back on what the last report recorded of an artifact that is gone."""

    records: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def lacks(self, id: str) -> bool:
        return id in self.records and not super().is_finished(id)

    def is_finished(self, id: str) -> bool:
        return id in self.records or super().is_finished(id)

    def manifest(self, id: str) -> dict[str, Any]:
        return self.records[id]["manifest"] if self.lacks(id) else super().manifest(id)

    def text(self, id: str, name: str) -> str:
        if self.lacks(id):
            return str(self.records[id]["files"][name])
        check_intact(self, id, name)
        return super().text(id, name)


def with_records(plan: Plan, store: Store, may_lack: bool = False) -> StoreOrRecords:
    """Add the study's records to a store. Refuse if a new report would still lose results."""
    path = plan.folder / _RECORDS
    both = StoreOrRecords(store.root, read_versioned(path)["artifacts"] if path.exists() else {})
    reported = {id for _, id in _reported(plan.folder) if id in plan.jobs}
    if not may_lack and (lost := sorted(id for id in reported if not both.is_finished(id))):
        what = f"lacks {lost[0]}" if store.root.exists() else "is missing"
        raise UserError(
            f"the store {store.root} {what}, so a new report would lose results of {len(lost)} "
            f"evaluation(s). No file was changed. Run `l2tlab report` where the store is. After "
            f"that, a copy of {plan.folder} is enough."
        )
    return both


def keep_records(plan: Plan, store: StoreOrRecords) -> None:
    """Save what the report reads of each artifact, so that it can be made without the store."""
    saved = {id for path in plan.folder.glob(f"*{PLAN_FILE}") for id in read_plan(path).jobs}
    records = {id: record for id, record in store.records.items() if id in saved}
    for id, job in plan.jobs.items():
        if store.is_finished(id):
            files = {name: store.text(id, name) for name in job.stage.report_files(job.settings)}
            records[id] = {"manifest": store.manifest(id), "files": files}
    write_versioned(plan.folder / _RECORDS, {"artifacts": dict(sorted(records.items()))})


def forget(ids: Collection[str]) -> None:
    """Remove damaged artifacts from every study's records, so no report shows their scores."""
    for folder in (path.parent for path in RESULTS.glob("*/results.csv")):
        if any(id in ids for _, id in _reported(folder)):
            reason = "it shows scores that were deleted after `l2tlab verify` found damage."
            _move_report(folder, reason)
    for path in RESULTS.glob(f"*/{_RECORDS}"):
        records = read_versioned(path)["artifacts"]
        write_versioned(path, {"artifacts": {id: records[id] for id in records if id not in ids}})


def _reported(folder: Path) -> set[tuple[str, str]]:
    """Give the arm and the artifact of each result that the folder holds."""
    if not (folder / "results.csv").exists():
        return set()
    with (folder / "results.csv").open(encoding="utf-8-sig", errors="replace") as file:
        rows = csv.DictReader(file)
        return {(row.get("arm", ""), row["artifact"]) for row in rows if row.get("artifact")}


def set_aside(plan: Plan) -> Path | None:
    """Move a report that holds results of another version of the study into `earlier/`."""
    planned = {(run.arm, id) for run in plan.all_runs for id in run.evaluations.values()}
    if _reported(plan.folder) <= planned:
        return None
    return _move_report(plan.folder, "the study has been changed since.")


def _move_report(folder: Path, reason: str) -> Path:
    earlier = _new_archive(folder, (folder / "results.csv").stat().st_mtime)
    for path in (folder / name for name in REPORT_FILES):
        if path.exists():
            path.rename(earlier / path.name)
    _stamp_outdated(earlier / _PAGE, reason)
    return earlier


def _new_archive(folder: Path, written: float) -> Path:
    earlier = folder / "earlier" / time.strftime("%Y-%m-%d-%H%M%S", time.localtime(written))
    while earlier.exists():
        earlier = earlier.with_name(f"{earlier.name}+")
    earlier.mkdir(parents=True)
    return earlier


def mark_as_outdated(plan: Plan, store: Store) -> None:
    """Mark the report as a study starts, since whatever ends it may leave no time to do so."""
    if not (plan.folder / _PAGE).exists():
        return
    text = (
        "the study was started again, and is still running, or has failed or been stopped. "
        "`l2tlab status` says which."
    )
    if earlier := set_aside(plan):
        text += f" The results of its earlier version are in {earlier.relative_to(plan.folder)}."
        link_artifacts(plan, store)
    _stamp_outdated(plan.folder / _PAGE, text)


def _stamp_outdated(page: Path, reason: str) -> None:
    text = f"This report is out of date: {reason}"
    before = page.read_text(encoding="utf-8") if page.exists() else _EMPTY_PAGE
    warning = f'<body>\n<p class="notice" id="outdated">{html.escape(text)}</p>'
    write_text(page, _WARNING.sub(lambda _: warning, before, count=1))


def link_artifacts(plan: Plan, store: Store) -> None:
    """Link each run's artifacts into the folder, by relative paths that survive a move."""
    links: dict[Path, Path | None] = {}  # None for what is not finished
    for run in plan.all_runs:
        name = "pretrained" if run.seed is None else f"seed{run.seed}"
        place = Path(run.arm, name + f"-{run.budget}tokens" * bool(run.budget))
        ids = {Path("evaluations", name): id for name, id in run.evaluations.items()}
        for part, id in {Path("training"): run.model, **ids}.items():
            links["runs" / place / part] = store.folder(id) if store.is_finished(id) else None
        links["models" / place] = None
        if store.is_finished(run.model):
            last = store.summary(run.model)["checkpoints"][-1]["folder"]
            links["models" / place] = store.folder(run.model) / last
    _move_copies(plan.folder, [p for p, target in links.items() if not target or target.exists()])
    for name in ("models", "runs"):
        for parent, folders, files in os.walk(plan.folder / name, topdown=False):
            # Links and the folders that they leave empty go. Whatever a user put here stays.
            for path in (Path(parent, entry) for entry in folders + files):
                if path.is_symlink():
                    path.unlink()
                elif path.is_dir() and not any(path.iterdir()):
                    path.rmdir()
    for place, target in links.items():
        link = plan.folder / place
        if target and not link.exists():  # without the store, a copy may stand in the link's place
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(target, link.parent))


def _move_copies(folder: Path, places: list[Path]) -> None:
    """Archive links that `scp -r` made into folders, lest an old model pass for the new one."""
    earlier = None
    for place in places:
        path = folder / place
        is_artifact = (path / MANIFEST).exists() or (path / CHECKPOINT_SUMS).exists()
        if is_artifact and not path.is_symlink():
            earlier = earlier or _new_archive(folder, time.time())
            (earlier / place).parent.mkdir(parents=True, exist_ok=True)
            path.rename(earlier / place)
