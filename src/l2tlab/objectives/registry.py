"""Finds objectives by name, among the built-in ones, a study's own files, and entry points."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from random import Random
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, ValidationError, create_model

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.records import find_files, user_path
from l2tlab.core.user_code import caches, load_entry_point, load_file
from l2tlab.core.values import AnyCase, OneOrMore, Settings, listed
from l2tlab.objectives import characters, discourse, sentences, words
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES, EncoderObjective
from l2tlab.objectives.exercise import Chunk, Exercise
from l2tlab.objectives.language import Language
from l2tlab.objectives.punctuation import punctuation
from l2tlab.objectives.span_corruption import span_corruption

Function = Callable[..., Exercise | str]
Options = Mapping[str, Mapping[str, Any]]  # a study's `objectives` key
_Names = Annotated[list[Annotated[str, AnyCase]], OneOrMore]
_Loaded = tuple[Function, type[Settings], Path | None]  # with its settings' class and its file
_Model = TypeVar("_Model", bound=Settings)

_BY_LEVEL: dict[str, list[Function]] = {
    "character": [characters.char_count, characters.masked_char, characters.space, characters.typo],
    "word": [words.last, words.masked_word, words.random, words.shuffle, words.token_type],
    "sentence": [sentences.deletion, sentences.reordering],
    "discourse": [discourse.fill_middle, discourse.half, discourse.one],
}
LEVELS = {level: [task.__name__ for task in tasks] for level, tasks in _BY_LEVEL.items()}
TASKS = {task.__name__: task for tasks in _BY_LEVEL.values() for task in tasks}
_BEYOND_L2T: list[Function] = [punctuation, span_corruption]
BUILT_IN = TASKS | {task.__name__: task for task in _BEYOND_L2T}
ENTRY_POINTS = "l2tlab.objectives"


class Mixture(Settings):
    """The settings of `l2t`."""

    tasks: _Names = list(TASKS)
    plus: _Names = []
    without: _Names = []


@dataclass(frozen=True)
class Task:
    name: str
    function: Function
    settings: Settings
    source: Path | None = None  # the file that defines it, if it is a user's own
    reads: tuple[Path, ...] = ()  # the data that the study lists for it

    @property
    def docstring(self) -> str:
        function = self.function
        while isinstance(function, functools.partial) and "__doc__" not in vars(function):
            function = function.func
        return inspect.getdoc(function) or ""


def _unchanged(chunk: Chunk, rng: Random) -> str:
    return chunk.text


def objective_names(options: Options) -> list[str]:
    own = [name for name, settings in options.items() if "file" in settings]
    return ["raw", "l2t", *BUILT_IN, *ENCODER_OBJECTIVES, *own, *_installed()]


def senseless_tasks(language: Language | None) -> dict[str, str]:
    """Give the tasks that mean nothing in a language, each with a sentence that says so."""
    if not language or not language.segmenter:
        return {}
    reason = f"`space` means nothing in '{language.code}', which has no spaces between words"
    return {"space": reason}


def language_notes(objective: str, options: Options, language: Language) -> list[str]:
    """List what a user should know of an objective in this language."""
    tasks = [task.name for task in tasks_of(objective, options)]
    senseless = senseless_tasks(language)
    notes = [f"{senseless[name]}, so `l2t` leaves it out." for name in tasks if name in senseless]
    unused = {f"instructions.{name}" for name in senseless}
    if tasks and (keys := [key for key in language.untranslated if key not in unused]):
        lacks = f"The file of '{language.code}' lacks {listed(keys, most=3)}"
        notes.append(f"{lacks}, so English stands in for them.")
    return notes


def tasks_of(objective: str, options: Options, language: Language | None = None) -> list[Task]:
    """List an objective's tasks: many for `l2t`, none for raw text or an encoder, and else one."""
    if objective not in objective_names(options):
        raise UserError(unknown("objective", objective, objective_names(options)))
    if objective == "raw":
        _validated(Settings, "raw", options.get("raw", {}))
        return []
    if objective in ENCODER_OBJECTIVES:
        encoder_objective(objective, options)
        return []
    senseless = senseless_tasks(language)
    if objective in senseless:
        raise UserError(senseless[objective])
    if objective != "l2t":
        return [_task(objective, options.get(objective, {}))]
    mixture = _validated(Mixture, "l2t", options.get("l2t", {}))
    choices = set(objective_names(options)) - {"raw", "l2t", *ENCODER_OBJECTIVES}
    for name in mixture.tasks + mixture.plus + mixture.without:
        if name not in choices:
            raise UserError(f"objectives.l2t: {unknown('task', name, choices)}")
    by_name = mixture.plus + (mixture.tasks if "tasks" in mixture.model_fields_set else [])
    for name in by_name:
        if name in senseless and name not in mixture.without:
            raise UserError(f"objectives.l2t: {senseless[name]}")
    names = sorted(set(mixture.tasks + mixture.plus) - {*mixture.without, *senseless})
    if not names:
        raise UserError("objectives.l2t: no task is left")
    return [_task(name, options.get(name, {})) for name in names]


