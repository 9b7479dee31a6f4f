"""The study's keys for minimal pairs, and the stages that they lead to."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from l2tlab.core.downloads import Entry, catalogue_beside, read_yaml_beside
from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.keys import Files, Name, OneOf, one_of
from l2tlab.core.store import Store
from l2tlab.core.values import AnyCase, Count, Settings
from l2tlab.data.stages import Content
from l2tlab.study.entries import EvaluateEntry, named_datasets
from l2tlab.study.evaluation import Arms, Checkpoints
from l2tlab.training.stages import scored_checkpoints

SIZE = "size"  # this key of `Job.local` gives the pairs and the words in a user's files
FILLS_MASKS = "fills_masks"  # and this one says that the model is known to be an encoder
_WORDS_PER_PAIR, _TOKENS_PER_WORD = 15, 1.6  # as in BLiMP
_CONTEXT_WORDS = 2  # for each sentence, since many sentences share one reading of their context
_PARADIGMS_AND_PAIRS = {"blimp": (67, 1000), "zorro": (23, 2000)}
_Column = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), AnyCase]


def sets_of_pairs() -> dict[str, Entry]:
    return catalogue_beside(__file__)


def published_scores() -> dict[str, dict[str, float]]:
    """Give the published final BLiMP accuracies, from 0 to 1, by result and subset."""
    table = read_yaml_beside(__file__, "published.yaml")
    return {
        name: {subset: score / 100 for subset, score in zip(table["subsets"], row, strict=True)}
        for name, row in table["rows"].items()
    }


class Pairs(OneOf, EvaluateEntry):
    """[Minimal pairs](evaluation.md#minimal-pairs). Give one source."""

    choices = ("dataset", "files", "multiblimp")

    dataset: Annotated[str, AnyCase, one_of("dataset", named_datasets)] | None = None
    """`blimp`, `zorro` or `grammar`."""
    files: Files | None = None
    """Your own pairs."""
    good_column: _Column | None = None
    """The column of the grammatical sentence, if its name is not a usual one."""
    bad_column: _Column | None = None
    """The column of the ungrammatical sentence."""
    paradigm_column: _Column | None = None
    """The column that groups the pairs into paradigms."""
    multiblimp: Annotated[str, AnyCase, Field(pattern="^[a-z]{2,3}$")] | None = None
    """A language of MultiBLiMP: `nl`, or its three letters, such as `fin`."""
    limit: Count | None = None
    """The first pairs of each paradigm."""
    convention: Annotated[Literal["harness", "plain", "context"], AnyCase] = "harness"
    """[What comes before a sentence](evaluation.md#conventions): a space, nothing, or text."""
    pll: Annotated[Literal["original", "within_word"], AnyCase] = "original"
    """A masked model's pseudo-log-likelihood."""
    checkpoints: Checkpoints = "all"
    """Which models of a run are scored."""
    arms: Arms | None = None
    """By default, all that can take it."""

    @classmethod
    def datasets(cls) -> list[str]:
        return ["grammar", *sets_of_pairs()]

    @model_validator(mode="after")
    def _columns_have_a_use(self) -> Self:
        if not self.files and (self.good_column or self.bad_column or self.paradigm_column):
            raise ValueError("the names of columns go with `files`")
        if self.good_column and self.good_column == self.bad_column:
            raise ValueError("`good_column` and `bad_column` name the same column")
        return self


class Keys(Settings):
    published: dict[Name, Annotated[str, one_of("result", published_scores)]] = Field(
        default_factory=dict
    )
    """`{arm: result}`: show a [published result](published-studies.md) beside an arm."""


class PairSet(Settings):
    """The settings of every job that reads the pairs."""

    dataset: str | None = None
    multiblimp: str | None = None
    good_column: str | None = None
    bad_column: str | None = None
    paradigm_column: str | None = None
    limit: int | None = None
    content: Content | None = None
    paradigms: list[list[str]] = []  # the digest and paradigm of each file whose name gives one
    repairs: list[str] = []  # the kinds of repair made in reading, which the first release lacked


class ScoringSettings(PairSet):
    convention: str = "harness"
    pll: str = "original"
    checkpoints: str = "all"


class FloorSettings(PairSet):
    max_bytes: int


class ContextSettings(Settings):
    language: str
    language_file: str  # the digest of the file that describes the language


def _cost(job: Job[ScoringSettings], jobs: Jobs, store: Store) -> Cost:
    paradigms, size = _PARADIGMS_AND_PAIRS.get(job.settings.dataset or "", (2, 1000))
    pairs = paradigms * min(job.settings.limit or size, size)
    pairs, words = job.local.get(SIZE) or (pairs, pairs * _WORDS_PER_PAIR)
    tokens = _TOKENS_PER_WORD * (words + 2 * pairs * _CONTEXT_WORDS * ("contexts" in job.inputs))
    if job.local.get(FILLS_MASKS):  # each token is masked in a copy of its sentence
        tokens *= tokens / (2 * pairs)
    checkpoints = scored_checkpoints(job, jobs, job.settings.checkpoints)
    return Cost(tokens * checkpoints, pieces=checkpoints)


_SCORING = f"{__package__}.run:evaluate_pairs"
_PREFERENCE = f"{__package__}.preference:evaluate_preference"
SCORE = Stage(
    "pairs",
    "evaluate",
    ScoringSettings,
    _SCORING,
    _cost,
    resumes=True,
    pieces=f"{__package__}.run:score_checkpoints",
    is_quick=True,
    items=f"{__package__}.items:scored_pairs",
)
PREFER = Stage("preference", "evaluate", PairSet, _PREFERENCE, follows="scores")
CONTEXTS = Stage("contexts", "evaluate", ContextSettings, f"{__package__}.contexts:choose_contexts")
FLOORS = Stage("floors", "evaluate", FloorSettings, f"{__package__}.floors:count_floors")
