"""The keys of a study and of its arms. Their docstrings make docs/reference/study-file.md."""

import functools
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, create_model, model_validator

from l2tlab.core.errors import unknown
from l2tlab.core.keys import Name, one_of
from l2tlab.core.registry import evaluation_kinds
from l2tlab.core.values import AnyCase, AnyCaseKeys, OneOrMore, Settings, Whole
from l2tlab.data.pseudo_schema import Pseudo
from l2tlab.data.schema import Corpus, Tokenizer, TokenizerTraining
from l2tlab.data.spelling import AS_WRITTEN
from l2tlab.models.abilities import Ability, ability_of_preset
from l2tlab.models.schema import Model
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES
from l2tlab.objectives.examples import ExampleSettings
from l2tlab.statistics.looks import FIRST_LOOK, USUAL_CAP
from l2tlab.statistics.questions import SCRAMBLED, TWIN, Statistics
from l2tlab.study.entries import evaluate_key
from l2tlab.training.losses.schema import CROSS_ENTROPY, WeightedLoss
from l2tlab.training.mix import Mix, Phase, corpus_of, objective_of
from l2tlab.training.schema import Resources, Train
from l2tlab.training.tuning.schema import Tune


class AutoSeeds(Settings):
    """With `seeds: auto`, seeds are added in waves until each question has an answer."""

    auto: Annotated[Whole, Field(ge=FIRST_LOOK, le=128)] = USUAL_CAP
    """This is the cap: the largest number of seeds that an arm may get. Example: `32`"""


