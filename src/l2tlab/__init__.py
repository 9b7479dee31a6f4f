"""Experiments on pre-training objectives, from one study file to a report.

study = l2tlab.run("study.yaml")       # or l2tlab.load("results/NAME")
study.comparisons, study.items("zorro"), study.model("raw", seed=0)
"""

TYPE_CHECKING = False  # each job starts by importing this file, which therefore imports nothing
if TYPE_CHECKING:
    from typing import Any

# Each is imported at its first use, since pandas takes a second and torch several.
_PUBLIC = {
    "__version__": "l2tlab.project:VERSION",
    "run": "l2tlab.interface:run",
    "load": "l2tlab.interface:load",
    "compare": "l2tlab.statistics.any_table:compare_table",
    "word_surprisal": "l2tlab.models.surprisal:word_surprisal",
    "word_surprisals": "l2tlab.models.surprisal:word_surprisals",
    "UserError": "l2tlab.core.errors:UserError",
}


def __getattr__(name: str) -> "Any":
    import pkgutil

    if name not in _PUBLIC:
        raise AttributeError(f"module 'l2tlab' has no attribute '{name}'")
    return pkgutil.resolve_name(_PUBLIC[name])


def __dir__() -> list[str]:
    return list(_PUBLIC)
