"""Mistakes that can be found before any job starts, and so before any wait in a queue."""

import pkgutil
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.core.hub import MODEL
from l2tlab.core.job import Job, fingerprint
from l2tlab.core.planned_functions import FUNCTIONS, UNLISTED
from l2tlab.core.registry import evaluation_kinds
from l2tlab.core.store import Store
from l2tlab.data.stages import STREAM
from l2tlab.models.abilities import has_own_decoder, saved_ability
from l2tlab.models.presets import is_resized_preset
from l2tlab.study.evaluation import ACCEPTS
from l2tlab.study.plan import Plan
from l2tlab.training.repetition import check_runs
from l2tlab.training.stages import RUN, WEIGHTS
from l2tlab.training.tuning.stages import TRIAL


def check_data(plan: Plan, store: Store) -> None:
    """Make the quick checks: of the user's files, each existing model, and the amount of text."""
    for job in map(plan.jobs.__getitem__, plan.to_run(store)):
        if job.stage.check and job.files:
            pkgutil.resolve_name(job.stage.check)(job)
        if ACCEPTS in job.local:
            _check_ability(job, plan, store)
    check_runs(plan.jobs, store)
    _check_unlisted_files(plan, store)


def _check_unlisted_files(plan: Plan, store: Store) -> None:
    """Refuse a change to a file that a user's function read, but that its fingerprint lacks."""
    for job in plan.jobs.values():
        if FUNCTIONS not in job.local or not store.is_finished(job.id):
            continue
        read = store.summary(job.id).get(UNLISTED, {})
        now = store.digests(filter(Path.is_file, map(Path, read)))
        for path, digest in read.items():
            # A path out of the project may lead nowhere because the project has moved.
            if now.get(path) != digest and (path in now or not path.startswith("..")):
                kind = "objective" if job.stage is STREAM else "function"
                name = "' or '".join(job.local[FUNCTIONS])
                raise UserError(
                    f"{path} has {'changed' if path in now else 'gone'} since the {kind} '{name}' "
                    f"read it. List the files that it may read under that {kind}'s `reads`, and "
                    "what depends on them will run again."
                )


def _check_ability(job: Job, plan: Plan, store: Store) -> None:
    """Check that an existing model suits a job, once its files are here to tell."""
    model = plan.jobs[job.input("start" if "start" in job.inputs else "model")]
    paths = [*model.paths, store.folder(model.id) / "model" / "config.json"]
    config = next((path for path in paths if path.name == "config.json" and path.exists()), None)
    ability = saved_ability(config) if config and model.stage is MODEL else None
    if ability and ability.name not in job.local[ACCEPTS]:
        raise UserError(
            f"cannot {plan.role_of[job.id]}: the model is {ability.value}. "
            "Name the other arms in that evaluation's `arms`."
        )


def check_before_running(plan: Plan, store: Store) -> None:
    """Make the slow checks: build each unusual model without weights, then ask each evaluation."""
    unusual: dict[str, Job] = {}
    for job in map(plan.jobs.__getitem__, plan.to_run(store)):
        is_new = job.stage in (RUN, WEIGHTS) and job.settings.model
        if is_new and not is_resized_preset(job.settings.model):
            unusual[fingerprint([job.settings.model, job.kind, _is_encoder_run(job)])] = job
    for job in unusual.values():
        from l2tlab.models.families import check_buildable, family_to_build

        check_buildable(arguments := job.settings.model)
        if job.stage is RUN and family_to_build(arguments).fills_masks != _is_encoder_run(job):
            raise UserError(
                f"cannot {plan.role_of[job.id]}: encoders take the encoder objectives, such as "
                f"`mlm`, and no other model does. This one is a '{arguments['model_type']}'."
            )
    for trial in TRIAL.among(plan.jobs):
        if not store.is_finished(trial.id) and _has_decoder(trial, plan, store):
            raise UserError(
                f"cannot {plan.role_of[trial.id]}: `tune` chooses by the probability of plain "
                "text, which only a causal model gives. Vary `train.learning_rate` in a grid."
            )
    for kind in evaluation_kinds():
        kind.check_before_running(plan, store)


def _has_decoder(job: Job, plan: Plan, store: Store) -> bool:
    """Tell whether a run's model is an encoder-decoder, as far as is known before a download."""
    while "start" in job.inputs:
        job = plan.jobs[job.input("start")]
    if job.stage is MODEL:
        return has_own_decoder(job.id, store)
    if is_resized_preset(job.settings.model):
        return False
    from l2tlab.models.families import family_to_build

    return not family_to_build(job.settings.model).continues_text


def _is_encoder_run(job: Job) -> bool:
    return job.stage is RUN and bool(job.settings.encoder)
