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
    """Each entry is a sequence-to-sequence model, which rewrites the output of the one before it.

    Two that translate into another language and back make a paraphraser.
    """

    model: str
    """This is the model's name on the Hugging Face hub, or the path of its folder.
    Example: `google-t5/t5-small`
    """
    revision: Revision | None = None
    """This is the commit, tag or branch of the model on the hub. Example: `main`"""
    prompt: _Template = "{text}"
    """This is what the model reads, with `{text}` where the text to be rewritten goes.
    Example: `'translate English to German: {text}'`
    """


class Probe(OneOf):
    """The paraphrase probe compares a masked model with the classifier that is fine-tuned from it.

    It replaces a word or a phrase of each test item by a paraphrase, and correlates how much the
    two models' predictions change. Give exactly one of `trees`, `parser` and `pairs`. See
    [the guide to encoders](../how-to/encoders.md).
    """

    choices = ("trees", "parser", "pairs")

    trees: Literal["data"] | Files | None = None
    """These are files of Penn Treebank trees of the test items, from which the phrases are taken.
    Write `data` if the test sets have parse columns of their own.
    Example: `trees/*.mrg`
    """
    parser: str | None = None
    """This names a spaCy pipeline, which parses the test items to find their phrases.
    Example: `en_core_web_sm`
    """
    pairs: Files | None = None
    """This is a table of your own with the phrases and their paraphrases, so that none need to be
    generated.
    Example: `pairs.csv`
    """
    paraphraser: Annotated[list[Step], OneOrMore, Field(min_length=1)] = [
        Step(model="facebook/wmt19-en-de"),
        Step(model="facebook/wmt19-de-en"),
    ]
    """These are the models that a phrase passes through to be paraphrased, in order. By default,
    `facebook/wmt19-en-de` translates it into German and `facebook/wmt19-de-en` translates it back.
    Example: `[{model: Helsinki-NLP/opus-mt-en-de}, {model: Helsinki-NLP/opus-mt-de-en}]`
    """
    wordnet: str | None = None
    """This is a folder with your own copy of WordNet's `data.*` files, from which single words get
    their synonyms. By default, WordNet 3.0 is downloaded.
    Example: `/usr/share/wordnet`
    """
    limit: Count = 1000
    """This is the largest number of test items for which paraphrases are made. Example: `200`"""
    template: _Template | None = None
    """This puts the classification task to the masked model as a gap to fill. It holds `{text}`,
    `{mask}` and, for the task `pair`, `{second}`. The default is `{text} It was {mask} .` or, for
    two texts, `{text} ? {mask} , {second}`.
    Example: `'{text} This is {mask} .'`
    """
    words: Annotated[list[str], Field(min_length=2)] | None = None
    """These are the words whose probabilities are compared in the gap of the `template`. The
    default is great and terrible or, for two texts, yes, maybe and no.
    Example: `[good, bad]`
    """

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
    """This adds the paraphrase probe, which asks whether the classifier treats two paraphrases
    alike where the pre-trained masked model does. It needs `mode: discriminative`, and the task
    `classification` or `pair`.
    Example: `{parser: en_core_web_sm, limit: 200}`
    """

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
