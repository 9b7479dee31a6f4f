"""What a study said that it would test, as it stood before there were results to look at.

Choosing endpoints after a look raises the rate of false winners, so the report says when that has
happened. Seeds that are added are tested at later looks, which keep that rate. A study whose
training has all been changed is a new experiment, and starts anew.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from l2tlab.core.job import fingerprint
from l2tlab.core.store import Store, read_versioned, write_versioned
from l2tlab.core.values import Settings, listed
from l2tlab.statistics.questions import FIRST_LOOK, Statistics, later_looks, looks_of, viewed
from l2tlab.study.plan import PLAN_FILE, Plan
from l2tlab.study.questions import questions_of

DECLARATION_FILE = "declared.json"
_PREDICTIONS = "list of predictions"


class Declaration(Settings):
    declared: dict[str, list[Any]]  # the endpoints, and all else that fixes what is tested
    seeds: dict[str, list[int]]  # by arm
    first: dict[str, list[int]] = {}  # the seeds that `only` let an arm begin with
    auto: list[str] = []  # the arms with `seeds: auto`
    counted: dict[str, bool]  # whether each arm or contrast decides or is a control
    waiting: list[str] = []  # the arms that were in the study file, and that `only` left out
    added: list[str] = []  # the arms that came to count after there were results
    training: list[str]  # a digest of each recipe
    has_results: bool = False
    is_late: bool = False  # whether another study had made results before this was declared

    @property
    def counting(self) -> list[str]:
        return sorted(arm for arm, counts in self.counted.items() if counts)


def record_declaration(plan: Plan, store: Store) -> Declaration:
    """Update the declaration on disk. Call this before the plan replaces the one that last ran."""
    declaration = _declaration(plan, store)
    write_versioned(plan.folder / DECLARATION_FILE, declaration.model_dump())
    return declaration


def _declaration(plan: Plan, store: Store) -> Declaration:
    path, previous = plan.folder / DECLARATION_FILE, plan.previous()
    has_results, now = _has_results(plan, store), _as_planned(plan)
    if path.exists():
        before = Declaration(**read_versioned(path))
    elif previous:
        before = _as_planned(previous)
    else:
        return now.model_copy(update={"is_late": has_results and "endpoints" in plan.statistics})
    had_results = before.has_results or (previous and _has_results(previous, store))
    if not (has_results or (had_results and set(before.training) & set(now.training))):
        return now
    # What is new, such as a further arm's seeds, is declared from now on. One seed tested nothing.
    tested = {arm: seeds for arm, seeds in before.seeds.items() if len(seeds) > 1}
    first = {arm: seeds for arm, seeds in now.first.items() if arm not in tested}
    first |= {arm: seeds for arm, seeds in before.first.items() if len(seeds) > 1}
    return Declaration(
        declared=now.declared | {_PREDICTIONS: []} | before.declared,
        seeds=now.seeds | tested,
        first=first,
        auto=sorted({*now.auto} - {*tested} | {*before.auto}),
        counted=before.counted,
        waiting=before.waiting,
        added=sorted({*before.added, *now.counting} - {*before.counting}),
        training=now.training,
        has_results=True,
        is_late=before.is_late,
    )


def add_looks(plan: Plan, store: Store) -> None:
    """Set each arm's looks, which follow from the seeds that it first declared."""
    has_run = (plan.folder / DECLARATION_FILE).exists() or (plan.folder / PLAN_FILE).exists()
    declaration = _declaration(plan, store) if has_run else _as_planned(plan)
    for arm, seeds in plan.seeds.items():
        declared, is_auto = declaration.seeds[arm], arm in declaration.auto
        if not set(declared) <= set(seeds):  # no rule can allow for that, so the report tells of it
            declared, is_auto = seeds, plan.is_auto
        first = declaration.first.get(arm, [])
        first = first if set(first) <= set(seeds) else []
        in_order = sorted(seeds, key=lambda seed: (seed not in first, seed not in declared))
        if len(declared) > 1:
            plan.looks[arm] = list(looks_of(in_order, len(declared), is_auto, len(first)))


def _uncounted_seeds(plan: Plan, declaration: Declaration) -> Iterator[str]:
    groups: dict[tuple[int, int], list[str]] = {}  # by the seeds at their last look and their next
    for arm, looks in plan.looks.items():
        counts, runs = [len(seeds) for seeds, _ in looks], len(plan.runs_by_arm[arm])
        reached = max((count for count in counts if count <= runs), default=0)
        if reached < runs or reached == counts[-1] < len(plan.seeds[arm]):
            ahead = (n for n in [*counts, *later_looks(len(declaration.seeds[arm]))] if n > reached)
            groups.setdefault((reached, next(ahead, 0)), []).append(arm)
    for (reached, following), arms in groups.items():
        text = f"The tests of {listed(arms)} use {reached} seeds, since seeds count only at a look."
        yield f"{text} The next needs {following}." if following else f"{text} That was the last."


