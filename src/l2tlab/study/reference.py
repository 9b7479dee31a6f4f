"""Writes the study's keys as a page of the manual, and as a JSON Schema for editors.

A key is explained by the docstring under it, which ends in "Example: `VALUE`", with the value in
YAML. A built-in function explains each of its settings likewise, in a paragraph of its own
docstring that opens with "`NAME`: ".
"""

import ast
import inspect
import itertools
import json
import pkgutil
import re
import textwrap
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from l2tlab.core.functions import FunctionKind
from l2tlab.core.keys import Files
from l2tlab.core.registry import declared
from l2tlab.core.values import Settings, abbreviate
from l2tlab.data.transforms.built_in import BUILT_IN as TRANSFORMS
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES
from l2tlab.objectives.registry import BUILT_IN as OBJECTIVES
from l2tlab.objectives.registry import Mixture
from l2tlab.project import PACKAGE
from l2tlab.study.schema import Arm, Setup, whole_schema
from l2tlab.training.losses.schema import LOSSES, Pretrained
from l2tlab.training.recipe import RECIPE_KEYS
from l2tlab.training.schema import Train

Schema = type[BaseModel]
_SITE = "l2tlab.workflow.site:Site"  # by name, since the workflow is a layer above the study
_STUDY = """\
study: tasks-and-grammar
description: Do tasks help a small model to learn grammar?
corpus: {name: childrens_books}
model: {preset: tiny}
train: {tokens: 4M}
seeds: [0, 1, 2]
arms:
  raw: {mix: {raw: 1}}
  tasks: {mix: {raw: 0.5, l2t: 0.5}}
baseline: raw
evaluate:
  zorro: {dataset: zorro}"""
_OPENING = """# The study file

<!-- Made from the schema by `make docs`. Edit the keys' docstrings, and not this page. -->

A study is one YAML file that describes a whole experiment. Its *arms* are the conditions that it
compares, and a *run* is one arm trained with one seed. This page explains every key, and
[the tutorial](../tutorial.md) builds a first study step by step.

- Counts can be written as `1.5M`, `20k` or `2e4`, sizes as `25MB` or `1GiB`, and shares as `0.15`
  or `15%`.
- Most keys that take a list also take a single value, but `seeds` is always a list.
- Paths are relative to the working directory.
- `NAME` stands for a name of your choice, made of letters, digits and `_ . + -`.
- An unknown key is an error, so a misspelt one cannot pass unnoticed.

An editor can complete the keys and show these explanations. Run `l2tlab schema > study.schema.json`
and make `# yaml-language-server: $schema=study.schema.json` the study's first line. A project from
`l2tlab init` has both already.
"""


class OwnFunction(Settings):
    """An entry of `objectives`, `transforms`, `losses` or `evaluate` can be your own function.

    The function's keyword-only arguments are its settings, and stand beside the keys below. See the
    guides to [objectives](../how-to/add-an-objective.md),
    [transforms](../how-to/change-the-text.md), [losses](../how-to/add-a-loss.md) and
    [evaluations](../how-to/add-an-evaluation.md).
    """

    file: str | None = None
    """This is the Python file that defines the function. Without it, the entry names a built-in
    function or a plugin's.
    Example: `ideas.py`
    """
    function: str | None = None
    """This is the function's name, if it differs from the entry's, so that one function can be used
    twice with other settings. An objective does not take this key.
    Example: `drop_sentences`
    """
    reads: Files | None = None
    """These are data files that the function depends on, so that an edit to them
    [reruns](../how-to/reruns.md) what it made.
    Example: `[word_lists/*.txt]`
    """
    caches: Files | None = None
    """These are files or folders that the function fills by itself, such as a cache of parses, so
    that a change in them reruns nothing.
    Example: `[parses.db]`
    """
    trial: bool = True
    """If this is true, a loss or an evaluation is first tried on a small model, so that a mistake
    shows before any training.
    Example: `false`
    """
    teacher: str | Pretrained | None = None
    """This gives a loss the predictions of a second model, which must have the same tokenizer. It
    names another arm, whose run with the same seed is trained first. For an existing model, write
    `{pretrained: NAME}`, to which you can add the hub's `revision`.
    Example: `big`
    """


class Key(NamedTuple):
    name: str
    field: FieldInfo
    meaning: str
    example: str  # a value, in YAML
    is_of_recipe: bool = False


class Section(NamedTuple):
    title: str
    level: int
    about: str
    example: str
    keys: list[Key]
    schema: Schema | None = None  # if other keys may link to it


def _key(name: str, field: FieldInfo, docstring: str) -> Key:
    meaning, _, example = " ".join(docstring.split()).partition(" Example: ")
    return Key(name, field, meaning, example.strip("`"))


