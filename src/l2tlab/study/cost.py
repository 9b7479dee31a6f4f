"""Estimates of time and text, from each job's `Cost`. Measurements replace guesses."""

import math
from dataclasses import replace

from l2tlab.core.gpus import WHOLE, least_share
from l2tlab.core.hub import existing_model
from l2tlab.core.job import Cost, Job, JobResources, first_model
from l2tlab.core.pieces import has_parts, part_of
from l2tlab.core.store import Store
from l2tlab.core.values import grouped
from l2tlab.data.stages import StreamJob
from l2tlab.models.schema import estimate_parameters, measured_size
from l2tlab.study.plan import Plan
from l2tlab.study.schema import Arm
from l2tlab.study.speeds import USUAL_RATE, CpuRates, cpu_seconds, measured_rates, shape_of, timings
from l2tlab.training.schedule import stream_sizes
from l2tlab.training.stages import OWN_MODEL, PretrainingJob, RunJob

_GPU_TFLOPS = 150.0  # in bf16, about half of an A100's peak
_OF_FLOAT32 = 1 / 15  # scoring is in float32, of which an A100 does 19.5 TFLOPS at best
# A longer job is split, if it comes in pieces. One with a model takes longer to queue and start.
_PART_HOURS = {"model": 0.5, "text": 0.1}
_SECONDS_A_STUDY, _SECONDS_A_JOB = 30, 0.5
_OF_TIME_LIMIT = 0.6  # the stages state their hours generously, since time limits follow from them
_MOST_TOKENS_PER_SECOND = 1e6  # of one job, since a small model cannot keep a GPU busy
_COMPILING_HOURS, _LOADING_HOURS = 0.25, 15 / 3600  # that repay compiling, and loading the result
_USUAL_VOCABULARY = 32_768  # assumed for a tokenizer that is not trained here
_BUILT_IN_VOCABULARIES = {"bytes": 257, "characters": 400}


def expected_vocabulary(arm: Arm) -> int:
    if arm.tokenizer.train:
        return arm.tokenizer.train.vocab_size
    stated = arm.tokenizer.options.get("vocab_size")
    usual = _BUILT_IN_VOCABULARIES.get(arm.tokenizer.name or "", _USUAL_VOCABULARY)
    return stated if isinstance(stated, int) and stated > 16 else usual


def resources_of(arm: Arm) -> JobResources:
    parameters = estimate_parameters(arm.model, expected_vocabulary(arm))
    return JobResources(**dict(arm.resources), parameters=parameters)


def cost_of(job: Job, plan: Plan, store: Store) -> Cost:
    return Cost() if has_parts(job) else job.cost(plan.jobs, store)


def add_sizes(plan: Plan, store: Store) -> None:
    """Note the text that each job reads and the hours that it should take, and split long jobs."""
    jobs, plan.jobs = plan.jobs, {}  # filled again in order, since a cost reads its inputs' sizes
    role_of = {id: role for role, id in reversed(plan.roles.items())}
    for id, unsized in jobs.items():
        job, cost = _with_size(unsized, plan, store)
        count = _count_of_parts(job, cost)
        if count > 1 and not store.is_finished(id):
            parts = (_with_size(part_of(job, n, count), plan, store)[0] for n in range(count))
            ids = [plan.add(f"{role_of[id]}, part {n}", part) for n, part in enumerate(parts)]
            gathering = replace(job.resources.on_one_core(), hours=0, text_bytes=0)
            job = replace(job, shared_work=ids, resources=gathering)
        plan.jobs[id] = job
    _note_what_repays_compiling(plan)


def _note_what_repays_compiling(plan: Plan) -> None:
    runs = (run for run in PretrainingJob.among(plan.jobs) if run.resources.hours > _LOADING_HOURS)
    shapes = ((shape_of(run, plan.jobs), run) for run in runs if run.resources.uses_gpu)
    for alike in grouped(shapes).values():
        if sum(run.resources.hours for run in alike) > _COMPILING_HOURS:
            for run in alike:
                resources = replace(run.resources, study_repays_compiling=True)
                plan.jobs[run.id] = replace(run, resources=resources)


