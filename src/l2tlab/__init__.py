"""Experiments on pre-training objectives, from one study file to a report."""

from typing import Any

from l2tlab.project import VERSION

__version__ = VERSION


def __getattr__(name: str) -> Any:
    """`l2tlab.compare` is imported at its first use, since pandas and scipy take a second."""
    if name == "compare":
        from l2tlab.statistics.any_table import compare_table

        return compare_table
    raise AttributeError(f"module 'l2tlab' has no attribute '{name}'")
