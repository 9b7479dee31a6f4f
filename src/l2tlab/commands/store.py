"""`l2tlab fetch` and `l2tlab gc`: fill the store, and empty it."""

import contextlib
import shutil
import uuid
from pathlib import Path

from l2tlab.artifacts.completion import complete
from l2tlab.artifacts.downloads import copy_whole, mirror_folder
from l2tlab.artifacts.files import files_under
from l2tlab.artifacts.store import RESULTS, Busy, Store
from l2tlab.commands.terminal import print_table
from l2tlab.study.graph import plan_at
from l2tlab.study.plan import PLAN_FILE, read_plan
from l2tlab.values import abbreviate_bytes


def fetch_study(study: Path) -> None:
    plan, store, mirror = plan_at(study), Store(), mirror_folder()
    plan.save("fetched")
    for id, job in plan.jobs.items():
        if job.rule != "download":
            continue
        print(f"{plan.role_of[id]}: {store.folder(id)}", flush=True)
        store.write_job(job)
        complete(job, store)
        for name, sha256 in job.settings["files"].items() if job.kind == "urls" else []:
            if mirror and not (mirror / sha256).exists():
                copy_whole(store.folder(id) / "files" / name, mirror / sha256)
    print(f"{plan.study} needs no network from here on.")


def collect_garbage(studies: list[Path], delete: bool) -> None:
    store = Store()
    plans = [*map(read_plan, RESULTS.glob(f"*/*{PLAN_FILE}")), *map(plan_at, studies)]
    used = {id for plan in plans for id in [*plan.jobs, *plan.set_aside]}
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
    trash, deleted = store.root / "trash", []
    trash.mkdir(exist_ok=True)
    for id in sizes:
        # Moved first: a deletion that is cut short must not leave a manifest without its files.
        with contextlib.suppress(Busy), store.lock(id):
            store.folder(id).rename(trash / uuid.uuid4().hex)
            for ending in (".log", ".last.log"):
                store.log_file(id).with_suffix(ending).unlink(missing_ok=True)
            deleted.append(sizes[id])
    shutil.rmtree(trash)
    print(f"Deleted {len(deleted)} artifact(s), {abbreviate_bytes(sum(deleted))}.")
