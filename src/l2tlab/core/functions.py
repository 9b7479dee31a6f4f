"""Finds the function behind a name in a study: a built-in one, a user's own, or a plugin's.

Objectives, transforms, losses and evaluations are all such functions. Their keyword-only arguments
are their settings.
"""

import contextlib
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError, create_model

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.records import find_files, user_path
from l2tlab.core.user_code import caches, load_entry_point, load_file, running
from l2tlab.core.values import Settings

_Model = TypeVar("_Model", bound=Settings)


@dataclass(frozen=True)
class NamedFunction:
    name: str  # in the study
    function: Callable[..., Any]
    settings: Settings
    source: Path | None = None  # the file that defines it, if it is a user's own
    reads: tuple[Path, ...] = ()  # the data that the study lists for it
    defined_as: str = ""  # its name in that file
    what: str = ""  # for messages, such as "the loss 'focal'"

    @property
    def docstring(self) -> str:
        function = self.function
        while isinstance(function, functools.partial) and "__doc__" not in vars(function):
            function = function.func
        return inspect.getdoc(function) or ""

    @property
    def changed_settings(self) -> dict[str, Any]:
        # A default may be any object, such as an array, which cannot be compared or saved.
        unset = dict(self.settings).keys() - self.settings.model_fields_set
        changed = self.settings.changed(*unset)
        # A fingerprint sorts keys, but a user's function meets them in the order of the study.
        for key in sorted(self.settings.model_fields_set) if self.source else []:
            orders = _key_orders(getattr(self.settings, key))
            usual = _key_orders(type(self.settings).model_fields[key].default)
            if orders != (list(map(sorted, orders)) if key in changed else usual):
                changed[f"order of {key}"] = orders
        return changed

    def running(self, patience: float = 1) -> contextlib.AbstractContextManager[None]:
        """Name the user's line if the code within fails. A patience of 0 sets no time limit."""
        if self.source:
            return running(self.source, self.what, patience)
        return contextlib.nullcontext()

    def error(self, problem: str) -> UserError:
        """Blame what the function gave back, at the line where it is defined."""
        place = ""
        with contextlib.suppress(OSError, TypeError):
            called = self.function
            code = getattr(called, "forward", called) if inspect.isclass(called) else called
            line = inspect.unwrap(code).__code__.co_firstlineno if inspect.isfunction(code) else 0
            place = f", line {line}" * (bool(line) and inspect.getfile(code) == str(self.source))
        return UserError(f"{self.source}{place}: " * bool(self.source) + f"{self.what} {problem}")


def _key_orders(value: object) -> list[list[str]]:
    """List the keys of each mapping within a value."""
    if isinstance(value, dict):
        return [list(map(str, value)), *_key_orders(list(value.values()))]
    if isinstance(value, list | tuple):
        return [order for item in value for order in _key_orders(item)]
    return []


