"""Finds the definitions of harness tasks, and checks what a study asks of them."""

import functools
import logging
from pathlib import Path
from typing import Any

from lm_eval.tasks import TaskManager

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.records import user_path
from l2tlab.statistics.metrics import guess_metric

_CORRECTED = str(Path(__file__).with_name("tasks"))


@functools.cache
def _manager(folder: str | None, include_defaults: bool) -> Any:
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    return TaskManager(include_path=folder, include_defaults=include_defaults)


def manager_of(task: str, folder: str | None) -> Any:
    """Find a harness task in the study's folder, then among l2tlab's own, then in the harness."""
    folder = folder and str(user_path(folder).absolute())
    quick = (_manager(one, False) for one in (folder, _CORRECTED))  # the full index is slow
    manager = next((one for one in quick if task in one.all_subtasks), None) or _manager(
        folder, True
    )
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
    name, manager = task["name"], manager_of(task["name"], folder)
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
