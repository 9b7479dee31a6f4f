"""Copies a harness task's data into the store at a pinned revision, where jobs find it offline."""

import contextlib
import functools
import json
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest import mock

import datasets

from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.hub import hub_errors, patiently, pinned_revision
from l2tlab.core.job import Job, Summary, fingerprint
from l2tlab.core.store import Store
from l2tlab.evaluations.benchmarks.definitions import manager_of
from l2tlab.evaluations.benchmarks.schema import DownloadSettings, suite

_MEASURED_ITEMS = 200


def _with_data(load: Callable[..., Any]) -> contextlib.AbstractContextManager[object]:
    """Replace `load_dataset`, the one function through which every harness task reads its data."""
    datasets.disable_progress_bars()
    return mock.patch.object(datasets, "load_dataset", load)


def _copy_of(folder: Path, arguments: tuple[Any, ...], options: dict[str, Any]) -> Path:
    """Name the folder that keeps the result of one call of `load_dataset`."""
    call = json.dumps([arguments, options], default=str, sort_keys=True)
    return folder / "data" / fingerprint(call)


def with_kept_data(folder: Path) -> contextlib.AbstractContextManager[object]:
    def load_kept(*arguments: Any, **options: Any) -> Any:
        return datasets.load_from_disk(_copy_of(folder, arguments, options), keep_in_memory=True)

    return _with_data(load_kept)


def download_task(job: Job[DownloadSettings], store: Store) -> Summary:
    name, load, revisions = job.settings.task, datasets.load_dataset, {}

    def load_and_keep(*arguments: Any, **options: Any) -> Any:
        source, pin = str(options.get("path") or arguments[0]), {}
        if "/" in source and not Path(source).exists():
            own = options.get("revision")
            revisions[source] = pin["revision"] = _revision(name, source, own, store)
        with hub_errors(source):
            data = patiently(functools.partial(load, *arguments, **options | pin))
        data.save_to_disk(_copy_of(store.folder(job.id), arguments, options))
        return data

    manager = manager_of(name, job.local["folder"])
    try:
        with _with_data(load_and_keep):
            tasks = manager.load(name)["tasks"]
        sizes = [size for task in tasks.values() for size in _request_sizes(task)]
    except (UserError, OSError):
        raise
    except Exception as error:  # a definition can run any code
        raise PermanentError(
            f"lm-eval's definition of '{name}' fails with {type(error).__name__}: {error}. Put a "
            "corrected definition in a folder, and name that as the benchmark's `folder`."
        ) from error
    return {
        "items": sum(len(task.eval_docs) for task in tasks.values()),
        "without_shots": sorted(key for key, task in tasks.items() if task.config.num_fewshot == 0),
        "choices": round(fmean(map(len, sizes)), 2),
        "characters": round(fmean(one for own in sizes for one in own)),
        "revisions": revisions,
    }


def _revision(task: str, source: str, own: str | None, store: Store) -> str:
    if not own and (about := suite().get(task)) and about["data"] == source:
        return str(about["revision"])
    return pinned_revision(store, "dataset", source, own)


def _request_sizes(task: Any) -> list[list[int]]:
    """Give, for some of a task's items, the characters of each text that a model will read."""
    sizes, count = [], len(task.eval_docs)
    for number in range(0, count, max(1, count // _MEASURED_ITEMS)):
        item = task.eval_docs[number]
        made = task.construct_requests(doc=item, ctx=task.fewshot_context(item, 0))
        requests = made if isinstance(made, list) else [made]
        sizes.append([sum(len(str(text)) for text in one.arguments) for one in requests])
    return sizes


def try_task(job: Job[DownloadSettings]) -> None:
    """Raise unless the hub has the pinned data of a task of the suite."""
    from huggingface_hub import HfApi

    if not job.local["folder"] and (about := suite().get(job.settings.task)):
        with hub_errors(about["data"]):
            HfApi().dataset_info(about["data"], revision=about["revision"])
