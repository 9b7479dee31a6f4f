"""The keys of a fine-tuning's `probe`, and the stages that they lead to."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.keys import Files, Name, OneOf, Revision
from l2tlab.core.store import Store
from l2tlab.core.values import Count, OneOrMore, Settings
from l2tlab.data.stages import Content
from l2tlab.evaluations.finetuning.labelled.stages import TOKENS_PER_ITEM
from l2tlab.evaluations.finetuning.schema import Finetune, Keys

DISTANCES_FILE = "distances.csv"
_PARAPHRASE_OPERATIONS = 2e12  # the operations that paraphrasing one item takes
WORDNET_FILES = {"noun": "data.noun", "verb": "data.verb", "adjective": "data.adj"}


def _has_text(template: str) -> str:
    if "{text}" not in template:
        raise ValueError("write {text} where the text goes, and put the whole in quotes")
    return template


_Template = Annotated[str, AfterValidator(_has_text)]


class Step(Settings):
    """One sequence-to-sequence model. Two that translate there and back make a paraphraser."""

    model: str
    """A hub name or a local folder."""
    revision: Revision | None = None
    """On the hub."""
    prompt: _Template = "{text}"
    """What the model reads."""


class Probe(OneOf):
    """Give one of `trees`, `parser` and `pairs`."""

    choices = ("trees", "parser", "pairs")

    trees: Literal["data"] | Files | None = None
    """Files of Penn trees, or `data` for the parse columns of the test sets' own."""
    parser: str | None = None
    """A spaCy pipeline, such as `en_core_web_sm`."""
    pairs: Files | None = None
    """Your own table of pairs."""
    paraphraser: Annotated[list[Step], OneOrMore, Field(min_length=1)] = [
        Step(model="facebook/wmt19-en-de"),
        Step(model="facebook/wmt19-de-en"),
    ]
    """Its steps, in order. The default goes through German with facebook/wmt19."""
    wordnet: str | None = None
    """A folder with your own copy of WordNet's `data.*` files. By default, 3.0 is downloaded."""
    limit: Count = 1000
    """Items of the test sets to make pairs of."""
    template: _Template | None = None
    """Of the task probe, with `{text}`, `{mask}` and, for pairs, `{second}`."""
    words: Annotated[list[str], Field(min_length=2)] | None = None
    """Over which the task probe's distribution is taken."""

    def task_probe(self, is_pair: bool) -> tuple[str, list[str]]:
        """Return the template and its words. The defaults suit sentiment or, for pairs, NLI."""
        if is_pair:
            template = self.template or "{text} ? {mask} , {second}"
            return template, self.words or ["yes", "maybe", "no"]
        return self.template or "{text} It was {mask} .", self.words or ["great", "terrible"]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.template and self.template.count("{mask}") != 1:
            raise ValueError("`template` holds {mask} once")
        if self.words and len(set(self.words)) < len(self.words):
            raise ValueError("a word is listed twice in `words`")
        for key in self.model_fields_set & {"paraphraser", "wordnet", "limit"}:
            if self.pairs:
                raise ValueError(f"`{key}` makes pairs, and `pairs` gives them ready")
        return self


class ProbedFinetune(Finetune):
    __doc__ = Finetune.__doc__

    probe: Probe | None = None
    """The [paraphrase probe](encoders.md#the-paraphrase-probe)."""

    @model_validator(mode="after")
    def _probes_a_classifier(self) -> Self:
        is_classifier = self.mode == "discriminative" and self.task in ("classification", "pair")
        if self.probe and not is_classifier:
            raise ValueError("`probe` needs `mode: discriminative`, and `classification` or `pair`")
        return self


class ProbedKeys(Keys):
    finetune: dict[Name, ProbedFinetune] = Field(default_factory=dict)  # type: ignore[assignment]


class ParaphraseSettings(Settings):
    limit: int
    prompts: list[str]
    content: list[str]  # the sha256 of WordNet's files and of the trees
    parser: str | None = None


class ProbeSettings(Settings):
    is_pair: bool
    template: str
    words: list[str]
    content: Content | None = None  # identifies the table of pairs, if the user gives one


def _paraphrase_cost(job: Job[ParaphraseSettings], jobs: Jobs, store: Store) -> Cost:
    return Cost(job.settings.limit, _PARAPHRASE_OPERATIONS / job.resources["parameters"])


def _probe_cost(job: Job[ProbeSettings], jobs: Jobs, store: Store) -> Cost:
    return Cost(30 * TOKENS_PER_ITEM * job.local["examples"])


PARAPHRASE = Stage(
    "paraphrases",
    "evaluate",
    ParaphraseSettings,
    f"{__package__}.paraphrases:make_pairs",
    _paraphrase_cost,
)
PROBE = Stage(
    "probe",
    "evaluate",
    ProbeSettings,
    f"{__package__}.distances:evaluate_probe",
    _probe_cost,
    check=f"{__package__}.table:check_files",
    report_files=lambda _: [DISTANCES_FILE],
)
