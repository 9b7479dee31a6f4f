"""Kinds of key that several parts of a study use."""

import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from l2tlab.core.errors import unknown
from l2tlab.core.values import OneOrMore, Settings


def _name(value: object) -> str:
    # Names become folders and reach shell commands.
    if isinstance(value, bool):
        raise ValueError("YAML reads yes, no, on and off as true or false. Put the name in quotes.")
    if isinstance(value, float):
        raise ValueError("YAML reads this name as a number, and 1.10 as 1.1. Put it in quotes.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}", str(value)):
        raise ValueError(
            f"'{value}' is no name. A name has up to 100 letters (a-z), digits and _ . + -, "
            "and starts with a letter or digit."
        )
    return str(value)


def _revision(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(
            "YAML reads this revision as a number, and may change it. Put it in quotes."
        )
    return value


Name = Annotated[str, BeforeValidator(_name)]
Files = Annotated[list[str], OneOrMore, Field(min_length=1)]
Revision = Annotated[str, BeforeValidator(_revision)]


def one_of(what: str, options: Callable[[], Collection[str]], hint: str = "") -> AfterValidator:
    """Validate that a name is among the options, which are loaded only if a study gives one."""

    def known(name: str) -> str:
        if name not in options():
            raise ValueError(unknown(what, name, options()) + hint)
        return name

    return AfterValidator(known)


class OneOf(Settings):
    """Settings of which exactly one of the keys in `choices` must be given."""

    choices: ClassVar[tuple[str, ...]] = ()
    default_choice: ClassVar[dict[str, Any]] = {}

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, data: Any) -> Any:
        if not isinstance(data, dict) or any(data.get(key) is not None for key in cls.choices):
            return data
        # A bare `grammar:`, `pseudo:` or `train:` means its defaults.
        bare: dict[str, Any] = {key: {} for key in ("grammar", "pseudo", "train") if key in data}
        return data | (bare or cls.default_choice)

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if sum(getattr(self, key) is not None for key in self.choices) != 1:
            raise ValueError(f"give exactly one of: {', '.join(self.choices)}")
        return self
