"""`seeds: auto`: which seeds each arm has, given the results of the waves so far.

Nothing records a wave. Planning makes each decision again from the stored scores, so a study that
was killed goes on where it was.
"""

import pkgutil
from collections.abc import Iterable

from l2tlab.core.job import reachable
from l2tlab.core.store import Store
from l2tlab.study.load import Study
from l2tlab.study.plan import Plan
from l2tlab.study.questions import questions_of

Seeds = dict[str, list[int]]  # by arm
_OPEN_ARMS = "l2tlab.report.waves:arms_to_extend"  # it reads the results, and so lies a layer above


def _with_baselines(arms: Iterable[str], plan: Plan) -> set[str]:
    return reachable(arms, lambda arm: filter(None, [plan.baselines.get(arm)]))


def possible_seeds(study: Study, plan: Plan) -> Seeds:
    """Give all the seeds that each trained arm may come to have. Only a question gets more."""
    seeds: Seeds = {}
    for arm, runs in plan.runs_by_arm.items():
        if own := [run.seed for run in runs if run.seed is not None]:
            seeds[arm] = own if arm in plan.controls else study.file.first_seeds
    if plan.is_auto:
        questions = questions_of(plan)
        asked = _with_baselines(filter(questions.asks_about, questions.baselines), plan)
        seeds |= dict.fromkeys(seeds.keys() & asked, study.file.all_seeds)
    return seeds


def next_wave(study: Study, plan: Plan, store: Store) -> Seeds | None:
    """Give the arms' seeds in the next wave, or None if this one is unfinished or is the last."""
    if not plan.is_auto or study.file.only:
        return None
    waves, looks = dict(study.waves), questions_of(plan).looks
    for arm in sorted(pkgutil.resolve_name(_OPEN_ARMS)(plan, store)):
        ahead = (
            look.seeds for look in looks[arm] if not set(look.seeds) <= set(study.seeds_of(arm))
        )
        added = next(ahead, ())
        for name in _with_baselines([arm], plan):
            waves[name] = sorted({*waves.get(name, study.seeds_of(name)), *added})
    return waves if any(own != study.seeds_of(arm) for arm, own in waves.items()) else None


def last_wave(plan: Plan) -> Seeds:
    """Give the seeds of a study in which every question stays open to the end."""
    return {
        name: plan.seeds[arm]
        for arm in sorted(plan.seeds, key=lambda arm: len(plan.seeds[arm]))
        for name in _with_baselines([arm], plan)
        if arm not in plan.controls
    }
