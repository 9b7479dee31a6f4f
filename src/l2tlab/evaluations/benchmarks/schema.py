"""The study's keys for general benchmarks, and the stages that they lead to."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from l2tlab.core.downloads import read_yaml_beside
from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.keys import Name, OneOf
from l2tlab.core.store import Store
from l2tlab.core.values import AnyCase, Count, OneOrMore, Settings, Whole
from l2tlab.data.stages import BYTES_PER_TOKEN, Content
from l2tlab.statistics.metrics import Metric
from l2tlab.study.evaluation import Arms, Checkpoints
from l2tlab.training.stages import scored_checkpoints

_USUAL_TASK = {"items": 3000, "choices": 4, "tokens": 75}


def suite() -> dict[str, dict[str, Any]]:
    return read_yaml_beside(__file__, "suite.yaml")


class HarnessTask(Settings):
    """Each entry is one task of the harness, and its name alone will do in place of these keys.

    A key that is left out takes the benchmark's value or, failing that, the harness's own.
    """

    name: Annotated[str, Field(pattern=r"^[\w.+:-]+$")]
    """This is the name of a task, or of a group of tasks, in lm-evaluation-harness.
    Example: `arc_easy`
    """
    shots: Annotated[Whole, Field(le=1000)] | None = None
    """This is the number of solved examples that are put in the prompt before each item.
    Example: `5`
    """
    metric: str | None = None
    """This names the metric that counts as the task's score. By default, it is the first that the
    harness gives.
    Example: `acc_norm`
    """
    limit: Count | None = None
    """Only this many items are scored, from the start of the task's data. Example: `500`"""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Benchmark(OneOf):
    """A benchmark is a set of tasks from lm-evaluation-harness. Give either `suite` or `tasks`.

    See [the page on evaluations](evaluations.md).
    """

    choices = ("suite", "tasks")

    suite: Annotated[Literal["l2t"], AnyCase] | None = None
    """This chooses a ready-made set of tasks. `l2t` is the eleven benchmarks of the L2T paper,
    which bring their own shots and metrics.
    Example: `l2t`
    """
    tasks: Annotated[list[HarnessTask], OneOrMore, Field(min_length=1)] | None = None
    """These are the tasks to run, and their plain mean is the benchmark's overall score.
    Example: `[piqa, {name: arc_easy, shots: 5, metric: acc_norm}]`
    """
    folder: str | None = None
    """This is a folder with task files of your own, like the harness's `--include_path`.
    Example: `my_tasks`
    """
    shots: Annotated[Whole, Field(le=1000)] | None = None
    """This is the number of solved examples in the prompt, for the tasks that do not give their
    own.
    Example: `5`
    """
    metric: str | None = None
    """This names the metric that counts, for the tasks that do not give their own.
    Example: `acc`
    """
    limit: Count | None = None
    """Only this many items of each task are scored, unless the task gives its own limit. By
    default, all are scored.
    Example: `500`
    """
    max_length: Count | None = None
    """This is the largest number of tokens that the model reads at once. By default, that is the
    length of its rows in training or, for an existing model, all its positions.
    Example: `256`
    """
    checkpoints: Checkpoints = "final"
    """This says whether all of a run's checkpoints are scored, or only its final model.
    Example: `all`
    """
    arms: Arms | None = None
    """These name the arms that are scored. The default is every arm whose model can write text.
    Example: `[raw, tasks]`
    """

    @property
    def all_tasks(self) -> list[HarnessTask]:
        tasks = self.tasks or [
            HarnessTask(name=name, shots=about["shots"], metric=about["metric"])
            for name, about in suite().items()
        ]
        shared = {key: getattr(self, key) for key in ("shots", "metric", "limit")}
        return [HarnessTask(**shared | task.changed()) for task in tasks]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.suite and (self.shots is not None or self.metric):
            raise ValueError("a suite brings its own shots and metrics. List `tasks` to choose.")
        for name, count in Counter(task.name.lower() for task in self.all_tasks).items():
            if count > 1:
                raise ValueError(f"{name} is listed twice. Give the other a benchmark of its own.")
        return self


class Keys(Settings):
    benchmarks: dict[Name, Benchmark] = Field(default_factory=dict)
    """These are general benchmarks, such as question answering, each under a name of your choice.
    Example: `{reasoning: {tasks: [piqa, arc_easy], limit: 500}}`
    """


class DownloadSettings(Settings):
    task: str
    harness: str  # its version, since another may define a harness task differently
    content: Content | None = None  # the name and the sha256 of each of the user's task files


class ScoringSettings(HarnessTask):
    checkpoints: str = "all"
    max_length: int | None = None
    start_token: bool = False  # whether to add one, as l2tlab's own models were trained with it


class MeanSettings(Settings):
    metrics: list[str | None]


class PassageSettings(Settings):
    tasks: list[HarnessTask]


def slices_of(job: Job[ScoringSettings]) -> int:
    """Examples in a prompt are drawn in turn for all items, so only a zero-shot task is sliced."""
    is_whole = job.settings.shots or job.settings.limit or job.local["folder"]
    return 1 if is_whole else int(suite().get(job.settings.name, {}).get("slices", 1))


def _cost(job: Job[ScoringSettings], jobs: Jobs, store: Store) -> Cost:
    size, data = suite().get(job.settings.name, _USUAL_TASK), job.input("data")
    if store.is_finished(data) and "choices" in (found := store.summary(data)):
        size = found | {"tokens": found["characters"] / BYTES_PER_TOKEN}
    items = min(size["items"], job.settings.limit or size["items"])
    tokens = items * size["choices"] * size["tokens"] * (1 + (job.settings.shots or 0))
    checkpoints = scored_checkpoints(job, jobs, job.settings.checkpoints)
    return Cost(tokens * checkpoints, pieces=checkpoints * slices_of(job))


DOWNLOAD = Stage(
    "harness",
    "download",
    DownloadSettings,
    f"{__package__}.data:download_task",
    try_source=f"{__package__}.data:try_task",
)
PASSAGES = Stage(
    "passages", "evaluate", PassageSettings, f"{__package__}.contamination:choose", version=2
)
SCORE = Stage(
    "benchmark",
    "evaluate",
    ScoringSettings,
    f"{__package__}.run:evaluate_task",
    _cost,
    version=2,
    resumes=True,
    pieces=f"{__package__}.run:score_pieces",
)
GATHER = Stage(
    "mean",
    "evaluate",
    MeanSettings,
    f"{__package__}.mean:gather_tasks",
    items=f"{__package__}.mean:task_items",
)
MEAN = Metric("mean_score")  # the mean over a benchmark's harness tasks