def keys_of(model: Schema) -> dict[str, Key]:
    """Read each key's docstring. Pydantic could do that, but would slow every start."""
    fields = model.model_fields
    found = {name: field.description for name, field in fields.items() if field.description}
    for parent in (p for p in model.__mro__ if p.__module__.startswith("l2tlab")):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(parent))).body
        for node, after in itertools.pairwise(typing.cast(ast.ClassDef, definition).body):
            if isinstance(node, ast.AnnAssign) and isinstance(after, ast.Expr):
                found.setdefault(ast.unparse(node.target), ast.literal_eval(after.value))
    # A class's own keys come before those that it inherits.
    keys = {name: _key(name, fields[name], found.get(name, "")) for name in [*found, *fields]}
    for name in RECIPE_KEYS if model is Train else ():
        keys[name] = keys[name]._replace(is_of_recipe=True)
    return keys


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _types_in(argument)


def nested_models(key: Key) -> list[Schema]:
    """Give each form that the keys under this one can take."""
    types = list(_types_in(key.field.annotation))
    if key.name in ("arms", "arm") and Any in types:
        return [Arm]  # checked later, once the study's own keys are filled in
    if key.name == "ladder":
        return [Setup]
    return [one for one in types if inspect.isclass(one) and issubclass(one, BaseModel)]


def _is_mapping(key: Key) -> bool:
    types = _types_in(key.field.annotation)
    return key.name != "arm" and any(typing.get_origin(one) is dict for one in types)


def _choices(field: FieldInfo) -> list[str]:
    literals = (part for part in _types_in(field.annotation) if typing.get_origin(part) is Literal)
    return [choice for literal in literals for choice in typing.get_args(literal)]


def _default(field: FieldInfo) -> str:
    """Write a plain default as a study would. A key's own sentence describes any other."""
    value = field.default
    if type(value) is int and value >= 10_000:
        return abbreviate(value).replace("B", "G")
    if isinstance(value, list | tuple):
        is_plain = value and all(isinstance(item, str | float | int) for item in value)
        return f"[{', '.join(map(str, value))}]" if is_plain else ""
    if isinstance(value, str):
        return value
    return json.dumps(value) if isinstance(value, float | int) else ""


def _on_several_lines(example: str, depth: int) -> str:
    """Unfold the outer levels of some YAML, and keep each value as it was written."""

    def unfold(node: yaml.Node, levels: int) -> None:
        if isinstance(node, yaml.MappingNode) and levels:
            node.flow_style = False
            for _, value in node.value:
                unfold(value, levels - 1)
        elif isinstance(node, yaml.SequenceNode) and levels:
            node.flow_style = all(isinstance(item, yaml.ScalarNode) for item in node.value)

    root: Any = yaml.compose(example)
    unfold(root, depth)
    return str(yaml.serialize(root, width=200)).strip()


def _about(model: Schema) -> str:
    return inspect.cleandoc(model.__doc__ or "")


def _in_order(model: Schema, first: list[str]) -> list[Key]:
    """Put the keys that a reader needs first before the others."""
    keys = keys_of(model)
    required = [name for name, key in keys.items() if key.field.is_required()]
    names = dict.fromkeys([*required, *getattr(model, "choices", ()), *first, *keys])
    return [keys[name] for name in names if name in keys]


def _sections_under(keys: list[Key], path: str, seen: set[Schema]) -> Iterator[Section]:
    """Give a section to each key that has keys of its own, and put their sections right after."""
    for key in keys:
        for number, model in enumerate(nested_models(key)):
            if model in seen:
                continue
            seen.add(model)
            title = path + key.name + ".NAME" * _is_mapping(key)
            example, about = f"{key.name}: {key.example}", _about(model)
            if number:  # the key's own example shows its first form
                title += f", as {model.model_config.get('title')}"
                example = f"{key.name}: {{mine: {_example_of([*keys_of(model).values()][:3])}}}"
            # The example of a named entry shows its main keys.
            own = _in_order(model, re.findall(r"(\w+):", key.example) * _is_mapping(key))
            if model is Arm:
                own = [one for one in own if one.name not in Setup.model_fields]
                shared = ", ".join(f"`{name}`" for name in Setup.model_fields)
                about += f"\n\nAn arm can also override any of these keys of the study: {shared}."
            example = _on_several_lines(example, 2 + _is_mapping(key))
            place = f"# Under {path.rstrip('.')}\n" * bool(path)
            yield Section(title, 3 if path else 2, about, place + example, own, model)
            yield from _sections_under(own, f"{title}.", seen)


def _example_of(keys: list[Key]) -> str:
    return "{" + ", ".join(f"{key.name}: {key.example}" for key in keys) + "}"


def _settings_of(target: Any) -> tuple[str, list[Key]]:
    """Give what a built-in function or an encoder's objective does, and its settings.

    A function is read from its source, since the losses' module would import torch.
    """
    if inspect.isclass(target) and issubclass(target, BaseModel):
        return _about(target), list(keys_of(target).values())
    place = target if isinstance(target, str) else f"{target.__module__}:{target.__name__}"
    module, name = place.split(":")
    source = PACKAGE.parent / f"{module.replace('.', '/')}.py"
    body = ast.parse(source.read_text("utf-8")).body
    definition: Any = next(node for node in body if getattr(node, "name", "") == name)
    about, *parts = re.split(r"\n\n`(\w+)`: ", ast.get_docstring(definition) or "")
    texts = dict(zip(parts[::2], parts[1::2], strict=True))
    fields = dict.fromkeys(texts, FieldInfo(default=None))
    signature = next(node for node in ast.walk(definition) if isinstance(node, ast.arguments))
    for argument, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        value = ast.literal_eval(default) if isinstance(default, ast.Constant | ast.Tuple) else None
        fields[argument.arg] = FieldInfo(default=value) if default else FieldInfo()
    return about, [_key(name, field, texts.get(name, "")) for name, field in fields.items()]


