"""Gives a run the work that the store holds already: its trunk's updates, or an equal run."""

import logging
import shutil
from pathlib import Path
from typing import Any

from l2tlab.core.attempts import model_folder, saved_step
from l2tlab.core.checksums import check_intact, damaged_files
from l2tlab.core.files import flush_to_disk
from l2tlab.core.job import HEAD_START, Job
from l2tlab.core.store import MANIFEST, Store, write_versioned
from l2tlab.core.training_log import LOG_EVERY, read_metrics, write_metrics
from l2tlab.training.stages import TUNED, RunSettings, chosen_settings
from l2tlab.training.worker import SUMMARY

log = logging.getLogger(__name__)


def branch_off(job: Job[RunSettings], store: Store) -> None:
    """Leave a run's folder as if the run had been stopped where its trunk ends."""
    folder = store.folder(job.id)
    if HEAD_START not in job.inputs or saved_step(folder) or (folder / SUMMARY).exists():
        return
    trunk, kept = job.input(HEAD_START), job.settings.train.checkpoint_steps
    last = store.summary(trunk)["steps"]
    log.info("taking the first %d steps from %s", last, store.folder(trunk))
    for part in (model_folder(Path(), step) for step in kept if step <= last):
        _copy(check_intact(store, trunk, str(part)), folder / part)
    logged = read_metrics(store.folder(trunk))
    write_metrics(folder, [r for r in logged if r["step"] % LOG_EVERY == 0 or r["step"] in kept])
    _copy(check_intact(store, trunk, "resume"), folder / "resume")


def copy_equal_run(job: Job[RunSettings], store: Store) -> None:
    """A wider sweep renames its runs, but need not train them again if it makes the same choice."""
    if TUNED not in job.inputs:
        return

    def identity(one: Job, tuned: Any) -> list[Any]:
        inputs = {role: ids for role, ids in one.inputs.items() if role not in (TUNED, HEAD_START)}
        return [one.kind, one.version, one.stored_settings, inputs, tuned]

    folder, own = store.folder(job.id), identity(job, chosen_settings(job, store))
    for manifest in sorted(folder.parent.glob(f"{job.name}-*/{MANIFEST}")):
        source, id = manifest.parent, f"{job.rule}/{manifest.parent.name}"
        summary = store.summary(id)
        if identity(store.finished_job(id), summary.get("tuned")) != own or damaged_files(
            store, id
        ):
            continue
        log.info("copying %s, which was trained with the same choice", source)
        for part in filter(Path.is_dir, source.iterdir()):
            _copy(part, folder / part.name)
        write_metrics(folder, read_metrics(source))
        write_versioned(folder / SUMMARY, summary)
        return


def _copy(source: Path, target: Path) -> None:
    """Copy a folder so that, if the job is killed, it is there whole or not at all."""
    partial = target.with_name(".partial")
    for path in (partial, target):
        shutil.rmtree(path, ignore_errors=True)
    shutil.copytree(source, partial)
    flush_to_disk(partial)
    partial.rename(target)