def _seeds(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return {}
    if not isinstance(value, list | dict | AutoSeeds):
        raise ValueError("write `auto` or a list: [3] is one seed, and [0, 1, 2] is three")
    return value


def _controls(value: object) -> object:
    """A control that is only named takes the usual number of seeds."""
    return (
        value
        if isinstance(value, dict)
        else dict.fromkeys(map(str, value if isinstance(value, list) else [value]))
    )


# Tags in brackets stay out of the key that an error names.
_Seeds = Annotated[
    Annotated[
        list[Annotated[Whole, Field(lt=2**32)]], Field(min_length=1, max_length=1000), Tag("[list]")
    ]
    | Annotated[AutoSeeds, Tag("[auto]")],
    Discriminator(lambda value: "[list]" if isinstance(value, list) else "[auto]"),
    BeforeValidator(_seeds),
]
_Controls = Annotated[
    dict[
        Annotated[str, one_of("control", lambda: (SCRAMBLED, TWIN))],
        Annotated[Whole, Field(ge=2)] | None,
    ],
    AnyCaseKeys,
    BeforeValidator(_controls),
]
Overrides = dict[str, Any]
SEED_KEYS = ("init_seed", "order_seed")
_Seed = Annotated[Literal["run"], AnyCase] | Annotated[Whole, Field(lt=2**32)]
_Functions = Annotated[dict[Name, Overrides], AnyCaseKeys]


class Setup(Settings):
    """The keys that a study sets for all arms, and that an arm can override."""

    corpus: Corpus | None = None
    """This is the text that the models are trained on. A study needs it unless it only scores or
    fine-tunes existing models.
    Example: `{files: data/*.txt, text_split: paragraph, max_bytes: 200MB}`
    """
    corpora: Annotated[dict[Name, Corpus], AnyCaseKeys] = Field(default_factory=dict)
    """These are further corpora, each with a name and the same keys as `corpus`. A mix reads one as
    `objective@name`, such as `raw@speech`.
    Example: `{speech: {files: childes.txt}}`
    """
    transforms: _Functions = Field(default_factory=dict)
    """A transform edits or drops training text, and a corpus lists those that it passes through.
    This key holds each transform's settings by its name, and the `file` of one that you wrote.
    Example: `{shuffle_words: {window: 3}}`
    """
    tokenizer: Tokenizer = Tokenizer(train=TokenizerTraining())
    """This says how text is split into tokens. By default, a tokenizer is trained on the corpus,
    unless the model is a pretrained one that brings its own.
    Example: `{train: {vocab_size: 4096}}`
    """
    model: Model = Model(preset="tiny")
    """This is the model that is trained: a named size, an architecture of your choice, or an
    existing model. The default is the preset `tiny`.
    Example: `{preset: small, config: {num_hidden_layers: 4}}`
    """
    train: Train | None = None
    """This sets how long pre-training lasts and, if you do not leave them to the recipe, how large
    its batches are and how the optimiser behaves. Every arm that is trained needs it.
    Example: `{tokens: 10M, checkpoints: 4}`
    """
    tune: Tune | None = None
    """This lists learning rates or weight decays to try, so that each arm trains with the one that
    suits it best. Without it, nothing is tuned.
    Example: `{learning_rate: [1e-3, 3e-3, 1e-2]}`
    """
    examples: ExampleSettings = ExampleSettings()
    """This sets how documents are cut up and laid out when an objective turns them into examples
    with an input and an answer.
    Example: `{instructions: true, chunk_tokens: 128}`
    """
    objectives: Annotated[dict[Name, Overrides], AnyCaseKeys] = Field(default_factory=dict)
    """An objective turns text into training examples, and an arm's `mix` chooses among them. This
    key holds each objective's settings by its name, and the `file` of one that you wrote.
    Example: `{typo: {rate: 0.05}, l2t: {without: [space]}}`
    """
    resources: Resources = Resources()
    """This says which devices a run uses and how it fits into their memory.
    Example: `{gpus: 4, micro_batch: 8}`
    """
    scenario: Annotated[Literal["disjoint", "halves", "shared"], AnyCase] = "disjoint"
    """This decides which documents an arm reads when it mixes raw text with tasks. With `disjoint`,
    the documents are divided among the objectives in proportion to their shares. With `halves`, raw
    text takes one half of them and all the tasks take the other, whatever the shares. With
    `shared`, both read the same documents, whose amount `train.shared_source` sets.
    Example: `shared`
    """
    mix_unit: Annotated[Literal["tokens", "documents"], AnyCase] = "tokens"
    """This says what the shares of a mix count. With `tokens`, they divide the tokens of training.
    With `documents`, they divide the documents, so an objective that lengthens its text gets more
    of the tokens than its share.
    Example: `documents`
    """
    data_seed: Annotated[Literal["auto", "run"], AnyCase] | Whole = "auto"
    """This seeds the random choices of objectives and transforms, such as which words are masked.
    With a number, all runs share the same examples. With `run`, each run makes its own from its own
    seed. `auto` is `run` where making the examples costs little beside training, and 0 elsewhere.
    Example: `run`
    """
    init_seed: _Seed = "run"
    """This seeds a model's initial weights. With `run`, each run uses its own seed. A number gives
    all runs the same initial weights, so that they differ only in the order of their data and in
    their dropout.
    Example: `0`
    """
    order_seed: _Seed = "run"
    """This seeds the order of the training data, and dropout. With `run`, each run uses its own
    seed. A number gives all runs the same order, so that they differ only in their initial weights.
    Example: `0`
    """

    def corpus_named(self, name: str) -> Corpus:
        """Give one of `corpora` or, for the name "", the main `corpus`."""
        corpus = self.corpora[name] if name else self.corpus
        assert corpus is not None
        return corpus


class Arm(Setup):
    """An arm is one condition of the experiment, and is trained once for each seed.

    It usually gives a `mix` or a `curriculum`. An arm that has neither of these and no `weights`
    must have a pretrained `model`, which is then evaluated as it is.
    """

    mix: Mix | None = None
    """This gives each objective's weight in training, where `raw` is plain text and `l2t` is the 14
    tasks of the L2T paper. The weights are divided by their sum. Write `objective@name` to read one
    of the study's `corpora`.
    Example: `{raw: 0.75, l2t: 0.25}`
    """
    losses: Annotated[dict[Name, WeightedLoss], AnyCaseKeys] = Field(default_factory=dict)
    """These are the losses that the arm adds to the usual one, each with its weight. The usual loss
    is called `cross_entropy`, and has the weight 1 unless you give it another here.
    Example: `{z_loss: 1e-4, multi_token: {weight: 0.3, ahead: 4}}`
    """
    curriculum: Annotated[list[Phase], Field(min_length=2, max_length=100)] | None = None
    """This takes the place of `mix` when the mix should change during training. It lists two or
    more phases, each with its starting point and its mix.
    Example: `[{at: 0, mix: {l2t: 1}}, {at: 0.25, mix: {raw: 1}}]`
    """
    transition: Annotated[Literal["steps", "linear"], AnyCase] = "steps"
    """This says how a curriculum passes from one phase to the next. With `steps`, the mix changes
    at once. With `linear`, it changes gradually between their starting points.
    Example: `linear`
    """
    start_from: Name | None = None
    """This names another arm, whose final weights this arm starts from, seed by seed. The optimiser
    and the schedule of the learning rate start afresh.
    Example: `raw`
    """
    weights: Annotated[Literal["random", "cbow", "shuffled"], AnyCase] | None = None
    """This makes a model without pre-training, as a control. With `random`, it has the weights that
    a run would start from. With `cbow`, it also has word2vec embeddings of the corpus. With
    `shuffled`, it is the model of `start_from`, or a pretrained one, with the entries of each
    tensor permuted.
    Example: `random`
    """
    baseline: Name | None = None
    """This names the arm that this one is compared with, in place of the study's `baseline`.
    Example: `raw`
    """

    @property
    def phases(self) -> list[Phase]:
        """The mix over time. A fixed mix is one phase, and an existing model has none."""
        return self.curriculum or ([Phase(at=0, mix=self.mix)] if self.mix else [])

    @property
    def spelling(self) -> str:
        """How its model reads text. An existing model that is not trained reads it as written."""
        is_made_here = self.phases or self.start_from or not self.model.pretrained
        return self.corpus.spelling if self.corpus and is_made_here else AS_WRITTEN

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
        if not self.tune:
            return self
        if self.encoder_objective:
            raise ValueError(
                "`tune` chooses by the probability of plain text, which an encoder does not give. "
                "Vary `train.learning_rate` in a grid."
            )
        if not self.corpus_named(self.corpora_read[0]).held_out:
            raise ValueError("`tune` takes its validation text from `held_out`, which is 0 here")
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
        spellings = {
            self.corpus_named(name).spelling for name in ["", *self.corpora] if self.corpus
        }
        if len(spellings) > 1:
            raise ValueError(
                "one tokenizer reads all of an arm's corpora, so give them one `spelling`"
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
    """A grid makes one arm for each combination of the values that it varies.

    Each arm is named after the grid and its values, as in `ratio-0.25-tiny`. See
    [the guide to grids](../how-to/grids.md).
    """

    vary: Annotated[dict[str, Annotated[list[Any], OneOrMore]], Field(min_length=1)]
    """This lists the values of each axis. An axis is any key of an arm, with dots for nested keys,
    or one of four shorthands. `task_share` is the share of `l2t` beside raw text, `task` puts one
    objective in the place of `l2t`, `without` leaves a task or a level out of it, and `level`
    restricts it to one level.
    Example: `{train.learning_rate: [1e-3, 3e-3], task_share: [0.25, 0.5]}`
    """
    arm: Overrides = Field(default_factory=dict)
    """This holds the keys that all the grid's arms have in common, written as for a single arm.
    Example: `{mix: {raw: 0.5, l2t: 0.5}}`
    """
    exclude: Annotated[list[Overrides], OneOrMore] = Field(default_factory=list)
    """These are combinations to leave out. An arm is dropped if it matches every axis that one of
    the entries names.
    Example: `[{task_share: 0.5, train.learning_rate: 3e-3}]`
    """


class StudyFile(Setup):
    """These keys stand at the top level. A study needs its name, and `arms` or `grids`."""

    study: Name
    """This is the study's name, and the name of its folder in `results/`. Example: `word-order`"""
    description: str = ""
    """This is a line of your own, such as the study's question, which the report shows under its
    title.
    Example: `Do tasks help a small model to learn grammar?`
    """
    seeds: _Seeds = [0]
    """Each arm is trained once for each of these seeds, which sets its initial weights and the
    order of its data. With a single seed, a comparison has no interval and no winner. With
    `auto`, [seeds are added](../verdicts.md#seeds-until-it-is-decided) until there is an answer.
    Example: `[0, 1, 2]`
    """
    arms: dict[Name, Overrides] = Field(default_factory=dict)
    """These are the conditions that the study compares, each under a name of your choice.
    Example: `{raw: {mix: {raw: 1}}, tasks: {mix: {raw: 0.5, l2t: 0.5}}}`
    """
    losses: _Functions = Field(default_factory=dict)
    """This holds the settings of each added loss by its name, and the `file` of one that you wrote.
    A loss takes effect only in the arms that give it a weight in their own `losses`.
    Example: `{focal: {file: ideas.py, gamma: 1}}`
    """
    grids: dict[Name, Grid] = Field(default_factory=dict)
    """Each grid stands for many arms, which differ in the settings that it varies.
    Example: `{ratio: {vary: {task_share: [0.25, 0.5], model.preset: [tiny, small]}}}`
    """
    ladder: Annotated[list[Overrides], Field(min_length=2, max_length=20)] | None = None
    """This repeats the whole study at [several sizes](../how-to/save-compute.md), listed from the
    smallest up. Each entry, or rung, overrides any of the keys that the arms share. The arms are
    then named `raw-rung1`, `raw-rung2` and so on, and the largest rung gives the verdict.
    Example: `[{train: {tokens: 4M}}, {model: {preset: small}, train: {tokens: 40M}}]`
    """
    baseline: Annotated[list[Name], OneOrMore] = Field(default_factory=list)
    """This names the arm that the others are compared with. If it names a grid or several arms,
    each other arm is compared with the one that it matches in the settings that tell them apart.
    Example: `raw`
    """
    controls: _Controls = Field(default_factory=dict)
    """These add arms whose result is known beforehand, and which so
    [test the study itself](../verdicts.md). `scrambled` is the baseline with the words of each
    document shuffled, and must come out worse. `twin` is the baseline under other seeds, and must
    not differ from it. Give each its number of seeds, or list them, as in `[scrambled, twin]`. They
    then get as many seeds as the study lists, or six with `seeds: auto`.
    Example: `{scrambled: 3, twin: 6}`
    """
    statistics: Statistics = Statistics()
    """This declares which scores and arms decide the verdict, and how their differences are tested.
    Example: `{endpoints: [zorro], margin: 2%}`
    """
    only: dict[Name, Annotated[list[Whole], OneOrMore]] | None = None
    """This restricts the study to the listed seeds of the listed arms. `l2tlab plan --budget`
    prints a value for it that fits a number of GPU-hours. By default, every arm runs with every
    seed.
    Example: `{raw: [0, 1], tasks: [0, 1]}`
    """

    @property
    def is_auto(self) -> bool:
        return isinstance(self.seeds, AutoSeeds)

    @property
    def all_seeds(self) -> list[int]:
        return list(range(self.seeds.auto)) if isinstance(self.seeds, AutoSeeds) else self.seeds

    @property
    def first_seeds(self) -> list[int]:
        """The seeds that every arm gets, which with `seeds: auto` are those of the first wave."""
        return self.all_seeds[:FIRST_LOOK] if self.is_auto else self.all_seeds

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind, count in self.controls.items():
            if count and count > len(self.first_seeds):
                raise ValueError(
                    f"the control `{kind}` can have at most the {len(self.first_seeds)} seed(s) "
                    "that its baseline is sure to have"
                )
        if not self.arms and not self.grids:
            raise ValueError("a study needs `arms` or `grids`")
        if len(set(self.all_seeds)) < len(self.all_seeds):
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