def _sections_of_functions() -> Iterator[Section]:
    own = keys_of(OwnFunction)
    example = "transforms:\n  no_questions: {file: ideas.py}"
    yield Section("Functions of your own", 2, _about(OwnFunction), example, list(own.values()))
    built_in: dict[str, Mapping[str, Any]] = {
        "objectives": {"l2t": Mixture, **OBJECTIVES, **ENCODER_OBJECTIVES},
        "transforms": TRANSFORMS,
        **{kind.key: kind.built_in for kind in [LOSSES, *declared(FunctionKind)]},
    }
    for parent, functions in built_in.items():
        about = f"These are the built-in functions that take settings under `{parent}`."
        yield Section(f"Settings under {parent}", 2, about, "", [])
        for name, target in functions.items():
            about, keys = _settings_of(target)
            # An entry of `evaluate` may have any name, and so must say which function it is.
            naming = [own["function"]._replace(example=name)] * (parent == "evaluate")
            example = _on_several_lines(f"{parent}: {{{name}: {_example_of(naming + keys)}}}", 3)
            if keys:
                yield Section(f"{parent}.{name}", 3, about, example, keys)


def sections() -> list[Section]:
    study, site = whole_schema(), pkgutil.resolve_name(_SITE)
    keys = _in_order(study, [*yaml.safe_load(_STUDY), *study.model_fields])
    of_site = list(keys_of(site).values())
    site_example = _on_several_lines(_example_of(of_site[:4]), 1)
    return [
        Section("The study", 2, _about(study), _STUDY, keys, Setup),
        *_sections_under(keys, "", {Setup}),
        *_sections_of_functions(),
        Section("site.yaml", 2, _about(site), f"# In site.yaml\n{site_example}", of_site),
    ]


def _link(text: str, title: str) -> str:
    return f"[{text}](#{re.sub(r'[.,]', '', title.lower()).replace(' ', '-')})"


def _entry(key: Key, titles: dict[Schema | None, str]) -> str:
    facts = ["*Required.*"] * key.field.is_required()
    if len(choices := _choices(key.field)) > 1:
        facts.append(f"*Choices:* {', '.join(f'`{choice}`' for choice in choices)}.")
    if key.is_of_recipe:
        facts.append("*Default:* by [the recipe](models.md#the-recipe).")
    elif default := _default(key.field):
        facts.append(f"*Default:* `{default}`.")
    if links := [_link(titles[one], titles[one]) for one in nested_models(key) if one in titles]:
        facts.append(f"*Keys:* {' or '.join(links)}.")
    facts.append(f"*Example:* `{key.name}: {key.example}`")
    return f"- **`{key.name}`**<br>\n  {key.meaning}<br>\n  {' '.join(facts)}"


def markdown() -> str:
    found = sections()
    titles = {section.schema: section.title for section in found}
    parts = [_OPENING.rstrip()]
    for section in found:
        parts.append(f"{'#' * section.level} {section.title}")
        parts += [f"```yaml\n{section.example}\n```"] * bool(section.example)
        parts += [section.about, *(_entry(key, titles) for key in section.keys)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _hints(key: Key) -> dict[str, Any]:
    """Give what an editor shows for a key, and the values that it offers."""
    example = [yaml.safe_load(key.example)] * bool(key.example)
    others = [choice for choice in _choices(key.field) if choice not in example]
    without_links = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", key.meaning)
    return {"description": without_links, "examples": example + others}


def json_schema() -> dict[str, Any]:
    """The schema checks keys but not values, since values have short forms such as `5M`."""
    definitions: dict[str, Any] = {}

    def reference(model: Schema) -> dict[str, Any]:
        if model.__name__ not in definitions:
            keys: dict[str, Any] = {}
            is_open = model.model_config.get("extra") == "allow"
            definitions[model.__name__] = {"properties": keys, "additionalProperties": is_open}
            if needed := getattr(model, "needs_one_of", ()):
                definitions[model.__name__]["anyOf"] = [{"required": [key]} for key in needed]
            for name, key in keys_of(model).items():
                keys[name] = _hints(key)
                if forms := list(map(reference, nested_models(key))):
                    own = {"anyOf" if forms[1:] else "allOf": forms, "items": forms[0]}
                    keys[name] |= {"additionalProperties": own} if _is_mapping(key) else own
        return {"$ref": f"#/definitions/{model.__name__}"}

    draft, study = "http://json-schema.org/draft-07/schema#", reference(whole_schema())
    return {"$schema": draft, "allOf": [study], "required": ["study"], "definitions": definitions}
