"""Estimates of time and text, from each stage's own `Cost`. Measurements replace guesses."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from l2tlab.core.files import files_under
from l2tlab.core.hub import MODEL
from l2tlab.core.job import HEAD_START, Cost, Job
from l2tlab.core.pieces import has_parts, part_of
from l2tlab.core.store import Store
from l2tlab.data.stages import stream_tokens
from l2tlab.models.presets import estimate_parameters
from l2tlab.study.cpu_speed import USUAL_RATE, cpu_seconds, measured_rate
from l2tlab.study.plan import Plan
from l2tlab.study.schema import Arm
from l2tlab.study.speeds import timings
from l2tlab.training.repetition import stream_sizes
from l2tlab.training.stages import is_pretraining, streams_of

_GPU_TFLOPS = 150.0  # in bf16, about half of an A100's peak
_OF_FLOAT32 = 1 / 15  # scoring is in float32, of which an A100 does 19.5 TFLOPS at best
# A longer job is split, if it comes in pieces. One with a model takes longer to queue and start.
_PART_HOURS = {"model": 0.5, "text": 0.1}
_SECONDS_A_STUDY, _SECONDS_A_JOB = 30, 0.5
_OF_TIME_LIMIT = 0.6  # the stages state their hours generously, since time limits follow from them
_MOST_TOKENS_PER_SECOND = 1e6  # a small model cannot keep a GPU busy
_USUAL_VOCABULARY = 32_768  # assumed for a tokenizer that is not trained here


def vocabulary_of(arm: Arm) -> int:
    return arm.tokenizer.train.vocab_size if arm.tokenizer.train else _USUAL_VOCABULARY


def resources_of(arm: Arm) -> dict[str, Any]:
    parameters = estimate_parameters(arm.model, vocabulary_of(arm))
    return arm.resources.model_dump() | {"parameters": parameters}


def cost_of(job: Job, plan: Plan, store: Store) -> Cost:
    return Cost() if has_parts(job) else job.stage.cost(job, plan.jobs, store)


def add_sizes(plan: Plan, store: Store) -> None:
    """Note the text that each job reads and the hours that it should take, and split long jobs."""
    in_order: dict[str, Job] = {}
    role_of = {id: role for role, id in reversed(plan.roles.items())}
    for job in list(plan.jobs.values()):
        count = _count_of_parts(job, _add_size(job, plan, store))
        if count > 1 and not store.is_finished(job.id):
            parts = [part_of(job, number, count) for number in range(count)]
            for number, part in enumerate(parts):
                plan.add(f"{role_of[job.id]}, part {number}", part)
                _add_size(in_order.setdefault(part.id, part), plan, store)
            gathering: dict[str, Any] = {"hours": 0, "text_bytes": 0}
            if "device" in job.resources:
                gathering |= {"device": "cpu", "gpus": 0, "threads": 1}
            inputs = job.inputs | {HEAD_START: [part.id for part in parts]}
            job = replace(job, inputs=inputs, resources=job.resources | gathering)
        in_order[job.id] = job
    plan.jobs = in_order


def _add_size(job: Job, plan: Plan, store: Store) -> Cost:
    own = job.resources
    if "parameters" in own:
        own["parameters"] = _pretrained_parameters(job, plan, store) or own["parameters"]
    cost = cost_of(job, plan, store)
    own["text_bytes"] = round(cost.text_bytes)
    own["hours"] = max(cost.hours, cost.most_hours) + guessed_device_hours(job, cost) / devices_of(
        job
    )
    return cost


def devices_of(job: Job) -> int:
    return max(1, job.resources["gpus"]) * job.resources["nodes"] if is_pretraining(job) else 1


def _count_of_parts(job: Job, cost: Cost) -> int:
    """Round to a power of two, so that a better estimate seldom divides the work anew."""
    shares = job.resources["hours"] / _PART_HOURS["model" if cost.tokens else "text"]
    return min(cost.pieces, 2 ** math.ceil(math.log2(max(1, shares))))


def _pretrained_parameters(job: Job, plan: Plan, store: Store) -> int | None:
    """Count the parameters of the existing model behind a job, from the size of its weights."""
    while earlier := job.inputs.get("model") or job.inputs.get("start"):
        job = plan.jobs[earlier[0]]
    if job.stage is not MODEL or not (job.files or store.is_finished(job.id)):
        return None
    paths = list(map(Path, job.files)) or files_under(store.folder(job.id) / "model")
    is_half = any("float16" in p.read_text("utf-8") for p in paths if p.name == "config.json")
    weights = sum(path.stat().st_size for path in paths if path.suffix in (".safetensors", ".bin"))
    return weights // (2 if is_half else 4)


def expected_stream_sizes(run: Job, plan: Plan, store: Store) -> dict[str, float]:
    def tokens(id: str) -> float:
        return stream_tokens(plan.jobs[id], plan.jobs[id].resources["text_bytes"])

    guessed = {name: max(1.0, sum(map(tokens, ids))) for name, ids in streams_of(run).items()}
    return guessed | stream_sizes(run, store)


def uses_gpu(job: Job) -> bool:
    return bool(job.resources.get("gpus")) and job.resources["device"] != "cpu"


def guessed_device_hours(job: Job, cost: Cost, cpu_rate: float = USUAL_RATE) -> float:
    if not cost.tokens:
        return 0.0
    if not (uses_gpu(job) or job.resources["tflops"]):
        return cpu_seconds(job, cost, cpu_rate) / 3600
    flops = 1e12 * (job.resources["tflops"] or _GPU_TFLOPS)
    if uses_gpu(job) and _is_float32(job):
        flops *= _OF_FLOAT32
    speed = flops / (cost.operations * job.resources["parameters"])
    return float(cost.tokens / min(speed, _MOST_TOKENS_PER_SECOND) / 3600)


def _is_float32(job: Job) -> bool:
    if is_pretraining(job):
        return job.settings.train.precision == "fp32" and not job.resources["tflops"]
    return not job.stage.trainer


def hours_on_this_cpu(plan: Plan, store: Store, costs: dict[str, Cost]) -> float:
    """Give the core-hours of these jobs' models, whichever device the study asks for."""
    rate = measured_rate(store)
    return sum(cpu_seconds(plan.jobs[id], c, rate) for id, c in costs.items() if c.tokens) / 3600


def hours_beside_models(store: Store, costs: dict[str, Cost]) -> float:
    """Give the core-hours of preparing text, of starting each job, and of the report."""
    of_text = sum(map(text_hours, costs.values()))
    seconds = (_SECONDS_A_STUDY + _SECONDS_A_JOB * len(costs)) * bool(costs)
    return (of_text + seconds / 3600) * USUAL_RATE / measured_rate(store)


def text_hours(cost: Cost) -> float:
    return cost.hours * _OF_TIME_LIMIT


def device_hours(plan: Plan, store: Store) -> tuple[dict[str, float], set[str]]:
    """Hours for each job, and the devices on which runs of the same shape were timed."""
    rate, devices = measured_rate(store), set()
    costs = {id: cost_of(job, plan, store) for id, job in plan.jobs.items()}
    hours = {id: guessed_device_hours(job, costs[id], rate) for id, job in plan.jobs.items()}
    for id, timing in timings(plan, store).items():
        if not plan.jobs[id].resources["tflops"]:
            hours[id] = timing.seconds_per_token * costs[id].tokens / 3600
            devices.add(timing.device)
    return hours, devices
