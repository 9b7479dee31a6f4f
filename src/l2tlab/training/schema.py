"""These are the study's keys for training: the optimizer, the budget, and the devices."""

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


class Optimisation(Settings):
    optimizer: Annotated[Literal["adamw", "muon"], AnyCase] = "adamw"
    """[Muon](data.md#the-optimiser) updates the layers' matrices, and leaves the rest to AdamW."""
    learning_rate: Positive = 3e-4
    """The peak rate."""
    momentum: Annotated[Number, Field(lt=1)] = 0.95
    """With `optimizer: muon`, the share of a matrix's averaged gradient that each update keeps."""
    adamw_factor: Positive = 1.0
    """With `optimizer: muon`, the rate of embeddings, gains and biases is multiplied by this."""
    warmup: Annotated[Fraction, Field(lt=1)] = 0.05
    """The linear rise of the rate, as a share of the schedule."""
    decay: Decay = "cosine"
    """How the rate then falls to zero. `wsd` holds it at its peak until the cool-down."""
    cooldown: Annotated[Fraction, Field(gt=0)] = 0.2
    """With `decay: wsd`, the share of the schedule in which the rate falls in a straight line."""
    weight_decay: Number = 0.1
    """Not applied to biases and normalisation gains."""
    betas: tuple[Annotated[Number, Field(lt=1)], Annotated[Number, Field(lt=1)]] = (0.9, 0.999)
    """AdamW's."""
    epsilon: Positive = 1e-8
    """AdamW's."""
    clip: Positive | None = 1.0
    """The largest gradient norm, or `null`."""
    precision: Annotated[Literal["auto", "bf16", "fp32"], AnyCase] = "auto"
    """`auto` is bf16 where the hardware has it. Weights stay in float32."""

    def warmup_steps(self, total: int) -> int:
        return round(self.warmup * total)

    def falling_steps(self, total: int) -> int:
        """Count the last updates of a schedule of `total`, over which the rate falls."""
        after_warmup = max(0, total - self.warmup_steps(total))
        if self.decay == "wsd":
            return min(after_warmup, max(1, round(self.cooldown * total)))
        return 0 if self.decay == "none" else after_warmup

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        for key, (other, value) in GOES_WITH.items():
            if getattr(self, other) != value and key in self.changed():
                raise ValueError(f"`{key}` goes with `{other}: {value}`")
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
    """Pre-training. Give its [budget](data.md#the-budget) in one of the first four keys."""

    tokens: Count | None = None
    """Rounded up to whole updates. Padding counts."""
    words: Count | None = None
    """As many tokens as this many words of the corpus have, rounded down to whole updates."""
    epochs: Positive | None = None
    """As many tokens as this many passes over the corpus have, rounded down to whole updates."""
    budgets: _Budgets | None = None
    """Several budgets in tokens, whose runs [share a trunk](compute.md#several-budgets)."""
    warmup_tokens: Whole | None = None
    """In place of `warmup`: a rise of this length, whatever the budget."""
    sequence_length: Annotated[Count, Field(ge=32, le=131_072)] = 2048
    """Tokens in a row."""
    batch_size: Count = 256
    """Rows per update, over all devices."""
    schedule_tokens: Count | None = None
    """A longer schedule, of which the run is the beginning."""
    loss: Annotated[Literal["example", "answer"], AnyCase] = "example"
    """On the whole example, or its answer alone. Raw text always carries loss."""
    attention: Annotated[Literal["across", "within"], AnyCase] = "across"
    """Across the examples of a row, or within each."""
    packing: Annotated[Literal["run_on", "whole"], AnyCase] = "run_on"
    """Raw text runs on from row to row, or is [packed as tasks are](objectives.md#packing)."""
    checkpoints: _Checkpoints = 1
    """How many models to keep and score, or a list of points in the budget's unit."""
    checkpoint_spacing: Annotated[Literal["even", "log"], AnyCase] = "even"
    """How a number of checkpoints is spread over the run. The last is always the final model."""
    max_passes: Positive = 4.0
    """A run that repeats a stream more often is refused. Unless set, it allows twice `epochs`."""
    shared_source: Annotated[Fraction, Field(gt=0)] = 0.4
    """With `scenario: shared`, the text that is read, as a share of `tokens`."""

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
        return (
            math.ceil(self.schedule_tokens / self.step_tokens)
            if self.schedule_tokens
            else self.steps
        )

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
        """Give the run of one of several `budgets`, by default the largest, as a study would."""
        if not self.budgets:
            return self
        own = {"tokens": tokens or self.budgets[-1]}
        if self.warmup_tokens is None:  # then `warmup` is a share of the smallest budget
            own["warmup_tokens"] = round(self.warmup * self.budgets[0])
        return self.with_defaults("budgets", "warmup").model_copy(update=own)

    @property
    def budget_label(self) -> str:
        """Such as `2M` for tokens, or `10M-words`. It is part of the names of runs and designs."""
        budget, unit = self.budget
        return abbreviate(budget) + f"-{unit}" * (unit != "tokens")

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
    def _consistent(self) -> Self:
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
        count = points if isinstance(points, int) else 1
        if self.tokens and self.tokens < self.step_tokens * count:
            raise ValueError(
                f"{self.tokens:,} tokens are too few for {count} checkpoint(s): one "
                f"update takes batch_size x sequence_length = {self.step_tokens:,}"
            )
        if self.tokens and (self.schedule_tokens or self.tokens) < self.tokens:
            raise ValueError("schedule_tokens cannot be less than tokens")
        return self

    @model_validator(mode="after")
    def _budgets_can_share(self) -> Self:
        if not self.budgets:
            return self
        if self.decay != "wsd":
            raise ValueError("`budgets` goes with `decay: wsd`, whose steady rate they share")
        for key in sorted(self.changed().keys() & _OF_ONE_BUDGET):
            raise ValueError(f"leave `{key}` out: with `budgets`, each budget gives one model")
        steps = [math.ceil(tokens / self.step_tokens) for tokens in self.budgets]
        if self.budgets[0] < self.step_tokens or len(set(steps)) < len(steps):
            raise ValueError(
                "each of the `budgets` must be at least one update more than the last, and an "
                f"update takes batch_size x sequence_length = {self.step_tokens:,} tokens"
            )
        return self

    def check_warmup(self) -> None:
        """Refuse a warm-up that fills a whole run. A trunk alone may end within it."""
        shortest = self.schedule_tokens or self.tokens or min(self.budgets or [0])
        if 0 < shortest <= (self.warmup_tokens or 0):
            raise ValueError(f"train.warmup_tokens must be less than the budget of {shortest:,}")


