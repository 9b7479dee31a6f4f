"""Packs a cluster's small jobs into a few allocations, and runs a pack's jobs side by side."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path

from l2tlab.core.attempts import read_failure
from l2tlab.core.driver import on_stop_signals, visible_gpus
from l2tlab.core.errors import Interrupted, UserError
from l2tlab.core.job import Job, Jobs, reachable
from l2tlab.core.store import Store
from l2tlab.core.values import counted, grouped
from l2tlab.workflow import requests
from l2tlab.workflow.retries import has_failed_for_good
from l2tlab.workflow.site import Site
from l2tlab.workflow.warm import warm_processes

_HOURS_PER_CORE = 0.25  # of a pack's work


@dataclass(eq=False)
class _Unit:
    """What stays in one pack: a job with its bundle or, for a small run, with all its scores."""

    heads: list[Job]  # of its bundles, in an order in which they can run
    needs: set["_Unit"]
    kind: object  # units of one kind can share an allocation, and one of None shares none
    has_model: bool  # whether it or a unit before it makes or reads a model

    @property
    def hours(self) -> float:
        return sum(job.resources.hours for job in self.heads)


def pack(jobs: dict[str, Job], to_run: set[str], site: Site, store: Store) -> None:
    """Make the first job of each pack run the others too.

    Only units at the same depth of the graph are packed, so no two packs wait for one another.
    """
    # What failed last time stays among its like, lest it hold up the others again.
    troubled = _with_readers((id for id in to_run if read_failure(store.folder(id))), jobs, to_run)
    order = TopologicalSorter({unit: unit.needs for unit in _units(jobs, to_run, site, troubled)})
    order.prepare()
    while ready := order.get_ready():
        order.done(*ready)
        by_name = sorted(ready, key=lambda unit: unit.heads[0].id)
        for units in grouped((unit.kind, unit) for unit in by_name if unit.kind).values():
            filled: list[list[_Unit]] = [[]]
            for unit in units:
                if sum(one.hours for one in [*filled[-1], unit]) > _most_hours(site):
                    filled.append([])
                filled[-1].append(unit)
            jobs |= {job.id: job for some in filled if len(some) > 1 for job in _packed(some, site)}


def held_up_others(jobs: Jobs, to_run: set[str], failed: Iterable[str], store: Store) -> bool:
    """Whether a new start would get further, since Snakemake stops all that waits for a pack."""
    left = {id for id in to_run if not store.is_finished(id)}
    has_packs = any(jobs[id].workers for id in to_run)
    return has_packs and left != to_run and bool(left - _with_readers(failed, jobs, to_run))


def _with_readers(ids: Iterable[str], jobs: Jobs, to_run: set[str]) -> set[str]:
    readers = grouped((one, id) for id in to_run for one in jobs[id].input_ids)
    return reachable(ids, lambda id: readers.get(id, []))


def _most_hours(site: Site) -> float:
    return _HOURS_PER_CORE * site.cpus_per_gpu


def _units(jobs: Jobs, to_run: set[str], site: Site, troubled: set[str]) -> list[_Unit]:
    head_of = {id: id for id in to_run} | {one: id for id in to_run for one in jobs[id].bundled}
    inputs = {
        head: {head_of[id] for id in requests.needed(jobs[head], jobs) if id in to_run}
        for head in head_of.values()
    }
    unit_of: dict[str, _Unit] = {}
    for id in TopologicalSorter(inputs).static_order():
        job, needs = jobs[id], {unit_of[one] for one in inputs[id]}
        kind = _kind(job, site, is_troubled=not troubled.isdisjoint([id, *job.bundled]))
        models = [unit for unit in needs if unit.has_model]
        if kind and job.rule != "pretrain" and [unit.kind for unit in models] == [kind]:
            unit_of[id] = models[0]
            models[0].heads.append(job)
            models[0].needs |= needs - {models[0]}
        else:
            unit_of[id] = _Unit([job], needs, kind, bool(models or job.resources.parameters))
    return list(set(unit_of.values()))


def _kind(job: Job, site: Site, is_troubled: bool) -> object:
    place, resources = requests.on_slurm(job), job.resources
    is_small = requests.threads(job, place) == place.nodes == place.processes == 1
    if not is_small or resources.hours > _most_hours(site) or job.rule == "download":
        return None
    if resources.runs_per_gpu == 1 or resources.memory:
        return None
    return place, resources.gpu_model, bool(resources.parameters), is_troubled


def _packed(units: list[_Unit], site: Site) -> list[Job]:
    first, *others = heads = [job for unit in units for job in unit.heads]
    workers = [chain for job in heads for chain in job.chains]
    bundled = [id for chain in workers for id in chain if id != first.id]
    stated = [job.resources.runs_per_gpu for job in heads if requests.on_slurm(job).gpus]
    cores = min(len(units), max([site.cpus_per_gpu, *(n for n in stated if isinstance(n, int))]))
    memory = 10**6 * cores * max(requests.memory_mb(job, requests.on_slurm(job)) for job in heads)
    hours = sum(unit.hours for unit in units)
    resources = replace(first.resources, hours=hours, threads=cores, memory=memory)
    return [
        replace(first, bundled=bundled, workers=workers, resources=resources),
        *(replace(job, bundled=[]) for job in others),
    ]


def run_pack(pack: Job, store: Store, cores: int, log: Path | None) -> None:
    """Start each worker once its inputs are made. One that fails holds up only what needs it."""
    place, folder = requests.on_slurm(pack), store.folder(pack.id)
    command = [sys.executable, "-m", "l2tlab", "stage", str(folder), "--device", place.device]
    command += ["--processes", "1", "--gpus", str(place.gpus), "--threads", "1"]
    command += ["--log", str(log)] if log else []
    if place.gpus:  # the one that the job was granted, where a cluster shows it more
        os.environ["CUDA_VISIBLE_DEVICES"] = next(iter(visible_gpus()), "0")
    waiting = {
        number: {one for id in chain for one in store.job(id).input_ids} - set(chain)
        for number, chain in enumerate(pack.workers)
        if not any(has_failed_for_good(store.folder(id)) for id in chain)
    }
    running: list[subprocess.Popen[bytes]] = []
    is_stopped = False

    def stop() -> None:
        nonlocal is_stopped
        is_stopped = True
        for worker in running:
            worker.send_signal(signal.SIGTERM)

    with contextlib.ExitStack() as stack:
        stack.enter_context(on_stop_signals(stop))
        with contextlib.suppress(OSError):  # as where the socket's path would be too long
            stack.enter_context(warm_processes(has_models=bool(pack.resources.parameters)))
        while True:
            for number, inputs in list(waiting.items()):
                if len(running) < cores and not is_stopped and all(map(store.is_finished, inputs)):
                    del waiting[number]
                    running.append(subprocess.Popen([*command, "--worker", str(number)]))
            if not running:
                break
            while all(worker.poll() is None for worker in running):
                time.sleep(0.05)
            running = [worker for worker in running if worker.returncode is None]
    if left := [id for id in [pack.id, *pack.bundled] if not store.is_finished(id)]:
        error = Interrupted if is_stopped else UserError
        raise error(f"this pack ended with {counted(len(left), 'job')} still to do")
