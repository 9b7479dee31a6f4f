"""The keys of a fine-tuning's `probe`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from l2tlab.study.keys import Files, OneOf, Revision
from l2tlab.values import Count, OneOrMore, Settings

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
    wordnet: str = "/usr/share/wordnet"
    """The folder with `data.noun`."""
    limit: Count = 1000
    """Items of the test sets to make pairs of."""
    template: _Template | None = None
    """Of the task probe, with `{text}`, `{mask}` and, for pairs, `{second}`."""
    words: Annotated[list[str], Field(min_length=2)] | None = None
    """Over which the task probe's distribution is taken."""

    def task_probe(self, is_pair: bool) -> tuple[str, list[str]]:
        """By default those for sentiment or, given pairs of sentences, for inference."""
        if is_pair:
            return self.template or "{text} ? {mask} , {second}", self.words or [
                "yes",
                "maybe",
                "no",
            ]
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
