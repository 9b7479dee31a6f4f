"""The stage that runs lm-eval on each checkpoint of a model."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lm_eval
from xopen import xopen

from l2tlab.core.errors import PermanentError
from l2tlab.core.job import Job, Summary
from l2tlab.core.pieces import Pieces, results_of_pieces
from l2tlab.core.store import Store
from l2tlab.evaluations.benchmarks.data import with_kept_data
from l2tlab.evaluations.benchmarks.definitions import manager_of
from l2tlab.evaluations.benchmarks.schema import ScoringSettings, slices_of
from l2tlab.models.attention import for_scoring
from l2tlab.models.devices import choose_device
from l2tlab.models.families import family_of, load_model
from l2tlab.models.loading import for_each_checkpoint, load_tokenizer, quieten, start_token

_BATCH_SIZE = 8  # for the CPU; on a GPU, the harness finds the largest that fits
_SAMPLE_KEYS = ("doc_id", "target", "filtered_resps", "filter")


def evaluate_task(job: Job[ScoringSettings], store: Store) -> Summary:
    pieces, name = results_of_pieces(job, store), job.settings.name
    by_tokens: dict[int, list[dict[str, Any]]] = {}
    with xopen(store.folder(job.id) / "samples.jsonl.gz", "wt", threads=0) as file:
        for piece in pieces:
            by_tokens.setdefault(piece["tokens"], []).append(piece)
            file.writelines(json.dumps(row, default=str) + "\n" for row in piece["samples"])
    definition = manager_of(name, job.local["folder"]).task_index[name].cfg or {}
    first = definition.get("metric_list") or [{"metric": ""}]
    return {
        "task": name,
        "items": sum(piece["items"] for piece in by_tokens[pieces[-1]["tokens"]]),
        "shots": pieces[-1]["shots"],
        "first_metric": str(first[0]["metric"]).rpartition(".")[2],
        "checkpoints": [{"tokens": n, "values": _joined(own)} for n, own in by_tokens.items()],
    }


def _joined(slices: list[dict[str, Any]]) -> dict[str, float]:
    if len(slices) == 1:
        return dict(slices[0]["values"])
    items = sum(one["items"] for one in slices)
    return {
        metric: sum(one["values"][metric] * one["items"] for one in slices) / items
        for metric in slices[0]["values"]
    }


def score_pieces(job: Job[ScoringSettings], store: Store) -> Pieces:
    """Give a piece for each checkpoint, and for each slice of a long task's items."""
    data, model = store.summary(job.input("data")), job.input("model")
    if job.settings.shots and (fixed := data["without_shots"]):
        raise PermanentError(f"the harness fixes '{fixed[0]}' at 0 shots, and would ignore `shots`")
    quieten()
    items, count = data["items"], min(slices_of(job), data["items"])
    slices = [range(items * n // count, items * (n + 1) // count) for n in range(count)]
    scoring = (functools.partial(_score, job, store, one if count > 1 else None) for one in slices)
    each = (for_each_checkpoint(model, store, job.settings.checkpoints, one) for one in scoring)
    return [piece for checkpoint in zip(*each, strict=True) for piece in checkpoint]


def harness_model(model: Any, **options: Any) -> Any:
    from lm_eval.models.huggingface import HFLM

    class OneStartToken(HFLM):
        """For perplexity, lm-eval puts the start token before a text that may have one already."""

        add_bos_token: bool | None

        def loglikelihood_rolling(self, *arguments: Any, **others: Any) -> Any:
            usual = self.add_bos_token
            self.add_bos_token = False if self.backend == "causal" else usual
            try:
                return super().loglikelihood_rolling(*arguments, **others)
            finally:
                self.add_bos_token = usual

    return OneStartToken(model, **options)


def _score(
    job: Job[ScoringSettings], store: Store, items: range | None, tokens: int, folder: Path
) -> dict[str, Any]:
    name, device = job.settings.name, choose_device(job.resources["device"])
    size, longest = "auto" if device.type == "cuda" else _BATCH_SIZE, job.settings.max_length
    model = for_scoring(load_model(folder), device)
    tokenizer = load_tokenizer(folder, reads_specials=True)
    if job.settings.start_token:
        # An earlier release saved tokenizers that do not add it.
        start = tokenizer.convert_ids_to_tokens(start_token(tokenizer))
        family_of(model.config).open_texts_with(start, tokenizer.backend_tokenizer)
    with with_kept_data(store.input_folder(job, "data")), _naming_the_limit(name, longest):
        run = lm_eval.simple_evaluate(
            harness_model(model, tokenizer=tokenizer, batch_size=size, max_length=longest),
            tasks=[name],
            num_fewshot=job.settings.shots,
            limit=job.settings.limit,
            samples={name: list(items)} if items else None,
            task_manager=manager_of(name, job.local["folder"]),
            bootstrap_iters=0,
        )
    samples = [
        {"tokens": tokens, "task": task}
        | {key: sample[key] for key in (*_SAMPLE_KEYS, *sample["metrics"])}
        for task, own in run["samples"].items()
        for sample in own
    ]
    counted = sum(counts["effective"] for counts in run["n-samples"].values())
    return {
        "tokens": tokens,
        "items": len(items) if items else counted,
        "shots": max(run["n-shot"].values()),
        "values": _values(run["results"][name]),
        "samples": samples,
    }


@contextlib.contextmanager
def _naming_the_limit(task: str, longest: int | None) -> Iterator[None]:
    """The harness asserts that an answer fits within the positions that the model may read."""
    try:
        yield
    except AssertionError as error:
        if not longest:
            raise
        raise PermanentError(
            f"lm-eval cannot score {task} within {longest} tokens, which an answer may exceed. "
            "Raise the benchmark's `max_length`."
        ) from error


def _values(results: dict[str, Any]) -> dict[str, float]:
    """Give the value of each metric. A filtered one keeps its filter's name after a comma."""
    return {
        key.removesuffix(",none"): float(value)
        for key, value in results.items()
        if "," in key and "_stderr" not in key and isinstance(value, int | float)
    }