def changes_after_results(plan: Plan, declaration: Declaration) -> list[str]:
    """Sentences for the report on what the study changed after results existed."""
    changes = [
        f"{change} If those results guided the change, a false winner is likelier than 5%."
        for change in _changes(declaration, _as_planned(plan), plan.controls)
    ]
    changes += _uncounted_seeds(plan, declaration)
    if declaration.is_late:
        changes.append(
            "Some of these results existed before the endpoints were declared, since another study "
            "had made them. If they guided the choice, confirm it with new seeds."
        )
    return changes


def _changes(before: Declaration, now: Declaration, controls: Collection[str]) -> Iterator[str]:
    def changed(what: str, old: Sequence[Any], new: Sequence[Any]) -> str:
        return f"The {what} changed after results existed, from {_listed(old)} to {_listed(new)}."

    reseeded: dict[tuple[tuple[int, ...], ...], list[str]] = {}
    for arm, seeds in now.seeds.items():
        old_seeds = before.seeds.get(arm, seeds)
        # With `seeds: auto`, an arm that is no longer asked about goes back to its first wave.
        is_first_wave = arm in before.auto and arm in now.auto and len(seeds) == FIRST_LOOK
        if not (set(old_seeds) <= set(seeds) or is_first_wave):
            reseeded.setdefault((tuple(old_seeds), tuple(seeds)), []).append(arm)
    for both, arms in reseeded.items():
        whose = f" of {_listed(arms)}" if len(arms) < len(now.seeds) else ""
        yield changed(f"seeds{whose} were", *both)
    for what, new in now.declared.items():
        if (old := before.declared.get(what, new)) != new:
            yield changed(f"{what} {'were' if what == 'endpoints' else 'was'}", old, new)
    first, last = set(before.counting), set(now.counting)
    # A further control can name no winner, and an arm that waited its turn was declared in time.
    if first - last or last - first - {*before.waiting, *controls}:
        yield changed("questions and controls were", before.counting, now.counting)
    if withdrawn := [arm for arm in before.added if arm not in last]:
        yield (
            f"The questions or controls {_listed(withdrawn)} were added after results existed, "
            "and were then withdrawn."
        )


def _as_planned(plan: Plan) -> Declaration:
    runs = (plan.jobs[run.model] for run in plan.runs if run.seed is not None)
    recipes = ([job.stored_settings | {"seed": 0}, job.inputs.get("tokenizer")] for job in runs)
    questions = questions_of(plan)
    margins = {endpoint.margin or questions.margin for endpoint in questions.endpoints}
    declared: dict[str, list[Any]] = {
        "endpoints": sorted(map(str, questions.endpoints)),
        "margin": sorted(filter(None, margins)),
        "estimate of variance": [questions.variance],
        _PREDICTIONS: sorted(
            " ".join(filter(None, [one.question, one.expect, one.endpoint]))
            for one in Statistics(**plan.statistics).predictions
        ),
    }
    for name in sorted({viewed(e.evaluation) for e in questions.endpoints} & plan.scores.keys()):
        for key, value in plan.scores[name].definition.items():
            values = value if isinstance(value, list) else [value]
            declared[f"key `{key}` of {name}"] = [] if value is None else values
        if content := plan.scores[name].content:
            declared[f"checksum of the items or code of {name}"] = [content[:8]]
    for contrast in plan.declared_contrasts:
        declared.setdefault(f"contrast `{contrast.name}`", []).append(contrast.formula)
    counted = {
        arm: questions.asks_about(arm) or arm in plan.controls for arm in questions.baselines
    }
    started = {arm: plan.seeds_planned(arm) for arm in plan.runs_by_arm}
    return Declaration(
        declared=declared,
        seeds={arm: sorted(plan.seeds.get(arm) or seeds) for arm, seeds in started.items()},
        first={
            arm: started[arm]
            for arm, seeds in plan.seeds.items()
            if len(started[arm]) < len(seeds[:FIRST_LOOK] if plan.is_auto else seeds)
        },
        auto=sorted(plan.seeds) if plan.is_auto else [],
        counted=counted | dict.fromkeys(questions.asked, True),
        waiting=sorted(
            plan.arms.keys() - plan.runs_by_arm.keys() | {*questions.left_out} - {*counted}
        ),
        training=sorted(set(map(fingerprint, recipes))),
    )


def _has_results(plan: Plan, store: Store) -> bool:
    trained = (run for run in plan.all_runs if run.seed is not None)
    return any(store.is_finished(id) for run in trained for id in run.evaluations.values())


def _listed(values: Sequence[Any]) -> str:
    return f"[{listed([*map(str, values)], most=8)}]" if values else "none"
