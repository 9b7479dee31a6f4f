"""Make one artifact: check the job, run its stage under a lock, and write the manifest last."""

import dataclasses
import logging
import os
import pkgutil
import platform
import shutil
import subprocess
import time
from importlib import metadata
from pathlib import Path
from typing import Any

from l2tlab.artifacts.files import files_under, flush_to_disk
from l2tlab.artifacts.job import KINDS, Job
from l2tlab.artifacts.store import DONE, JOB_FILE, MANIFEST, Store, write_versioned
from l2tlab.errors import UserError

log = logging.getLogger(__name__)

_LIBRARIES = ("l2tlab", "torch", "transformers", "tokenizers", "datasets", "sentencex", "numpy")
_RESUMABLE = {"run", "urls", "model"}
# Long enough for a cluster to finish off the attempt that this one replaces.
_LOCK_WAIT_SECONDS = 180


def complete(job: Job, store: Store) -> None:
    folder = store.folder(job.id)
    wait = float(os.environ.get("L2TLAB_LOCK_WAIT", _LOCK_WAIT_SECONDS))
    with store.lock(job.id, wait):
        if not store.is_finished(job.id):
            _check_unchanged(job, store)
            if job.kind not in _RESUMABLE:
                _clear(folder)
            started = time.time()
            summary = pkgutil.resolve_name(KINDS[job.kind].function)(job, store)
            _check_unchanged(job, store)
            flush_to_disk(folder)
            manifest = {
                "job": dataclasses.asdict(job),
                "summary": summary,
                "started": started,
                "finished": time.time(),
                "bytes": sum(path.stat().st_size for path in files_under(folder)),
                "provenance": _provenance(),
            }
            write_versioned(folder / MANIFEST, manifest)
            log.info("finished in %.1f s", time.time() - started)
        (folder / DONE).touch()


def _check_unchanged(job: Job, store: Store) -> None:
    again = "Start the study again, so that it is planned anew."
    if job.version != KINDS[job.kind].version:
        raise UserError(
            f"the job was planned for version {job.version} of its stage, but the code here is "
            f"version {KINDS[job.kind].version}. {again}"
        )
    digests = store.digests(path for path in map(Path, job.files) if path.exists())
    for path, digest in job.files.items():
        if digests.get(path) != digest:
            raise UserError(f"{path} has changed or gone since the job was planned. {again}")


def _clear(folder: Path) -> None:
    """Remove what a killed attempt left."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != JOB_FILE:
            path.unlink()


def _provenance() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    checkout = Path(__file__).parents[3]
    if (checkout / ".git").exists() and shutil.which("git"):
        describe = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=12"]
        versions["commit"] = subprocess.run(describe, capture_output=True, text=True).stdout.strip()
    return {"python": platform.python_version(), "host": platform.node(), **versions}
