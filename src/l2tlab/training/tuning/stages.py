"""Declares the jobs of a sweep: its validation text, its trials, and the choice among them."""

from dataclasses import replace

from l2tlab.core.job import Stage
from l2tlab.core.values import Settings
from l2tlab.training.stages import RUN

VALIDATION = "validation"  # a trial's input of this role holds the text that it is scored on


class ValidationSettings(Settings):
    max_bytes: int


class ChoiceSettings(Settings):
    points: list[dict[str, float]]  # the settings of each of its trials


TEST_TEXT = Stage("test_text", "shard", Settings, f"{__package__}.texts:make_test_text")
VALIDATION_TEXT = Stage(
    "validation_text", "shard", ValidationSettings, f"{__package__}.texts:make_validation_text"
)
TRIAL = replace(RUN, name="trial", function=f"{__package__}.sweep:run_trial")
CHOICE = Stage("choice", "evaluate", ChoiceSettings, f"{__package__}.sweep:choose")


def at_an_edge(points: list[dict[str, float]], chosen: dict[str, float]) -> dict[str, str]:
    """Give the settings whose best value was the "lowest" or "highest" that was tried."""
    edges = {}
    for key, best in chosen.items():
        tried = [point[key] for point in points]
        if best == max(tried) or best == min(tried) > 0:  # nothing lies below 0
            edges[key] = "highest" if best == max(tried) else "lowest"
    return edges
