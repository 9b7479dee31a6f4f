"""The keys of a study and of its arms. Their docstrings make docs/study-reference.md."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from l2tlab.core.errors import unknown
from l2tlab.core.keys import Name
from l2tlab.core.registry import evaluation_kinds
from l2tlab.core.values import AnyCase, AnyCaseKeys, OneOrMore, Settings, Whole
from l2tlab.data.pseudo_schema import Pseudo
from l2tlab.data.schema import Corpus, Tokenizer, TokenizerTraining
from l2tlab.models.abilities import Ability, ability_of_preset
from l2tlab.models.schema import Model
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES
from l2tlab.objectives.examples import ExampleSettings
from l2tlab.statistics.questions import Statistics
from l2tlab.study.entries import evaluate_key
from l2tlab.training.losses.schema import CROSS_ENTROPY, WeightedLoss
from l2tlab.training.mix import Mix, Phase, corpus_of, objective_of
from l2tlab.training.schema import Resources, Train
from l2tlab.training.tuning.schema import Tune


def _seeds(value: object) -> object:
    if isinstance(value, int):
        raise ValueError(f"write a list: [{value}] is one seed, and [0, 1, 2] is three")
    return value


Overrides = dict[str, Any]
SEED_KEYS = ("init_seed", "order_seed")
_Seed = Annotated[Literal["run"], AnyCase] | Annotated[Whole, Field(lt=2**32)]
_Functions = Annotated[dict[Name, Overrides], AnyCaseKeys]


class Setup(Settings):
    """The keys that a study sets for all arms, and that an arm can override."""

    corpus: Corpus | None = None
    """The text."""
    corpora: Annotated[dict[Name, Corpus], AnyCaseKeys] = Field(default_factory=dict)
    """[Further corpora](ideas.md#several-corpora), which a mix reads as `objective@name`."""
    transforms: _Functions = Field(default_factory=dict)
    """The settings of each [transform](ideas.md#transforms), and the `file` of one of your own."""
    tokenizer: Tokenizer = Tokenizer(train=TokenizerTraining())
    """How text becomes tokens."""
    model: Model = Model(preset="tiny")
    """Its size, or where it comes from."""
    train: Train | None = None
    """The budget and the optimiser."""
    tune: Tune | None = None
    """Settings of the optimiser that each arm chooses for itself."""
    examples: ExampleSettings = ExampleSettings()
    """The form of the tasks' examples."""
    objectives: Annotated[dict[Name, Overrides], AnyCaseKeys] = Field(default_factory=dict)
    """Settings of each [objective](objectives.md), and `file` and `reads` for one of your own."""
    resources: Resources = Resources()
    """How runs are computed."""
    scenario: Annotated[Literal["disjoint", "shared"], AnyCase] = "disjoint"
    """Whether raw text and tasks read [the same documents](data.md#scenarios-and-shares)."""
    mix_unit: Annotated[Literal["tokens", "documents"], AnyCase] = "tokens"
    """What the shares of a mix count."""
    data_seed: Annotated[Literal["run"], AnyCase] | Whole = 0
    """Seeds the tasks' random choices. `run` takes each run's own seed."""
    init_seed: _Seed = "run"
    """A number fixes the first weights, so that the runs differ in the order of their data."""
    order_seed: _Seed = "run"
    """A number fixes the order of the data, so that the runs differ in their first weights."""

    def corpus_named(self, name: str) -> Corpus:
        """Give one of `corpora` or, for the name "", the main `corpus`."""
        corpus = self.corpora[name] if name else self.corpus
        assert corpus is not None
        return corpus


class Arm(Setup):
    """One condition. With no mix and no `weights`, a pretrained model is taken as it is."""

    mix: Mix | None = None
    """`{objective: weight}` or `{objective@corpus: weight}`. Weights are divided by their sum."""
    losses: Annotated[dict[Name, WeightedLoss], AnyCaseKeys] = Field(default_factory=dict)
    """`{loss: weight}`: [losses](ideas.md#losses) beside `cross_entropy`, whose weight is 1."""
    curriculum: Annotated[list[Phase], Field(min_length=2, max_length=100)] | None = None
    """A [mix that changes](grids.md#curricula)."""
    transition: Annotated[Literal["steps", "linear"], AnyCase] = "steps"
    """From one phase of a curriculum to the next."""
    start_from: Name | None = None
    """Another arm, whose final weights this one starts from, seed by seed."""
    weights: Annotated[Literal["random", "cbow", "shuffled"], AnyCase] | None = None
    """[In place of training](encoders.md#arms-that-skip-pre-training)."""
    baseline: Name | None = None
    """This arm's own baseline."""

    @property
    def phases(self) -> list[Phase]:
        """The mix over time. A fixed mix is one phase, and an existing model has none."""
        return self.curriculum or ([Phase(at=0, mix=self.mix)] if self.mix else [])

    @property
    def encoder_objective(self) -> str | None:
        return next(iter(self._objectives() & ENCODER_OBJECTIVES.keys()), None)

    @property
    def own_language(self) -> Pseudo | None:
        """The pseudo-language whose words are this arm's tokens, as they are by default."""
        is_chosen = "tokenizer" in self.model_fields_set or self.model.pretrained
        return self.corpus.pseudo if self.corpus and not is_chosen else None

    def ability(self, arms: Mapping[str, "Arm"]) -> Ability | None:
        """What its final model can do, or None where only that model's files can tell."""
        if self.encoder_objective:
            return Ability.FILLS_MASKS if self.encoder_objective == "mlm" else Ability.LABELS_TOKENS
        return Ability.WRITES if self.phases else self.first_ability(arms)

    def first_ability(self, arms: Mapping[str, "Arm"]) -> Ability | None:
        """What the model that this arm starts from can do."""
        if self.start_from:
            return arms[self.start_from].ability(arms)
        return ability_of_preset(self.model)

    def _objectives(self) -> set[str]:
        return set(map(objective_of, self.mix_keys))

    @property
    def mix_keys(self) -> list[str]:
        """The keys of its mixes that have a share."""
        return sorted({key for phase in self.phases for key, share in phase.mix.items() if share})

    @property
    def corpora_read(self) -> list[str]:
        """The names of the corpora that it trains on, where "" is the main one."""
        return sorted(set(map(corpus_of, self.mix_keys)))

    @model_validator(mode="after")
    def _corpora_and_losses_have_a_use(self) -> Self:
        learnt = self.tokenizer.train.corpora if self.tokenizer.train else []
        named = [corpus_of(key) for phase in self.phases for key in phase.mix]
        for name in sorted({*named, *learnt} - {"", *self.corpora}):
            raise ValueError(f"{unknown('corpus', name, self.corpora)} Define it under `corpora`.")
        if any(named) and self.mix_unit == "documents":
            raise ValueError("a mix of several corpora counts tokens. Set `mix_unit: tokens`.")
        if self.scenario == "shared" and self.train and not self.train.tokens:
            raise ValueError("`scenario: shared` needs a budget in `tokens`, and not several")
        if self.losses and not self.phases:
            raise ValueError("`losses` goes with a `mix` or a `curriculum`")
        if CROSS_ENTROPY in self.losses and not any(one.weight for one in self.losses.values()):
            raise ValueError("every loss has the weight 0, so the model would learn nothing")
        return self

    @model_validator(mode="after")
    def _can_be_trained_and_tuned(self) -> Self:
        if not (self.phases and self.train and self.corpus):
            return self
        self.train.check_warmup()
        if not self.tune:
            return self
        if self.encoder_objective:
            raise ValueError(
                "`tune` chooses by the probability of plain text, which an encoder does not give. "
                "Vary `train.learning_rate` in a grid."
            )
        if not self.corpus_named(self.corpora_read[0]).held_out:
            raise ValueError("`tune` takes its validation text from `held_out`, which is 0 here")
        if (self.tune.tokens or math.inf) < self.train.step_tokens:
            raise ValueError(f"tune.tokens is less than one update of {self.train.step_tokens:,}")
        return self

    @model_validator(mode="after")
    def _encoder_learns_one_thing(self) -> Self:
        if self.encoder_objective and (self.curriculum or len(self._objectives()) > 1):
            raise ValueError(
                "an encoder objective has a head of its own, and so is the whole mix. "
                "For one after another, use `start_from`."
            )
        if self.encoder_objective and self.train:
            for key in {"loss", "attention", "packing"} & self.train.changed().keys():
                raise ValueError(f"train.{key} means nothing to `{self.encoder_objective}`")
        return self

    @model_validator(mode="after")
    def _weights_have_a_source(self) -> Self:
        if not self.weights:
            return self
        if self.phases:
            raise ValueError("`weights` stands in place of training, so leave the mix out")
        if (self.weights == "shuffled") != bool(self.start_from or self.model.pretrained):
            raise ValueError(
                "`shuffled` weights need `start_from` or a pretrained model, and the others neither"
            )
        needs_text = self.weights == "cbow" or (self.weights == "random" and self.tokenizer.train)
        if needs_text and not self.corpus:
            raise ValueError("the study needs a `corpus` key for this arm")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mix and self.curriculum:
            raise ValueError("give `mix` or `curriculum`, not both")
        if not (self.phases or self.weights) and (self.start_from or not self.model.pretrained):
            raise ValueError("give a `mix`, a `curriculum`, or an existing `model: {pretrained: }`")
        for key in ("corpus", "train"):
            if self.phases and getattr(self, key) is None:
                raise ValueError(f"the study needs a `{key}` key to train this arm")
        shares = {share for share in (self.mix or {}).values() if share}
        if (self.scenario, self.mix_unit) == ("shared", "documents") and len(shares) > 1:
            raise ValueError(
                "with `scenario: shared` every objective reads every document, so shares of "
                "documents must be equal. For other ratios, set `mix_unit: tokens`."
            )
        if self.curriculum:
            times = [phase.at for phase in self.curriculum]
            if times[0] != 0 or times != sorted(set(times)):
                raise ValueError("a curriculum's `at` starts at 0 and rises")
            if self.transition == "steps" and times[-1] == 1:
                raise ValueError("a phase at 1 never starts. Did you mean `transition: linear`?")
            if self.mix_unit == "documents":
                raise ValueError("a curriculum counts tokens. Set `mix_unit: tokens`.")
        elif self.transition != "steps":
            raise ValueError("`transition` goes with `curriculum`")
        return self


class Grid(Settings):
    """Many arms in a few lines: see [Grids](grids.md)."""

    vary: Annotated[dict[str, Annotated[list[Any], OneOrMore]], Field(min_length=1)]
    """The values of each axis."""
    arm: Overrides = Field(default_factory=dict)
    """What its arms share."""
    exclude: Annotated[list[Overrides], OneOrMore] = Field(default_factory=list)
    """Combinations to leave out."""


class StudyFile(Setup):
    """The keys from `corpus` to `order_seed` hold for all arms, which can override each."""

    study: Name
    """Its name, and its folder in `results/`. Names take letters, digits and `_ . + -`."""
    description: str = ""
    """Shown under the report's title."""
    seeds: Annotated[
        list[Annotated[Whole, Field(lt=2**32)]],
        BeforeValidator(_seeds),
        Field(min_length=1, max_length=1000),
    ] = [0]
    """Each arm runs once per seed, which sets its first weights and its batches."""
    arms: dict[Name, Overrides] = Field(default_factory=dict)
    """The conditions, by name."""
    losses: _Functions = Field(default_factory=dict)
    """The settings of each [loss](ideas.md#losses), and the `file` of one of your own."""
    grids: dict[Name, Grid] = Field(default_factory=dict)
    """Many arms at once, by name."""
    ladder: Annotated[list[Overrides], Field(min_length=2, max_length=20)] | None = None
    """[Several sizes](compute.md#a-ladder-of-sizes), each of which overrides the study's keys."""
    baseline: Annotated[list[Name], OneOrMore] = Field(default_factory=list)
    """An arm, a grid, or [a list of them](grids.md#baselines)."""
    controls: Annotated[list[Annotated[Literal["scrambled", "twin"], AnyCase]], OneOrMore] = []
    """[Arms that test the study](report.md#controls): one must lose, and one must not differ."""
    statistics: Statistics = Statistics()
    """Which scores decide, and by what test."""
    only: dict[Name, Annotated[list[Whole], OneOrMore]] | None = None
    """`{arm: [seeds]}`: run these alone. `l2tlab plan --budget` writes it."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.arms and not self.grids:
            raise ValueError("a study needs `arms` or `grids`")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice in `seeds`, and would count twice as evidence")
        names = [name for kind in evaluation_kinds() for name in kind.names(self)]
        for name, count in Counter(map(str.lower, names)).items():
            if count > 1:
                raise ValueError(f"the evaluation name `{name}` is taken")
        if self.study.startswith("mlflow.db"):
            raise ValueError("the study name `mlflow.db` is taken by the tracking database")
        return self


@functools.cache
def whole_schema() -> type[StudyFile]:
    """The schema of a study file, with the keys that each kind of evaluation adds."""
    bases = (*(kind.keys for kind in reversed(evaluation_kinds()) if kind.keys), StudyFile)
    return create_model("StudyFile", __base__=bases, __doc__=StudyFile.__doc__, **evaluate_key())
