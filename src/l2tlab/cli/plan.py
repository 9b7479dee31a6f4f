"""`l2tlab plan`: what a study would run and why, and what that would cost."""

import itertools
import json
import math
import shutil
from collections import Counter
from pathlib import Path

import joblib
import pulp
import yaml

from l2tlab.core.driver import visible_gpus
from l2tlab.core.errors import UserError
from l2tlab.core.job import Cost, Job, reachable
from l2tlab.core.store import RESULTS, Store
from l2tlab.core.terminal import print_table
from l2tlab.core.values import abbreviate, abbreviate_bytes, duration, grouped, listed
from l2tlab.data.stages import DOWNLOAD_RATE
from l2tlab.models.schema import measured_size
from l2tlab.statistics.questions import TWIN
from l2tlab.study import cost, preflight
from l2tlab.study.changes import reasons, retraining_notices
from l2tlab.study.graph import plan_at, plan_to_the_cap
from l2tlab.study.load import load_study
from l2tlab.study.plan import Plan, Run
from l2tlab.training.repetition import tokens_needed
from l2tlab.training.schedule import stream_sizes
from l2tlab.training.stages import OWN_MODEL, PretrainingJob, is_counted, tokens_of
from l2tlab.workflow import requests
from l2tlab.workflow.site import load_site

_LISTED = 40
_LARGE_DISK = 10**10  # bytes
_AT_ONCE = 100  # the jobs of one step that the profile for Slurm lets run together


def show_plan(study: Path, budget: float | None, everything: bool) -> None:
    if budget is not None and not math.isfinite(budget):
        raise UserError("--budget is a number of hours")
    plan, store = plan_at(study), Store()
    preflight.check_data(plan, store)
    preflight.check_before_running(plan, store)
    for note in [*retraining_notices(plan, store), *plan.notes]:
        print(f"Note: {note}\n")
    to_run = plan.to_run(store)
    why = reasons(plan, plan.previous(), to_run)
    running = Counter(plan.jobs[id].rule for id in to_run)
    reused = Counter(job.rule for id, job in plan.jobs.items() if store.is_finished(id))
    print(f"{plan.study}: {len(to_run)} job(s) to run, {reused.total()} reused\n")
    rules = dict.fromkeys(job.rule for job in plan.jobs.values())
    print_table(["rule", "to run", "reused"], ([r, running[r], reused[r]] for r in rules))
    if to_run:
        shown = to_run if everything else to_run[:_LISTED]
        print_table(["job", "why"], ([plan.role_of[id], why[id]] for id in shown))
        if len(shown) < len(to_run):
            print(f"... and {len(to_run) - len(shown)} more, which --all lists\n")

    cores = _cores_per_gpu()
    hours, timed_on = cost.device_hours(plan, store, cores)
    _show_recipes(plan)
    _show_own_models(plan)
    _show_arms(plan, store, hours)
    runs = PretrainingJob.among({id: plan.jobs[id] for id in to_run})
    costs = {id: cost.cost_of(plan.jobs[id], plan, store) for id in to_run}
    tokens = sum(costs[run.id].tokens for run in runs)
    _show_steps(plan, costs, hours)
    disk, peak = disk_needed(plan, costs)
    on_gpus = any(job.resources.uses_gpu for job in plan.jobs.values())
    unit = "GPU-hours" if on_gpus and timed_on != {"CPU"} else "CPU-hours"
    basis = "from resources.tflops"
    if timed_on:
        basis = f"as timed on {', '.join(sorted(timed_on))}"
    elif not on_gpus and not any(job.resources.tflops for job in plan.jobs.values()):
        basis = "from this CPU's rate of matrix products"
    of_models, rest = sum(hours[id] for id in to_run), cost.hours_beside_models(store, costs)
    total = of_models + rest if unit == "CPU-hours" else of_models
    print(
        f"To do: {abbreviate(tokens)} tokens of training, about {abbreviate_bytes(disk)} of disk, "
        f"and about {_hours(total)} {unit} ({basis})."
    )
    sharing = max((cost.jobs_on_gpu(run, len(runs), cores) for run in runs), default=1)
    if unit == "GPU-hours" and sharing > 1:
        print(f"Up to {sharing} runs share a GPU, which is taken to have {cores} cores.")
    if plan.is_auto and to_run and study.is_file():
        whole = plan_to_the_cap(load_study(study), plan, store)
        left, its_hours = whole.to_run(store), cost.device_hours(whole, store, cores)[0]
        most = sum(its_hours[id] for id in left)
        if unit == "CPU-hours":
            its_costs = {id: cost.cost_of(whole.jobs[id], whole, store) for id in left}
            most += cost.hours_beside_models(store, its_costs)
        print(
            f"That is the least, with {len(plan.runs)} runs in all. If no question is decided "
            f"early, `seeds: auto` goes on to {len(whole.runs)} runs, for about {_hours(most)} "
            f"{unit}."
        )
    if peak > min(_LARGE_DISK, free := disk_free()):
        only = "only " if free < peak else ""
        print(
            f"While it runs, the study needs up to {abbreviate_bytes(peak)} of disk, and "
            f"{only}{abbreviate_bytes(free)} is free here."
        )
    if runs and unit == "GPU-hours" and not visible_gpus():
        slow = _hours(cost.hours_on_this_cpu(plan, store, costs) + rest)
        print(f"This machine shows no NVIDIA GPU. On a CPU, expect about {slow} core-hours.")
    if any(one.is_guess for one in costs.values()):
        print("Some sizes are guesses until `l2tlab fetch` has downloaded the corpus or model.")
    if budget is not None:
        _show_choice(plan, store, hours, budget)


