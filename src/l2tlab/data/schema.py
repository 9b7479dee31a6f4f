"""These are the study's keys for its text and its tokenizer."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from l2tlab.core.downloads import Entry, catalogue_beside
from l2tlab.core.keys import Files, Name, OneOf, Revision, one_of
from l2tlab.core.values import AnyCase, Bytes, Count, Fraction, OneOrMore, Settings
from l2tlab.data.pseudo_schema import Pseudo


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
    is_code = isinstance(value, str) and not value.lower().endswith((".yaml", ".yml"))
    return str(value).strip().lower() if is_code else value


class Dataset(Settings):
    name: str
    """On the hub, or a local folder."""
    config: str | None = None
    """Its subset."""
    split: str = "train"
    """For a labelled set, the default follows the set's role."""
    revision: Revision | None = None
    """On the hub."""


class Url(Settings):
    url: Annotated[str, AfterValidator(_web_address)]
    """Starts with `https://` or `http://`."""
    sha256: Annotated[str, AnyCase, Field(pattern="^[0-9a-f]{64}$")]
    """The file's checksum."""


class Grammar(Settings):
    documents: Count = 4000
    """How many to make."""


class Formal(Settings):
    """Strings of brackets. The name of the language will do in place of these keys."""

    language: Annotated[Literal["dyck", "shuffle_dyck"], AnyCase]
    """In Dyck, brackets nest. In shuffled Dyck, brackets of different kinds may cross."""
    pairs: Annotated[Count, Field(le=26)] = 16
    """The kinds of bracket, at most 26: `a` is closed by `A`, `b` by `B`, and so on."""
    depth: Count = 16
    """The most brackets that are open at once."""
    length: Annotated[Count, Field(le=1_000_000, multiple_of=2)] = 256
    """The brackets in a document, which is an even number."""
    documents: Annotated[Count, Field(le=10_000_000)] = 10_000
    """How many to make."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"language": data} if isinstance(data, str) else data


class Sharding(Settings):
    """The keys of a corpus that decide its shards."""

    text_column: Annotated[str, AnyCase] = "text"
    """The column that holds the text."""
    text_split: Annotated[Literal["file", "book", "paragraph", "line"], AnyCase] = "file"
    """[What a document is](data.md#files) in a plain text file."""
    max_bytes: Bytes | None = None
    """A limit on the text: a random sample of files, or the first rows of a dataset."""
    shards: Annotated[Count, Field(le=400)] = 1
    """Parts that are generated as separate jobs; at most 400."""
    held_out: Annotated[Fraction, Field(le=0.5)] = 0.01
    """The share of documents that no arm or tokenizer sees. 0 turns that loss off."""


class Corpus(OneOf, Sharding):
    """The text. Give one source: see [Text and models](data.md)."""

    choices = ("name", "files", "urls", "dataset", "fineweb2", "grammar", "pseudo", "formal")
    name: Annotated[str, AnyCase, one_of("corpus", named_corpora, _HUB_HINT)] | None = None
    """A corpus of [the catalogue](data.md#the-catalogue): `childrens_books`."""
    files: Files | None = None
    """Names or glob patterns."""
    urls: Annotated[list[Url], OneOrMore, Field(min_length=1)] | None = None
    """Files to download."""
    dataset: Dataset | None = None
    """A Hugging Face dataset or a local dataset folder, streamed."""
    fineweb2: Annotated[str, Field(pattern="^[A-Za-z_]+$")] | None = None
    """A language of FineWeb-2: `de`, or its own code, such as `fin_Latn`."""
    grammar: Grammar | None = None
    """A synthetic fragment of English."""
    pseudo: Pseudo | None = None
    """The [pseudo-language](encoders.md#the-pseudo-language)."""
    formal: Formal | None = None
    """A [formal language](ideas.md#several-corpora): `dyck` or `shuffle_dyck`."""
    transforms: Annotated[list[Annotated[Name, AnyCase]], OneOrMore] = []
    """The [transforms](ideas.md#transforms) that its training documents pass through, in order."""
    language: Annotated[str, BeforeValidator(_language)] = "en"
    """The tasks' [language](languages.md): a code, or a file of your own."""
    held_out_bytes: Bytes = 1_000_000
    """How much of the held-out text is scored."""
    citation: str | None = None
    """Listed in the report."""

    @property
    def is_generated(self) -> bool:
        return bool(self.grammar or self.pseudo or self.formal)

    @model_validator(mode="before")
    @classmethod
    def _language_of_fineweb2(cls, data: Any) -> Any:
        code = data.get("fineweb2") if isinstance(data, dict) else None
        if not isinstance(code, str) or "language" in data:
            return data
        if "_" in code:
            raise ValueError(f"with `fineweb2: {code}`, give the `language` too")
        return data | {"language": code}

    @model_validator(mode="before")
    @classmethod
    def _split_of_the_catalogue(cls, data: Any) -> Any:
        name = str(data.get("name")).strip().lower() if isinstance(data, dict) else ""
        entry = named_corpora().get(name)
        return {"text_split": entry.text_split} | data if entry else data


def shard_name(shard: int) -> str:
    return f"shard{shard:03}.parquet"


class TokenizerTraining(Settings):
    vocab_size: Annotated[Count, Field(ge=257, le=1_000_000)] = 8192
    """The most entries."""
    max_bytes: Bytes = 1_000_000_000
    """The sample of the training documents that it learns from."""
    corpus_of: Name | None = None
    """The arm whose corpus it learns, such as [a later one](grids.md#continuing-on-other-text)."""
    corpora: Annotated[list[Annotated[Name, AnyCase]], OneOrMore] = []
    """Those of the study's `corpora` that it learns as well. They share `max_bytes` equally."""


class Tokenizer(OneOf):
    """Give `train` or `pretrained`."""

    choices = ("train", "pretrained")
    train: TokenizerTraining | None = None
    """Byte-level BPE. This is the default."""
    pretrained: str | None = None
    """A hub name or a local folder."""
    revision: Revision | None = None
    """On the hub."""

    @model_validator(mode="after")
    def _revision_has_a_use(self) -> Self:
        if self.revision and not self.pretrained:
            raise ValueError("`revision` goes with `pretrained`")
        return self
