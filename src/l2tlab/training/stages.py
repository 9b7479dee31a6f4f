"""The jobs that make a model, and the length of a run whose budget is in words or epochs."""

import contextlib
import functools
import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

from l2tlab.core.errors import UserError
from l2tlab.core.job import (
    NESTED,
    SCORING,
    TRAINING,
    Cost,
    Description,
    Input,
    InputList,
    Job,
    Jobs,
    Json,
    Role,
    Unsuitable,
    first_model,
)
from l2tlab.core.plugins.functions import validated
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.stages import BYTES_PER_TOKEN, corpus_bytes, language_files
from l2tlab.models.schema import MODELS, OWN, is_resized_preset, measured_size
from l2tlab.training.mix import Phase
from l2tlab.training.schema import BUDGETS, OPTIMIZERS, Train

_Kind = TypeVar("_Kind", bound="PretrainingJob")
ENDLESS = 10**9  # updates
_MUON_PRODUCTS = 30  # five iterations of three products
_STATE_SIZE = 3  # the weights and the optimizer's two moments
_STATES_ON_DISK = 3  # the last two, and the one that is being written

USUAL_TOKENS_PER_WORD = 1.35
# The keys of a job's `functions` that hold these two. No loss can have such a name.
OWN_MODEL, OWN_OPTIMIZER = "the model", "the optimizer"


def settings_in(point: Json, function: str) -> Json:
    """The tuned values that are settings of one of a run's `functions`."""
    keys = {OWN_MODEL: MODELS.key, OWN_OPTIMIZER: OPTIMIZERS.key}
    owner, split = keys.get(function, f"losses.{function}"), (k.rpartition(".") for k in point)
    return {name: point[f"{start}.{name}"] for start, _, name in split if start == owner}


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
    mntp: dict[str, Any] | None = None  # how the rows of that objective are masked, if it has any
    optimizer: Description | None = None  # a user's own, in place of that in `train`
    is_ordered: bool = False  # whether its streams say in which order their rows are read
    init_seed: int | None = None  # these two are set only where they differ from `seed`
    order_seed: int | None = None
    losses: dict[str, AddedLoss] = {}
    cross_entropy: float = 1  # the weight of the usual loss
    real_tokens: bool = False  # whether the budget and the shares leave padding out
    # A trunk takes these three from the runs that branch off it, where they bear on its updates.
    dealt_steps: int | None = None
    run_steps: int | None = None  # 0 if the runs differ in length
    is_mixed: bool = False

    def dealt_over(self, train: Train) -> int:
        """The number of updates over which rows are dealt to the streams."""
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


def model_bytes(job: Job) -> float:
    return 4.0 * job.resources.parameters


class EarlierRun(NamedTuple):
    """A run that another starts from, as the plan names it, whatever the store holds."""

    run: Annotated[Any, *NESTED]
    same_text: bool  # whether the two read the same corpus


