"""The stage that gathers a benchmark's harness tasks, and takes their plain mean."""

import math
from collections.abc import Iterator
from statistics import fmean

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.item_results import ItemResult, saved_items
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.stages import LEFT_OUT
from l2tlab.evaluations.benchmarks.contamination import seen_items
from l2tlab.evaluations.benchmarks.schema import MEAN, SCORE, MeanSettings
from l2tlab.statistics.metrics import guess_metric


def gather_tasks(job: Job[MeanSettings], store: Store) -> Summary:
    seen = seen_items(job, store)
    tasks = [_without(seen, id, store) for id in job.inputs["tasks"]]
    metrics = list(map(_chosen_metric, tasks, job.settings.metrics))
    odd = [metric for metric in metrics if not guess_metric(metric).is_percent]
    if odd and len(tasks) > 1:
        raise UserError(f"{odd[0]} is no share of right answers, and so cannot go into a mean")
    for task in tasks:
        _check_scale(task)
    scores = []
    for checkpoint in zip(*(task["checkpoints"] for task in tasks), strict=True):
        rows = [
            {"subset": task["task"], "level": "task" if metric == chosen else "detail"}
            | {"metric": metric, "value": value, "items": task["items"]}
            for task, chosen, own in zip(tasks, metrics, checkpoint, strict=True)
            for metric, value in own["values"].items()
        ]
        overall = {"subset": "overall", "level": "overall", "items": sum(t["items"] for t in tasks)}
        overall["metric"] = MEAN.name if len(tasks) > 1 else metrics[0]
        overall["value"] = fmean(row["value"] for row in rows if row["level"] == "task")
        scores += [{"tokens": checkpoint[0]["tokens"], **row} for row in [overall, *rows]]
    summary = {"shots": {task["task"]: task["shots"] for task in tasks}, "scores": scores}
    left_out = sum(task.get(LEFT_OUT, 0) for task in tasks)
    return summary | {LEFT_OUT: left_out} if left_out else summary


def _without(seen: set[tuple[str, int]], id: str, store: Store) -> Summary:
    """Give a task's summary without the seen items, in each metric that is a mean over items."""
    task = store.summary(id)
    samples = list(saved_items(store.finished_job(id), store)) if seen else []
    for checkpoint in task["checkpoints"] if seen else []:
        own = [one for one in samples if one["tokens"] == checkpoint["tokens"]]
        unseen = [one for one in own if (one["task"], one["doc_id"]) not in seen]
        if not unseen:
            raise UserError(
                f"every item of {task['task']} occurs in the training text. To score them all the "
                "same, set `statistics: {seen_items: keep}`."
            )
        for metric, value in checkpoint["values"].items():
            is_number = all(isinstance(one.get(metric), int | float) for one in own)
            if is_number and math.isclose(fmean(one[metric] for one in own), value, abs_tol=1e-9):
                checkpoint["values"][metric] = fmean(one[metric] for one in unseen)
                task |= {"items": len(unseen), LEFT_OUT: len(own) - len(unseen)}
    return task


def _check_scale(task: Summary) -> None:
    """Refuse a share that runs from 0 to 100, as in a few harness tasks such as SQuAD."""
    for metric, value in (pair for one in task["checkpoints"] for pair in one["values"].items()):
        if guess_metric(metric).is_percent and value > 1 + 1e-6:
            raise UserError(
                f"{task['task']} gives {metric} as {value:.4g}, and the report would read it as a "
                "share from 0 to 1. Copy the task to your `folder`, and divide its scores by 100."
            )


def _chosen_metric(task: Summary, wanted: str | None) -> str:
    known = list(task["checkpoints"][0]["values"])
    name = (wanted or task["first_metric"] or known[0]).removesuffix(",none")
    fitting = [metric for metric in known if name in (metric, metric.partition(",")[0])]
    if not fitting:
        raise UserError(f"{task['task']}: {unknown('metric', name, known)}")
    return str(name if name in fitting else fitting[0])


def task_items(job: Job, store: Store) -> Iterator[ItemResult]:
    """Yield what lm-eval recorded of each item of each task."""
    for id in job.input_ids:
        if (scored := store.finished_job(id)).stage is SCORE:
            yield from saved_items(scored, store)
