"""The study's keys as a page of the manual, and as a JSON Schema for editors."""

import ast
import inspect
import itertools
import json
import re
import textwrap
import typing
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from l2tlab.core.values import abbreviate
from l2tlab.study.schema import Arm, Setup, whole_schema

Schema = type[BaseModel]
_OPENING = """# The study file

<!-- Made from the schema by `make docs`. Edit the keys' docstrings, and not this page. -->

A study is one YAML file. An unknown key is an error. Paths are relative to the working directory.
Counts can be written `1.5M`, `20k` or `2e4`; sizes `25MB` or `1GiB`; shares `0.15` or `15%`. One
value can stand for a list of one.

`l2tlab schema > study.schema.json` gives an editor these keys. A study names that file in its first
line, as the one from `l2tlab init` does: `# yaml-language-server: $schema=study.schema.json`.
"""


def meanings(model: Schema) -> dict[str, str]:
    """The docstring under each key. Pydantic could read them, but would slow every start."""
    found = {name: one.description for name, one in model.model_fields.items() if one.description}
    for parent in (p for p in reversed(model.__mro__) if p.__module__.startswith("l2tlab")):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(parent))).body
        for node, after in itertools.pairwise(typing.cast(ast.ClassDef, definition).body):
            if isinstance(node, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[ast.unparse(node.target)] = ast.literal_eval(after.value)
    return found


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _types_in(argument)


def _nested_models(name: str, field: FieldInfo) -> list[Schema]:
    if name in ("arms", "arm") and Any in _types_in(field.annotation):
        return [Arm]  # checked later, once the study's own keys are filled in
    if name == "ladder":
        return [Setup]
    classes = filter(inspect.isclass, _types_in(field.annotation))
    return [one for one in classes if issubclass(one, BaseModel)]


def _is_mapping(name: str, field: FieldInfo) -> bool:
    return name != "arm" and any(typing.get_origin(t) is dict for t in _types_in(field.annotation))


def _choices(field: FieldInfo) -> list[str]:
    literals = (part for part in _types_in(field.annotation) if typing.get_origin(part) is Literal)
    return [choice for literal in literals for choice in typing.get_args(literal)]


def _default(field: FieldInfo) -> str:
    value = field.default
    if field.is_required():
        return "required"
    if type(value) is int and value >= 10_000:
        return f"`{abbreviate(value).replace('B', 'G')}`"
    items = value if isinstance(value, list | tuple) else [value]
    is_plain = value not in ("", []) and all(isinstance(item, str | float | int) for item in items)
    return f"`{json.dumps(value).strip(chr(34))}`" if is_plain else ""


def markdown() -> str:
    sections = [_OPENING]
    titles: dict[Schema, str] = dict.fromkeys([whole_schema(), Setup], "The study")
    waiting: list[tuple[Schema, str]] = [(whole_schema(), "")]
    for model, path in waiting:
        rows, known = ["| Key | Default | Meaning |", "|---|---|---|"], meanings(model)
        fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
        for name, field in fields:
            if model is Arm and name in Setup.model_fields:
                continue
            key, meaning = f"`{name}`", known.get(name, "See [Objectives](objectives.md).")
            for number, inner in enumerate(_nested_models(name, field)):
                if inner not in titles:
                    title = path + name + ".NAME" * _is_mapping(name, field)
                    titles[inner] = title + f", as {inner.model_config.get('title')}" * bool(number)
                    waiting.append((inner, f"{title}."))
                link = "#" + re.sub(r"[.,]", "", titles[inner].lower()).replace(" ", "-")
                if number:
                    meaning += f" An entry can also be [{inner.model_config['title']}]({link})."
                else:
                    key = f"[{key}]({link})"
            if len(choices := _choices(field)) > 1:
                meaning = f"{', '.join(f'`{choice}`' for choice in choices)}. {meaning}"
            rows.append(f"| {key} | {_default(field)} | {meaning} |")
        about = [inspect.cleandoc(model.__doc__), ""] if model.__doc__ else []
        sections.append("\n".join([f"## {titles[model]}", "", *about, *rows, ""]))
    return "\n".join(sections)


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
            known = meanings(model)
            for name, field in model.model_fields.items():
                keys[name] = {"description": known.get(name, ""), "examples": _choices(field)}
                if forms := list(map(reference, _nested_models(name, field))):
                    own = {"anyOf" if forms[1:] else "allOf": forms, "items": forms[0]}
                    keys[name] |= {"additionalProperties": own} if _is_mapping(name, field) else own
        return {"$ref": f"#/definitions/{model.__name__}"}

    draft, study = "http://json-schema.org/draft-07/schema#", reference(whole_schema())
    return {"$schema": draft, "allOf": [study], "required": ["study"], "definitions": definitions}
