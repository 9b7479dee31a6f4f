"""Brings what an earlier release stored to today's format."""

from typing import Any


def upgraded_plan(plan: dict[str, Any]) -> dict[str, Any]:
    """Write into a plan of format 3 or earlier the settings that it took for granted."""
    if "looks" in plan:
        return plan
    for arm in plan["arms"].values():
        if arm.get("train"):
            arm["train"] = {"packing": "run_on"} | arm["train"]
            arm["train"] |= {"count_padding": True, "drop_short_text": True}
        if arm.get("scenario") == "disjoint":
            arm["scenario"] = "halves"
        for corpus in filter(None, [arm.get("corpus"), *arm.get("corpora", {}).values()]):
            corpus |= {"deduplicate": True, "utterances": False, "first_rows": True}
    return plan