def _gpu_model(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.]+", name):
        raise ValueError(
            "Snakemake takes letters, digits, _ and . in a GPU's name. Choose other GPUs by "
            "`gpu_constraint` or `gpu_partition` in site.yaml."
        )
    return name


GpuModel = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_gpu_model)]


class Resources(Settings):
    """How a run is computed. Nothing here is in a fingerprint."""

    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], AnyCase] = "auto"
    """With `cpu`, `gpus` is the number of processes."""
    threads: Count | None = None
    """By default 1 below 5M parameters, so that runs go side by side."""
    gpus: Whole = 1
    """For each run, on each node. 0 means the CPU, as does a machine without any."""
    gpu_model: GpuModel | None = None
    """On Slurm, in place of the site's."""
    memory: Annotated[Bytes, Field(ge=10**8)] | None = None
    """Host memory on each node, on Slurm. By default it follows the model."""
    nodes: Count = 1
    """On Slurm."""
    micro_batch: Count | None = None
    """Rows per forward pass; on CUDA, by default what should fit, up to 16,384 tokens."""
    activation_checkpointing: bool = False
    """Saves memory, and takes longer."""
    fsdp: bool = False
    """Slice the model and optimiser over the devices."""
    compile: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    """`torch.compile`. `auto` uses it where the run is long enough to gain."""
    save_minutes: Positive = 30.0
    """How often a run saves the state that it would resume from."""
    tflops: Positive | None = None
    """The speed that estimates assume for one device: by default 150 on a GPU."""
