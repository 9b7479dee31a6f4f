"""Declares the stages that make a model: a training run, and weights that stand in for one."""

from dataclasses import replace
from typing import Any

from l2tlab.core.job import HEAD_START, SCORING, TRAINING, Cost, Job, Jobs, Stage
from l2tlab.core.planned_functions import Description
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.stages import corpus_bytes
from l2tlab.training.budget import tokens_of
from l2tlab.training.mix import Phase
from l2tlab.training.schema import Train

STREAM_ROLE = "stream:"  # a run's input of this role, with an objective's name, is that stream
TEACHER_ROLE = "teacher:"  # a run's input of this role, with a loss's name, is that loss's teacher
TUNED = "tuned"  # a run's input of this role has chosen some of its settings
ENDLESS = 10**9  # updates
_STATE_SIZE = 3  # the weights and the optimizer's two moments
_STATES_ON_DISK = 3  # the last two, and the one that is being written


class AddedLoss(Description):
    weight: float


class RunSettings(Settings):
    seed: int
    train: Train
    model: dict[str, Any] | None = None  # the configuration, unless it starts from another model
    mix: dict[str, float] | None = None
    curriculum: list[Phase] | None = None
    transition: str = "steps"
    mix_unit: str = "tokens"
    encoder: dict[str, Any] | None = None  # the objective that corrupts its rows, if any
    # With `loss: answer`, each answer ends in a stop token. The first release's runs lacked one.
    stop_token: bool = False
    init_seed: int | None = None  # these two are set only where they differ from `seed`
    order_seed: int | None = None
    losses: dict[str, AddedLoss] = {}
    cross_entropy: float = 1  # the weight of the usual loss
    real_tokens: bool = False  # whether the budget and the shares leave padding out
    # Release da1ac76 read rows twice under a new order, and left a layer's experts to AdamW.
    reorders: bool = False
    muon_for_experts: bool = False
    # A trunk takes these three from the runs that branch off it, where they bear on its updates.
    dealt_steps: int | None = None
    run_steps: int | None = None  # 0 if the runs differ in length
    is_mixed: bool = False

    def dealt_over(self, train: Train) -> int:
        """Give the number of updates over which rows are dealt to the streams."""
        is_endless = train.is_open_ended and not self.curriculum
        return self.dealt_steps or (ENDLESS if is_endless else train.steps)

    def mix_key(self, stream: str) -> str:
        """Name a stream as the study's mix does. An encoder's objective reads a raw stream."""
        return stream.replace("raw", self.encoder["objective"], 1) if self.encoder else stream

    @property
    def seed_of_weights(self) -> int:
        return self.seed if self.init_seed is None else self.init_seed

    @property
    def seed_of_order(self) -> int:
        return self.seed if self.order_seed is None else self.order_seed


class WeightSettings(Settings):
    weights: str
    seed: int
    model: dict[str, Any] | None = None


def is_pretraining(job: Job) -> bool:
    """Tell whether a job is a run, a trunk that runs share, or a trial of settings."""
    return issubclass(job.stage.settings, RunSettings)


def model_bytes(job: Job) -> float:
    return 4.0 * int(job.resources["parameters"])


def _run_cost(job: Job[RunSettings], jobs: Jobs, store: Store) -> Cost:
    own = job.resources["parameters"]
    teachers = (jobs[job.input(role)] for role in job.inputs if role.startswith(TEACHER_ROLE))
    taught = sum(teacher.resources.get("parameters", own) / own for teacher in teachers)
    train = job.settings.train
    tokens = train.tokens or tokens_of(job, jobs, store)
    tokens -= sum(jobs[id].settings.train.tokens for id in job.inputs.get(HEAD_START, []))
    disk = (train.most_checkpoints + _STATE_SIZE * (job.stage is TRUNK)) * model_bytes(job)
    states = _STATES_ON_DISK * _STATE_SIZE * model_bytes(job)
    return Cost(tokens, TRAINING + SCORING * taught, disk_bytes=disk, passing_bytes=states)


def _weights_cost(job: Job[WeightSettings], jobs: Jobs, store: Store) -> Cost:
    size = corpus_bytes(job, jobs)  # CBOW reads this text, on one core.
    return Cost(text_bytes=size, hours=size / 1e8, disk_bytes=model_bytes(job))


RUN = Stage(
    "run",
    "pretrain",
    RunSettings,
    "l2tlab.training.launch:pretrain",
    _run_cost,
    trainer="l2tlab.training.pretraining:Pretraining",
    resumes=True,
    is_parallel=True,
)
TRUNK = replace(RUN, name="trunk")  # the first updates of several runs, which keeps its last state
CHECKUP = replace(RUN, name="checkup", trainer="l2tlab.training.checkup:Checkup")
WEIGHTS = Stage(
    "weights", "pretrain", WeightSettings, "l2tlab.training.weights:make_weights", _weights_cost
)


def streams_of(run: Job) -> dict[str, list[str]]:
    """Give the ids of the stream jobs that a run reads, by objective, with one for each shard."""
    roles = sorted(role for role in run.inputs if role.startswith(STREAM_ROLE))
    return {role.removeprefix(STREAM_ROLE): run.inputs[role] for role in roles}


def chosen_settings(run: Job, store: Store) -> dict[str, float]:
    return store.summary(run.input(TUNED))["chosen"] if TUNED in run.inputs else {}


def scored_checkpoints(job: Job, jobs: Jobs, which: str = "all") -> int:
    """Count the models that an evaluation's job will load."""
    model = jobs[job.input("model")]
    return model.settings.train.most_checkpoints if which == "all" and model.stage is RUN else 1
