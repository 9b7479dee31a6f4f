"""The search for a benchmark's items in the training documents."""

from collections.abc import Iterator
from typing import Any

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store, read_versioned, write_versioned
from l2tlab.data.contamination import Search, seen_passages
from l2tlab.data.words import plain_words
from l2tlab.evaluations.benchmarks.schema import PassageSettings

_FILE = "passages.json"
_WORDS, _FEWEST_WORDS = 13, 8  # as for GPT-3 (Brown et al., 2020); fewer occur in any corpus


def choose(job: Job[PassageSettings], store: Store) -> Summary:
    """Keep a passage of each item, so that the jobs of the search need not load the harness."""
    from l2tlab.evaluations.benchmarks.data import with_kept_data
    from l2tlab.evaluations.benchmarks.definitions import manager_of

    passages: dict[str, list[str]] = {}
    of_items: dict[str, list[str]] = {}  # by the harness's own task, of which a group has several
    for wanted, data in zip(job.settings.tasks, job.inputs["data"], strict=True):
        with with_kept_data(store.folder(data)):
            tasks = manager_of(wanted.name, job.local["folder"]).load(wanted.name)["tasks"]
        own = {n: list(map(_passage, list(t.eval_docs)[: wanted.limit])) for n, t in tasks.items()}
        passages[wanted.name] = [one for each in own.values() for one in each if one]
        of_items |= own
    write_versioned(store.folder(job.id) / _FILE, {"passages": passages, "items": of_items})
    return {"items": {task: len(own) for task, own in passages.items()}}


def seen_items(job: Job, store: Store) -> set[tuple[str, int]]:
    """Give the harness's task and number of each item that a job's searches found."""
    if not (seen := seen_passages(job, store)):
        return set()
    items = read_versioned(store.input_folder(job, "passages") / _FILE)["items"]
    return {(task, n) for task, own in items.items() for n, one in enumerate(own) if one in seen}


def _passage(item: dict[str, Any]) -> str:
    """Take the middle of an item's longest text, which has no words of the prompt's template."""
    words = max(map(plain_words, _texts(item)), key=len, default=[])
    if len(words) < _FEWEST_WORDS:
        return ""
    return " ".join(words[max(0, len(words) - _WORDS) // 2 :][:_WORDS])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def search_items(job: Job, store: Store) -> Search:
    by_task = read_versioned(store.input_folder(job, "passages") / _FILE)["passages"]
    passages = [passage for own in by_task.values() for passage in own]

    def count(found: set[str]) -> Summary:
        counts = {task: sum(one in found for one in own) for task, own in by_task.items()}
        each = (f"{task} {n:,} of {len(by_task[task]):,}" for task, n in counts.items() if n)
        return {"items": len(passages), "found": sum(counts.values()), "by_task": ", ".join(each)}

    return Search(passages, count)
