"""The study's keys for training: the optimizer, the budget, and the devices."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    model_validator,
)

from l2tlab.core.plugins.entry import NameOrPlugin, Plugin
from l2tlab.core.plugins.functions import FunctionKind
from l2tlab.core.values import (
    AnyCase,
    Bytes,
    Count,
    Fraction,
    Number,
    OneOrMore,
    Positive,
    Settings,
    Whole,
    abbreviate,
)

Decay = Annotated[Literal["cosine", "linear", "wsd", "none"], AnyCase]
# These keys mean something only beside one value of another.
GOES_WITH = {
    "cooldown": ("decay", "wsd"),
    "momentum": ("optimizer", "muon"),
    "adamw_factor": ("optimizer", "muon"),
}
OF_BUILT_IN_OPTIMIZERS = ("weight_decay", "betas", "epsilon")  # a user's has settings of its own
OPTIMIZERS = FunctionKind(
    "optimizer",
    "train.optimizer",
    "l2tlab.optimizers",
    {},
    trial=f"{__package__}.optimizer_trial:try_optimizer",
    needs_model=True,
    takes_aliases=False,
    arguments=2,
)
_Plugin = Annotated[Plugin, Tag("[plugin]")]
_Optimizer = Annotated[Literal["adamw", "muon"], AnyCase, Tag("[name]")]
_Order = Annotated[Literal["shuffled", "corpus"], AnyCase, Tag("[name]")]


class Optimisation(Settings):
    """Pre-training and fine-tuning have these keys of the optimiser in common."""

    optimizer: Annotated[Literal["adamw", "muon"], AnyCase] = "adamw"
    """The [algorithm](models.md#the-optimiser) that updates the weights.
    Example: `muon`
    """
    learning_rate: Positive = 3e-4
    """The peak rate, reached after the warm-up.
    Example: `3e-3`
    """
    momentum: Annotated[Number, Field(lt=1)] = 0.95
    """The share of Muon's running average of gradients that each update keeps.
    Example: `0.8`
    """
    adamw_factor: Positive = 1.0
    """Multiplies the rate of the parameters that Muon leaves to AdamW.
    Example: `3`
    """
    warmup: Annotated[Fraction, Field(lt=1)] = 0.05
    """The share of the updates over which the rate rises linearly.
    Example: `10%`
    """
    decay: Decay = "cosine"
    """How the rate falls after the warm-up. `wsd` holds it at its peak until the `cooldown`.
    Example: `wsd`
    """
    cooldown: Annotated[Fraction, Field(gt=0)] = 0.2
    """The last share of the updates, over which `wsd` lowers the rate linearly.
    Example: `0.6`
    """
    weight_decay: Number = 0.1
    """Each update shrinks the weights by this times the learning rate. Biases and normalisation
    gains are exempt.
    Example: `0.02`
    """
    betas: tuple[Annotated[Number, Field(lt=1)], Annotated[Number, Field(lt=1)]] = (0.9, 0.999)
    """The decay rates of AdamW's two running averages.
    Example: `[0.9, 0.95]`
    """
    epsilon: Positive = 1e-8
    """The small number that keeps AdamW from dividing by zero.
    Example: `1e-6`
    """
    clip: Positive | None = 1.0
    """The largest norm of the whole gradient. `null` turns clipping off.
    Example: `0.5`
    """
    precision: Annotated[Literal["auto", "bf16", "fp32"], AnyCase] = "auto"
    """The number format of computation, while weights stay in float32. `auto` takes bfloat16 where
    the hardware has it.
    Example: `fp32`
    """

    def warmup_steps(self, total: int) -> int:
        return round(self.warmup * total)

    def falling_steps(self, total: int) -> int:
        """Count the last updates of a schedule of `total`, over which the rate falls."""
        after_warmup = max(0, total - self.warmup_steps(total))
        if self.decay == "wsd":
            return min(after_warmup, max(1, round(self.cooldown * total)))
        return 0 if self.decay == "none" else after_warmup

    def check(self) -> None:
        """Raise a ValueError if the keys do not fit together."""
        for key, (other, value) in GOES_WITH.items():
            if getattr(self, other) != value and key in self.changed():
                raise ValueError(f"`{key}` goes with `{other}: {value}`")

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        self.check()
        return self


BUDGETS = ("tokens", "words", "epochs", "budgets")
_MOST_CHECKPOINTS, _MOST_BUDGETS = 1000, 50


def _point(value: object) -> object:
    """Read `1.5M` as a count, and leave a share of an epoch to be read as a number."""
    is_scaled = isinstance(value, str) and value.strip()[-1:].isalpha()
    return TypeAdapter(Count).validate_python(value) if is_scaled else value


_Points = Annotated[
    list[Annotated[Positive, BeforeValidator(_point)]],
    Field(min_length=1, max_length=_MOST_CHECKPOINTS),
    AfterValidator(lambda points: sorted(set(points))),
]
# Tags in brackets stay out of the key that an error names.
_Checkpoints = Annotated[
    Annotated[Count, Field(le=_MOST_CHECKPOINTS), Tag("[count]")]
    | Annotated[_Points, Tag("[list]")],
    Discriminator(lambda value: "[list]" if isinstance(value, list) else "[count]"),
]
_OF_ONE_BUDGET = {"checkpoints", "checkpoint_spacing", "schedule_tokens"}
_Budgets = Annotated[
    list[Count], OneOrMore, Field(min_length=1, max_length=_MOST_BUDGETS), AfterValidator(sorted)
]


class Train(Optimisation):
    """Pre-training needs [a budget](models.md#the-budget) in exactly one of `tokens`, `words`,
    `epochs` and `budgets`. [The recipe](models.md#the-recipe) chooses the rest.
    """

    tokens: Count | None = None
    """The budget in tokens, rounded up to whole updates.
    Example: `10M`
    """
    words: Count | None = None
    """The budget in words of the corpus.
    Example: `10M`
    """
    epochs: Positive | None = None
    """The budget in passes over the corpus.
    Example: `2.5`
    """
    budgets: _Budgets | None = None
    """Several [budgets](../how-to/save-compute.md) in tokens, each of which gives a finished model.
    They need `decay: wsd`.
    Example: `[1M, 2M, 4M]`
    """
    match: Annotated[Literal["text", "tokens"], AnyCase] | None = None
    """Whether an arm with [another tokenizer](../how-to/own-model.md#a-tokenizer) than its
    baseline reads as much `text`, or as many `tokens`. The default is `text`, unless both
    tokenizers are trained BPEs or come with a model.
    Example: `text`
    """
    optimizer: Annotated[_Optimizer | _Plugin, NameOrPlugin] = "adamw"  # type: ignore[assignment]
    """The [algorithm](models.md#the-optimiser) that updates the weights, or [a function of your
    own](../how-to/own-model.md#an-optimiser), such as `{file: ideas.py, name: lion}`.
    Example: `muon`
    """
    order: Annotated[_Order | _Plugin, NameOrPlugin] = "shuffled"
    """The order of the documents: `shuffled`, that of the `corpus`, or that of [a function of your
    own](../how-to/own-model.md#an-order), such as `{file: ideas.py, name: shortest_first}`.
    Example: `corpus`
    """
    warmup_tokens: Whole | None = None
    """The length of the warm-up in tokens, in place of `warmup`.
    Example: `50k`
    """
    sequence_length: Annotated[Count, Field(ge=32, le=131_072)] = 2048
    """The number of tokens in each row.
    Example: `256`
    """
    batch_size: Count = 256
    """The number of full rows in each update, over all devices.
    Example: `16`
    """
    schedule_tokens: Count | None = None
    """Trains only the beginning of a learning-rate schedule of this length.
    Example: `100M`
    """
    loss: Annotated[Literal["example", "answer"], AnyCase] = "example"
    """Whether the model learns to predict a task's whole `example`, or its `answer` alone. Raw text
    is always predicted whole.
    Example: `answer`
    """
    attention: Annotated[Literal["across", "within"], AnyCase] = "across"
    """Whether a token attends `across` the examples of its row, or only `within` its own.
    Example: `within`
    """
    packing: Annotated[Literal["run_on", "whole"], AnyCase] = "run_on"
    """How raw text [fills the rows](objectives.md#packing).
    Example: `whole`
    """
    count_padding: bool = False
    """Counts padding towards the budget and the shares, so that every update has exactly
    `batch_size` rows.
    Example: `true`
    """
    drop_short_text: bool = False
    """Drops chunks below `examples.min_words` from raw text that is packed `whole`.
    Example: `true`
    """
    checkpoints: _Checkpoints = 1
    """The number of models to keep and score, or a list of points in the budget's unit. The final
    model is always kept.
    Example: `4`
    """
    checkpoint_spacing: Annotated[Literal["even", "log"], AnyCase] = "even"
    """Spreads `checkpoints` evenly or by equal ratios. With `log`, three in 1,000 updates fall at
    10, 100 and 1,000.
    Example: `log`
    """
    max_passes: Positive = 4.0
    """Refuses a run that would read the same text more often. The default rises to twice `epochs`
    if that is more.
    Example: `10`
    """
    shared_source: Annotated[Fraction, Field(gt=0)] = 0.4
    """With `scenario: shared`, the amount of text that is read, as a share of `tokens`. A budget in
    words or epochs reads the whole corpus.
    Example: `0.5`
    """

    @property
    def is_ordered(self) -> bool:
        return self.order != "shuffled"

    @property
    def own_optimizer(self) -> Plugin | None:
        return self.optimizer if isinstance(self.optimizer, Plugin) else None

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.sequence_length

    @property
    def steps(self) -> int:
        assert self.tokens, "a budget in words or epochs must first go through `train_of`"
        return math.ceil(self.tokens / self.step_tokens)

    @property
    def budget(self) -> tuple[float, str]:
        """The budget as the study gives it, or the largest of several, with its unit."""
        if self.budgets:
            return self.budgets[-1], "tokens"
        return next((getattr(self, unit), unit) for unit in BUDGETS if getattr(self, unit))

    @property
    def schedule_steps(self) -> int:
        if self.schedule_tokens:
            return math.ceil(self.schedule_tokens / self.step_tokens)
        return self.steps

    @property
    def is_open_ended(self) -> bool:
        """Whether the updates before the cool-down are the same whatever the budget."""
        return self.warmup_tokens is not None and self.decay in ("wsd", "none")

    @property
    def steps_for_compiling(self) -> int:
        """A trunk must compute as its runs would, so an open-ended run counts as a usual one."""
        return 1000 if self.is_open_ended else self.schedule_steps

    def warmup_steps(self, total: int) -> int:
        if self.warmup_tokens is None:
            return super().warmup_steps(total)
        return round(self.warmup_tokens / self.step_tokens)

    def of_budget(self, tokens: int | None = None) -> Self:
        """The run of one of several `budgets`, by default the largest, as a study would."""
        if not self.budgets:
            return self
        keys = {"tokens": tokens or self.budgets[-1]}
        if self.warmup_tokens is None:  # then `warmup` is a share of the smallest budget
            keys["warmup_tokens"] = round(self.warmup * self.budgets[0])
        return self.with_defaults("budgets", "warmup").model_copy(update=keys)

    @property
    def budget_label(self) -> str:
        """Such as `2M` for tokens, or `10M-words`. It is part of the names of runs and designs."""
        budget, unit = self.budget
        return abbreviate(budget) if unit == "tokens" else f"{abbreviate(budget)}-{unit}"

    @property
    def allowed_passes(self) -> float:
        is_stated = "max_passes" in self.model_fields_set
        return self.max_passes if is_stated else max(self.max_passes, 2 * (self.epochs or 0))

    @property
    def most_checkpoints(self) -> int:
        points = self.checkpoints
        return points if isinstance(points, int) else len({*points, self.budget[0]})

    @property
    def checkpoint_steps(self) -> list[int]:
        last, points = self.steps, self.checkpoints
        if not isinstance(points, int):
            return sorted({last, *(math.ceil(point / self.step_tokens) for point in points)})
        if self.checkpoint_spacing == "even":
            return [last * (n + 1) // points for n in range(points)]
        steps = [0]
        for n in range(1, points + 1):  # early points would fall on one update, and are spread
            steps.append(min(max(round(last ** (n / points)), steps[-1] + 1), last - points + n))
        return steps[1:]

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        """Check what does not depend on the recipe. `check` does the rest once that is chosen."""
        if sum(getattr(self, unit) is not None for unit in BUDGETS) != 1:
            raise ValueError(
                "give the budget in exactly one of `tokens`, `words` and `epochs`, or as `budgets`"
            )
        if self.warmup_tokens is not None and "warmup" in self.changed():
            raise ValueError("give `warmup` or `warmup_tokens`, not both")
        points, (budget, unit) = self.checkpoints, self.budget
        if isinstance(points, list) and self.checkpoint_spacing != "even":
            raise ValueError("`checkpoint_spacing` goes with a number of checkpoints, not a list")
        if isinstance(points, list) and points[-1] > budget:
            raise ValueError(f"a checkpoint at {points[-1]:,.10g} {unit} lies past the budget")
        if isinstance(points, list) and unit != "epochs" and points[0] < 1:
            raise ValueError(f"checkpoints are listed in {unit}, as in [100k, 1M], not as shares")
        if self.tokens and (self.schedule_tokens or self.tokens) < self.tokens:
            raise ValueError("schedule_tokens cannot be less than tokens")
        return self

    def check(self) -> None:
        super().check()
        count = self.checkpoints if isinstance(self.checkpoints, int) else 1
        if self.tokens and self.tokens < self.step_tokens * count:
            raise ValueError(
                f"{self.tokens:,} tokens are too few for {count} checkpoint(s): one "
                f"update takes batch_size x sequence_length = {self.step_tokens:,}"
            )
        # A warm-up may not fill a whole run. A trunk alone may end within it, and is not checked.
        shortest = self.schedule_tokens or self.tokens or min(self.budgets or [0])
        if 0 < shortest <= (self.warmup_tokens or 0):
            raise ValueError(f"train.warmup_tokens must be less than the budget of {shortest:,}")
        if not self.budgets:
            return
        if self.decay != "wsd":
            raise ValueError("`budgets` goes with `decay: wsd`, whose steady rate they share")
        if keys := self.changed().keys() & _OF_ONE_BUDGET:
            raise ValueError(
                f"leave `{min(keys)}` out: with `budgets`, each budget gives one model"
            )
        steps = [math.ceil(tokens / self.step_tokens) for tokens in self.budgets]
        if self.budgets[0] < self.step_tokens or len(set(steps)) < len(steps):
            raise ValueError(
                "each of the `budgets` must be at least one update more than the last, and an "
                f"update takes batch_size x sequence_length = {self.step_tokens:,} tokens"
            )


def _gpu_model(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.]+", name):
        raise ValueError(
            "Snakemake takes letters, digits, _ and . in a GPU's name. Choose other GPUs by "
            "`gpu_constraint` or `gpu_partition` in site.yaml."
        )
    return name


GpuModel = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_gpu_model)]
_RunsPerGpu = Annotated[
    Annotated[Literal["auto"], AnyCase, Tag("[auto]")]
    | Annotated[Count, Field(le=30), Tag("[count]")],
    Discriminator(lambda value: "[auto]" if str(value).strip().isalpha() else "[count]"),
]


class Resources(Settings):
    """These keys say [where and how](../how-to/cluster.md) a run is computed. Changing them reruns
    nothing.
    """

    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], AnyCase] = "auto"
    """The kind of processor, where `cuda` is an NVIDIA GPU and `mps` an Apple one. `auto` takes a
    GPU if there is one.
    Example: `cpu`
    """
    threads: Count | None = None
    """The CPU cores of each job. The default is the site's `cpus_per_gpu` for each GPU, and one for
    a job that shares its GPU. On the CPU, a process takes one below 5M parameters, and otherwise
    up to eight.
    Example: `4`
    """
    gpus: Whole = 1
    """The GPUs of each run on each node. With 0, or with none present, the run uses the CPU. With
    `device: cpu`, it counts training processes.
    Example: `4`
    """
    runs_per_gpu: _RunsPerGpu = "auto"
    """How many jobs may [share a GPU](../how-to/cluster.md#many-small-runs-on-one-gpu). `auto`
    goes by their measured memory and the cores at hand, for models below 50M parameters.
    Example: `1`
    """
    gpu_model: GpuModel | None = None
    """The kind of GPU to ask Slurm for.
    Example: `a100`
    """
    memory: Annotated[Bytes, Field(ge=10**8)] | None = None
    """The memory to ask Slurm for on each node, in place of an estimate.
    Example: `64GB`
    """
    nodes: Count = 1
    """The number of Slurm nodes for each run.
    Example: `2`
    """
    micro_batch: Count | None = None
    """The rows that a device computes at once. On an NVIDIA GPU, the default is what should fit, up
    to 16,384 tokens.
    Example: `8`
    """
    activation_checkpointing: bool = False
    """Recomputes activations in the backward pass, which saves memory and takes longer.
    Example: `true`
    """
    fsdp: bool = False
    """Divides the model and the optimiser's state among the devices.
    Example: `true`
    """
    compile: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    """Whether to use `torch.compile`. `auto` compiles where the run, or on a GPU the study, is
    long enough to gain.
    Example: `false`
    """
    cuda_graphs: bool = True
    """Whether a small causal model replays each update on a GPU as one CUDA graph.
    Example: `false`
    """
    deterministic: bool = False
    """Has a GPU give the same bits each time, as a CPU always does. Training is then slower.
    Example: `true`
    """
    save_minutes: Positive = 30.0
    """The minutes between saves of the state from which a run resumes.
    Example: `10`
    """
    tflops: Positive | None = None
    """One device's speed in 10¹² operations a second, for `l2tlab plan`. Until it has a measured
    speed, it assumes 150 for a GPU.
    Example: `300`
    """
