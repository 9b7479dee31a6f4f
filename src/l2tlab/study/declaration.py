"""What a study said that it would test, as it stood before there were results to look at.

Choosing endpoints after a look raises the rate of false winners, so the report says when that has
happened. Seeds that are added are tested at later looks, which keep that rate. A study whose
training has all been changed is a new experiment, and starts anew.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from l2tlab.core.job import fingerprint
from l2tlab.core.store import Store, read_versioned, write_versioned
from l2tlab.core.values import listed
from l2tlab.statistics.looks import FIRST_LOOK, later_looks, looks_of
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import PLAN_FILE, Plan
from l2tlab.study.questions import questions_of

DECLARATION_FILE = "declared.json"


def record_declaration(plan: Plan, store: Store) -> dict[str, Any]:
    """Update the declaration on disk. Call this before the plan replaces the one that last ran."""
    write_versioned(plan.folder / DECLARATION_FILE, record := _declaration(plan, store))
    return record


def _declaration(plan: Plan, store: Store) -> dict[str, Any]:
    path, previous = plan.folder / DECLARATION_FILE, plan.previous()
    record = read_versioned(path) if path.exists() else _record(previous) if previous else None
    has_results, now = _has_results(plan, store), _record(plan)
    if record is None:
        now["is_late"] = has_results and "endpoints" in plan.statistics
    else:
        had_results = record["has_results"] or (previous and _has_results(previous, store))
        if has_results or (had_results and set(record["training"]) & set(now["training"])):
            # What is new, such as a further arm, is declared from now on. One seed tested nothing.
            tested = {arm: seeds for arm, seeds in record["seeds"].items() if len(seeds) > 1}
            kept = {arm: own for arm, own in record.get("first", {}).items() if len(own) > 1}
            now["first"] = {
                arm: own for arm, own in now["first"].items() if arm not in tested
            } | kept
            now["auto"] = sorted({*now["auto"]} - {*tested} | {*record.get("auto", [])})
            now |= {key: now[key] | record[key] for key in ("declared", "counted")}
            now |= {
                "seeds": now["seeds"] | tested,
                "is_late": record["is_late"],
                "has_results": True,
            }
    return now


def add_looks(plan: Plan, store: Store) -> None:
    """Give each arm the looks that follow from the seeds which it first declared."""
    has_run = (plan.folder / DECLARATION_FILE).exists() or (plan.folder / PLAN_FILE).exists()
    record = _declaration(plan, store) if has_run else _record(plan)
    for arm, seeds in plan.seeds.items():
        declared, is_auto = record["seeds"][arm], arm in record["auto"]
        if not set(declared) <= set(seeds):  # no rule can allow for that, so the report tells of it
            declared, is_auto = seeds, plan.is_auto
        first = record.get("first", {}).get(arm, [])
        first = first if set(first) <= set(seeds) else []
        in_order = sorted(seeds, key=lambda seed: (seed not in first, seed not in declared))
        if len(declared) > 1:
            plan.looks[arm] = list(looks_of(in_order, len(declared), is_auto, len(first)))


def _uncounted_seeds(plan: Plan, record: dict[str, Any]) -> Iterator[str]:
    arms: dict[tuple[int, int], list[str]] = {}  # by the seeds at their last look and their next
    for arm, looks in plan.looks.items():
        counts, runs = [len(seeds) for seeds, _ in looks], len(plan.runs_by_arm[arm])
        reached = max((count for count in counts if count <= runs), default=0)
        if reached < runs or reached == counts[-1] < len(plan.seeds[arm]):
            ahead = (n for n in [*counts, *later_looks(len(record["seeds"][arm]))] if n > reached)
            arms.setdefault((reached, next(ahead, 0)), []).append(arm)
    for (reached, following), own in arms.items():
        text = f"The tests of {listed(own)} use {reached} seeds, since seeds count only at a look."
        yield f"{text} The next needs {following}." if following else f"{text} That was the last."


def changes_after_results(plan: Plan, record: dict[str, Any]) -> list[str]:
    """Sentences for the report on what the study changed after results existed."""
    changes = [
        f"{change} If those results guided the change, a false winner is likelier than 5%."
        for change in _changes(record, _record(plan))
    ]
    changes += _uncounted_seeds(plan, record)
    if record["is_late"]:
        changes.append(
            "Some of these results existed before the endpoints were declared, since another study "
            "had made them. If they guided the choice, confirm it with new seeds."
        )
    return changes


def _changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    def changed(what: str, old: Sequence[Any], new: Sequence[Any]) -> str:
        return f"The {what} changed after results existed, from {_listed(old)} to {_listed(new)}."

    reseeded: dict[tuple[tuple[int, ...], ...], list[str]] = {}
    for arm, seeds in now["seeds"].items():
        old = before["seeds"].get(arm, seeds)
        # With `seeds: auto`, an arm that is no longer asked about goes back to its first wave.
        if not (
            set(old) <= set(seeds)
            or (arm in before.get("auto", []) and arm in now["auto"] and len(seeds) == FIRST_LOOK)
        ):
            reseeded.setdefault((tuple(old), tuple(seeds)), []).append(arm)
    for seeds, arms in reseeded.items():
        whose = f" of {_listed(arms)}" * (len(arms) < len(now["seeds"]))
        yield changed(f"seeds{whose} were", *seeds)
    for what, new in now["declared"].items():
        if (old := before["declared"].get(what, new)) != new:
            yield changed(f"{what} {'were' if what == 'endpoints' else 'was'}", old, new)
    counted = ([arm for arm, does in one["counted"].items() if does] for one in (before, now))
    old, new = map(sorted, counted)
    if old != new:
        yield changed("arms that decide or are controls were", old, new)


def _record(plan: Plan) -> dict[str, Any]:
    runs = (plan.jobs[run.model] for run in plan.runs if run.seed is not None)
    recipes = ([job.stored_settings | {"seed": 0}, job.inputs.get("tokenizer")] for job in runs)
    questions = questions_of(plan)
    margins = {endpoint.margin or questions.margin for endpoint in questions.endpoints}
    declared: dict[str, list[Any]] = {
        "endpoints": sorted(map(str, questions.endpoints)),
        "margin": sorted(filter(None, margins)),
        "estimate of variance": [questions.variance],
    }
    for name in sorted({viewed(e.evaluation) for e in questions.endpoints} & plan.scores.keys()):
        for key, value in plan.scores[name].definition.items():
            values = value if isinstance(value, list) else [value] * (value is not None)
            declared[f"key `{key}` of {name}"] = values
        if content := plan.scores[name].content:
            declared[f"checksum of the items or code of {name}"] = [content[:8]]
    return {
        "declared": declared,
        "seeds": {
            arm: sorted(plan.seeds.get(arm) or (run.seed for run in own if run.seed is not None))
            for arm, own in plan.runs_by_arm.items()
        },
        # The seeds that `only` lets an arm begin with, which make an early look.
        "first": {
            arm: [run.seed for run in plan.runs_by_arm[arm]]
            for arm, seeds in plan.seeds.items()
            if len(plan.runs_by_arm[arm])
            < min(len(seeds), FIRST_LOOK if plan.is_auto else len(seeds))
        },
        "auto": sorted(plan.seeds) if plan.is_auto else [],
        "counted": {
            arm: questions.asks_about(arm) or arm in plan.controls for arm in questions.baselines
        },
        "training": sorted(set(map(fingerprint, recipes))),
        "has_results": False,
        "is_late": False,
    }


def _has_results(plan: Plan, store: Store) -> bool:
    trained = (run for run in plan.all_runs if run.seed is not None)
    return any(store.is_finished(id) for run in trained for id in run.evaluations.values())


def _listed(values: Sequence[Any]) -> str:
    return f"[{listed([*map(str, values)], most=8)}]" if values else "none"
