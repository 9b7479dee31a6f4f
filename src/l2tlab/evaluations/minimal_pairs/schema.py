"""The study's keys for minimal pairs, and the stages that they lead to."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from l2tlab.core.downloads import Entry, catalogue_beside, read_yaml_beside
from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.keys import Files, Name, OneOf, one_of
from l2tlab.core.store import Store
from l2tlab.core.values import AnyCase, Count, Settings
from l2tlab.data.stages import Content
from l2tlab.objectives.language import Utterances
from l2tlab.study.entries import EvaluateEntry, named_datasets
from l2tlab.study.evaluation import Arms, Checkpoints
from l2tlab.training.stages import scored_checkpoints

FLIPS_FILE, SHOWN_PAIRS = "flips.json", 600  # the most of an arm's pairs that the report shows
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
    """A minimal pair is a grammatical sentence and a nearly identical ungrammatical one.

    A model gets a pair right if it gives the grammatical sentence the higher probability. The pairs
    that test one construction make a paradigm. Give exactly one of `dataset`, `files` and
    `multiblimp`. See [the page on evaluations](evaluations.md).
    """

    choices = ("dataset", "files", "multiblimp")

    dataset: Annotated[str, AnyCase, one_of("dataset", named_datasets)] | None = None
    """This chooses a ready-made set of pairs: `blimp`, `zorro`, whose small vocabulary suits small
    models, or `grammar`, which goes with the generated corpus of that name.
    Example: `zorro`
    """
    files: Files | None = None
    """These are your own pairs, in JSONL, CSV or TSV files with the columns `good` and `bad`.
    Example: `pairs/*.csv`
    """
    good_column: _Column | None = None
    """This names the column of your `files` that holds the grammatical sentence, if l2tlab does not
    recognise it.
    Example: `acceptable`
    """
    bad_column: _Column | None = None
    """This names the column of your `files` that holds the ungrammatical sentence, if l2tlab does
    not recognise it.
    Example: `unacceptable`
    """
    paradigm_column: _Column | None = None
    """This names the column of your `files` that groups the pairs into paradigms.
    Example: `construction`
    """
    first: Annotated[Literal["good", "bad"], AnyCase] | None = None
    """This says which sentence of a pair comes first in `files` that have one sentence on each line
    and no header. For a `.txt` file, the default is the bad one, as in Zorro.
    Example: `good`
    """
    multiblimp: Annotated[str, AnyCase, Field(pattern="^[a-z]{2,3}$")] | None = None
    """This chooses the pairs of one language from MultiBLiMP, by a two-letter code such as `nl`, or
    by MultiBLiMP's own three letters, such as `fin`.
    Example: `nl`
    """
    limit: Count | None = None
    """Only this many pairs are scored, from the start of each paradigm. By default, all are scored.
    Example: `200`
    """
    convention: Annotated[Literal["harness", "plain", "context"], AnyCase] = "harness"
    """This says what the model reads between the start token and the sentence. With `harness` it is
    a space, as in lm-evaluation-harness, with `plain` it is nothing, and with `context` it is a
    neutral sentence that is not scored.
    Example: `context`
    """
    pll: Annotated[Literal["original", "within_word"], AnyCase] = "original"
    """A masked model scores a sentence by its pseudo-log-likelihood, for which each token is masked
    in turn. `original` masks that token alone, and `within_word` also masks the rest of its word.
    Example: `within_word`
    """
    checkpoints: Checkpoints = "all"
    """This says whether all of a run's checkpoints are scored, which gives a learning curve, or
    only its final model.
    Example: `final`
    """
    arms: Arms | None = None
    """These name the arms that are scored. The default is every arm whose model can score a
    sentence.
    Example: `[raw, tasks]`
    """

    @classmethod
    def datasets(cls) -> list[str]:
        return ["grammar", *sets_of_pairs()]

    @model_validator(mode="after")
    def _columns_have_a_use(self) -> Self:
        if not self.files and (self.good_column or self.bad_column or self.paradigm_column):
            raise ValueError("the names of columns go with `files`")
        if self.first and not self.files:
            raise ValueError("`first` goes with `files`")
        if self.good_column and self.good_column == self.bad_column:
            raise ValueError("`good_column` and `bad_column` name the same column")
        return self


class Keys(Settings):
    published: dict[Name, Annotated[str, one_of("result", published_scores)]] = Field(
        default_factory=dict
    )
    """This shows [published BLiMP scores](published-studies.md) beside an arm's own in the report.
    It gives each arm a result of the L2T paper, whose name joins `raw` or `l2t`, `500m` or `1b`,
    and `disjoint` or `shared`.
    Example: `{raw: raw-500m-disjoint}`
    """


class PairSet(Settings):
    """The settings of every job that reads the pairs."""

    dataset: str | None = None
    multiblimp: str | None = None
    good_column: str | None = None
    bad_column: str | None = None
    paradigm_column: str | None = None
    first: str | None = None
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
    utterances: Utterances = False


def _flips_cost(job: Job, jobs: Jobs, store: Store) -> Cost:
    models = len(job.inputs["arm_models"]) + len(job.inputs["baseline_models"])
    return Cost(models * 3 * SHOWN_PAIRS * _WORDS_PER_PAIR * _TOKENS_PER_WORD)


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
_PREFERENCE = f"{__package__}.derived:evaluate_preference"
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
UNSEEN = Stage(
    "unseen",
    "evaluate",
    PairSet,
    f"{__package__}.derived:evaluate_unseen",
    follows="scores",
    items=SCORE.items,
)
RARE = Stage("rare_tokens", "evaluate", PairSet, f"{__package__}.rare_tokens:find_rare_tokens")
CONTEXTS = Stage("contexts", "evaluate", ContextSettings, f"{__package__}.contexts:choose_contexts")
FLOORS = Stage("floors", "evaluate", FloorSettings, f"{__package__}.floors:count_floors")
FLIPS = Stage(
    "flips",
    "evaluate",
    Settings,
    f"{__package__}.flips:find_flips",
    _flips_cost,
    report_files=lambda _: [FLIPS_FILE],
)
