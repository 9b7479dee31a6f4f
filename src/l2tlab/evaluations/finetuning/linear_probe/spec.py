"""The study's `linear_probes` key, and its jobs."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from l2tlab.core.item_results import SAVED_ITEMS
from l2tlab.core.job import Cost, Inputs, Job, Jobs, Stage
from l2tlab.core.keys import Name
from l2tlab.core.store import Store
from l2tlab.core.values import Count, Positive, Settings
from l2tlab.evaluations.finetuning.labelled.catalogue import SYNTHETIC
from l2tlab.evaluations.finetuning.labelled.stages import OVERLAP, OverlapSettings, labelled_tokens
from l2tlab.evaluations.finetuning.labelled.tasks import STRUCTURE_TASKS
from l2tlab.evaluations.finetuning.schema import LabelledSet, TaskName
from l2tlab.evaluations.finetuning.set_jobs import add_set
from l2tlab.study.evaluation import Arms, Checkpoints, Evaluation
from l2tlab.study.plan import Plan, PlannedScore, Run
from l2tlab.study.planner import Planner
from l2tlab.training.stages import scored_checkpoints

SECTION = "linear_probes"  # what the plan keeps of each, for the report
_ROLES = ("train", "dev", "test")


class Fitting(Settings):
    task: TaskName
    """Any of the [tasks](finetuning.md#tasks) that has classes, such as `pos` or `chunking`."""
    penalty: Positive = 1e-3
    """Half of this times the squared weights is added to the mean cross-entropy."""
    max_length: Annotated[Count, Field(ge=16, le=32_768)] = 256
    """Tokens of an input."""
    checkpoints: Checkpoints = "final"
    """Which models of a run are probed."""


class LinearProbe(Fitting):
    """A [linear probe](finetuning.md#linear-probes) on each layer of a frozen model."""

    train: LabelledSet
    """The set that each layer's classifier is fitted to."""
    dev: LabelledSet | None = None
    """The set that chooses the layer. By default, the last tenth of `train` is kept for that."""
    test: LabelledSet
    """The set that is scored."""
    arms: Arms | None = None
    """By default, all."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not STRUCTURE_TASKS[self.task].head:
            raise ValueError(f"{self.task} has no classes for a probe to predict")
        for role in _ROLES:
            if labelled := getattr(self, role):
                labelled.check(self.task, role)
                if labelled.predictions:
                    raise ValueError(f"{role}: map the labels of a probe's sets with `labels`")
        return self


class Keys(Settings):
    linear_probes: dict[Name, LinearProbe] = Field(default_factory=dict)
    """Linear probes, by name."""


def _cost(job: Job[Fitting], jobs: Jobs, store: Store) -> Cost:
    # Fitting the classifiers takes a few times as long as reading the sets.
    checkpoints = scored_checkpoints(job, jobs, job.settings.checkpoints)
    return Cost(4 * checkpoints * labelled_tokens(job, jobs, store), pieces=checkpoints)


FIT = Stage(
    "layers",
    "evaluate",
    Fitting,
    f"{__package__}.run:probe_layers",
    _cost,
    resumes=True,
    pieces=f"{__package__}.run:probe_checkpoints",
    is_quick=True,
    items=SAVED_ITEMS,
)


class LinearProbes(Evaluation):
    keys = Keys
    draws_curves = True
    report = f"{__package__}.report:LinearProbeReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._about, self._jobs = self.plan.sections[SECTION], {}
        for name, probe in self.file.linear_probes.items():
            key = ["linear_probes", name]
            sets = {role: one for role in _ROLES if (one := getattr(probe, role))}
            inputs = {
                role: [add_set(planner, f"{name} {role}", one, probe.task, role, [*key, role])]
                for role, one in sets.items()
            }
            if inputs["test"] in (inputs["train"], inputs.get("dev")):
                problem = (
                    "this is the training or development set too, so its score would be too high"
                )
                raise self.study.source.error([*key, "test"], problem)
            seen: Inputs = {"dev": [], "others": []} | inputs
            job = OVERLAP.job("overlap", OverlapSettings(task=probe.task), seen)
            check = self.plan.add(f"check {name} test", job)
            settings = Fitting(**{key: getattr(probe, key) for key in Fitting.model_fields})
            self._jobs[name] = FIT.job(
                f"layers-{probe.task}", settings, inputs | {"check": [check]}
            )
            with self.study.source.blaming([*key, "arms"]):
                arms = self.arms_that_take(name, probe.arms)
            catalogue = sorted({one.entry for one in sets.values() if one.entry} - {SYNTHETIC})
            self._about[name] = {"arms": arms, "overlap": check, "catalogue": catalogue}

    def add_to_run(self, run: Run) -> None:
        for name, job in self._jobs.items():
            if run.arm in self._about[name]["arms"] and run.is_among(job.settings.checkpoints):
                self.add_score(run, name, job)

    def add_to_corpus(self, arm: str) -> None:
        function = "l2tlab.evaluations.finetuning.labelled.contamination:search_items"
        for name, job in self._jobs.items():
            settings = OverlapSettings(task=job.settings.task)
            self.add_search(arm, name, function, settings, {"labelled": job.inputs["test"]})

    @classmethod
    def names(cls, file: Keys) -> list[str]:
        return list(file.linear_probes)

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        for name, about in plan.sections[SECTION].items():
            yield PlannedScore(name, about["arms"], data_jobs=[about["overlap"]])

    def subsets(self, name: str) -> None:
        return None  # the layers are known only once there is a model


EVALUATION = LinearProbes
