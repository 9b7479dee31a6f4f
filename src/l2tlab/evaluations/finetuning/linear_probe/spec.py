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
    """This is the kind of task. It takes the same values as a fine-tuning's `task`, except for
    `oie`, which has no classes.
    Example: `pos`
    """
    penalty: Positive = 1e-3
    """This is the strength of the classifiers' L2 regularisation: half of it, times the sum of the
    squared weights, is added to the mean cross-entropy.
    Example: `1e-2`
    """
    max_length: Annotated[Count, Field(ge=16, le=32_768)] = 256
    """This is the largest number of tokens in an input. Longer ones are cut short.
    Example: `128`
    """
    checkpoints: Checkpoints = "final"
    """This says whether all of a run's checkpoints are probed, or only its final model.
    Example: `all`
    """


class LinearProbe(Fitting):
    """A linear probe fits a logistic regression to the hidden states of each layer of a model.

    The model itself is not changed. The layer that does best on `dev` gives the overall score. See
    [the guide to fine-tuning](../how-to/fine-tune.md).
    """

    train: LabelledSet
    """This is the labelled set that each layer's classifier is fitted to.
    Example: `{name: ud_ewt, limit: 2000}`
    """
    dev: LabelledSet | None = None
    """This is the labelled set that chooses the best layer. By default, the last tenth of `train`
    is kept for that.
    Example: `ud_ewt`
    """
    test: LabelledSet
    """This is the labelled set that the classifiers are scored on. Example: `ud_ewt`"""
    arms: Arms | None = None
    """These name the arms that are probed. By default, all of them are. Example: `[raw, tasks]`"""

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
    """These test what a linear classifier can read from a model's hidden states without
    fine-tuning. Each has a name of your choice.
    Example: `{tags: {task: pos, train: ud_ewt, test: ud_ewt}}`
    """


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
    draws_curves = needs_marks = True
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
