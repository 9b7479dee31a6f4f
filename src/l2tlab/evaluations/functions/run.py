"""The stage that calls a function on each checkpoint of a model, and a function's trial."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch

from l2tlab.core.errors import as_permanent
from l2tlab.core.fresh_process import call_in_fresh_process
from l2tlab.core.functions import NamedFunction
from l2tlab.core.item_results import ItemResult, write_item_results
from l2tlab.core.job import Job, Summary
from l2tlab.core.pieces import Pieces, results_of_pieces
from l2tlab.core.planned_functions import (
    FUNCTIONS,
    UNLISTED,
    load_planned,
    start_watching,
    unlisted_files,
)
from l2tlab.core.store import Store
from l2tlab.evaluations.functions.rows import collect, scores_of
from l2tlab.evaluations.functions.schema import EVALUATIONS, FunctionSettings
from l2tlab.models.devices import choose_device
from l2tlab.models.families import saved_family
from l2tlab.models.loading import (
    final_model,
    for_each_checkpoint,
    load_tokenizer,
    quieten,
    start_token,
)
from l2tlab.training.stand_in import stand_in


def evaluate_function(job: Job[FunctionSettings], store: Store) -> Summary:
    if job.settings.source:  # so that nothing which ran before a user's code can count
        return call_in_fresh_process(_evaluate, job, store)
    return _evaluate(job, store)


def _evaluate(job: Job[FunctionSettings], store: Store) -> Summary:
    checkpoints = results_of_pieces(job, store)
    write_item_results(store.folder(job.id), (row for one in checkpoints for row in one["items"]))
    scores = [score for one in checkpoints for score in one["scores"]]
    unlisted = {path: sha for one in checkpoints for path, sha in one.get(UNLISTED, {}).items()}
    return {"scores": scores} | ({UNLISTED: unlisted} if unlisted else {})


def score_checkpoints(job: Job[FunctionSettings], store: Store) -> Pieces:
    quieten()
    start_watching()
    ((name, local),) = job.local[FUNCTIONS].items()
    function = load_planned(EVALUATIONS, name, job.settings, local)
    files = [store.source_files(job, "data")] if job.files or "data" in job.inputs else []

    def score(tokens: int, folder: Path) -> dict[str, Any]:
        model = saved_family(folder).load(folder).to(choose_device(job.resources["device"]))
        tokenizer = _tokenizer(job, store, folder)
        with as_permanent():
            rows = _call(function, model, tokenizer, *files)
            scores = [{"tokens": tokens} | score for score in scores_of(function, rows)]
        items = [{"tokens": tokens} | row for row in rows if "item" in row]
        return {"scores": scores, "items": items} | unlisted_files(job.local)

    return for_each_checkpoint(job.input("model"), store, job.settings.checkpoints, score)


def _tokenizer(job: Job[FunctionSettings], store: Store, checkpoint: Path) -> Any:
    family = saved_family(checkpoint)
    if "tokenizer" in job.inputs and not family.fills_masks:
        return load_tokenizer(final_model(job.input("tokenizer"), store))
    tokenizer = load_tokenizer(checkpoint)
    # An earlier release saved tokenizers that add no start token.
    if family.continues_text and hasattr(tokenizer, "backend_tokenizer"):
        start = tokenizer.convert_ids_to_tokens(start_token(tokenizer))
        family.open_texts_with(start, tokenizer.backend_tokenizer)
    tokenizer.model_max_length = job.settings.context or tokenizer.model_max_length
    return tokenizer


def _call(
    function: NamedFunction, model: Any, *rest: Any, is_trial: bool = False
) -> list[ItemResult]:
    """Every model meets the same random choices, and none of its weights takes a gradient."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    return collect(function, model.eval().requires_grad_(False), *rest, is_trial=is_trial)


def try_function(function: NamedFunction, config: dict[str, Any]) -> str:
    """Run a function on a stand-in model, and give the name of its first metric."""
    rows = _call(function, *stand_in(config), is_trial=True)
    return str(scores_of(function, rows)[0]["metric"])
