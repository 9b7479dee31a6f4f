"""Types for settings as people type them: `1.5M`, `3e-4`, `25MB`, `15%`, `Disjoint`."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from l2tlab.core.errors import unknown

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_SCALED = re.compile(r"(\d[\d_]*\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)\s*([a-z]*)")
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_BYTE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


class Settings(BaseModel):
    """A validated record in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def with_defaults(self, *keys: str) -> Self:
        """A copy in which these keys have their defaults, and so stay out of a fingerprint."""
        return self.model_copy(update={key: type(self).model_fields[key].default for key in keys})

    def changed(self, *without: str) -> dict[str, Any]:
        """The settings that differ from their defaults, which is all that a fingerprint holds."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(without))


def _whole_number(value: object, units: dict[str, int], example: str) -> int:
    match = _SCALED.fullmatch(str(value).strip().lower())
    if match and match[2] in units:
        number = Decimal(match[1].replace("_", "")) * units[match[2]]
        if number == int(number):
            return int(number)
    raise ValueError(f"expected a whole number such as {example}, not {value!r}")


def as_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is written [lowest, highest]")
    return bounds


def _lower_case_keys(value: object) -> object:
    if not isinstance(value, dict):
        return value
    lowered = {str(key).strip().lower(): item for key, item in value.items()}
    if len(lowered) < len(value):
        raise ValueError("two names here differ only in case")
    return lowered


AnyCaseKeys = BeforeValidator(_lower_case_keys)
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])

Whole = Annotated[int, BeforeValidator(lambda v: _whole_number(v, _COUNT_UNITS, "2048 or 1.5M"))]
Count = Annotated[Whole, Field(gt=0)]
Bytes = Annotated[
    int, BeforeValidator(lambda v: _whole_number(v, _BYTE_UNITS, "25MB or 1.5GB")), Field(gt=0)
]
Number = Annotated[float, BeforeValidator(as_number), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Fraction = Annotated[Number, Field(le=1)]
_Share = Annotated[Fraction, Field(gt=0)]
Rate = Annotated[
    tuple[_Share, _Share],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value)),
    AfterValidator(_ordered),
]


def abbreviate(number: float) -> str:
    """Write 1_500_000 as `1.5M`."""
    for suffix, size in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def abbreviate_bytes(size: float) -> str:
    """Write 1_500_000_000 as `1.5 GB`."""
    return re.sub(r"([kMGT]?)$", r" \1B", abbreviate(size).replace("B", "G"), count=1)


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it, such as `40 s`, `12 min` or `3.5 h`."""
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def in_turn(groups: Iterable[Iterable[_Value]]) -> Iterator[_Value]:
    """Yield the first member of each group, then the second of each, and so on."""
    return (one for turn in itertools.zip_longest(*groups) for one in turn if one is not None)


def grouped(pairs: Iterable[tuple[_Key, _Value]]) -> dict[_Key, list[_Value]]:
    """Collect the values of each key, in the order in which they come."""
    groups: dict[_Key, list[_Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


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
        bare: dict[str, object] = {key: {} for key in ("grammar", "pseudo", "train") if key in data}
        return data | (bare or cls.default_choice)

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if sum(getattr(self, key) is not None for key in self.choices) != 1:
            raise ValueError(f"give exactly one of: {', '.join(self.choices)}")
        return self
