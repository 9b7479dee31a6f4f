"""Links a study's artifacts into `results/<study>/`, and keeps old results from passing as new."""

import html
import logging
import os
import re
import time
from collections.abc import Collection
from pathlib import Path

from l2tlab.core.checksums import CHECKPOINT_SUMS
from l2tlab.core.files import write_text
from l2tlab.core.store import MANIFEST, RESULTS, Store, read_versioned, write_versioned
from l2tlab.core.terminal import table_lines
from l2tlab.core.values import counted
from l2tlab.study.plan import Plan

log = logging.getLogger(__name__)

UNFINISHED = "The study is not finished"  # a caution that opens so is read before the headline
_PAGE, _ENDING = "report.html", "verdict.json"
REPORT_FILES = (
    *(_PAGE, "results.csv", "comparisons.csv", "signal.csv", "ladder.csv", "tables", "figures"),
    *("methods.md", "methods.tex", "references.bib", _ENDING),
)
_WARNING = re.compile(r'<body>(\n<p class="notice" id="outdated">.*</p>)?')
_EMPTY_PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>l2tlab report</title>\n<body>\n'


def forget(ids: Collection[str]) -> None:
    """Remove damaged artifacts from every study's records, so no report shows their scores."""
    from l2tlab.study.results import drop_records, reported_results

    for folder in (path.parent for path in RESULTS.glob("*/results.csv")):
        if any(id in ids for _, id in reported_results(folder)):
            reason = "it shows scores that were deleted after `l2tlab verify` found damage."
            _move_report(folder, reason)
    drop_records(ids)


def set_aside(plan: Plan) -> Path | None:
    """Move a report that holds results of another version of the study into `earlier/`."""
    from l2tlab.study.results import reported_results  # `l2tlab run` has no other use for pandas

    planned = {(run.arm, id) for run in plan.all_runs for id in run.evaluations.values()}
    if reported_results(plan.folder) <= planned:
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
        place = Path(run.arm, f"{name}-{run.budget}tokens" if run.budget else name)
        ids = {Path("evaluations", str(key)): id for key, id in run.evaluations.items()}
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


def save_ending(folder: Path, headline: str, table: list[list[str]], cautions: list[str]) -> None:
    write_versioned(folder / _ENDING, {"headline": headline, "table": table, "cautions": cautions})
    for caution in _of_being_unfinished(cautions):
        log.warning("%s", caution)


def _of_being_unfinished(cautions: list[str]) -> list[str]:
    return [caution for caution in cautions if caution.startswith(UNFINISHED)]


def ending(folder: Path) -> str:
    saved = read_versioned(folder / _ENDING)
    (headers, *rows), cautions = saved["table"], len(saved["cautions"])
    lines = [*(table_lines(headers, rows) if rows else []), ""]
    lines += [*_of_being_unfinished(saved["cautions"]), saved["headline"]]
    which = f", which gives {counted(cautions, 'reason')} for caution," if cautions else ""
    return "\n".join([*lines, f"The report{which} is {folder / 'report.html'}"])
