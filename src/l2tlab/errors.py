"""Errors that the user can mend, shown as a message with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """The message names the cause and, where there is one, the fix."""


def unknown(kind: str, name: object, options: Iterable[str]) -> str:
    """Say that `name` is not among `options`, and suggest the nearest."""
    options = sorted(options)
    nearest = difflib.get_close_matches(str(name).lower(), options, n=1)
    if nearest:
        return f"unknown {kind} '{name}'. Did you mean '{nearest[0]}'?"
    return f"unknown {kind} '{name}'. Choose from: {', '.join(options) or '(there are none)'}."
