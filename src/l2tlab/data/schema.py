"""These are the study's keys for its text and its tokenizer."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from l2tlab.core.downloads import Entry, catalogue_beside
from l2tlab.core.keys import Files, Name, OneOf, Revision, one_of
from l2tlab.core.values import AnyCase, Bytes, Count, Fraction, OneOrMore, Settings
from l2tlab.data.pseudo_schema import Pseudo
from l2tlab.data.spelling import PLAIN
from l2tlab.objectives.language import Utterances

_Speaker = Annotated[str, AfterValidator(lambda code: code.strip(" *:").upper())]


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
    """This is a dataset on the Hugging Face hub, or a dataset folder on your own disk."""

    name: str
    """This is the dataset's name on the hub, or the path of its folder.
    Example: `HuggingFaceTB/smollm-corpus`
    """
    config: str | None = None
    """This chooses one of the dataset's configurations, which the hub calls subsets.
    Example: `fineweb-edu-dedup`
    """
    split: str = "train"
    """This chooses the split to read. For a labelled set, the default follows the set's role, and
    is `train`, `validation` or `test`.
    Example: `validation`
    """
    revision: Revision | None = None
    """This is the commit, tag or branch of the dataset on the hub. Put it in quotes if it looks
    like a number.
    Example: `main`
    """


class Url(Settings):
    """Each entry is one file to download, which is checked against its checksum."""

    url: Annotated[str, AfterValidator(_web_address)]
    """This is the file's address, which starts with `https://` or `http://`.
    Example: `https://example.org/stories.jsonl.gz`
    """
    sha256: Annotated[str, AnyCase, Field(pattern="^[0-9a-f]{64}$")]
    """This is the file's SHA-256 checksum, as the 64 hexadecimal digits that `sha256sum` prints.
    Example: `9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08`
    """


class Grammar(Settings):
    """This corpus is generated from a small grammar of English, and needs no download."""

    documents: Count = 4000
    """This is the number of documents to generate. Example: `1500`"""


class Formal(Settings):
    """This corpus is made of strings of brackets, which are written as letters: `a b B c C A`.

    The language's name will do in place of these keys, as in `formal: dyck`.
    """

    language: Annotated[Literal["dyck", "shuffle_dyck"], AnyCase]
    """In `dyck`, the brackets are properly nested. In `shuffle_dyck`, brackets of different kinds
    may cross.
    Example: `shuffle_dyck`
    """
    pairs: Annotated[Count, Field(le=26)] = 16
    """This is the number of kinds of bracket, at most 26. The bracket `a` is closed by `A`, `b` by
    `B`, and so on.
    Example: `8`
    """
    depth: Count = 16
    """This is the largest number of brackets that may be open at once. Example: `6`"""
    length: Annotated[Count, Field(le=1_000_000, multiple_of=2)] = 256
    """This is the number of brackets in each document, and must be even. Example: `128`"""
    documents: Annotated[Count, Field(le=10_000_000)] = 10_000
    """This is the number of documents to generate. Example: `50k`"""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"language": data} if isinstance(data, str) else data


class Sharding(Settings):
    """The keys of a corpus that decide its shards."""

    text_column: Annotated[str, AnyCase] = "text"
    """This names the column or field that holds the text, in a table, a JSONL file or a dataset.
    Example: `content`
    """
    text_split: Annotated[Literal["file", "book", "paragraph", "line"], AnyCase] = "file"
    """This says what one document is in a plain text file: the whole file, a paragraph or a line.
    With `book`, the lines of each paragraph are unwrapped, and whole paragraphs are joined until a
    document has 4,000 characters. A CHAT transcript is one document or, with `line`, one for each
    utterance.
    Example: `paragraph`
    """
    speakers: Annotated[list[_Speaker], OneOrMore, AfterValidator(sorted)] = []
    """These are the speakers whose utterances are read from CHAT files, by their codes, or `all`.
    By default, everyone is read but the target child, `CHI`.
    Example: `[MOT, FAT]`
    """
    spelling: Annotated[Literal["as_written", "plain"], AnyCase] = "as_written"
    """With `plain`, the text is put in lower case, and loses every mark but `. , ? !`, which stand
    apart from the words, and the apostrophes within words. The tokenizer, the held-out text and
    every test sentence get the same spelling, which helps a small model to learn grammar.
    Example: `plain`
    """
    deduplicate: bool = True  # as a stored job means it; `Corpus` has the default of a study
    max_bytes: Bytes | None = None
    """This limits the size of the corpus. It keeps a random sample of the documents or, of a
    large dataset on the hub, text from many of its files. By default, all the text is used.
    Example: `200MB`
    """
    shards: Annotated[Count, Field(le=400)] = 1
    """This is the number of parts that the corpus is divided into, at most 400. Separate jobs
    prepare the parts, so choose enough that each holds a few gigabytes at most.
    Example: `16`
    """
    held_out: Annotated[Fraction, Field(le=0.5)] = 0.01
    """This is the share of the documents, at most a half, that is kept from every arm and from the
    tokenizer. The held-out loss is measured on them, and 0 turns that measurement off.
    Example: `2%`
    """


class Corpus(OneOf, Sharding):
    """A corpus has exactly one source, which is one of the keys from `name` to `formal`.

    The entries of `corpora` take the same keys. See the guides to
    [your own text](../how-to/own-text.md) and to [a large corpus](../how-to/large-corpus.md).
    """

    choices = ("name", "files", "urls", "dataset", "fineweb2", "grammar", "pseudo", "formal")
    name: Annotated[str, AnyCase, one_of("corpus", named_corpora, _HUB_HINT)] | None = None
    """This chooses a corpus that l2tlab downloads for you. `childrens_books` is 69 English
    children's books.
    Example: `childrens_books`
    """
    files: Files | None = None
    """These are your own files, as paths or glob patterns. They may be plain text, CHAT, JSONL,
    CSV, TSV or Parquet, and may be compressed.
    Example: `[data/*.txt, more.jsonl.gz]`
    """
    urls: Annotated[list[Url], OneOrMore, Field(min_length=1)] | None = None
    """These are files that l2tlab downloads, each with its address and its checksum.
    Example: `[{url: https://example.org/stories.jsonl.gz, sha256:
    9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08}]`
    """
    dataset: Dataset | None = None
    """This takes the text from a dataset on the Hugging Face hub, or from a local dataset folder.
    Example: `{name: HuggingFaceTB/smollm-corpus, config: fineweb-edu-dedup}`
    """
    fineweb2: Annotated[str, Field(pattern="^[A-Za-z_]+$")] | None = None
    """This takes web text in one language from FineWeb-2. A short code such as `de` also sets
    `language`. With one of FineWeb-2's own codes, such as `fin_Latn`, give `language` too.
    Example: `de`
    """
    grammar: Grammar | None = None
    """This generates sentences from a small grammar of English, which suits a quick trial.
    Example: `{documents: 1500}`
    """
    pseudo: Pseudo | None = None
    """This generates an artificial language with synonyms, for experiments on the distributional
    hypothesis.
    Example: `{synsets: 64, sequences: 20k, length: 31, task_length: 16, set_size: 5}`
    """
    formal: Formal | None = None
    """This generates strings of brackets, which have structure but no meaning.
    Example: `{language: dyck, depth: 6}`
    """
    transforms: Annotated[list[Annotated[Name, AnyCase]], OneOrMore] = []
    """These name the [transforms](../how-to/change-the-text.md) that the training documents pass
    through, in order. Held-out text and the text that the tokenizer learns from are not
    transformed.
    Example: `[unwrap_lines, reverse_words]`
    """
    language: Annotated[str, BeforeValidator(_language)] = "en"
    """This is the [language](../how-to/languages.md) of the text, from which the objectives take
    their rules for words and sentences, and their instructions. It is `en`, `de`, `nl`, `tr`, `ja`,
    `zh`, `th`, or the path of a YAML file that describes another.
    Example: `de`
    """
    deduplicate: bool = False
    """If this is true, a document that occurs several times is kept once. Otherwise it is trained
    on as often as it occurs, as the frequent utterances of speech should be.
    Example: `true`
    """
    utterances: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    """This says whether the text has one utterance a line, so that a line end ends a sentence
    whatever its case and punctuation. It is `true`, `false` or `auto`, which takes that to be so
    unless a document's lines are wrapped at a fixed width.
    Example: `true`
    """
    first_rows: bool = False
    """If this is true, `max_bytes` takes the first rows of a dataset, and not a sample.
    Example: `true`
    """
    held_out_bytes: Bytes = 1_000_000
    """This limits how many bytes of the held-out text each model is scored on. Example: `250kB`"""
    citation: str | None = None
    """This is a reference for the corpus, which the report lists among its sources.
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
    """These keys say how a byte-level BPE tokenizer is trained on the training documents."""

    vocab_size: Annotated[Count, Field(ge=257, le=1_000_000)] = 8192
    """This is the largest number of tokens that the vocabulary may have. A small corpus may give
    fewer.
    Example: `4096`
    """
    max_bytes: Bytes = 1_000_000_000
    """This limits how many bytes of the training documents the tokenizer learns from.
    Example: `100MB`
    """
    corpus_of: Name | None = None
    """This names an arm whose corpus the tokenizer learns from, in place of this arm's own. A model
    keeps its tokenizer, so use it when a later arm continues this one on other text.
    Example: `then-english`
    """
    corpora: Annotated[list[Annotated[Name, AnyCase]], OneOrMore] = []
    """These name entries of the study's `corpora` that the tokenizer learns from, beside the main
    corpus. Each corpus gets an equal part of `max_bytes`.
    Example: `[speech]`
    """


class Tokenizer(OneOf):
    """Give `train` for a new tokenizer, or `pretrained` for an existing one."""

    choices = ("train", "pretrained")
    train: TokenizerTraining | None = None
    """This trains a new tokenizer on the corpus, which is also what happens by default.
    Example: `{vocab_size: 4096, max_bytes: 100MB}`
    """
    pretrained: str | None = None
    """This takes an existing tokenizer, by its name on the Hugging Face hub or the path of its
    folder.
    Example: `openai-community/gpt2`
    """
    revision: Revision | None = None
    """This is the commit, tag or branch of the `pretrained` tokenizer on the hub.
    Example: `main`
    """

    @model_validator(mode="after")
    def _revision_has_a_use(self) -> Self:
        if self.revision and not self.pretrained:
            raise ValueError("`revision` goes with `pretrained`")
        return self
