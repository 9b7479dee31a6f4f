"""Every key of a study file. docs/study-reference.md explains them."""

import math
import re
from collections import Counter
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from l2tlab.objectives.examples import ExampleSettings
from l2tlab.study.finetune_schema import Finetune
from l2tlab.study.keys import Dataset, Files, Name, OneOf, Revision
from l2tlab.study.mix import Mix, Stage
from l2tlab.study.optimisation import Optimisation
from l2tlab.values import (
    AnyCase,
    AnyCaseKeys,
    Bytes,
    Count,
    Fraction,
    OneOrMore,
    Positive,
    Settings,
    Whole,
)


def _web_address(url: str) -> str:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("a URL starts with https:// or http://")
    return url


def _gpu_model(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.]+", name):
        raise ValueError(
            "Snakemake takes letters, digits, _ and . in a GPU's name. Choose other GPUs by "
            "`gpu_constraint` or `gpu_partition` in site.yaml."
        )
    return name


def _seeds(value: object) -> object:
    if isinstance(value, int):
        raise ValueError(f"write a list: [{value}] is one seed, and [0, 1, 2] is three")
    return value


GpuModel = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_gpu_model)]
Overrides = dict[str, Any]


class Url(Settings):
    url: Annotated[str, AfterValidator(_web_address)]
    sha256: Annotated[str, AnyCase, Field(pattern="^[0-9a-f]{64}$")]


class Grammar(Settings):
    documents: Count = 4000


class Corpus(OneOf):
    choices = ("files", "urls", "dataset", "grammar")
    files: Files | None = None
    urls: Annotated[list[Url], OneOrMore, Field(min_length=1)] | None = None
    dataset: Dataset | None = None
    grammar: Grammar | None = None
    text_column: Annotated[str, AnyCase] = "text"
    text_split: Annotated[Literal["file", "paragraph", "line"], AnyCase] = "file"
    language: Annotated[str, AnyCase] = "en"
    max_bytes: Bytes | None = None
    shards: Annotated[Count, Field(le=400)] = 1
    held_out: Annotated[Fraction, Field(le=0.5)] = 0.01
    held_out_bytes: Bytes = 1_000_000
    citation: str | None = None


class TokenizerTraining(Settings):
    vocab_size: Annotated[Count, Field(ge=257, le=1_000_000)] = 8192
    max_bytes: Bytes = 1_000_000_000


class Tokenizer(OneOf):
    choices = ("train", "pretrained")
    train: TokenizerTraining | None = None
    pretrained: str | None = None
    revision: Revision | None = None

    @model_validator(mode="after")
    def _revision_has_a_use(self) -> Self:
        if self.revision and not self.pretrained:
            raise ValueError("`revision` goes with `pretrained`")
        return self


class Model(OneOf):
    choices = ("preset", "architecture", "pretrained")
    default_choice = {"preset": "tiny"}
    preset: Annotated[Literal["tiny", "small", "100m", "500m", "1b"], AnyCase] | None = None
    architecture: Annotated[str, AnyCase] | None = None
    pretrained: str | None = None
    revision: Revision | None = None
    config: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.revision and not self.pretrained:
            raise ValueError("`revision` goes with `pretrained`")
        if self.config and self.pretrained:
            raise ValueError("a pretrained model brings its own `config`")
        return self


class Train(Optimisation):
    tokens: Count
    sequence_length: Annotated[Count, Field(ge=32, le=131_072)] = 2048
    batch_size: Count = 256
    schedule_tokens: Count | None = None
    loss: Annotated[Literal["example", "answer"], AnyCase] = "example"
    attention: Annotated[Literal["across", "within"], AnyCase] = "across"
    checkpoints: Annotated[Count, Field(le=1000)] = 1
    max_passes: Positive = 4.0
    shared_source: Annotated[Fraction, Field(gt=0)] = 0.4

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.sequence_length

    @property
    def steps(self) -> int:
        return math.ceil(self.tokens / self.step_tokens)

    @property
    def checkpoint_steps(self) -> list[int]:
        return [self.steps * (n + 1) // self.checkpoints for n in range(self.checkpoints)]

    @model_validator(mode="after")
    def _enough_steps(self) -> Self:
        if self.tokens < self.step_tokens * self.checkpoints:
            raise ValueError(
                f"{self.tokens:,} tokens are too few for {self.checkpoints} checkpoint(s): one "
                f"update takes batch_size x sequence_length = {self.step_tokens:,}"
            )
        if (self.schedule_tokens or self.tokens) < self.tokens:
            raise ValueError("schedule_tokens cannot be less than tokens")
        return self


class Resources(Settings):
    """How a run is computed. Nothing here is in a fingerprint."""

    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], AnyCase] = "auto"
    threads: Count | None = None
    gpus: Whole = 1
    gpu_model: GpuModel | None = None
    memory: Annotated[Bytes, Field(ge=10**8)] | None = None
    nodes: Count = 1
    micro_batch: Count | None = None
    activation_checkpointing: bool = False
    fsdp: bool = False
    save_minutes: Positive = 30.0
    tflops: Positive | None = None


