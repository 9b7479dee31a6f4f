"""Prints docs/reference/commands.md from the command line's own help, for `make docs`.

Typer's own generator cuts the summaries short and writes apostrophes as HTML.
"""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

import typer

from l2tlab.cli import app

_OPENING = """# Commands

<!-- Made from the commands' help by `make docs`. Edit that help, and not this page. -->

`l2tlab COMMAND --help` prints a command's part of this page, and `l2tlab --version` prints the
version."""


def _prose(text: str | None) -> str:
    """Put a placeholder such as <study> in code type, since a browser would hide it."""
    pattern = r"`[^`]*`|([\w/]*<\w+>)"
    return re.sub(pattern, lambda m: f"`{m[1]}`" if m[1] else m[0], " ".join((text or "").split()))


def _row(parameter: Any) -> str:
    is_argument, about = parameter.param_type_name == "argument", [_prose(parameter.help)]
    takes_value = not (is_argument or parameter.is_flag)
    name = parameter.name.upper() if is_argument else ", ".join(parameter.opts)
    if opposite := ", ".join(parameter.secondary_opts):
        about.append(f"The default is `{name if parameter.default else opposite}`.")
        name += f", {opposite}"
    if isinstance(parameter.default, Enum):
        choices = type(parameter.default)
        about.append(f"The choices are {', '.join(f'`{choice}`' for choice in choices)}.")
    if takes_value and parameter.required:
        about.append("It is required.")
    elif takes_value and parameter.default not in (None, ""):
        about.append(f"The default is `{parameter.default}`.")
    if takes_value and parameter.multiple:
        about.append("It can be given several times.")
    return f"| `{name}{' VALUE' * takes_value}` | {' '.join(filter(None, about))} |"


def _usage(command: Any) -> Iterator[str]:
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            name = parameter.name.upper() + "..." * (parameter.nargs == -1)
            yield name if parameter.required else f"[{name}]"
    if command.context_settings or any(p.param_type_name == "option" for p in command.params):
        yield "[OPTIONS]"


def page() -> str:
    group: Any = typer.main.get_command(app)
    summary, sections = ["| Command | What it does |", "|---|---|"], []
    for name, command in group.commands.items():
        about = [_prose(paragraph) for paragraph in command.help.split("\n\n")]
        summary.append(f"| [`{name}`](#l2tlab-{name}) | {about[0]} |")
        usage = " ".join(["l2tlab", name, *_usage(command)])
        rows = ["| Argument or option | Meaning |", "|---|---|", *map(_row, command.params)]
        sections += [f"## l2tlab {name}", f"```text\n{usage}\n```", *about]
        sections += ["\n".join(rows)] * bool(command.params)
    return "\n\n".join([_OPENING, "\n".join(summary), *sections]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
