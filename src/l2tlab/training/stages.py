"""Declares the stages that make a model: a training run, and weights that stand in for one."""

from typing import Any

from l2tlab.core.job import TRAINING, Cost, Job, Jobs, Stage
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.stages import corpus_bytes
from l2tlab.training.mix import Phase
from l2tlab.training.schema import Train

STREAM_ROLE = "stream:"  # a run's input of this role, with an objective's name, is that stream


class RunSettings(Settings):
    seed: int
    train: Train
    model: dict[str, Any] | None = None  # the configuration, unless it starts from another model
    mix: dict[str, float] | None = None
    curriculum: list[Phase] | None = None
    transition: str = "steps"
    mix_unit: str = "tokens"
    encoder: dict[str, Any] | None = None  # the objective that corrupts its rows, if any
    stop_token: bool = False  # tells a run with `loss: answer` from those of the first release


class WeightSettings(Settings):
    weights: str
    seed: int
    model: dict[str, Any] | None = None


def model_bytes(job: Job) -> float:
    return 4.0 * int(job.resources["parameters"])


def _run_cost(job: Job[RunSettings], jobs: Jobs, store: Store) -> Cost:
    train = job.settings.train
    return Cost(train.tokens, TRAINING, disk_bytes=train.checkpoints * model_bytes(job))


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
WEIGHTS = Stage(
    "weights", "pretrain", WeightSettings, "l2tlab.training.weights:make_weights", _weights_cost
)


def streams_of(run: Job) -> dict[str, list[str]]:
    """Give the ids of the stream jobs that a run reads, by objective, with one for each shard."""
    roles = sorted(role for role in run.inputs if role.startswith(STREAM_ROLE))
    return {role.removeprefix(STREAM_ROLE): run.inputs[role] for role in roles}


def scored_checkpoints(job: Job, jobs: Jobs, which: str = "all") -> int:
    """Count the models that an evaluation's job will load."""
    model = jobs[job.input("model")]
    return model.settings.train.checkpoints if which == "all" and model.stage is RUN else 1
