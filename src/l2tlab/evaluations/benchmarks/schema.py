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
    """What is left out is the benchmark's or, failing that, the harness's own."""

    name: Annotated[str, Field(pattern=r"^[\w.+:-]+$")]
    """A task or group of lm-eval. The name alone will do in a list."""
    shots: Annotated[Whole, Field(le=1000)] | None = None
    """Examples in the prompt."""
    metric: str | None = None
    """The one that counts. The harness's first is the default."""
    limit: Count | None = None
    """The first items."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Benchmark(OneOf):
    """[General benchmarks](evaluation.md#general-benchmarks). Give `suite` or `tasks`."""

    choices = ("suite", "tasks")

    suite: Annotated[Literal["l2t"], AnyCase] | None = None
    """The eleven benchmarks of the L2T paper."""
    tasks: Annotated[list[HarnessTask], OneOrMore, Field(min_length=1)] | None = None
    """Their plain mean is the overall score."""
    folder: str | None = None
    """Of your own task files."""
    shots: Annotated[Whole, Field(le=1000)] | None = None
    """For tasks that give none."""
    metric: str | None = None
    """For tasks that give none."""
    limit: Count | None = None
    """For tasks that give none."""
    max_length: Count | None = None
    """Tokens that the model reads at once. The harness's default is all its positions."""
    checkpoints: Checkpoints = "final"
    """Which models of a run are scored."""
    arms: Arms | None = None
    """By default, all that can take it."""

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
    """General benchmarks, by name."""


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
PASSAGES = Stage("passages", "evaluate", PassageSettings, f"{__package__}.contamination:choose")
SCORE = Stage(
    "benchmark",
    "evaluate",
    ScoringSettings,
    f"{__package__}.run:evaluate_task",
    _cost,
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
