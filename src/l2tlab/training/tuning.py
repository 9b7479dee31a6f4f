"""The study's `tune` key, and the jobs of a sweep: its texts, its trials and its choice."""

import itertools
import json
import logging
import math
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, model_validator

from l2tlab.core.attempts import forget_failure
from l2tlab.core.errors import NotFinite, PermanentError, unknown
from l2tlab.core.hub import existing_model
from l2tlab.core.job import Input, InputList, Job, Jobs, Summary, Unsuitable
from l2tlab.core.plugins.entry import with_numbers
from l2tlab.core.store import Store
from l2tlab.core.values import Count, Number, OneOrMore, Positive, Settings
from l2tlab.data.schema import HELD_OUT
from l2tlab.models.schema import Model, has_own_decoder
from l2tlab.objectives.documents import text_id
from l2tlab.training.schema import BUDGETS, Train
from l2tlab.training.stages import PretrainingJob, unusual_family

log = logging.getLogger(__name__)

TUNABLE = ("learning_rate", "weight_decay")
_OF_A_FUNCTION = re.compile(r"(model|train\.optimizer|losses\.[a-z0-9_.+-]+)\.\w+")
_NO_SETTINGS = {*Model.model_fields, "function", "reads", "caches", "trial", "teacher", "weight"}
Point = dict[str, Any]  # one value of each setting that is tuned
_MOST_TRIALS, _TRIAL_SHARE = 100, 0.25
_LOSS = "bits_per_byte"


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def shown(value: Any) -> str:
    """Write a tuned value as a study would."""
    return f"{value:g}" if is_number(value) else json.dumps(value, ensure_ascii=False).strip('"')


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(map(repr, values))) < max(2, len(values)):
        raise ValueError("list two or more different values. To fix one, set it under `train`.")
    return sorted(values, key=float if all(map(is_number, values)) else repr)


