"""The keys of an evaluation that is a function, the built-in ones, and their stage."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, ConfigDict

from l2tlab.core.downloads import Entry, catalogue_beside
from l2tlab.core.functions import FunctionKind
from l2tlab.core.item_results import SAVED_ITEMS
from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.planned_functions import Description
from l2tlab.core.store import Store
from l2tlab.core.values import AnyCase, as_number
from l2tlab.data.stages import Content
from l2tlab.statistics.metrics import Metric
from l2tlab.study.entries import EvaluateEntry
from l2tlab.study.evaluation import Arms, Checkpoints
from l2tlab.training.stages import scored_checkpoints

_SHAH = "Shah, Bhardwaj and Varma (2024). Development of Cognitive Intelligence in Pre-trained "
_SHAH += "Language Models. EMNLP."
_WORDS = "Pimentel and Meister (2024). How to Compute the Probability of a Word. EMNLP."
_USUAL_TOKENS = 200_000  # what a function is guessed to read of each checkpoint


class BuiltIn(NamedTuple):
    """Its function is in the module of the same name, with a `read` if it takes files."""

    metric: Metric
    takes_files: bool = True
    dataset: str = ""  # the entry of the catalogue that it scores
    citation: str = ""
    version: int = 1  # raise it when the same settings give another result


BUILT_IN_EVALUATIONS = {
    "syntaxgym": BuiltIn(Metric("accuracy"), dataset="syntaxgym"),
    "reading_times": BuiltIn(
        Metric("likelihood_gain", unit="nats per 1,000 words"),
        dataset="natural_stories",
        citation=_WORDS,
    ),
    "number_magnitude": BuiltIn(
        Metric("distance_effect", unit="R squared"), takes_files=False, citation=_SHAH
    ),
    "typicality": BuiltIn(Metric("spearman", unit="rank correlation"), citation=_SHAH),
    "raven": BuiltIn(Metric("accuracy", chance=1 / 8), citation=_SHAH),
}
_OF_DATASET = {one.dataset: name for name, one in BUILT_IN_EVALUATIONS.items() if one.dataset}
EVALUATIONS = FunctionKind(
    "evaluation",
    "evaluate",
    "l2tlab.evaluations",
    {name: f"{__package__}.{name}:{name}" for name in BUILT_IN_EVALUATIONS},
)


def datasets_of_functions() -> dict[str, Entry]:
    return catalogue_beside(__file__)


class FunctionEntry(EvaluateEntry):
    """[An evaluation that is a function](ideas.md#evaluations). Any other key is its setting."""

    model_config = ConfigDict(extra="allow", title="a function")
    needs_one_of: ClassVar[tuple[str, ...]] = ("file", "function", "dataset")

    file: str | None = None
    """The Python file of a function of your own."""
    function: Annotated[str, AnyCase] | None = None
    """A built-in function, a plugin's, or the one in `file`, if it has not this entry's name."""
    better: Annotated[Literal["higher", "lower"], AnyCase] | None = None
    """The direction of its first metric. By default it is guessed from that metric's name."""
    chance: Annotated[float, BeforeValidator(as_number)] | None = None
    """The score of a guess. A model that is not clear of it names no winner."""
    trial: bool = True
    """Whether your function is tried on a small model before any training."""
    checkpoints: Checkpoints = "all"
    """Which models of a run are scored."""
    arms: Arms | None = None
    """By default, all that can take it."""

    @classmethod
    def datasets(cls) -> Collection[str]:
        return _OF_DATASET

    @classmethod
    def claims(cls, keys: Mapping[str, Any]) -> bool:
        # `file: pairs.csv` is a slip for `files`, which minimal pairs will point out.
        is_code = str(keys.get("file")).lower().endswith(".py")
        return is_code or "function" in keys or super().claims(keys)

    def options(self) -> dict[str, Any]:
        """Give what names the function, and its settings. A `dataset` stands for its function."""
        options = dict(self.model_extra or {})
        options |= {key: value for key in ("file", "function") if (value := getattr(self, key))}
        if not (self.file or self.function):
            options["function"] = _OF_DATASET.get(str(options.get("dataset")).strip().lower())
        return options


class FunctionSettings(Description):
    checkpoints: str = "all"
    content: Content | None = None  # of the user's files that a built-in function reads
    context: int | None = None  # the length of the rows that the model was trained on


def _cost(job: Job[FunctionSettings], jobs: Jobs, store: Store) -> Cost:
    return Cost(_USUAL_TOKENS * scored_checkpoints(job, jobs, job.settings.checkpoints))


SCORE = Stage(
    "scoring_function",
    "evaluate",
    FunctionSettings,
    f"{__package__}.run:evaluate_function",
    _cost,
    resumes=True,
    pieces=f"{__package__}.run:score_checkpoints",
    is_quick=True,
    items=SAVED_ITEMS,
)
