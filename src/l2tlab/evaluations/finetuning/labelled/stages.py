"""The stages that read a labelled set, and that compare a test set with its training set."""

from typing import Any

from l2tlab.core.job import Job, Jobs, Stage
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.stages import Content

READER = 2  # the version of the readers of users' own sets
TOKENS_PER_ITEM = 60  # a typical length, for estimates of cost


class SetSettings(Settings):
    task: str
    reading: dict[str, Any]  # the keys of `Reading`, as the catalogue and the study give them
    content: Content | None = None
    member: str | None = None  # the file to read, if the download is a zip archive
    reader: int = 1


class OverlapSettings(Settings):
    task: str
    predictions: dict[str, str | None] = {}


READ_SET = Stage(
    "labelled",
    "shard",
    SetSettings,
    f"{__package__}.sets:make_set",
    check=f"{__package__}.sets:check_files",
)
OVERLAP = Stage("overlap", "evaluate", OverlapSettings, f"{__package__}.overlap:compare_sets")


def labelled_tokens(job: Job, jobs: Jobs, store: Store) -> float:
    """Estimate how many tokens there are in the sets that a job reads."""
    sets = (jobs[id] for id in job.input_ids if jobs[id].stage is READ_SET)
    sizes = (store.summary(one.id) if store.is_finished(one.id) else one.resources for one in sets)
    return float(TOKENS_PER_ITEM * sum(size["items"] for size in sizes))