class Pairs(OneOf):
    choices = ("dataset", "files")
    dataset: Annotated[str, AnyCase] | None = None
    files: Files | None = None
    limit: Count | None = None
    convention: Annotated[Literal["harness", "plain"], AnyCase] = "harness"
    checkpoints: Annotated[Literal["all", "final"], AnyCase] = "all"


class Restoration(Settings):
    """How the arms that learn `punctuation` are tested on it."""

    examples: Whole = 200
    beams: Annotated[Count, Field(le=64)] = 1


class Setup(Settings):
    """The keys that a study sets for all arms, and that an arm can override."""

    corpus: Corpus | None = None
    tokenizer: Tokenizer = Tokenizer(train=TokenizerTraining())
    model: Model = Model(preset="tiny")
    train: Train | None = None
    examples: ExampleSettings = ExampleSettings()
    objectives: Annotated[dict[Name, Overrides], AnyCaseKeys] = Field(default_factory=dict)
    resources: Resources = Resources()
    scenario: Annotated[Literal["disjoint", "shared"], AnyCase] = "disjoint"
    mix_unit: Annotated[Literal["tokens", "documents"], AnyCase] = "tokens"
    data_seed: Annotated[Literal["run"], AnyCase] | Whole = 0


class Arm(Setup):
    """One condition, with the study's own settings filled in."""

    mix: Mix | None = None
    curriculum: Annotated[list[Stage], Field(min_length=2, max_length=100)] | None = None
    transition: Annotated[Literal["steps", "linear"], AnyCase] = "steps"
    start_from: Name | None = None
    baseline: Name | None = None

    @property
    def stages(self) -> list[Stage]:
        """The mix over time. A fixed mix is one stage, and an existing model has none."""
        return self.curriculum or ([Stage(at=0, mix=self.mix)] if self.mix else [])

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mix and self.curriculum:
            raise ValueError("give `mix` or `curriculum`, not both")
        if not self.stages and (self.start_from or not self.model.pretrained):
            raise ValueError("give a `mix`, a `curriculum`, or an existing `model: {pretrained: }`")
        for key in ("corpus", "train"):
            if self.stages and getattr(self, key) is None:
                raise ValueError(f"the study needs a `{key}` key to train this arm")
        shares = {share for share in (self.mix or {}).values() if share}
        if (self.scenario, self.mix_unit) == ("shared", "documents") and len(shares) > 1:
            raise ValueError(
                "with `scenario: shared` every objective reads every document, so shares of "
                "documents must be equal. For other ratios, set `mix_unit: tokens`."
            )
        if self.curriculum:
            times = [stage.at for stage in self.curriculum]
            if times[0] != 0 or times != sorted(set(times)):
                raise ValueError("a curriculum's `at` starts at 0 and rises")
            if self.transition == "steps" and times[-1] == 1:
                raise ValueError("a stage at 1 never starts. Did you mean `transition: linear`?")
            if self.mix_unit == "documents":
                raise ValueError("a curriculum counts tokens. Set `mix_unit: tokens`.")
        elif self.transition != "steps":
            raise ValueError("`transition` goes with `curriculum`")
        return self


class Grid(Settings):
    vary: Annotated[dict[str, Annotated[list[Any], OneOrMore]], Field(min_length=1)]
    arm: Overrides = Field(default_factory=dict)
    exclude: Annotated[list[Overrides], OneOrMore] = Field(default_factory=list)


class StudyFile(Setup):
    study: Name
    description: str = ""
    seeds: Annotated[
        list[Annotated[Whole, Field(lt=2**32)]],
        BeforeValidator(_seeds),
        Field(min_length=1, max_length=1000),
    ] = [0]
    arms: dict[Name, Overrides] = Field(default_factory=dict)
    grids: dict[Name, Grid] = Field(default_factory=dict)
    baseline: Annotated[list[Name], OneOrMore] = Field(default_factory=list)
    evaluate: dict[Name, Pairs] = Field(default_factory=dict)
    finetune: dict[Name, Finetune] = Field(default_factory=dict)
    restoration: Restoration = Restoration()
    only: dict[Name, Annotated[list[Whole], OneOrMore]] | None = None
    published: dict[Name, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.arms and not self.grids:
            raise ValueError("a study needs `arms` or `grids`")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice in `seeds`, and would count twice as evidence")
        names = ["held_out", "restoration", *self.evaluate]
        for name, finetune in self.finetune.items():
            names += [f"{name}.{part}" for part in finetune.tasks] or [name]
        for name, count in Counter(map(str.lower, names)).items():
            if count > 1:
                raise ValueError(f"the evaluation name `{name}` is taken")
        if self.study.startswith("mlflow.db"):
            raise ValueError("the study name `mlflow.db` is taken by the tracking database")
        return self
