"""Makes held-out examples of each task, and scores each answer after its own and another input."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from l2tlab.core.files import read_json, write_json
from l2tlab.core.job import Cost, Input, InputList, Job, Jobs, Json, Summary, fingerprint
from l2tlab.core.plugins.fresh_process import call_in_fresh_process
from l2tlab.core.store import Store
from l2tlab.core.values import Settings, in_turn
from l2tlab.data.rows import ANSWER, LEAD_IN, Tokens
from l2tlab.data.stages import StreamJob, StreamSettings, language_files
from l2tlab.objectives.language import load_language
from l2tlab.objectives.registry import tasks_of
from l2tlab.statistics.metrics import Metric
from l2tlab.study.evaluation import ScoringJob
from l2tlab.training.stages import scored_checkpoints

SAVED = Metric("loss_saved")
OWN = Metric("bits_after_own_input", higher_is_better=False, unit="bits per token")
SWAPPED = Metric("bits_after_other_input", higher_is_better=False, unit="bits per token")
_EXAMPLES_FILE = "examples.json"
BYTES_PER_EXAMPLE = 2000  # of held-out text; most documents then give one example

Example = list[list[int]]  # the tokens of its input, of what leads in to its answer, and of that


class ExamplesSettings(Settings):
    stream: StreamSettings  # of the objective, as an arm trains on it
    count: int  # for each task


@dataclass(frozen=True, kw_only=True)
class TaskExamplesJob(Job):
    kind, rule = "task_examples", "generate"

    settings: ExamplesSettings
    held_out: Input
    tokenizer: Input
    objectives: dict[str, Json] = field(default_factory=dict)
    language: str

    def users_files(self) -> list[Path]:
        return language_files(self.language)

    def stream(self, objective: str) -> StreamJob:
        """A job that would make training examples, and whose code makes these in the same way."""
        return StreamJob(
            settings=self.settings.stream.model_copy(update={"objective": objective}),
            shards=self.held_out,
            tokenizer=self.tokenizer,
            functions=self.functions,
            objectives=self.objectives,
            language=self.language,
        )

    def run(self, store: Store) -> Summary:
        from l2tlab.data.streams import check_tasks

        check_tasks(self.stream(self.settings.stream.objective))
        return call_in_fresh_process(_make, self, store) if self.functions else _make(self, store)


def _make(job: TaskExamplesJob, store: Store) -> Summary:
    from l2tlab.data.shards import held_out_texts
    from l2tlab.data.streams import encode_block

    count, tokenizer = job.settings.count, store.folder(job.tokenizer).resolve()
    texts = held_out_texts(store.folder(job.held_out), count * BYTES_PER_EXAMPLE)
    tasks = tasks_of(job.settings.stream.objective, job.objectives, load_language(job.language))
    examples = {}
    for task in (one.name for one in tasks):
        documents = encode_block(job.stream(task), tokenizer, texts).documents
        # Taking one from each document in turn keeps the neighbours, which swap inputs, unrelated.
        with_input = (parts for parts in map(_parts, in_turn(documents)) if parts[0] and parts[2])
        examples[task] = list(itertools.islice(with_input, count))
    write_json(store.folder(job.id) / _EXAMPLES_FILE, examples)
    return {"examples": {task: len(some) for task, some in examples.items()}}


def _parts(example: Tokens) -> Example:
    ids, flags = example.ids[1:], example.flags[1:]
    return [ids[flags == part].tolist() for part in (0, LEAD_IN, ANSWER)]


class TaskLearningSettings(Settings):
    checkpoints: str
    sequence_length: int


@dataclass(frozen=True, kw_only=True)
class TaskLearningJob(ScoringJob):
    kind = "task_learning"
    is_quick = True

    settings: TaskLearningSettings
    examples: InputList

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        made = (TaskExamplesJob.at(jobs, id).settings for id in self.examples)
        count = sum(one.count * len(one.stream.tasks) for one in made)
        checkpoints = scored_checkpoints(self, jobs, self.settings.checkpoints)
        return Cost(checkpoints * count * self.settings.sequence_length)  # two half rows for each

    def run(self, store: Store) -> Summary:
        from l2tlab.models.families import load_scorer
        from l2tlab.models.loading import checkpoints_of

        by_task: dict[str, list[Example]] = {}
        for id in self.examples:
            for task, examples in read_json(store.folder(id) / _EXAMPLES_FILE).items():
                by_task.setdefault(task, []).extend(examples)
        scores = []
        for tokens, folder in checkpoints_of(self.model, store, self.settings.checkpoints):
            scorer = load_scorer(folder, self.resources.device)
            for task, examples in by_task.items():
                known = {
                    "tokens": tokens,
                    "subset": task,
                    "items": len(examples),
                    "level": "detail",
                }
                for metric, value in self._measures(scorer, examples):
                    scores.append(known | {"metric": metric.name, "value": value})
        return {"scores": scores, "tested_on": fingerprint(by_task)}

    def _measures(self, scorer: Any, examples: list[Example]) -> Iterator[tuple[Metric, float]]:
        if len(examples) < 2:
            return
        inputs = [given for given, _, _ in examples]
        own = self._bits(scorer, inputs, examples)
        swapped = self._bits(scorer, [*inputs[1:], inputs[0]], examples)
        yield from ((SAVED, 1 - own / swapped if swapped else 0.0), (OWN, own), (SWAPPED, swapped))

    def _bits(self, scorer: Any, inputs: list[list[int]], examples: list[Example]) -> float:
        """The mean loss on a token of the answers, after these inputs."""
        family, rows = scorer.family, []
        for given, (_, lead_in, answer) in zip(inputs, examples, strict=True):
            # Another example's input may be too long for a row that the model has met.
            room = self.settings.sequence_length - 1 - len(lead_in) - len(answer)
            shown = given[-room:] + lead_in if family.continues_text else given[-room:]
            rows.append(family.answer_row(family.prompt(shown, scorer.start_id), answer, 0))
        tokens = sum(len(answer) for _, _, answer in examples)
        return float(scorer.loss_on(rows)) / tokens / math.log(2)
