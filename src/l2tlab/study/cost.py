"""Estimates of time and text, from each stage's own `Cost`. Measurements replace guesses."""

from pathlib import Path
from typing import Any

from l2tlab.core.files import files_under
from l2tlab.core.hub import MODEL
from l2tlab.core.job import Cost, Job, fingerprint
from l2tlab.core.store import Store
from l2tlab.data.stages import stream_tokens
from l2tlab.models.presets import estimate_parameters
from l2tlab.study.cpu_speed import USUAL_RATE, cpu_seconds, measured_rate
from l2tlab.study.plan import Plan
from l2tlab.study.schema import Arm
from l2tlab.training.repetition import stream_sizes
from l2tlab.training.stages import RunSettings, is_pretraining, streams_of

_GPU_TFLOPS = 150.0
_SECONDS_A_STUDY, _SECONDS_A_JOB = 30, 0.5
_OF_TIME_LIMIT = 0.6  # the stages state their hours generously, since time limits follow from them
_MOST_TOKENS_PER_SECOND = 1e6  # a small model cannot keep a GPU busy
_USUAL_VOCABULARY = 32_768  # assumed for a tokenizer that is not trained here


def resources_of(arm: Arm) -> dict[str, Any]:
    vocabulary = arm.tokenizer.train.vocab_size if arm.tokenizer.train else _USUAL_VOCABULARY
    parameters = estimate_parameters(arm.model, vocabulary)
    return arm.resources.model_dump() | {"parameters": parameters}


def cost_of(job: Job, plan: Plan, store: Store) -> Cost:
    return job.stage.cost(job, plan.jobs, store)


def add_sizes(plan: Plan, store: Store) -> None:
    """Note in each job's resources how much text it reads, and how many hours it should take."""
    for job in plan.jobs.values():
        own = job.resources
        if "parameters" in own:
            own["parameters"] = _pretrained_parameters(job, plan, store) or own["parameters"]
        cost = cost_of(job, plan, store)
        devices = max(1, own["gpus"]) * own["nodes"] if is_pretraining(job) else 1
        own["text_bytes"] = round(cost.text_bytes)
        own["hours"] = cost.hours + guessed_device_hours(job, cost) / devices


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
    speed = flops / (cost.operations * job.resources["parameters"])
    return float(cost.tokens / min(speed, _MOST_TOKENS_PER_SECOND) / 3600)


def hours_on_this_cpu(plan: Plan, store: Store, costs: dict[str, Cost]) -> float:
    """Give the core-hours of these jobs' models, whichever device the study asks for."""
    rate = measured_rate(store)
    return sum(cpu_seconds(plan.jobs[id], c, rate) for id, c in costs.items() if c.tokens) / 3600


def hours_beside_models(store: Store, costs: dict[str, Cost]) -> float:
    """Give the core-hours of preparing text, of starting each job, and of the report."""
    of_text = sum(cost.hours for cost in costs.values()) * _OF_TIME_LIMIT
    seconds = (_SECONDS_A_STUDY + _SECONDS_A_JOB * len(costs)) * bool(costs)
    return (of_text + seconds / 3600) * USUAL_RATE / measured_rate(store)


def device_hours(plan: Plan, store: Store) -> tuple[dict[str, float], set[str]]:
    """Hours for each job, and the devices on which finished runs of the same shape were timed."""

    def shape(run: Job[RunSettings]) -> str:
        length, losses = run.settings.train.sequence_length, sorted(run.settings.losses)
        return fingerprint([run.settings.model, run.resources["parameters"], length, losses])

    runs, devices = list(filter(is_pretraining, plan.jobs.values())), set()
    finished = ((run, store.summary(run.id)) for run in runs if store.is_finished(run.id))
    timed = {shape(run): own for run, own in finished if "tokens" in own}  # not if it diverged
    rate = measured_rate(store)
    hours = {
        id: guessed_device_hours(job, cost_of(job, plan, store), rate)
        for id, job in plan.jobs.items()
    }
    for run in runs:
        if not run.resources["tflops"] and (like := timed.get(shape(run))):
            seconds_per_token = like["device_seconds"] / like["tokens"]
            hours[run.id] = seconds_per_token * cost_of(run, plan, store).tokens / 3600
            devices.add(like["device"])
    return hours, devices
