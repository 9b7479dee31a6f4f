"""The last lines of a study that has failed: each cause once, and what to do about it."""

import re

from l2tlab.core.store import Store
from l2tlab.core.values import counted
from l2tlab.study.plan import Plan

_MOST_CAUSES = 3
_ADVICE = {
    "out of memory": "Lower `resources.micro_batch`, or set `resources.activation_checkpointing`.",
    "killed, or never started": "The usual cause is too little memory. On a cluster, Slurm's own "
    "logs are in .snakemake/slurm_logs.",
    "Slurm refused": "The partition, the account and what a job asks for are set in site.yaml.",
}


def explain(stopped: dict[str, str], plan: Plan, store: Store) -> str:
    """`stopped` gives the reason for each job that was given up."""
    alike: dict[str, list[str]] = {}
    for id, reason in stopped.items():
        alike.setdefault(re.sub(r"\d+", "", reason), []).append(id)  # whatever the step or the seed
    lines = []
    for first, *others in list(alike.values())[:_MOST_CAUSES]:
        reason, same = stopped[first], f" (and {counted(len(others), 'more job')})" * bool(others)
        lines.append(f"Error: {plan.role_of[first]}{same}: {reason}")
        lines += [f"  {advice}" for sign, advice in _ADVICE.items() if sign in reason]
        if (log := store.log_file(first)).exists():
            lines.append(f"  Its log is {log}")
    if len(alike) > _MOST_CAUSES:
        lines.append(
            f"`l2tlab status {plan.folder}` lists {len(alike) - _MOST_CAUSES} more causes."
        )
    lines.append("Once that is mended, run the same command again. Finished work is kept.")
    return "\n".join(lines)