@dataclass(frozen=True, kw_only=True)
class PretrainingJob(Job):
    """A run, a trunk that runs share, a trial of settings, or a check-up of a machine."""

    rule, work = "pretrain", "l2tlab.training.launch:pretrain"
    setup: ClassVar[str] = "l2tlab.training.pretraining:Pretraining"
    version = 2
    trains = resumes = is_parallel = True
    keeps_state: ClassVar[bool] = False  # whether other jobs go on from its last state

    settings: RunSettings
    tokenizer: Input
    streams: Annotated[dict[str, list[str]], Role("stream")]  # each objective's, one for each shard
    start: Input = ""  # the model that it goes on training
    tuned: Input = ""  # the sweep that has chosen some of its settings
    validation: Input = ""  # the text that a trial is scored on
    count: Input = ""  # the count of its corpus, if its budget is in words or epochs
    matched: Input = ""  # the count by another tokenizer, if its budget is in that one's tokens
    teachers: Annotated[dict[str, list[str]], Role("teacher")] = field(default_factory=dict)
    label: str
    language: str  # as the study names it
    max_passes: float
    earlier: list[EarlierRun] = field(default_factory=list)
    has_budgets: bool = False  # whether a larger budget may follow it

    @property
    def model_input(self) -> str:
        return self.start

    def users_files(self) -> list[Path]:
        return language_files(self.language)

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size, train = self.resources.parameters, self.settings.train
        taught = sum(
            (jobs[id].resources.parameters or size) / size for (id,) in self.teachers.values()
        )
        tokens = tokens_of(self, jobs, store) if self.count else train.tokens or 0
        tokens -= sum(TrunkJob.at(jobs, id).settings.train.tokens or 0 for id in self.shared_work)
        kept = train.most_checkpoints + (_STATE_SIZE if self.keeps_state else 0)
        disk, states = kept * model_bytes(self), _STATES_ON_DISK * _STATE_SIZE * model_bytes(self)
        own = first_model(self, jobs).functions.get(OWN_MODEL)
        operations = measured_size(own).operations / size if own else TRAINING
        cost = Cost(tokens, operations + SCORING * taught, disk_bytes=disk, passing_bytes=states)
        return cost._replace(operations_beside=self._attention_and_optimizer())

    def _attention_and_optimizer(self) -> float:
        model, train = self.settings.model or {}, self.settings.train
        layers, width = model.get("num_hidden_layers"), model.get("hidden_size")
        if not (isinstance(layers, int) and isinstance(width, int)):
            return 0
        attention = 2 * TRAINING * layers * width * train.sequence_length
        if train.optimizer != "muon":
            return attention
        return attention + _MUON_PRODUCTS * 8 * layers * width**3 / train.step_tokens

    @property
    def precision(self) -> str:
        return self.settings.train.precision

    def first_config(self, jobs: Jobs) -> Json | None:
        """The configuration with which its model was built, unless that is an existing one."""
        first = first_model(self, jobs)
        return first.settings.model if isinstance(first, PretrainingJob | WeightsJob) else None

    def with_choice(self, chosen: Json) -> Self:
        """The same job, whose functions have the settings that its sweep has chosen."""
        functions = {
            key: one.model_copy(update={"options": one.options | settings_in(chosen, key)})
            for key, one in self.functions.items()
        }
        return replace(self, functions=functions)

    def recast(self, kind: type[_Kind], **changes: Any) -> _Kind:
        """A job of another kind with the same fields, but for the changes."""
        return kind(**{one.name: getattr(self, one.name) for one in fields(self)} | changes)


@dataclass(frozen=True, kw_only=True)
class RunJob(PretrainingJob):
    kind = "run"

    def check_slowly(self, jobs: Jobs, store: Store) -> None:
        family = unusual_family(self.settings.model)
        if family and family.fills_masks != bool(self.settings.encoder):
            raise Unsuitable(
                "encoders take the encoder objectives, such as `mlm`, and no other model does. "
                f"This one is a '{family.config.model_type}'."
            )
        if family and self.settings.mntp and not family.continues_text:
            raise Unsuitable(
                f"`mntp` needs a causal model, and '{family.config.model_type}' is none"
            )


@dataclass(frozen=True, kw_only=True)
class TrunkJob(PretrainingJob):
    """The first updates of several runs."""

    kind = "trunk"
    keeps_state = True


@dataclass(frozen=True, kw_only=True)
class CheckupJob(PretrainingJob):
    """The few updates with which `l2tlab doctor` tries a machine."""

    kind, setup = "checkup", "l2tlab.training.checkup:Checkup"

    real_steps: int  # of the run that it stands for
    shape: str | None  # that run's name for all that its speed depends on


@dataclass(frozen=True, kw_only=True)
class WeightsJob(Job):
    """Makes weights that stand in for a pre-trained model."""

    kind, rule, work = "weights", "pretrain", "l2tlab.training.weights:make_weights"

    settings: WeightSettings
    start: Input = ""
    tokenizer: Input = ""
    shards: InputList = field(default_factory=list)  # the text that CBOW reads, on one core

    @property
    def model_input(self) -> str:
        return self.start

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size = corpus_bytes(self, jobs)
        return Cost(text_bytes=size, hours=size / 1e8, disk_bytes=model_bytes(self))

    def check_slowly(self, jobs: Jobs, store: Store) -> None:
        unusual_family(self.settings.model)


