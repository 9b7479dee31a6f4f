"""The job that calls a function on each checkpoint of a model, and a function's trial."""

import copy
import math
import random
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from l2tlab.core.cells import stripped
from l2tlab.core.errors import Skip, as_permanent, unknown
from l2tlab.core.item_results import saved_items, with_columns, write_item_results
from l2tlab.core.job import Cost, Description, Input, ItemResult, Jobs, Json, Pieces, Summary
from l2tlab.core.pieces import results_of_pieces
from l2tlab.core.plugins.fresh_process import call_in_fresh_process
from l2tlab.core.plugins.functions import NamedFunction
from l2tlab.core.plugins.planning import UNLISTED, load_planned, unlisted_files
from l2tlab.core.plugins.user_code import start_watching
from l2tlab.core.store import Store
from l2tlab.data.stages import Content
from l2tlab.evaluations.functions.schema import EVALUATIONS
from l2tlab.statistics.questions import AREA, OVERALL
from l2tlab.study.evaluation import Row, ScoringJob, metric_of
from l2tlab.training.stages import scored_checkpoints

_USUAL_TOKENS = 200_000  # what a function is guessed to read of each checkpoint
_KEYS = ("metric", "value", "subset", "item")


class FunctionSettings(Description):
    checkpoints: str = "all"
    content: Content | None = None  # of the user's files that a built-in function reads
    context: int | None = None  # the length of the rows that the model was trained on


@dataclass(frozen=True, kw_only=True)
class FunctionJob(ScoringJob):
    kind = "scoring_function"
    resumes = is_quick = True
    items = saved_items

    settings: FunctionSettings
    data: Input = ""  # the download that a built-in function reads
    tokenizer: Input = ""  # the pretrained model whose tokenizer a continued one is read with

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        return Cost(_USUAL_TOKENS * scored_checkpoints(self, jobs, self.settings.checkpoints))

    def run(self, store: Store) -> Summary:
        if self.settings.source:  # so that nothing which ran before a user's code can count
            return call_in_fresh_process(self._evaluate, store)
        return self._evaluate(store)

    def _evaluate(self, store: Store) -> Summary:
        pieces = results_of_pieces(self, store)
        write_item_results(store.folder(self.id), (row for one in pieces for row in one["items"]))
        scores = [score for one in pieces for score in one["scores"]]
        unlisted = {path: sha for one in pieces for path, sha in one.get(UNLISTED, {}).items()}
        return {"scores": scores} | ({UNLISTED: unlisted} if unlisted else {})

    def pieces(self, store: Store) -> Pieces:
        from l2tlab.models.devices import choose_device
        from l2tlab.models.families import saved_family
        from l2tlab.models.loading import for_each_checkpoint, quieten

        quieten()
        start_watching()
        ((name, planned),) = self.functions.items()
        function = load_planned(EVALUATIONS, name, planned)
        files = [self.paths or store.downloaded_files(self.data)] if self.files or self.data else []

        def score(tokens: int, folder: Path) -> Json:
            model = saved_family(folder).load(folder).to(choose_device(self.resources.device))
            tokenizer = self._load_tokenizer(store, folder)
            with as_permanent():
                rows = _call(function, model, tokenizer, *files)
                scores = [{"tokens": tokens} | score for score in scores_of(function, rows)]
            items = [{"tokens": tokens} | row for row in rows if "item" in row]
            return {"scores": scores, "items": items} | unlisted_files({name: planned})

        return for_each_checkpoint(self.model, store, self.settings.checkpoints, score)

    def _load_tokenizer(self, store: Store, checkpoint: Path) -> Any:
        from l2tlab.models.families import saved_family
        from l2tlab.models.loading import final_model, load_tokenizer, start_token

        family = saved_family(checkpoint)
        if self.tokenizer and not family.fills_masks:
            return load_tokenizer(final_model(self.tokenizer, store))
        tokenizer = load_tokenizer(checkpoint)
        # Training puts the start token before each text, but not every saved tokenizer does.
        if family.continues_text and hasattr(tokenizer, "backend_tokenizer"):
            start = tokenizer.convert_ids_to_tokens(start_token(tokenizer))
            family.open_texts_with(start, tokenizer.backend_tokenizer)
        tokenizer.model_max_length = self.settings.context or tokenizer.model_max_length
        return tokenizer


