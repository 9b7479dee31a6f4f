"""Controls: arms whose results are known beforehand, and which therefore test the study itself."""

from collections.abc import Collection

from l2tlab.core.errors import UserError
from l2tlab.statistics.questions import TWIN
from l2tlab.study.schema import Arm

_TWIN_OFFSET = 1_000_000  # a twin's seed follows from one seed, so adding another retrains nothing


def twin_seeds(seeds: list[int]) -> list[int]:
    return [(seed + _TWIN_OFFSET) % 2**32 for seed in seeds]


def name_controls(
    kinds: Collection[str], baselines: Collection[str], arms: dict[str, Arm], seeds: list[int]
) -> dict[str, tuple[str, str]]:
    """Each control's kind and baseline, by name. Every trained baseline gets one of each kind."""
    if not kinds:
        return {}
    if not baselines and len(arms) == 1:
        baselines = arms
    trained = [name for name in baselines if arms[name].phases]
    if not trained:
        raise UserError("a control is a copy of the `baseline`, so name one that the study trains")
    if TWIN in kinds and (shared := set(seeds) & set(twin_seeds(seeds))):
        raise UserError(f"the twin would train with the seed {min(shared)}, which is in `seeds`")
    controls = {
        kind + f"-{baseline}" * (len(trained) > 1): (kind, baseline)
        for baseline in trained
        for kind in kinds
    }
    for name in {name.lower() for name in controls} & {name.lower() for name in arms}:
        raise UserError(f"the arm name '{name}' is taken by a control. Rename that arm.")
    return controls
