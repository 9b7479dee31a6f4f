"""These are the keys of `corpus.pseudo`, whose defaults are the published sizes."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from l2tlab.core.errors import unknown
from l2tlab.core.values import AnyCase, AnyCaseKeys, Count, Positive, Settings, Whole

CELLS = ("a-d1", "b-d1", "a-d2", "b-d2")  # each is a vocabulary and a domain
ITEMS = {"train": 100_000, "dev": 10_000, "test": 10_000}
_Length = Annotated[Count, Field(le=10_000)]


class Pseudo(Settings):
    # The language
    synsets: Annotated[Count, Field(ge=16, le=100_000)] = 1000
    """Meanings, each of which has an A form and a B form."""
    spelling: Annotated[Literal["single", "shared", "separate"], AnyCase] = "single"
    """Forms are single tokens, or 1 to 3 from a shared or separate alphabet."""
    seed: Whole = 0
    """Of the language itself."""
    # Its corpus
    property: bool = True
    """Whether a synset's two forms share their contexts."""
    sequences: Annotated[Count, Field(le=10_000_000)] = 100_000
    """Of each domain, in the corpus."""
    length: _Length = 255
    """Synsets in a sequence of the corpus."""
    # Its classification task
    patterns: Annotated[Count, Field(le=100)] = 5
    """A sequence is positive if it matches any."""
    pattern_length: Annotated[Count, Field(le=100)] = 3
    """Sets in a pattern."""
    set_size: Count = 12
    """Synsets in a set."""
    task_length: _Length = 100
    """Synsets in a labelled sequence."""

    @model_validator(mode="after")
    def _sets_fit(self) -> Self:
        if self.set_size > self.synsets:
            raise ValueError("`set_size` is above the number of `synsets`")
        return self

    def part(self, purpose: str = "") -> "Pseudo":
        """Keep only the keys of the language itself, and those of its `corpus` or its `task`."""
        keys = ["synsets", "spelling", "seed"]
        keys += ["property", "sequences", "length"] * (purpose == "corpus")
        keys += ["patterns", "pattern_length", "set_size", "task_length"] * (purpose == "task")
        return self.with_defaults(*Pseudo.model_fields.keys() - set(keys))


def _shares(weights: dict[str, float]) -> dict[str, float]:
    for cell in weights.keys() - set(CELLS):
        raise ValueError(unknown("cell", cell, CELLS))
    return {cell: weights[cell] / sum(weights.values()) for cell in sorted(weights)}


Cells = Annotated[
    dict[str, Positive],
    AnyCaseKeys,
    BeforeValidator(lambda value: {value: 1} if isinstance(value, str) else value),
    Field(min_length=1),
    AfterValidator(_shares),
]
