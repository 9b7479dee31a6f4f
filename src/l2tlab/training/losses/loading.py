"""Builds the losses of a training run, with their teachers."""

from pathlib import Path
from typing import Any

from torch import nn

from l2tlab.core.errors import UserError
from l2tlab.core.job import Job
from l2tlab.core.planned_functions import FUNCTIONS, load_planned, start_watching
from l2tlab.core.store import Store
from l2tlab.models.families import family_of, saved_family
from l2tlab.models.loading import context_length, final_model, load_tokenizer
from l2tlab.training.loader import Loader
from l2tlab.training.losses.schema import LOSSES
from l2tlab.training.losses.terms import AddedLosses, Term
from l2tlab.training.stages import TEACHER_ROLE, RunSettings


def added_losses(
    job: Job[RunSettings], store: Store, model: Any, tokenizer: Any, loader: Loader
) -> AddedLosses:
    settings, terms = job.settings, []
    start_watching()
    for name, planned in sorted(settings.losses.items()):
        function = load_planned(LOSSES, name, planned, job.local[FUNCTIONS][name])
        teacher = None
        if TEACHER_ROLE + name in job.inputs:
            source = final_model(job.input(TEACHER_ROLE + name), store)
            teacher = _teacher(source, model, tokenizer, loader.train.sequence_length)
        term = Term.build(function, planned.weight, model.config, settings.seed_of_weights, teacher)
        owned = term.call.parameters() if isinstance(term.call, nn.Module) else []
        if job.resources["fsdp"] and any(parameter.ndim == 0 for parameter in owned):
            raise function.error("has a parameter with no dimension, which FSDP cannot slice")
        terms.append(term)
    keys = list(map(settings.mix_key, loader.names))
    steps = loader.train.steps if settings.run_steps is None else settings.run_steps
    return AddedLosses(terms, settings.cross_entropy, tokenizer, keys, steps)


def _teacher(source: Path, student: Any, tokenizer: Any, length: int) -> Any:
    family = saved_family(source)
    if type(family) is not type(family_of(student.config)):
        raise UserError(
            f"a '{family.config.model_type}' model cannot teach a '{student.config.model_type}' "
            "one, since the two read their rows in different ways"
        )
    if load_tokenizer(source).get_vocab() != tokenizer.get_vocab():
        raise UserError("a teacher must have its student's tokenizer, and this one has another")
    teacher = family.load(source).to(student.device)
    if length > (limit := context_length(teacher)):
        raise UserError(f"train.sequence_length is above the teacher's {limit} positions")
    return teacher
