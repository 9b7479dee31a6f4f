"""Each arm that learns `punctuation` restores the punctuation of held-out excerpts."""

import difflib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import regex
from pydantic import Field

from l2tlab.core.errors import UserError
from l2tlab.core.item_results import saved_items, write_item_results
from l2tlab.core.job import DECODING, Cost, Input, InputList, Jobs, Json, Summary, fingerprint
from l2tlab.core.store import Store
from l2tlab.core.values import Count, Settings, Whole, in_turn
from l2tlab.data.spelling import PLAIN
from l2tlab.data.stages import language_files
from l2tlab.objectives.behaviour import describe
from l2tlab.objectives.built_in import without_punctuation
from l2tlab.objectives.documents import in_blocks
from l2tlab.objectives.examples import Example, ExampleMaker, ExampleSettings
from l2tlab.objectives.language import Language, load_language
from l2tlab.objectives.registry import tasks_of
from l2tlab.statistics.metrics import F_METRICS, Scores, from_counts
from l2tlab.study.evaluation import Evaluation, ScoringJob
from l2tlab.study.plan import Run
from l2tlab.training.mix import corpus_of, mean_shares

# A segmenter would cut a wrong output elsewhere than its target, so characters stand for words.
_CHARACTER_WITH_MARKS = regex.compile(r"\X[\p{P}\s]*")
_Encoder = Callable[[list[str]], list[list[int]]]


class Restoration(Settings):
    """Arms that learn the objective `punctuation` are tested on restoring it in held-out text."""

    examples: Whole = 200
    """The number of excerpts to restore. With 0, the test is left out.
    Example: `500`
    """
    beams: Annotated[Count, Field(le=64)] = 1
    """The width of the beam search.
    Example: `4`
    """


class Keys(Settings):
    restoration: Restoration = Restoration()
    """Adjusts the test of restoring punctuation.
    Example: `{examples: 500, beams: 4}`
    """


def restoration_scores(
    outputs: Iterable[tuple[str, str]], language: Language | None = None, **stripping: Any
) -> Scores:
    """Score (target, output) pairs by word. An edit is any change from the unpunctuated word."""

    def split(text: str) -> list[str]:
        if not language or not language.segmenter:
            return text.split()
        units = _CHARACTER_WITH_MARKS.findall(text.strip())
        return units if language.space_is_a_mark else ["".join(unit.split()) for unit in units]

    def stripped(words: list[str]) -> list[str]:
        return [without_punctuation(word, language=language, **stripping) for word in words]

    needed = attempts = hits = 0
    for wanted, given in ((split(target), split(output)) for target, output in outputs):
        source = stripped(wanted)
        needed += sum(map(str.__ne__, wanted, source))
        matcher = difflib.SequenceMatcher(None, source, stripped(given), autojunk=False)
        for kind, start, end, first, last in matcher.get_opcodes():
            if kind != "equal":  # each word that is changed, added or lost is a wrong attempt
                attempts += max(end - start, last - first)
                continue
            each = zip(source[start:end], wanted[start:end], given[first:last], strict=True)
            edits = [word == right for plain, right, word in each if word != plain]
            attempts, hits = attempts + len(edits), hits + sum(edits)
    return from_counts(hits, attempts, needed)


class RestorationSettings(Settings):
    restoration: dict[str, int]  # holds both of the study's keys, even at their defaults
    max_bytes: int
    # The rest are those of the stream that the arm learnt the objective from.
    tasks: dict[str, Json]
    examples: ExampleSettings
    language: str
    sequence_length: int


