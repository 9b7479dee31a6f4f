"""The study's keys for general benchmarks, and the stages that they lead to."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.keys import Name, OneOf
from l2tlab.core.store import Store
from l2tlab.core.values import AnyCase, Count, OneOrMore, Settings, Whole
from l2tlab.data.stages import Content
from l2tlab.statistics.metrics import Metric
from l2tlab.study.evaluation import Arms, Checkpoints
from l2tlab.training.stages import scored_checkpoints

_USUAL_ITEMS, _TOKENS_PER_QUESTION = 3000, 300  # the tokens include all of a question's choices
# The general benchmarks of Yamaguchi et al. (2026): the shots and the metric of each.
SUITES = {
    "l2t": {
        "race": (0, "acc"),
        "sciq": (0, "acc_norm"),
        "logiqa": (5, "acc_norm"),
        "record": (0, "f1"),
        "arc_easy": (5, "acc_norm"),
        "copa": (0, "acc"),
        "openbookqa": (5, "acc_norm"),
        "piqa": (0, "acc"),
        "social_iqa": (5, "acc"),
        "hellaswag": (0, "acc_norm"),
        "lambada_openai": (0, "acc"),
    }
}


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
        suite = SUITES.get(self.suite or "", {}).items()
        tasks = self.tasks or [HarnessTask(name=n, shots=s, metric=m) for n, (s, m) in suite]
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


def _cost(job: Job[ScoringSettings], jobs: Jobs, store: Store) -> Cost:
    questions = (job.settings.limit or _USUAL_ITEMS) * (1 + (job.settings.shots or 0))
    checkpoints = scored_checkpoints(job, jobs, job.settings.checkpoints)
    return Cost(questions * _TOKENS_PER_QUESTION * checkpoints)


DOWNLOAD = Stage("harness", "download", DownloadSettings, f"{__package__}.run:download_task")
SCORE = Stage("benchmark", "evaluate", ScoringSettings, f"{__package__}.run:evaluate_task", _cost)
GATHER = Stage(
    "mean",
    "evaluate",
    MeanSettings,
    f"{__package__}.mean:gather_tasks",
    items=f"{__package__}.mean:task_items",
)
MEAN = Metric("mean_score")  # the mean over a benchmark's harness tasks