def _with_size(job: Job, plan: Plan, store: Store) -> tuple[Job, Cost]:
    if job.resources.parameters and (model := existing_model(job, plan.jobs)):
        parameters = model.parameters(store) or job.resources.parameters
        job = replace(job, resources=replace(job.resources, parameters=parameters))
    if job.resources.parameters and (own := first_model(job, plan.jobs).functions.get(OWN_MODEL)):
        parameters = measured_size(own).parameters
        job = replace(job, resources=replace(job.resources, parameters=parameters))
    cost = cost_of(job, plan, store)
    hours = max(cost.hours, cost.most_hours)
    hours += guessed_device_hours(job, cost, CpuRates()) / devices_of(job)
    resources = replace(job.resources, text_bytes=round(cost.text_bytes), hours=hours)
    return replace(job, resources=resources), cost


def devices_of(job: Job) -> int:
    return max(1, job.resources.gpus) * job.resources.nodes if job.is_parallel else 1


def _count_of_parts(job: Job, cost: Cost) -> int:
    """Round to a power of two, so that a better estimate seldom divides the work anew."""
    shares = job.resources.hours / _PART_HOURS["model" if cost.tokens else "text"]
    return min(cost.pieces, 2 ** math.ceil(math.log2(max(1, shares))))


def expected_stream_sizes(run: RunJob, plan: Plan, store: Store) -> dict[str, float]:
    def tokens(id: str) -> float:
        stream = StreamJob.at(plan.jobs, id)
        return stream.expected_tokens(stream.resources.text_bytes)

    guessed = {name: max(1.0, sum(map(tokens, ids))) for name, ids in run.streams.items()}
    return guessed | stream_sizes(run, store)


def guessed_device_hours(job: Job, cost: Cost, rates: CpuRates, jobs_on_gpu: int = 1) -> float:
    resources = job.resources
    if not cost.tokens:
        return 0.0
    if not (resources.uses_gpu or resources.tflops):
        return cpu_seconds(job, cost, rates) / 3600
    flops = 1e12 * (resources.tflops or _GPU_TFLOPS)
    if resources.uses_gpu and job.precision == "fp32" and not (job.trains and resources.tflops):
        flops *= _OF_FLOAT32
    speed = flops / (cost.operations * resources.parameters)
    return cost.tokens / min(speed, jobs_on_gpu * _MOST_TOKENS_PER_SECOND) / 3600


def jobs_on_gpu(job: Job, runs: int, cores: int) -> int:
    """How many jobs like this one should share a GPU that has so many cores, memory permitting."""
    if not job.resources.uses_gpu or devices_of(job) > 1:
        return 1
    return max(1, min(WHOLE // least_share(job), runs, cores // (job.resources.threads or 1)))


def hours_on_this_cpu(plan: Plan, store: Store, costs: dict[str, Cost]) -> float:
    """The core-hours of these jobs' models, whichever device the study asks for."""
    rates = measured_rates(store, plan.jobs.values())
    return sum(cpu_seconds(plan.jobs[id], c, rates) for id, c in costs.items() if c.tokens) / 3600


def hours_beside_models(store: Store, costs: dict[str, Cost]) -> float:
    """The core-hours of preparing text, of starting each job, and of the report."""
    of_text = sum(map(text_hours, costs.values()))
    seconds = _SECONDS_A_STUDY + _SECONDS_A_JOB * len(costs) if costs else 0
    return (of_text + seconds / 3600) * USUAL_RATE / measured_rates(store).fp32


def text_hours(cost: Cost) -> float:
    return cost.hours * _OF_TIME_LIMIT


def device_hours(
    plan: Plan, store: Store, cores_per_gpu: int = 1
) -> tuple[dict[str, float], set[str]]:
    """Hours for each job, and the devices on which runs of the same shape were timed."""
    jobs = plan.jobs
    timed = {id: one for id, one in timings(plan, store).items() if not jobs[id].resources.tflops}
    devices = {timing.device for timing in timed.values()}
    if devices == {"CPU"}:  # the hours are added up, so the other jobs must be guessed there too
        jobs = {
            id: replace(job, resources=replace(job.resources, device="cpu"))
            for id, job in jobs.items()
        }
    rates = measured_rates(store, (job for job in jobs.values() if not job.resources.uses_gpu))
    hours = {}
    for id, job in jobs.items():
        cost = cost_of(plan.jobs[id], plan, store)
        if id in timed:
            hours[id] = timed[id].seconds_per_token * cost.tokens / 3600
        else:
            at_once = jobs_on_gpu(job, len(plan.runs), cores_per_gpu)
            hours[id] = guessed_device_hours(job, cost, rates, at_once)
    return hours, devices