@dataclass(frozen=True, kw_only=True)
class RestorationJob(ScoringJob):
    kind, version = "restoration", 2
    is_quick = True
    items = saved_items

    settings: RestorationSettings
    shards: Input
    # Where the arms' tokenizers differ, an excerpt must fit them all, so that all get the same.
    tokenizers: InputList = field(default_factory=list)
    language: str  # as the study names it

    @property
    def stripping(self) -> Json:
        """The objective's settings, which say what is stripped from the text."""
        return dict(self.settings.tasks["punctuation"].get("settings", {}))

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        tokens = self.settings.restoration["examples"] * self.settings.sequence_length / 2
        return Cost(tokens, DECODING)

    def users_files(self) -> list[Path]:
        return language_files(self.language)

    def run(self, store: Store) -> Summary:
        from l2tlab.models.devices import choose_device
        from l2tlab.models.generation import TextGenerator
        from l2tlab.models.loading import final_model, quieten

        quieten()
        device, language = choose_device(self.resources.device), load_language(self.language)
        generator = TextGenerator(final_model(self.model, store), device)
        examples = self._examples(store, generator.encode, language)
        # A causal model has learnt to answer after the empty line and the prefix.
        shown = [
            e.text.removesuffix(e.target).rstrip(" ") if generator.continues_text else e.input
            for e in examples
        ]
        prompts = [generator.prompt(ids) for ids in generator.encode(shown)]
        longest = min(self.settings.sequence_length, 2 * max(map(len, prompts)))
        answers = generator.write(prompts, longest, self.settings.restoration["beams"])
        targets = [example.target for example in examples]
        outputs = list(zip(targets, map(generator.text_of, answers), strict=True))
        predictions = (
            {"input": example.input, "target": target, "output": output}
            for example, (target, output) in zip(examples, outputs, strict=True)
        )
        write_item_results(store.folder(self.id), predictions, "predictions.jsonl.gz")

        best = zip(targets, map(generator.decode, generator.encode(targets)), strict=True)
        tokens = store.summary(self.model)["checkpoints"][-1]["tokens"]
        known = {"tokens": tokens, "subset": "overall", "items": len(examples)}
        return {
            "unfinished": sum(ids[-1] != generator.end for ids in answers),
            "tested_on": fingerprint(targets) if self.tokenizers else "",
            "ceiling": restoration_scores(best, language, **self.stripping)["f1"],
            "scores": [
                known | {"level": "overall" if m == "f1" else "detail", "metric": m, "value": value}
                for m, value in restoration_scores(outputs, language, **self.stripping).items()
            ],
        }

    def _examples(self, store: Store, encode: _Encoder, language: Language) -> list[Example]:
        """Make examples as in training, and take one from each held-out document in turn."""
        from l2tlab.data.shards import held_out_texts
        from l2tlab.data.tokenizer import load_vocabulary

        encoders = [load_vocabulary(store.folder(id)).encoder for id in self.tokenizers]

        def count_tokens(text: str) -> int:
            counts = [len(encoder(text).ids) for encoder in encoders]
            return 1 + max(counts or map(len, encode([text])))

        maker = ExampleMaker(
            tasks_of("punctuation", {"punctuation": self.stripping}),
            self.settings.examples,
            language,
            seed=0,
            sequence_length=self.settings.sequence_length,
            count_tokens=count_tokens,
        )
        texts = held_out_texts(store.folder(self.shards), self.settings.max_bytes)
        made = (example for block in in_blocks(texts) for example in maker.examples(block))
        by_document = [list(group) for _, group in itertools.groupby(made, lambda e: e.document)]
        if not by_document:
            raise UserError("the held-out documents give no example. Raise corpus.held_out.")
        return list(in_turn(by_document))[: self.settings.restoration["examples"]]


class PunctuationRestoration(Evaluation):
    name = "restoration"
    keys = Keys
    metrics = F_METRICS
    decides = False
    report = f"{__package__}.report:RestorationReport"

    def add_to_run(self, run: Run) -> None:
        if job := self._jobs.get(run.arm):
            self.add_score(run, self.name, job)

    @cached_property
    def _jobs(self) -> dict[str, RestorationJob]:
        """The job of each arm. All the arms of one language get the same excerpts."""
        by_language: dict[str, list[str]] = defaultdict(list)
        for name, arm in self.study.arms.items():
            objectives = mean_shares(arm.phases, arm.transition) if arm.phases else {}
            main = (key for key in objectives if not corpus_of(key))  # it tests on that corpus
            tasks = {task.name for one in main for task in tasks_of(one, arm.objectives)}
            if "punctuation" not in tasks:
                continue
            if arm.spelling == PLAIN:
                problem = "plain spelling leaves `punctuation` no capitals and few marks to restore"
                raise self.study.source.error(["arms", name], problem)
            if self.file.restoration.examples and arm.corpus and arm.corpus.held_out:
                by_language[arm.corpus.language].append(name)
        jobs: dict[str, RestorationJob] = {}
        for language, names in by_language.items():
            jobs |= self._with_the_same_excerpts(language, names)
        return jobs

    def _with_the_same_excerpts(self, language: str, names: list[str]) -> dict[str, RestorationJob]:
        jobs = {name: self._like_training(name) for name in names}
        tokenizers = sorted(set(map(self.planner.tokenizer, names)))
        if len(tokenizers) == 1 and len({job.id for job in jobs.values()}) == 1:
            return jobs
        is_studys_language = self.file.corpus and self.file.corpus.language == language
        shards = self.planner.held_out(None if is_studys_language else min(names))
        least = {
            "sequence_length": min(job.settings.sequence_length for job in jobs.values()),
            "max_bytes": min(job.settings.max_bytes for job in jobs.values()),
        }
        for name, job in jobs.items():
            settings = job.settings.model_copy(update=least)
            jobs[name] = replace(job, settings=settings, shards=shards, tokenizers=tokenizers)
        return jobs

    def _like_training(self, name: str) -> RestorationJob:
        """Make a job that tests an arm on examples like those that it learnt from."""
        arm = self.study.arms[name]
        assert arm.corpus is not None and arm.train is not None
        settings = RestorationSettings(
            restoration=self.file.restoration.model_dump(),
            max_bytes=arm.corpus.held_out_bytes,
            tasks=describe("punctuation", arm.objectives, arm.examples, arm.corpus.language),
            examples=arm.examples,
            language=load_language(arm.corpus.language).code,
            sequence_length=arm.train.sequence_length,
        )
        shards = self.planner.held_out(name)
        return RestorationJob(settings=settings, shards=shards, language=arm.corpus.language)


EVALUATION = PunctuationRestoration