@dataclass(frozen=True)
class FunctionKind:
    noun: str  # such as "loss"
    key: str  # the key of a study that holds their settings
    entry_points: str  # the group in which a package offers them
    built_in: Mapping[str, Callable[..., Any] | str]  # `module:function` is imported at first use
    takes_aliases: bool = True  # whether the key `function` may name it, in place of its own name

    def names(self) -> list[str]:
        """The functions that need no file."""
        return [*self.built_in, *_installed(self.entry_points)]

    def function_name(self, name: str, options: Mapping[str, Any]) -> str:
        alias = options.get("function") if self.takes_aliases else None
        return str(alias or name).strip().lower()

    def is_built_in(self, name: str, options: Mapping[str, Any]) -> bool:
        return "file" not in options and self.function_name(name, options) in self.built_in

    def source_of(self, name: str, options: Mapping[str, Any]) -> str:
        """Say where a plugin's function is now, which changes if another package offers it."""
        point = _installed(self.entry_points).get(self.function_name(name, options))
        return point.value if point else ""

    def check_known(self, name: str, options: Mapping[str, Any]) -> None:
        """Make the checks that run none of the function's code."""
        own = self.function_name(name, options)
        if "file" not in options:
            if own not in self.names():
                hint = " For a function of your own, give its `file`."
                raise UserError(unknown(self.noun, own, self.names()) + hint)
        elif own in self.built_in:
            raise UserError(
                f"{self.key}.{name}: a built-in {self.noun} has this name. Choose another."
            )
        elif not (path := user_path(str(options["file"])).resolve()).is_file():
            raise UserError(f"{self.key}.{name}.file: {path} does not exist")

    def load(self, name: str, options: Mapping[str, Any]) -> NamedFunction:
        self.check_known(name, options)
        own, settings = self.function_name(name, options), dict(options)
        if self.takes_aliases:
            settings.pop("function", None)
        source: Path | None = None
        defined_as = own
        if "file" in settings:
            source = user_path(str(settings.pop("file"))).resolve()
            function, model = _from_file(own, source, source.read_bytes(), self.noun)
        elif own in self.built_in:
            function, model = _built_in(self.built_in[own])
        else:
            function, source = load_entry_point(_installed(self.entry_points)[own])
            model = _settings_model(function)
            defined_as = _installed(self.entry_points)[own].attr or ""

        def pop_paths(key: str) -> list[str]:
            return as_names(settings.pop(key, None) if key not in model.model_fields else None)

        reads = tuple(find_files(pop_paths("reads"))) if source else ()
        caches.update(
            user_path(cache).resolve() for cache in (pop_paths("caches") if source else [])
        )
        checked = validated(model, f"{self.key}.{name}", settings)
        what = f"the {self.noun} '{name}'"
        return NamedFunction(name, function, checked, source, reads, defined_as, what)


def as_names(value: object) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value] if value else []))


def validated(model: type[_Model], key: str, values: Mapping[str, Any]) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        found = [e for e in errors.errors() if e["type"] == "extra_forbidden"] or errors.errors()
        setting = ".".join(map(str, found[0]["loc"][:1]))
        if found[0]["type"] == "extra_forbidden":
            raise UserError(f"{key}: {unknown('setting', setting, model.model_fields)}") from None
        problem = found[0]["msg"].removeprefix("Value error, ")
        problem = "this setting is required" if found[0]["type"] == "missing" else problem
        raise UserError(f"{key}{'.' * bool(setting)}{setting}: {problem}") from None


def _settings_model(function: Callable[..., Any]) -> type[Settings]:
    """Make settings from the keyword-only arguments of a function or any other callable."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code may have none
        return Settings
    with contextlib.suppress(NameError):  # a type may be imported for type checkers alone
        signature = inspect.signature(function, eval_str=True)
    fields: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            default = ... if parameter.default is parameter.empty else parameter.default
            # Without a type, YAML's reading of `3e-4` as a string would reach the function.
            plain = type(default) if isinstance(default, bool | int | float | str) else Any
            hint = parameter.annotation
            is_untyped = hint is parameter.empty or type(hint) is str
            fields[name] = (plain if is_untyped else hint, default)
    return create_model("FunctionSettings", __base__=_FunctionSettings, **fields)


class _FunctionSettings(Settings):
    # A `partial` may bind any object, such as a tagger, which then shows as a setting.
    model_config = ConfigDict(arbitrary_types_allowed=True)


@functools.cache
def _built_in(target: Callable[..., Any] | str) -> tuple[Callable[..., Any], type[Settings]]:
    function = pkgutil.resolve_name(target) if isinstance(target, str) else target
    return function, _settings_model(function)


@functools.cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=group)}


@functools.cache
def _from_file(
    name: str, path: Path, source: bytes, noun: str
) -> tuple[Callable[..., Any], type[Settings]]:
    defined = vars(load_file(path, source))
    function = defined.get(name) or {key.lower(): item for key, item in defined.items()}.get(name)
    if not callable(function):
        raise UserError(f"{path} defines no function '{name}'. It must have its {noun}'s name.")
    return function, _settings_model(function)
