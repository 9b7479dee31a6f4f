"""What a job asks of a machine or of Slurm, and which quick jobs ask together, as a bundle.

Snakemake runs a bundle as one job, so its members wait in one queue and import torch once.
"""

import math
import shlex
from dataclasses import dataclass, replace
from typing import TypedDict

from l2tlab.core.gpus import WHOLE, least_share
from l2tlab.core.job import Job, Jobs
from l2tlab.core.values import grouped
from l2tlab.study.plan import Plan
from l2tlab.workflow.site import Site

SMALL_MODEL = 5_000_000  # parameters; below this, one thread per run uses the cores best
_LARGE_TEXT = 100_000_000  # bytes; below this, starting workers costs more than it saves
_MOST_HOURS = 0.25  # of a bundle


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    gpus: int = 0  # on each node
    processes: int = 1  # on each node
    nodes: int = 1


class SlurmRequest(TypedDict, total=False):
    """The resources of one attempt, as Snakemake names them. It leaves out those that are None."""

    slurm_account: str | None
    slurm_partition: str | None
    slurm_extra: str | None
    qos: str | None
    constraint: str | None
    runtime: int
    mem_mb: int
    cpus_per_task: int
    gpu: int
    gpu_model: str | None
    gres: str
    nodes: int
    tasks: int
    tasks_per_gpu: int
    mpi: str
    submitted_jobs: int


def on_slurm(job: Job) -> Placement:
    wanted = _wanted(job)
    # A granted GPU that cannot be seen is a fault of the node, and must not pass for a slow run.
    device = "cuda" if wanted.device == "auto" else wanted.device
    return Placement(device, wanted.gpus, wanted.processes, wanted.nodes)


def on_this_machine(job: Job, visible: int) -> Placement:
    wanted = _wanted(job)
    if wanted.device in ("cpu", "mps"):
        return Placement(wanted.device, 0, wanted.processes if wanted.device == "cpu" else 1)
    gpus = min(wanted.gpus, visible)
    return Placement("cuda" if gpus else wanted.device, gpus, max(1, gpus))


def _wanted(job: Job) -> Placement:
    if not job.resources.parameters:
        return Placement()
    gpus, device = job.resources.gpus, job.resources.device
    device = "cpu" if device == "auto" and not gpus else device
    if not job.is_parallel:
        return Placement(device, min(1, gpus) if device != "cpu" else 0)
    return Placement(device, gpus, max(1, gpus), job.resources.nodes)


def gpu_share(job: Job, place: Placement) -> int:
    """The least that a job claims of a machine's GPUs, where one of them is `WHOLE`."""
    return least_share(job) if place.gpus == place.nodes == 1 else WHOLE * place.gpus


def threads(job: Job, place: Placement, per_gpu: int = 4) -> int:
    if job.resources.threads:
        return job.resources.threads
    if place.gpus:
        return 1 if gpu_share(job, place) < WHOLE else per_gpu * place.gpus
    if job.resources.parameters:
        return place.processes * (1 if job.resources.parameters < SMALL_MODEL else 8)
    return 8 if job.is_parallel and job.resources.text_bytes > _LARGE_TEXT else 1


def slurm_request(job: Job, site: Site, attempt: int, failures: int = 0) -> SlurmRequest:
    place = on_slurm(job)
    model = job.resources.gpu_model or site.gpu_model
    # A job that may have run out of memory gets more; one that only met its time limit does not.
    memory = memory_mb(job, place) * min(1 + failures, 3)
    extra = [f"--signal=TERM@{site.signal_seconds}"] if job.trains or job.workers else []
    minutes = math.ceil(15 + site.signal_seconds / 60 + 2 * 60 * job.resources.hours)
    request: SlurmRequest = {
        "slurm_account": site.account,
        "slurm_partition": site.gpu_partition if place.gpus else site.cpu_partition,
        "qos": site.qos,
        "constraint": site.gpu_constraint if place.gpus else None,
        "nodes": place.nodes,
        "cpus_per_task": threads(job, place, site.cpus_per_gpu),
        "mem_mb": min(memory, site.max_mem_mb or memory),
        "runtime": min(minutes * min(attempt, 3), site.max_minutes),
        "slurm_extra": shlex.join(extra + site.sbatch_options) or None,
    }
    if site.max_jobs:
        request["submitted_jobs"] = 1
    if place.nodes > 1:
        request |= {"tasks": place.nodes, "mpi": "srun"}  # so that the plugin starts no step itself
    if not place.gpus or site.request_gpus == "none":
        return request
    if place.nodes > 1 or site.request_gpus == "gres":  # `gpu` would count over all nodes
        gres = ":".join(filter(None, ["gpu", model, str(place.gpus)]))
        return request | {"gres": gres, "tasks_per_gpu": 0}
    return request | {"gpu": place.gpus, "gpu_model": model}


def memory_mb(job: Job, place: Placement) -> int:
    if job.resources.memory:
        return math.ceil(job.resources.memory / 10**6)
    if job.resources.parameters:
        # On resuming, each process reads all weights and optimizer state, beside its own model.
        bytes_each = 20 if job.trains else 8
        return place.processes * (4000 + job.resources.parameters * bytes_each // 10**6)
    held = job.memory_per_byte * job.resources.text_bytes
    return 1500 + 500 * threads(job, place) + int(held / 1e6)


def needed(job: Job, jobs: Jobs) -> list[str]:
    """The inputs of a job and of those that are bundled with it, except one another."""
    members = dict.fromkeys([*job.bundled, job.id])
    inputs = dict.fromkeys(one for id in members for one in jobs[id].input_ids)
    return [id for id in inputs if id not in members]


def bundle(plan: Plan, to_run: set[str]) -> None:
    """Make the last job of each group run the others too, with the resources of the first."""
    for ids in groups(plan, to_run):
        job = plan.jobs[ids[-1]]
        resources = replace(plan.jobs[ids[0]].resources, hours=_hours(plan, ids))
        plan.jobs[job.id] = replace(job, bundled=ids[:-1], resources=resources)


def groups(plan: Plan, to_run: set[str]) -> list[list[str]]:
    """Group the jobs that `follow` the same input, with that input unless it trains.

    All the quick jobs of a small model form one group, together with the jobs that follow them.
    """
    jobs = [job for id, job in plan.jobs.items() if id in to_run]
    read = {id for job in jobs for id in job.input_ids}
    # A job that only the report reads can wait for a whole group, and nothing then waits for it.
    between = (job for job in jobs if not job.follows and (job.id in read or job.is_quick))
    awaited = {id for job in between for id in job.input_ids}
    followers = grouped((job.follows, job.id) for job in jobs if job.follows)
    found: list[list[str]] = []
    latest: dict[str, list[str]] = {}  # the group that is being filled, for each pre-trained model
    for job in jobs:
        is_score = job.is_quick or job.id in followers
        if is_score and job.id not in awaited and _is_quick(job):
            model = job.model_input
            if model not in latest or _hours(plan, [*latest[model], job.id]) > _MOST_HOURS:
                latest[model] = []
                found.append(latest[model])
            latest[model] += [job.id, *followers.pop(job.id, [])]
        elif job.id in followers and not job.trains:
            found.append([job.id, *followers.pop(job.id)])
    return [*found, *followers.values()]


def _is_quick(job: Job) -> bool:
    return job.resources.parameters < SMALL_MODEL and job.resources.hours < _MOST_HOURS


def _hours(plan: Plan, ids: list[str]) -> float:
    return sum(plan.jobs[id].resources.hours for id in ids)