def unusual_family(model: Json | None) -> Any:
    """Build a model that is no preset without its weights, and give its family."""
    if not model or model["model_type"] == OWN or is_resized_preset(model):  # a user's had a trial
        return None
    return _built_family(json.dumps(model))


@functools.cache
def _built_family(model: str) -> Any:
    from l2tlab.models.families import check_buildable

    return check_buildable(json.loads(model))


def scored_checkpoints(job: Job, jobs: Jobs, which: str = "all") -> int:
    """Count the models that an evaluation's job will load."""
    model = jobs[job.model_input]
    if which == "all" and isinstance(model, RunJob):
        return model.settings.train.most_checkpoints
    return 1


def chosen_settings(run: PretrainingJob, store: Store) -> Json:
    return store.summary(run.tuned)["chosen"] if run.tuned else {}


def is_counted(run: PretrainingJob, store: Store) -> bool:
    """Tell whether the length of a run is known."""
    return all(map(store.is_finished, filter(None, [run.count, run.matched])))


def train_of(run: PretrainingJob, store: Store) -> Train:
    """A run's `train` key with its budget and checkpoints in tokens, once `is_counted`."""
    train = run.settings.train
    if run.matched:
        own, other = (store.summary(id) for id in (run.count, run.matched))
        return _scaled(train, own["tokens"] * other["words"] / (own["words"] * other["tokens"]))
    if train.tokens:
        return train
    corpus, (budget, unit) = store.summary(run.count), train.budget
    per_unit = corpus["tokens"] / (corpus["words"] if train.words else 1)

    def in_tokens(point: float) -> int:
        # Rounded down, since a budget in words is usually a limit that must not be passed.
        return max(1, int(point * per_unit // train.step_tokens)) * train.step_tokens

    keys = train.changed(*BUDGETS) | {"tokens": in_tokens(budget)}
    if isinstance(train.checkpoints, list):
        keys["checkpoints"] = list(map(in_tokens, train.checkpoints))
    if budget * per_unit < train.step_tokens:
        keys["tokens"], keys["checkpoints"] = max(1, int(budget * per_unit)), 1  # to be refused
    train = validated(Train, f"train.{unit}", keys)
    try:
        train.check()
    except ValueError as error:
        raise UserError(f"train.{unit}: {error}") from None
    return train


def _scaled(train: Train, factor: float) -> Train:
    """Stretch all that is counted in tokens, for a tokenizer that needs `factor` times as many."""
    given = train.model_dump(include={"schedule_tokens", "warmup_tokens"}, exclude_none=True)
    keys: Json = {key: round(factor * tokens) for key, tokens in given.items()}
    steps = max(train.most_checkpoints, round(factor * train.steps))
    keys["tokens"] = tokens = steps * train.step_tokens
    if isinstance(train.checkpoints, list):
        keys["checkpoints"] = [min(tokens, factor * point) for point in train.checkpoints]
    if train.schedule_tokens:
        keys["schedule_tokens"] = max(tokens, keys["schedule_tokens"])
    return train.model_copy(update=keys)


def tokens_of(run: PretrainingJob, jobs: Jobs, store: Store) -> int:
    """The tokens of a run, in whole updates, or a guess until its corpus is counted."""
    train = run.settings.train
    if store.is_finished(run.id) and run.count and "tokens" in store.summary(run.id):
        return int(store.summary(run.id)["tokens"])
    if is_counted(run, store):
        with contextlib.suppress(UserError):  # the run itself will say why it is too short
            return train_of(run, store).steps * train.step_tokens
    if train.tokens:
        return train.tokens
    if train.words:
        return round(train.words * USUAL_TOKENS_PER_WORD)
    return round(train.budget[0] * corpus_bytes(jobs[run.count], jobs) / BYTES_PER_TOKEN)