class Tune(Settings):
    """Each arm [tries every combination](../how-to/save-compute.md#tune-each-arm) of these values
    in a short run, and trains with the best. A further key, such as `train.optimizer.beta`, lists
    values for a setting of your own model or optimiser, or of a loss.
    """

    model_config = ConfigDict(extra="allow")

    learning_rate: Annotated[list[Positive], OneOrMore, AfterValidator(_distinct)] | None = None
    """Two or more peak learning rates to try.
    Example: `[1e-3, 3e-3, 1e-2]`
    """
    weight_decay: Annotated[list[Number], OneOrMore, AfterValidator(_distinct)] | None = None
    """Two or more weight decays to try.
    Example: `[0, 0.1]`
    """
    tokens: Count | None = None
    """The length of each short run. The default is a quarter of the smallest budget.
    Example: `1M`
    """

    @property
    def of_train(self) -> list[str]:
        return [key for key in TUNABLE if getattr(self, key)]

    @property
    def values(self) -> dict[str, list[Any]]:
        of_functions = dict(sorted((self.model_extra or {}).items()))
        return {key: getattr(self, key) for key in self.of_train} | of_functions

    @property
    def points(self) -> list[Point]:
        combinations = itertools.product(*self.values.values())
        return [dict(zip(self.values, one, strict=True)) for one in combinations]

    def trial_of(self, train: Train) -> Train:
        """A run's whole schedule in small, without the settings that are to be tried."""
        train = train.of_budget(min(train.budgets or [0]))
        budget, unit = train.budget
        keys: dict[str, float] = {unit: _TRIAL_SHARE * budget}
        if unit != "epochs":
            keys[unit] = max(round(keys[unit]), train.step_tokens if unit == "tokens" else 1)
        if self.tokens:
            keys = {"tokens": self.tokens}
        if train.warmup_tokens is not None and train.tokens:
            keys["warmup"] = train.warmup_tokens / (train.schedule_tokens or train.tokens)
        elif train.warmup_tokens is not None:  # the budget's tokens are yet to be counted
            longest = self.tokens // 2 if self.tokens else math.inf
            keys["warmup_tokens"] = round(min(_TRIAL_SHARE * train.warmup_tokens, longest))
        of_its_length = ("checkpoints", "checkpoint_spacing", "schedule_tokens", "warmup_tokens")
        return train.with_defaults(*BUDGETS, *of_its_length, *self.of_train).model_copy(update=keys)

    @model_validator(mode="before")
    @classmethod
    def _settings_of_functions(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        further = {key: values for key, values in data.items() if key not in cls.model_fields}
        for key, values in further.items():
            if not _OF_A_FUNCTION.fullmatch(str(key)):
                raise ValueError(
                    f"{unknown('key', key, cls.model_fields)} A function's setting is tuned as "
                    "`model.NAME`, `train.optimizer.NAME` or `losses.LOSS.NAME`. Any that changes "
                    "the training text or its order is varied in a grid."
                )
            if key.rpartition(".")[2] in _NO_SETTINGS:
                raise ValueError(f"`{key}` is no setting of a function. Vary it in a grid.")
            further[key] = _distinct(with_numbers(values if isinstance(values, list) else [values]))
        return data | further

    @model_validator(mode="after")
    def _has_a_sweep(self) -> Self:
        if not self.values:
            raise ValueError(f"list the values to try under {' or '.join(TUNABLE)}")
        if (count := math.prod(map(len, self.values.values()))) > _MOST_TRIALS:
            raise ValueError(f"each arm would need {count:,} trials. The limit is {_MOST_TRIALS}.")
        return self


class ValidationSettings(Settings):
    max_bytes: int


class ChoiceSettings(Settings):
    points: list[Point]  # the settings of each of its trials


def _held_out(store: Store, *ids: str) -> Iterator[tuple[str, str]]:
    from l2tlab.data.shards import read_shard  # pyarrow would slow planning

    for id in ids:
        yield from read_shard(store.folder(id) / HELD_OUT)


@dataclass(frozen=True, kw_only=True)
class TestTextJob(Job):
    """Keeps every other held-out document, for the scores that the study reports."""

    kind, rule = "test_text", "shard"

    settings: Settings
    shards: Input
    validation: InputList = field(default_factory=list)  # the texts that it gives way to

    def run(self, store: Store) -> Summary:
        from l2tlab.data.shards import write_shard

        taken = {id for id, _ in _held_out(store, *self.validation)}
        half = itertools.islice(_held_out(store, self.shards), 0, None, 2)
        write_shard(store.folder(self.id) / HELD_OUT, (one for one in half if one[0] not in taken))
        return {}


@dataclass(frozen=True, kw_only=True)
class ValidationTextJob(Job):
    """Keeps the held-out documents that are in no test text, of this corpus or of another."""

    kind, rule = "validation_text", "shard"

    settings: ValidationSettings
    shards: Input
    tests: InputList

    def run(self, store: Store) -> Summary:
        from l2tlab.data.shards import up_to, write_shard

        reported = {id for id, _ in _held_out(store, *self.tests)}
        spare = (text for id, text in _held_out(store, self.shards) if id not in reported)
        if not (texts := list(up_to(self.settings.max_bytes, spare))):
            raise PermanentError(
                "`tune` needs held-out documents that no reported score uses, and too few are held "
                "out to spare one. Raise corpus.held_out, or split the corpus into more documents."
            )
        write_shard(store.folder(self.id) / HELD_OUT, ((text_id(text), text) for text in texts))
        return {"documents": len(texts), "bytes": sum(len(text.encode()) for text in texts)}


@dataclass(frozen=True, kw_only=True)
class TrialJob(PretrainingJob):
    """Trains and scores a short run. One that diverges is a result of the sweep, and no failure."""

    kind = "trial"

    def run(self, store: Store) -> Summary:
        folder = store.folder(self.id)
        summary: Summary = {"device_seconds": 0.0, _LOSS: None}
        try:
            summary |= super().run(store)
            summary[_LOSS] = self._loss(folder / summary["checkpoints"][-1]["folder"], store)
        except NotFinite:
            log.info("%s diverged", self.label)
            forget_failure(folder)
            shutil.rmtree(folder / "resume", ignore_errors=True)
        return summary

    def _loss(self, model: Path, store: Store) -> float:
        from l2tlab.models.families import load_scorer, saved_family

        if not saved_family(model).continues_text:
            raise PermanentError(
                "`tune` needs a causal model. Vary `train.learning_rate` in a grid."
            )
        texts = [text for _, text in _held_out(store, self.validation)]
        scorer = load_scorer(model, self.resources.device)
        windows = scorer.windows(scorer.encode(texts), self.settings.train.sequence_length)
        nats = -math.fsum(scorer.log_probabilities(list(itertools.chain(*windows))))
        return nats / math.log(2) / sum(len(text.encode()) for text in texts)

    def check_slowly(self, jobs: Jobs, store: Store) -> None:
        if existing := existing_model(self, jobs):
            has_decoder = has_own_decoder(existing.id, store)
        else:
            family = unusual_family(self.first_config(jobs))
            has_decoder = bool(family) and not family.continues_text
        if has_decoder:
            raise Unsuitable(
                "`tune` chooses by the probability of plain text, which only a causal model "
                "gives. Vary `train.learning_rate` in a grid."
            )


@dataclass(frozen=True, kw_only=True)
class ChoiceJob(Job):
    kind, rule = "choice", "evaluate"

    settings: ChoiceSettings
    trials: InputList

    def run(self, store: Store) -> Summary:
        points, losses = self.settings.points, [store.summary(id)[_LOSS] for id in self.trials]
        if all(loss is None for loss in losses):
            raise PermanentError(
                "every trial diverged. List lower values under tune.learning_rate."
            )
        best = points[losses.index(min(loss for loss in losses if loss is not None))]
        for key, edge in at_an_edge(points, best).items():
            log.warning("Warning: the best %s, %g, is the %s that was tried.", key, best[key], edge)
        return {"chosen": best, _LOSS: losses}


def at_an_edge(points: list[Point], chosen: Point) -> dict[str, str]:
    """The settings whose best value was the "lowest" or "highest" that was tried."""
    edges = {}
    for key, best in chosen.items():
        tried = [point[key] for point in points]
        if not all(map(is_number, tried)):
            continue
        if best == max(tried) or best == min(tried) > 0:  # nothing lies below 0
            edges[key] = "highest" if best == max(tried) else "lowest"
    return edges
