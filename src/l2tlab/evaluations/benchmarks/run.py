"""The stages that run lm-eval. Its data is copied into the store, so that jobs find it offline."""

import functools
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import datasets
from lm_eval.tasks import TaskManager
from xopen import xopen

from l2tlab.core.errors import PermanentError, UserError, unknown
from l2tlab.core.hub import hub_errors
from l2tlab.core.job import Job, Summary, fingerprint
from l2tlab.core.records import user_path
from l2tlab.core.store import Store
from l2tlab.evaluations.benchmarks.schema import DownloadSettings, ScoringSettings
from l2tlab.statistics.metrics import guess_metric

_BATCH_SIZE = 8  # for the CPU; on a GPU, the harness finds the largest that fits
_SAMPLE_KEYS = ("doc_id", "target", "filtered_resps", "filter")


@functools.cache
def _manager(folder: str | None, include_defaults: bool) -> Any:
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    return TaskManager(include_path=folder, include_defaults=include_defaults)


def _manager_of(task: str, folder: str | None) -> Any:
    """Find a harness task's manager. The study's folder comes first, as the full index is slow."""
    folder = folder and str(user_path(folder).absolute())
    own = _manager(folder, False)
    manager = own if task in own.all_subtasks else _manager(folder, True)
    if task not in manager.all_tasks:
        raise UserError(unknown("task", task, manager.all_tasks).partition(" Choose from")[0])
    if task in manager.all_tags:
        members = ", ".join(sorted(manager.task_index[task].tags)[:10])
        raise UserError(f"'{task}' is a tag, with no score of its own. List its tasks: {members}")
    return manager


def check_tasks(name: str, tasks: list[dict[str, Any]], folder: str | None) -> None:
    for task in tasks:
        try:
            _check_task(task, folder, in_a_mean=len(tasks) > 1)
        except UserError as error:
            raise UserError(f"benchmarks.{name}: {error}") from None


def _check_task(task: dict[str, Any], folder: str | None, in_a_mean: bool) -> None:
    name, manager = task["name"], _manager_of(task["name"], folder)
    config = manager.task_index[name].cfg or {}
    listed = config.get("metric_list") or config.get("aggregate_metric_list") or []
    listed = [listed] if isinstance(listed, dict) else listed
    if name in manager.all_groups and not listed:
        raise UserError(f"the group '{name}' has no score of its own. List its tasks.")
    if task.get("shots") and config.get("num_fewshot") == 0:
        raise UserError(f"the harness fixes '{name}' at 0 shots, and would ignore `shots`")
    if config.get("unsafe_code"):
        raise UserError(f"'{name}' runs the code that a model writes, which l2tlab does not allow")
    metrics = {str(entry["metric"]).rpartition(".")[2]: entry for entry in listed}
    metric = (task.get("metric") or next(iter(metrics), "")).partition(",")[0]
    if metrics and metric not in metrics:
        raise UserError(f"{name}: {unknown('metric', metric, metrics)}")
    if metric and in_a_mean and not guess_metric(metric).is_percent:
        raise UserError(
            f"{name}: {metric} is no share of right answers, and so cannot go into a mean. Choose "
            "another `metric`, or give the task a benchmark of its own."
        )
    rises = guess_metric(metric).higher_is_better
    if metrics.get(metric, {}).get("higher_is_better", rises) != rises:
        raise UserError(f"{name}: the report would read {metric} the wrong way up. Choose another.")


def _with_data(load: Callable[..., Any]) -> Any:
    """Replace `load_dataset`, the one function through which every harness task reads its data."""
    return mock.patch.object(datasets, "load_dataset", load)


def _copy_of(folder: Path, arguments: tuple[Any, ...], options: dict[str, Any]) -> Path:
    """Name the folder that keeps the result of one call of `load_dataset`."""
    call = json.dumps([arguments, options], default=str, sort_keys=True)
    return folder / "data" / fingerprint(call)


def download_task(job: Job[DownloadSettings], store: Store) -> Summary:
    name, load = job.settings.task, datasets.load_dataset
    datasets.disable_progress_bars()

    def load_and_keep(*arguments: Any, **options: Any) -> Any:
        data = load(*arguments, **options)
        data.save_to_disk(_copy_of(store.folder(job.id), arguments, options))
        return data

    manager = _manager_of(name, job.local["folder"])
    with _with_data(load_and_keep), hub_errors(f"the data of {name}"):
        tasks = manager.load(name)["tasks"]
    return {
        "items": sum(len(task.eval_docs) for task in tasks.values()),
        "without_shots": sorted(key for key, task in tasks.items() if task.config.num_fewshot == 0),
    }


def evaluate_task(job: Job[ScoringSettings], store: Store) -> Summary:
    import lm_eval
    from lm_eval.models.huggingface import HFLM

    from l2tlab.models.devices import choose_device
    from l2tlab.models.families import family_of, load_model
    from l2tlab.models.loading import checkpoints_of, load_tokenizer, quieten, start_token

    def load_kept(*arguments: Any, **options: Any) -> Any:
        copy = _copy_of(store.input_folder(job, "data"), arguments, options)
        return datasets.load_from_disk(copy, keep_in_memory=True)

    if job.settings.shots and (fixed := store.summary(job.input("data"))["without_shots"]):
        raise PermanentError(f"the harness fixes '{fixed[0]}' at 0 shots, and would ignore `shots`")
    quieten()
    datasets.disable_progress_bars()
    name, device = job.settings.name, choose_device(job.resources["device"])
    manager, found = _manager_of(name, job.local["folder"]), []
    size, longest = "auto" if device.type == "cuda" else _BATCH_SIZE, job.settings.max_length
    with xopen(store.folder(job.id) / "samples.jsonl.gz", "wt", threads=0) as file:
        for tokens, folder in checkpoints_of(job.input("model"), store, job.settings.checkpoints):
            model = load_model(folder).to(device).eval()
            tokenizer = load_tokenizer(folder, reads_specials=True)
            if job.settings.start_token:
                # An earlier release saved tokenizers that do not add it.
                start = tokenizer.convert_ids_to_tokens(start_token(tokenizer))
                family_of(model.config).open_texts_with(start, tokenizer.backend_tokenizer)
            with _with_data(load_kept):
                run = lm_eval.simple_evaluate(
                    HFLM(model, tokenizer=tokenizer, batch_size=size, max_length=longest),
                    tasks=[name],
                    num_fewshot=job.settings.shots,
                    limit=job.settings.limit,
                    task_manager=manager,
                    bootstrap_iters=0,
                )
            found.append({"tokens": tokens, "values": _values(run["results"][name])})
            for task, samples in run["samples"].items():
                for sample in samples:
                    row = {"tokens": tokens, "task": task}
                    row |= {key: sample[key] for key in (*_SAMPLE_KEYS, *sample["metrics"])}
                    print(json.dumps(row, default=str), file=file)
    first = (manager.task_index[name].cfg or {}).get("metric_list") or [{"metric": ""}]
    return {
        "task": name,
        "items": sum(counts["effective"] for counts in run["n-samples"].values()),
        "shots": max(run["n-shot"].values()),
        "first_metric": str(first[0]["metric"]).rpartition(".")[2],
        "checkpoints": found,
    }


def _values(results: dict[str, Any]) -> dict[str, float]:
    """Give the value of each metric. A filtered one keeps its filter's name after a comma."""
    return {
        key.removesuffix(",none"): float(value)
        for key, value in results.items()
        if "," in key and "_stderr" not in key and isinstance(value, int | float)
    }
