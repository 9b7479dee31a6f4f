"""`l2tlab fetch`, `l2tlab verify` and `l2tlab gc`: fill the store, check it, and empty it."""

import contextlib
import sys
from pathlib import Path

from l2tlab.core.checksums import damaged_files
from l2tlab.core.completion import complete
from l2tlab.core.downloads import DownloadJob, mirror_folder
from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.files import files_under
from l2tlab.core.plugins.planning import UNLISTED
from l2tlab.core.records import user_path
from l2tlab.core.store import MANIFEST, RESULTS, Busy, Store
from l2tlab.core.terminal import print_table
from l2tlab.core.values import abbreviate_bytes
from l2tlab.migrations import upgrade_store
from l2tlab.project import PACKAGE
from l2tlab.report.folder import forget
from l2tlab.study.graph import plan_at
from l2tlab.study.plan import PLAN_FILE, Plan, read_plan


def fetch_study(study: Path) -> None:
    plan, store, mirror = plan_at(study), Store(), mirror_folder()
    plan.save("fetched")
    for job in DownloadJob.among(plan.jobs):
        print(f"{plan.role_of[job.id]}: {store.folder(job.id)}", flush=True)
        if job.terms:
            print(f"Note: {job.terms}", flush=True)
        store.write_job(job)
        complete(job, store)
        if mirror:
            job.fill_mirror(store, mirror)
    print(f"{plan.study} needs no network from here on.")


def collect_garbage(studies: list[Path], delete: bool) -> None:
    upgrade_store(store := Store())
    plans = [*map(read_plan, RESULTS.glob(f"*/*{PLAN_FILE}")), *map(plan_at, studies)]
    used = {id for plan in plans for id in [*_without_scratch(plan, store), *plan.set_aside]}
    used |= {id for plan in plans for id in _read_by_path(plan, store)}
    sizes = {
        id: sum(path.stat().st_size for path in files_under(store.folder(id)))
        for id in store.ids()
        if id not in used and not store.is_being_written(id)
    }
    if not sizes:
        print("Every artifact is in use.")
        return
    print_table(["artifact", "size"], ([id, abbreviate_bytes(n)] for id, n in sizes.items()))
    if not delete:
        total = abbreviate_bytes(sum(sizes.values()))
        print(f"{len(sizes)} unused artifact(s) hold {total}. `l2tlab gc --delete` deletes them.")
        return
    deleted = []
    for id, size in sizes.items():
        with contextlib.suppress(Busy):
            store.delete(id)
            deleted.append(size)
    print(f"Deleted {len(deleted)} artifact(s), {abbreviate_bytes(sum(deleted))}.")


def users_files(plan: Plan, store: Store) -> tuple[set[Path], set[Path]]:
    """The code with all that it reads, and the corpora, test sets and local models."""
    code: set[Path] = set()
    data: set[Path] = set()
    for id, job in plan.jobs.items():
        data |= set(job.paths)
        for function in job.functions.values():
            code |= {*map(Path, [*function.watched, *function.used.listed])}
            if file := function.options.get("file"):
                code.add(user_path(file))
        code |= set(job.users_files())
        if job.functions and store.is_finished(id):
            code |= {*map(Path, store.summary(id).get(UNLISTED, {}))}
    installed = (Path(sys.prefix).resolve(), PACKAGE.resolve())
    code = {p for p in code if p.is_file() and not any(map(p.resolve().is_relative_to, installed))}
    return code | {path for path in data if path.suffix in (".py", ".yaml")}, data


def _read_by_path(plan: Plan, store: Store) -> set[str]:
    """The artifacts that hold a study's own files, as when it names another study's model."""
    root = store.root.resolve()
    paths = (path.resolve() for files in users_files(plan, store) for path in files)
    return {"/".join(p.relative_to(root).parts[:2]) for p in paths if p.is_relative_to(root)}


def _without_scratch(plan: Plan, store: Store) -> set[str]:
    """Leave out the parts of work that has since been put together."""
    kept = {id for id, job in plan.jobs.items() if not job.is_scratch}
    return kept | {id for job in plan.missing(store, kept) for id in plan.jobs[job].input_ids}


def verify_store(folders: list[Path], delete: bool) -> None:
    upgrade_store(store := Store())
    finished = list(filter(store.is_finished, store.ids()))
    by_folder = {store.folder(id).resolve(): id for id in finished}
    if strays := [folder for folder in folders if folder.resolve() not in by_folder]:
        raise UserError(f"{strays[0]} is no finished artifact of {store.root}")
    ids = [by_folder[folder.resolve()] for folder in folders] or finished
    cut = {id for id in finished if not _has_whole_manifest(id, store)}
    whole = [id for id in ids if id not in cut]
    damaged = {id: [store.folder(id) / MANIFEST] for id in ids if id in cut}
    damaged |= {id: paths for id in whole if (paths := damaged_files(store, id, in_full=True))}
    for path in (path for paths in damaged.values() for path in paths):
        print(f"{'Damaged' if path.exists() else 'Missing'}: {path}")
    without_sums = [id for id in whole if not store.manifest(id)["sha256"]]
    if unknown := sum(any(store.folder(id).glob("*/*")) for id in without_sums):
        print(f"{unknown} artifact(s) of an earlier release have checksums of checkpoints alone.")
    if not damaged:
        print(f"No damage was found in {len(ids)} artifact(s).")
        return
    if not delete:
        raise UserError(
            f"{len(damaged)} artifact(s) are not whole. Restore their files from a copy, or run "
            "this again with --delete, and then the study."
        )
    for id in damaged.keys() & cut:
        (store.folder(id) / MANIFEST).unlink()  # a run then resumes from its last checkpoint
    doomed = _with_scores(damaged.keys() - cut, set(finished) - cut, store)
    forget(doomed)
    for id in doomed:
        store.delete(id)
    print(f"Deleted {len(doomed | damaged.keys())} artifact(s). Run the study to make them again.")


def _has_whole_manifest(id: str, store: Store) -> bool:
    try:
        return bool(store.manifest(id))
    except PermanentError:
        return False


def _with_scores(ids: set[str], finished: set[str], store: Store) -> set[str]:
    """Add the scores of damaged models, since a model retrained on a GPU comes out different."""
    inputs = {id: store.finished_job(id).input_ids for id in finished if id.startswith("evaluate/")}
    stale = {id for id in ids if store.finished_job(id).trains}
    while more := {id for id, read in inputs.items() if stale & set(read)} - stale:
        stale |= more
    return stale | ids