def _cores_per_gpu() -> int:
    """Those of this machine or, if it has no GPU, those that a job on Slurm gets."""
    gpus = len(visible_gpus())
    return max(1, joblib.cpu_count() // gpus) if gpus else load_site().cpus_per_gpu


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"


def _show_recipes(plan: Plan) -> None:
    arms = sorted(plan.recipes.keys() & plan.runs_by_arm.keys())
    for chosen, alike in grouped((json.dumps(plan.recipes[arm]), arm) for arm in arms).items():
        print(f"For {listed(alike)}, the recipe chose\n  train: {chosen}\n".replace('"', ""))


def _show_own_models(plan: Plan) -> None:
    for arm, runs in plan.runs_by_arm.items():
        if arm not in plan.controls and (own := plan.jobs[runs[0].model].functions.get(OWN_MODEL)):
            size = measured_size(own)
            print(
                f"In its trial, the model of {arm} had {size.parameters:,} parameters, and took "
                f"{abbreviate(size.operations)} operations to train on a token.\n"
            )


def _show_arms(plan: Plan, store: Store, hours: dict[str, float]) -> None:
    rows, warnings = [], []
    for arm, runs in plan.runs_by_arm.items():
        if not (job := plan.trained.get(runs[0].model)):
            rows.append([arm, "", "none", "", ""])
            continue
        sizes, known = cost.expected_stream_sizes(job, plan, store), stream_sizes(job, store)
        needs = tokens_needed(job, sizes, tokens_of(job, plan.jobs, store))
        passes = {name: needed / sizes[name] for name, needed in needs.items()}
        shown = (f"{name} {'' if name in known else '~'}{n:.2f}" for name, n in passes.items())
        left = sum(not store.is_finished(run.model) for run in runs)
        tokens = abbreviate(tokens_of(job, plan.jobs, store))
        if not is_counted(job, store):
            tokens = f"~{tokens}"
        models = [run.model for run in runs[0].curve]
        trained = reachable(models, lambda id: plan.jobs[id].shared_work)
        each = sum(hours[id] for id in trained)
        rows.append([arm, f"{left} of {len(runs)}", tokens, ", ".join(shown), _hours(each)])
        if left and max(passes.values()) > job.max_passes:
            warnings.append(arm)
    print_table(["arm", "runs to do", "tokens each", "passes (~ estimated)", "hours each"], rows)
    if warnings:
        print(f"Likely to need more passes than train.max_passes allows: {', '.join(warnings)}\n")


def _show_choice(plan: Plan, store: Store, hours: dict[str, float], budget: float) -> None:
    runs = choose_runs(plan, store, hours, budget)
    if not runs:
        print(f"\nNo comparison with two seeds fits in {budget:g} hours.")
        return
    needed = plan.missing(store, (id for run in runs for id in run.ids))
    print(
        f"\nWithin {budget:g} hours: {len(runs)} of {len(plan.runs)} runs, for about "
        f"{_hours(sum(hours[id] for id in needed))}. To run these alone, add to the study:\n"
    )
    seeds: dict[str, list[int]] = {run.arm: [] for run in runs}
    for run in runs:
        if run.seed is not None:
            seeds[run.arm].append(run.seed)
    print(yaml.safe_dump({"only": seeds}, default_flow_style=None, sort_keys=False), end="")


def choose_runs(plan: Plan, store: Store, hours: dict[str, float], budget: float) -> list[Run]:
    """Choose the runs that give the most evidence within a budget of device hours.

    Each run comes with its baseline's run of the same seed, and with those of the other arms of a
    contrast. An arm has 2 seeds or none.
    An arm's k-th seed is worth 1/k, so that many arms with some seeds beat a few with all.
    """
    problem = pulp.LpProblem("budget", pulp.LpMaximize)
    chosen: dict[str, pulp.LpVariable] = {}
    paid: dict[str, pulp.LpVariable] = {}
    by_arm: dict[str, dict[int | None, pulp.LpVariable]] = {}
    for n, run in enumerate(plan.runs):
        chosen[run.label] = problem.add_variable(f"run{n}", cat="Binary")
        by_arm.setdefault(run.arm, {})[run.seed] = chosen[run.label]
        for id in plan.missing(store, run.ids):
            if hours[id]:
                if id not in paid:
                    paid[id] = problem.add_variable(f"job{len(paid)}", 0, 1)
                problem += paid[id] >= chosen[run.label]

    weighed: set[str] = set()
    for contrast in plan.declared_contrasts:
        of_arms = [by_arm[arm] for arm in contrast.weights if arm in by_arm]
        weighed |= contrast.weights.keys()
        for some, others in itertools.permutations(of_arms, 2):
            for seed in some.keys() - {None}:
                problem += some[seed] <= others.get(seed, others.get(None, 0))

    worth = []
    for number, (arm, seeds) in enumerate(by_arm.items()):
        has = [problem.add_variable(f"arm{number}_{k}", cat="Binary") for k in range(len(seeds))]
        problem += pulp.lpSum(has) == pulp.lpSum(seeds.values())
        for k in range(1, len(has)):
            problem += has[k] == has[0] if k == 1 else has[k] <= has[k - 1]
        if baseline := by_arm.get(plan.baselines.get(arm, "")):
            for seed, run_chosen in seeds.items():
                if seed is None or plan.controls.get(arm) == TWIN:  # any of its runs will do
                    problem += run_chosen <= pulp.lpSum(baseline.values())
                else:
                    problem += run_chosen <= baseline.get(seed, baseline.get(None, 0))
        # A baseline is worth something through its comparisons alone.
        if arm in plan.baselines or arm in weighed or arm not in plan.baselines.values():
            worth += [variable / k for k, variable in enumerate(has, start=1)]

    # Hours are counted in shares of the budget, since the solver's tolerances are absolute.
    unit = budget or min((hours[id] for id in paid), default=1)
    spent = pulp.lpSum(hours[id] / unit * variable for id, variable in paid.items())
    problem += spent <= budget / unit
    problem += pulp.lpSum(worth) - 1e-4 * spent + 1e-6 * pulp.lpSum(chosen.values())
    problem.solve(pulp.PULP_CBC_CMD(msg=False, timeLimit=30))
    return [run for run in plan.runs if (chosen[run.label].value() or 0) > 0.5]


def _wall_hours(job: Job, work: Cost, device_hours: float) -> float:
    if job.rule == "download":
        return work.hours
    cores = requests.threads(job, requests.on_slurm(job)) if not work.tokens else 1
    return cost.text_hours(work) / cores + device_hours / cost.devices_of(job)


def _show_steps(plan: Plan, costs: dict[str, Cost], hours: dict[str, float]) -> None:
    steps = grouped((f"{plan.jobs[id].rule}: {plan.jobs[id].step_name}", id) for id in costs)
    rows = []
    for step, ids in steps.items():
        longest = max(_wall_hours(plan.jobs[id], costs[id], hours[id]) for id in ids)
        if longest * 60 >= 1:
            disk = sum(costs[id].disk_bytes for id in ids)
            size = abbreviate_bytes(disk) if disk else ""
            rows.append([step, len(ids), duration(3600 * longest), size])
    if rows:
        print_table(["steps of a minute or more", "jobs", "longest job", "disk"], rows)
    if any(str(row[0]).startswith("download") for row in rows):
        print(f"Downloads are taken to arrive at {abbreviate_bytes(DOWNLOAD_RATE)} a second.")


def disk_needed(plan: Plan, costs: dict[str, Cost]) -> tuple[float, float]:
    """The bytes that these jobs leave, and the most that they hold while they run."""
    kept = sum(one.disk_bytes for one in costs.values())
    passing = grouped((plan.jobs[id].kind, one.passing_bytes) for id, one in costs.items())
    peaks = (sum(sorted(sizes)[-_AT_ONCE:]) for sizes in passing.values())
    return kept, kept + max(peaks, default=0)


def disk_free() -> int:
    return shutil.disk_usage(RESULTS if RESULTS.exists() else ".").free
