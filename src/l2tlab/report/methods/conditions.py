"""What the methods say of each arm."""

from typing import Any

from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.core.values import listed
from l2tlab.statistics.questions import SCRAMBLED, TWIN
from l2tlab.study.plan import Plan
from l2tlab.training.losses.schema import CROSS_ENTROPY
from l2tlab.training.mix import as_raw, corpus_of, objective_of
from l2tlab.training.repetition import read_in_other_streams
from l2tlab.training.stages import streams_of

_CONTROLS = {
    SCRAMBLED: "is a control in which the words of each document are shuffled, and must do worse",
    TWIN: "is a control that repeats its baseline under other seeds, and must not differ",
}


def condition(arm: str, runs: list[Job], plan: Plan, store: Store) -> str:
    """Complete the sentence "The arm X …", given its finished training jobs."""
    keys = plan.arms[arm]
    origin = keys["start_from"] or keys["model"]["pretrained"]
    if arm in plan.controls:
        return _CONTROLS[plan.controls[arm]]
    if keys["weights"] == "shuffled":
        return f"is the model `{origin}` with the entries of each tensor shuffled"
    if keys["weights"]:
        return f"is not trained, and has `{keys['weights']}` weights"
    if not (keys["mix"] or keys["curriculum"]):
        return f"is the existing model `{origin}`"
    if not runs:
        return "has not been trained yet"

    def mix(shares: dict[str, float]) -> str:
        used, total = (
            {name: share for name, share in shares.items() if share},
            sum(shares.values()),
        )
        each = [f"{100 * share / total:.3g}% `{name}`" for name, share in used.items()]
        return " and ".join(each) if each[1:] else f"`{min(used)}` alone"

    phases = (f"{mix(p['mix'])} at {p['at']:.0%} of the run" for p in keys["curriculum"] or [])
    text = f"continues from `{origin}`, and " * bool(origin) + "trains on "
    text += "; then ".join(phases) or mix(keys["mix"])
    if keys["curriculum"]:
        text += f" (with {keys['transition'].replace('steps', 'abrupt')} transitions)"
    return text + _reading(arm, runs[0], plan, store)


def _reading(arm: str, run: Job, plan: Plan, store: Store) -> str:
    """Say how a run read its text, leaving out the arm's settings that it had no use for."""
    keys, streams, text = plan.arms[arm], store.summary(run.id)["streams"], ""
    if len(streams) > 1:
        text += f", in shares of {keys['mix_unit']}"
    if any(as_raw(key) in streams.keys() - {key} for key in streams):
        apart = "the same" if keys["scenario"] == "shared" else "disjoint"
        text += f", where raw text and tasks read {apart} documents of a corpus"
    earlier = read_in_other_streams(run, store)
    passes = max(one["passes"] + earlier[key].passes for key, one in streams.items())
    text += f". It makes {'at most ' * (len(streams) > 1)}{passes:.2g} passes over its text"
    text += ", counting those of the runs that it continues" * bool(keys["start_from"])
    used = {objective_of(run.settings.mix_key(key)) for key in streams}
    for ids in streams_of(run).values():
        used.update(plan.jobs[ids[0]].settings.tasks)
    further = {}
    for name in sorted(set(map(corpus_of, streams))):
        corpus = keys["corpora"][name] if name else keys["corpus"]
        opening = f"Its transforms{f' of `{name}`' * bool(name)} are"
        further[opening] = dict.fromkeys(corpus.get("transforms", []))
    if losses := keys.get("losses"):
        further["Its loss is the weighted sum of"] = {CROSS_ENTROPY: {"weight": 1}} | losses
    further["Its objectives have the settings"] = {
        name: own for name, own in keys["objectives"].items() if own and name in used
    }
    for opening, own in further.items():
        each = [f"`{name}`" + in_brackets(value) for name, value in (own or {}).items()]
        text += f". {opening} {listed(each, most=len(each))}" * bool(each)
    return text


def users_functions(keys: dict[str, Any]) -> list[str]:
    """Name an arm's functions that come from a file, of which l2tlab cannot say what they do."""
    entries = (keys.get(kind, {}).items() for kind in ("objectives", "transforms", "losses"))
    return [name for own in entries for name, options in own if "file" in (options or {})]


def in_brackets(values: Any) -> str:
    if not isinstance(values, dict) or not values:
        return ""
    return f" ({', '.join(f'{key}: {value}' for key, value in values.items())})"