def try_function(function: NamedFunction, config: Json) -> str:
    """Run a function on a stand-in model, and find the name of its first metric."""
    from l2tlab.training.weights import stand_in

    rows = _call(function, *stand_in(config), is_trial=True)
    return str(scores_of(function, rows)[0]["metric"])


def _call(
    function: NamedFunction, model: Any, *rest: Any, is_trial: bool = False
) -> list[ItemResult]:
    """Call an evaluation, and check its rows. In a trial, a value may be undefined."""
    import torch

    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)  # so that every model meets the same random choices
    model.eval().requires_grad_(False)
    try:
        with function.running(patience=5 if is_trial else 0):
            given = function.function(model, *rest, **dict(function.settings))
            is_many = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
            # Copied at once, since a function may yield one dictionary again and again.
            rows = [copy.copy(row) for row in (given if is_many else [given])]
    except Skip as reason:
        raise function.error(f"cannot skip a model ({reason}). List its `arms` instead.") from None
    if not rows:
        raise function.error("yields no row")
    return [_checked(function, row, is_trial) for row in rows]


def _checked(function: NamedFunction, row: Any, is_trial: bool) -> ItemResult:
    if not isinstance(row, Mapping) or not row.keys() >= {"metric", "value"}:
        example = '{"metric": "accuracy", "value": 0.7}'
        raise function.error(f"must yield rows such as {example}, and not {reprlib.repr(row)}")
    if "item" not in row and (strange := [key for key in row if key not in _KEYS]):
        problem = unknown("key", strange[0], _KEYS)
        raise function.error(f"yields an {problem} Others go with an `item`.")
    metric, subset = str(row["metric"]).strip(), stripped(row.get("subset")) or OVERALL
    try:
        value = float(row["value"])
    except (TypeError, ValueError, RuntimeError):
        raise function.error(f"yields {reprlib.repr(row['value'])} as a value") from None
    if not metric or metric.endswith(AREA):
        raise function.error(
            f"yields the metric '{metric}'. A metric needs a name that does not end in `{AREA}`, "
            "which marks the area under a learning curve."
        )
    if not math.isfinite(value) and not is_trial:
        raise function.error(f"yields {value} as the {metric} of '{subset}'")
    if metric_of(metric).is_percent and abs(value - 0.5) > 0.5 + 1e-6:
        raise function.error(
            f"yields {value:g} as its {metric}, which by its name is a share from 0 to 1. Divide a "
            "percentage by 100, or give the metric another name."
        )
    result = {"subset": subset, "metric": metric, "value": value}
    if "item" not in row:
        return result
    # A tensor or a NumPy value becomes a plain one, so that it can be saved.
    plain = {str(k): v.tolist() if hasattr(v, "tolist") else v for k, v in row.items()}
    others = {key: item for key, item in plain.items() if key not in _KEYS}
    return with_columns({"item": plain["item"]} | result, others)


def scores_of(function: NamedFunction, rows: list[ItemResult]) -> list[Row]:
    """Average the items of each subset and, unless the function gives one, find the overall score.

    The first metric is the one that arms are compared by.
    """
    groups: dict[str, dict[str, list[ItemResult]]] = {}
    for row in rows:
        groups.setdefault(row["metric"], {}).setdefault(row["subset"], []).append(row)
    scores = []
    for number, (metric, subsets) in enumerate(groups.items()):
        if len(subsets) > 1 and all("item" in row for row in subsets.get(OVERALL, [{}])):
            raise function.error(
                f"yields items of {metric} both with a `subset` and without one, such as "
                f"{subsets[OVERALL][0]['item']!r:.60}. Give every item a subset, or none."
            )
        means = {name: _mean(function, group) for name, group in subsets.items()}
        overall = fmean(value for value, _ in means.values()), sum(n for _, n in means.values())
        for subset, (value, items) in ({OVERALL: overall} | means).items():
            level = "detail" if number else OVERALL if subset == OVERALL else "subset"
            score = {"subset": subset, "level": level, "metric": metric, "value": value}
            scores.append(score | {"items": items or None})
    return scores


def _mean(function: NamedFunction, rows: list[ItemResult]) -> tuple[float, int]:
    """A subset's score and its number of items. A row without an item states that score."""
    stated = [row["value"] for row in rows if "item" not in row]
    if len(stated) > 1:
        raise function.error(
            f"yields the {rows[0]['metric']} of '{rows[0]['subset']}' more than once. Give each "
            "row its own `subset`, or an `item` to have them averaged."
        )
    return fmean(stated or [row["value"] for row in rows]), len(rows) - len(stated)
