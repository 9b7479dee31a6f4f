"""The study's keys for its text and its tokenizer."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from l2tlab.core.downloads import Entry, catalogue_beside
from l2tlab.core.errors import unknown
from l2tlab.core.plugins.entry import Plugin
from l2tlab.core.plugins.functions import FunctionKind
from l2tlab.core.values import (
    AnyCase,
    AnyCaseKeys,
    Bytes,
    Count,
    Files,
    Fraction,
    Name,
    OneOf,
    OneOrMore,
    Positive,
    Revision,
    Settings,
    Whole,
    one_of,
)
from l2tlab.data.spelling import PLAIN
from l2tlab.objectives.language import Utterances, is_language_file

CELLS = ("a-d1", "b-d1", "a-d2", "b-d2")  # each is a vocabulary and a domain
ITEMS = {"train": 100_000, "dev": 10_000, "test": 10_000}
_Length = Annotated[Count, Field(le=10_000)]
GRAMMAR_DOCUMENT_BYTES = 550
HELD_OUT = "held_out.parquet"  # it lies beside a corpus's shards
_Speaker = Annotated[str, AfterValidator(lambda code: code.strip(" *:").upper())]


class Pseudo(Settings):
    """The pseudo-language is an artificial language in which each meaning, or synset, has a form in
    each of two vocabularies. See [the guide to encoders](../how-to/encoders.md).
    """

    # The language
    synsets: Annotated[Count, Field(ge=16, le=100_000)] = 1000
    """The number of meanings in the language.
    Example: `64`
    """
    spelling: Annotated[Literal["single", "shared", "separate"], AnyCase] = "single"
    """With `single`, each form is one token. Otherwise it is one to three tokens, from an alphabet
    that the two vocabularies have in common (`shared`) or from one for each (`separate`).
    Example: `shared`
    """
    seed: Whole = 0
    """The seed of the language's chains and patterns.
    Example: `1`
    """
    # Its corpus
    property: bool = True
    """Whether synonyms occur in the same contexts.
    Example: `false`
    """
    sequences: Annotated[Count, Field(le=10_000_000)] = 100_000
    """The number of sequences of each domain.
    Example: `20k`
    """
    length: _Length = 255
    """The number of synsets in each sequence.
    Example: `31`
    """
    # Its classification task
    patterns: Annotated[Count, Field(le=100)] = 5
    """The number of patterns in the task. A sequence that matches any of them is positive.
    Example: `3`
    """
    pattern_length: Annotated[Count, Field(le=100)] = 3
    """The number of sets of synsets in a pattern. A sequence matches if it contains a member of
    each set, in order.
    Example: `2`
    """
    set_size: Count = 12
    """The number of synsets in each set. The labels can be balanced when `set_size * task_length /
    synsets` is near 1.2.
    Example: `5`
    """
    task_length: _Length = 100
    """The number of synsets in each labelled sequence.
    Example: `16`
    """

    @model_validator(mode="after")
    def _sets_fit(self) -> Self:
        if self.set_size > self.synsets:
            raise ValueError("`set_size` is above the number of `synsets`")
        return self

    def text_bytes(self) -> int:
        tokens = 2 * self.sequences * self.length
        return tokens * (4 if self.spelling == "single" else 8)

    def part(self, purpose: str = "") -> "Pseudo":
        """Keep only the keys of the language itself, and those of its `corpus` or its `task`."""
        keys = ["synsets", "spelling", "seed"]
        if purpose == "corpus":
            keys += ["property", "sequences", "length"]
        elif purpose == "task":
            keys += ["patterns", "pattern_length", "set_size", "task_length"]
        return self.with_defaults(*Pseudo.model_fields.keys() - set(keys))


def _shares(weights: dict[str, float]) -> dict[str, float]:
    if misspelt := weights.keys() - set(CELLS):
        raise ValueError(unknown("cell", min(misspelt), CELLS))
    return {cell: weights[cell] / sum(weights.values()) for cell in sorted(weights)}


Cells = Annotated[
    dict[str, Positive],
    AnyCaseKeys,
    BeforeValidator(lambda value: {value: 1} if isinstance(value, str) else value),
    Field(min_length=1),
    AfterValidator(_shares),
]


def named_corpora() -> dict[str, Entry]:
    return catalogue_beside(__file__)


def _web_address(url: str) -> str:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("a URL starts with https:// or http://")
    return url


_HUB_HINT = " For a dataset on the hub, write `dataset: {name: NAME}`."


def _language(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("YAML reads no as false. Put the code in quotes.")
    is_code = isinstance(value, str) and not is_language_file(value)
    return str(value).strip().lower() if is_code else value


class Dataset(Settings):
    """A dataset lies on the Hugging Face hub, or in a local folder."""

    name: str
    """The dataset's name, or its folder.
    Example: `HuggingFaceTB/smollm-corpus`
    """
    config: str | None = None
    """The configuration, which the hub calls a subset.
    Example: `fineweb-edu-dedup`
    """
    split: str = "train"
    """The split to read. A labelled set's default is `train`, `validation` or `test`, by its role.
    Example: `validation`
    """
    revision: Revision | None = None
    """The commit, tag or branch. Quote it if it looks like a number.
    Example: `main`
    """


class Url(Settings):
    """Each entry is one file to download."""

    url: Annotated[str, AfterValidator(_web_address)]
    """The file's `https://` or `http://` address.
    Example: `https://example.org/stories.jsonl.gz`
    """
    sha256: Annotated[str, AnyCase, Field(pattern="^[0-9a-f]{64}$")]
    """The file's checksum, as `sha256sum` prints it.
    Example: `9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08`
    """


class Grammar(Settings):
    """This corpus is generated from a small grammar of English, and needs no download."""

    documents: Count = 4000
    """The number of documents to generate.
    Example: `1500`
    """

    def text_bytes(self) -> int:
        return self.documents * GRAMMAR_DOCUMENT_BYTES


class Formal(Settings):
    """This corpus is made of brackets, which are written as letters: `a b B c C A`. `formal: dyck`
    will do in place of these keys.
    """

    language: Annotated[Literal["dyck", "shuffle_dyck"], AnyCase]
    """In `dyck`, brackets are properly nested. In `shuffle_dyck`, different kinds may cross.
    Example: `shuffle_dyck`
    """
    pairs: Annotated[Count, Field(le=26)] = 16
    """The number of kinds of bracket, at most 26.
    Example: `8`
    """
    depth: Count = 16
    """The most brackets that may be open at once.
    Example: `6`
    """
    length: Annotated[Count, Field(le=1_000_000, multiple_of=2)] = 256
    """The number of brackets in each document, which must be even.
    Example: `128`
    """
    documents: Annotated[Count, Field(le=10_000_000)] = 10_000
    """The number of documents to generate.
    Example: `50k`
    """

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"language": data} if isinstance(data, str) else data

    def text_bytes(self) -> int:
        return 2 * self.documents * self.length


class Sharding(Settings):
    """The keys of a corpus that decide its shards."""

    text_column: Annotated[str, AnyCase] = "text"
    """The column or field that holds the text.
    Example: `content`
    """
    text_split: Annotated[Literal["file", "book", "passage", "paragraph", "line"], AnyCase] = "file"
    """What one document is in a plain text file. `book` unwraps the paragraphs, which empty lines
    must separate, and joins them until a document has 4,000 characters. `passage` joins lines as
    they are, up to that size. A CHAT transcript is one document or, with `line`, one for each
    utterance.
    Example: `paragraph`
    """
    speakers: Annotated[list[_Speaker], OneOrMore, AfterValidator(sorted)] = []
    """The codes of the speakers to read from CHAT files, or `all`. By default, everyone is read but
    the target child, `CHI`.
    Example: `[MOT, FAT]`
    """
    spelling: Annotated[Literal["as_written", "plain"], AnyCase] = "as_written"
    """With [`plain`](../how-to/own-text.md#plain-spelling), training and test text lose their
    capitals and most punctuation.
    Example: `plain`
    """
    deduplicate: bool = True  # as a stored job means it; `Corpus` has the default of a study
    max_bytes: Bytes | None = None
    """Limits the corpus to a random sample of this size.
    Example: `200MB`
    """
    shards: Annotated[Count, Field(le=400)] = 1
    """The number of [parts](../how-to/large-corpus.md) that separate jobs prepare, at most 400.
    Example: `16`
    """
    held_out: Annotated[Fraction, Field(le=0.5)] = 0.01
    """The share of the documents, at most a half, that is kept from training to measure the
    held-out loss. With 0, it is not measured.
    Example: `2%`
    """


class Corpus(OneOf, Sharding):
    """A corpus has exactly one source, which is one of the keys from `name` to `formal`. See [the
    guide to your own text](../how-to/own-text.md).
    """

    choices = ("name", "files", "urls", "dataset", "fineweb2", "grammar", "pseudo", "formal")
    name: Annotated[str, AnyCase, one_of("corpus", named_corpora, _HUB_HINT)] | None = None
    """Downloads a built-in corpus by its name.
    Example: `childrens_books`
    """
    files: Files | None = None
    """Your own [files](formats.md#corpora), as paths or glob patterns.
    Example: `[data/*.txt, more.jsonl.gz]`
    """
    urls: Annotated[list[Url], OneOrMore, Field(min_length=1)] | None = None
    """Files to download, each with its checksum.
    Example: `[{url: https://example.org/stories.jsonl.gz, sha256:
    9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08}]`
    """
    dataset: Dataset | None = None
    """Takes the text from a Hugging Face dataset.
    Example: `{name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}`
    """
    fineweb2: Annotated[str, Field(pattern="^[A-Za-z_]+$")] | None = None
    """Takes one language from FineWeb-2. A short code such as `de` also sets `language`, but one
    such as `fin_Latn` does not.
    Example: `de`
    """
    grammar: Grammar | None = None
    """Generates simple English, for a quick trial.
    Example: `{documents: 1500}`
    """
    pseudo: Pseudo | None = None
    """Generates an artificial language with synonyms.
    Example: `{synsets: 64, sequences: 20k, length: 31, task_length: 16, set_size: 5}`
    """
    formal: Formal | None = None
    """Generates strings of brackets, with structure but no meaning.
    Example: `{language: dyck, depth: 6}`
    """
    transforms: Annotated[list[Annotated[Name, AnyCase]], OneOrMore] = []
    """The [transforms](../how-to/change-the-text.md) that the training documents pass through, in
    order.
    Example: `[unwrap_lines, reverse_words]`
    """
    language: Annotated[str, BeforeValidator(_language)] = "en"
    """The text's [language](../how-to/languages.md): `en`, `de`, `nl`, `tr`, `ja`, `zh`, `th`, or a
    YAML file that describes another.
    Example: `de`
    """
    deduplicate: bool = False
    """Keeps a repeated document only once.
    Example: `true`
    """
    utterances: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    """Whether every line end ends a sentence. `auto` assumes so unless a document's lines are
    wrapped at a fixed width.
    Example: `true`
    """
    first_rows: bool = False
    """Makes `max_bytes` take a dataset's first rows, and not a sample.
    Example: `true`
    """
    held_out_bytes: Bytes = 1_000_000
    """The most held-out text that each model is scored on.
    Example: `250kB`
    """
    citation: str | None = None
    """A reference for the report to cite.
    Example: `MacWhinney (2000). The CHILDES Project.`
    """

    @property
    def is_generated(self) -> bool:
        return bool(self.grammar or self.pseudo or self.formal)

    @property
    def line_ends(self) -> Utterances:
        """The key `utterances`, or False for generated text, where it would only rename jobs."""
        return False if self.is_generated and self.spelling != PLAIN else self.utterances

    @model_validator(mode="after")
    def _has_sentences(self) -> Self:
        if self.spelling == PLAIN and not self.utterances:
            raise ValueError("text in plain spelling has no capitals, so leave `utterances` on")
        return self

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_source(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if entry := named_corpora().get(str(data.get("name")).strip().lower()):
            data = {"text_split": entry.text_split} | data
        if isinstance(code := data.get("fineweb2"), str) and "language" not in data:
            if "_" in code:
                raise ValueError(f"with `fineweb2: {code}`, give the `language` too")
            data = data | {"language": code}
        return data


def shard_name(shard: int) -> str:
    return f"shard{shard:03}.parquet"


class TokenizerTraining(Settings):
    """A byte-level BPE tokenizer is trained on the training documents."""

    vocab_size: Annotated[Count, Field(ge=257, le=1_000_000)] = 8192
    """The most tokens in the vocabulary. A small corpus may give fewer.
    Example: `4096`
    """
    max_bytes: Bytes = 1_000_000_000
    """The most text that the tokenizer learns from.
    Example: `100MB`
    """
    corpus_of: Name | None = None
    """The arm whose corpus the tokenizer learns from, if a later arm continues this one on other
    text.
    Example: `then-english`
    """
    corpora: Annotated[list[Annotated[Name, AnyCase]], OneOrMore] = []
    """Entries of `corpora` to learn from beside the main corpus. Each gets an equal part of
    `max_bytes`.
    Example: `[speech]`
    """


TOKENIZERS = FunctionKind(
    "tokenizer",
    "tokenizer",
    "l2tlab.tokenizers",
    {name: f"{__package__}.tokenizer:of_{name}" for name in ("bytes", "characters")},
    trial=f"{__package__}.tokenizer:try_tokenizer",
    takes_aliases=False,
    arguments=1,
)
ORDERS = FunctionKind(
    "order",
    "train.order",
    "l2tlab.orders",
    {},
    trial=f"{__package__}.order:try_order",
    takes_aliases=False,
    arguments=1,
)


def is_bare_tokenizer(path: object) -> bool:
    return str(path).lower().endswith(".json")


class Tokenizer(OneOf, Plugin):
    """A tokenizer is a new BPE (`train`), an existing one (`pretrained`), or a function's (`name`).
    Beside `name`, any further key is a setting of that function.
    """

    choices = ("train", "pretrained", "name")
    train: TokenizerTraining | None = None
    """Trains a new tokenizer, which is the default.
    Example: `{vocab_size: 4096, max_bytes: 100MB}`
    """
    pretrained: str | None = None
    """A tokenizer's name on the hub, its folder, or its `tokenizer.json` alone.
    Example: `openai-community/gpt2`
    """
    revision: Revision | None = None
    """Its commit, tag or branch on the hub.
    Example: `main`
    """

    name: Annotated[str, AnyCase] | None = None
    """This is `characters`, `bytes`, or [your own function](../how-to/own-model.md#a-tokenizer).
    Example: `bytes`
    """
    file: str | None = None
    """The Python file that defines that function or, without a `name`, a `tokenizer.json`.
    Example: `ideas.py`
    """

    @property
    def is_matched_on_text(self) -> bool:
        """Whether `train.match` is `text` by default, in a comparison with another tokenizer."""
        return is_bare_tokenizer(self.pretrained) if self.pretrained else bool(self.name)

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"pretrained" if is_bare_tokenizer(data) else "name": data}
        if isinstance(data, dict) and is_bare_tokenizer(data.get("file")):
            return {key: data[key] for key in data if key != "file"} | {"pretrained": data["file"]}
        return data

    @model_validator(mode="after")
    def _revision_has_a_use(self) -> Self:
        if self.revision and not self.pretrained:
            raise ValueError("`revision` goes with `pretrained`")
        return self