def chunked_tasks_of(objective: str, options: Options, language: Language) -> list[Task]:
    """List the tasks of a stream that is cut into chunks, where `raw` is a task like any other."""
    return tasks_of(objective, options, language) or [Task("raw", _unchanged, Settings())]


def encoder_objective(name: str, options: Options) -> EncoderObjective:
    return _validated(ENCODER_OBJECTIVES[name], name, options.get(name, {}))


def _task(name: str, options: Mapping[str, Any]) -> Task:
    settings = dict(options)
    if "file" in settings:
        if name in BUILT_IN:
            raise UserError(f"objectives.{name}: a built-in task has this name. Choose another.")
        path = user_path(str(settings.pop("file"))).resolve()
        if not path.is_file():
            raise UserError(f"objectives.{name}.file: {path} does not exist")
        function, model, source = _from_file(name, path, path.read_bytes())
    else:
        function, model, source = _built_in(name) if name in BUILT_IN else _from_package(name)

    def pop_paths(key: str) -> list[str]:
        names = settings.pop(key, None) if source and key not in model.model_fields else None
        return list(map(str, names if isinstance(names, list) else [names] if names else []))

    reads = tuple(find_files(pop_paths("reads")))
    caches.update(user_path(cache).resolve() for cache in pop_paths("caches"))
    return Task(name, function, _validated(model, name, settings), source, reads)


def _validated(model: type[_Model], name: str, values: Mapping[str, Any]) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        error = errors.errors()[0]
        key = ".".join(map(str, error["loc"][:1]))
        if error["type"] == "extra_forbidden":
            problem = unknown("setting", key, model.model_fields)
            raise UserError(f"objectives.{name}: {problem}") from None
        problem = error["msg"].removeprefix("Value error, ")
        raise UserError(f"objectives.{name}{'.' * bool(key)}{key}: {problem}") from None


def _settings_model(function: Function) -> type[Settings]:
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
    return create_model("TaskSettings", __base__=_TaskSettings, **fields)


class _TaskSettings(Settings):
    # A `partial` may bind any object, such as a tagger, which then shows as a setting.
    model_config = ConfigDict(arbitrary_types_allowed=True)


@functools.cache
def _built_in(name: str) -> _Loaded:
    return BUILT_IN[name], _settings_model(BUILT_IN[name]), None


@functools.cache
def _installed() -> dict[str, Any]:
    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINTS)}


def _from_package(name: str) -> _Loaded:
    function, source = load_entry_point(_installed()[name])
    return function, _settings_model(function), source


@functools.cache
def _from_file(name: str, path: Path, source: bytes) -> _Loaded:
    defined = vars(load_file(path, source))
    function = defined.get(name) or {key.lower(): item for key, item in defined.items()}.get(name)
    if not callable(function):
        raise UserError(f"{path} defines no function '{name}'. It must have its objective's name.")
    return function, _settings_model(function), path
