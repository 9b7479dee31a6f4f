"""Follows each word's surprisal over a run's checkpoints, as Chang and Bergen (2022) do."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import correlation, fmean
from typing import Annotated, Any

from pydantic import Field

from l2tlab.core.errors import UserError
from l2tlab.core.item_results import saved_items, write_item_results
from l2tlab.core.job import Cost, Input, ItemResult, Jobs, Pieces, Summary, fingerprint
from l2tlab.core.pieces import results_of_pieces
from l2tlab.core.store import Store
from l2tlab.core.values import Count, Settings, grouped
from l2tlab.data.stages import BYTES_PER_TOKEN
from l2tlab.data.word_counts import FLOOR_BYTES
from l2tlab.models.schema import Ability
from l2tlab.objectives.language import load_language
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import OVERALL
from l2tlab.study.evaluation import Evaluation, ScoringJob
from l2tlab.study.plan import Plan, PlannedScore, Run
from l2tlab.study.planner import Planner
from l2tlab.training.stages import scored_checkpoints

FREQUENCY = Metric("frequency_correlation", unit="correlation", chance=0, has_direction=False)
SHORTNESS = Metric("shortness_correlation", unit="correlation", chance=0, has_direction=False)
_FEWEST_CHECKPOINTS, _FEWEST_WORDS = 6, 3


class WordLearning(Settings):
    """This test finds [when each word is learnt](evaluations.md#the-order-of-words), and asks
    whether the frequent ones come first. `word_learning: {}` takes the default.
    """

    occurrences: Annotated[Count, Field(ge=1)] = 5
    """A word is followed if the held-out text has it this often.
    Example: `10`
    """


class Keys(Settings):
    word_learning: WordLearning | None = None
    """Asks whether words are learnt in the order of their frequency.
    Example: `{occurrences: 10}`
    """


class WordLearningSettings(Settings):
    occurrences: int
    max_bytes: int
    sequence_length: int


@dataclass(frozen=True, kw_only=True)
class WordLearningJob(ScoringJob):
    kind = "word_learning"
    resumes = is_quick = True
    items = saved_items

    settings: WordLearningSettings
    held_out: Input
    counted: Input  # the corpus that gives the frequencies

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        checkpoints = scored_checkpoints(self, jobs)
        tokens = 2 * self.settings.max_bytes / BYTES_PER_TOKEN  # its windows overlap by half
        return Cost(checkpoints * tokens, pieces=checkpoints)

    def pieces(self, store: Store) -> Pieces:
        from l2tlab.data.shards import held_out_texts
        from l2tlab.models.families import load_scorer
        from l2tlab.models.loading import for_each_checkpoint
        from l2tlab.models.surprisal import word_surprisals

        held_out = held_out_texts(store.folder(self.held_out), self.settings.max_bytes)
        counts, fewest = Counter(" ".join(held_out).split()), self.settings.occurrences
        common = [word for word in sorted(counts) if counts[word] >= fewest and word.isalpha()]

        def score(tokens: int, folder: Path) -> dict[str, Any]:
            scorer = load_scorer(folder, self.resources.device)
            scorer.tokenizer.model_max_length = self.settings.sequence_length
            *lengths, alone = scorer.lengths([*(f"a {word}" for word in counts), "a"])
            pieces = {word: n - alone for word, n in zip(counts, lengths, strict=True)}
            # Plain spelling leaves nothing of a word such as "--".
            texts = [list(filter(pieces.get, text.split())) for text in held_out]
            found = word_surprisals(scorer.model, scorer.tokenizer, texts, corrected=False)
            bits = grouped(zip(chain(*texts), chain(*found), strict=True))
            # The later pieces of a word are easy, so a longer one would seem to be learnt sooner.
            means = {word: fmean(bits[word]) for word in common if pieces[word] == 1}
            return {"tokens": tokens, "bits": means, "guess": math.log2(len(scorer.tokenizer))}

        return for_each_checkpoint(self.model, store, "all", score)

    def run(self, store: Store) -> Summary:
        from l2tlab.data.shards import training_texts, up_to

        checkpoints = results_of_pieces(self, store)
        seen, last = [one["tokens"] for one in checkpoints], checkpoints[-1]
        texts = up_to(FLOOR_BYTES, training_texts(store.folder(self.counted)))
        counts = Counter(word for text in texts for word in text.split())
        words: list[ItemResult] = []
        for number, word in enumerate(filter(counts.__contains__, last["bits"])):
            age = learnt_at(seen, [one["bits"][word] for one in checkpoints], last["guess"])
            known = {"tokens": seen[-1], "item": number, "word": word}
            words.append(known | {"count": counts[word], "learnt_at": age})
        write_item_results(store.folder(self.id), words)
        return {
            "scores": [row | {"tokens": seen[-1]} for row in _correlations(words)],
            # Summaries go into every export, so this one quotes nothing of the corpus.
            "words": [[word["count"], word["learnt_at"]] for word in words],
            "tested_on": fingerprint([*last["bits"]]),
        }


def learnt_at(seen: list[int], surprisals: list[float], guess: float) -> float | None:
    """The tokens read when a word's surprisal first gets half-way from a guess to its lowest."""
    level = (guess + min(surprisals)) / 2
    after = next((n for n, bits in enumerate(surprisals) if bits < level), None)
    if not after:  # it never beats a guess, or it was learnt before the first checkpoint
        return None
    share = (surprisals[after - 1] - level) / (surprisals[after - 1] - surprisals[after])
    return float(seen[after - 1] * (seen[after] / seen[after - 1]) ** share)


def _correlations(words: list[ItemResult]) -> Iterator[Summary]:
    """Correlate how early the words are learnt with how frequent, and how short, they are."""
    learnt = [word for word in words if word["learnt_at"]]
    earliness = [-math.log(word["learnt_at"]) for word in learnt]
    frequency = [math.log(word["count"]) for word in learnt]
    shortness = [-len(word["word"]) for word in learnt]
    if len(set(frequency)) < _FEWEST_WORDS:
        raise UserError(
            f"only {len(learnt)} of {len(words)} words are learnt between the first checkpoint and "
            "the last. Hold out more text, or keep earlier checkpoints with "
            "`train.checkpoint_spacing: log`."
        )
    known = {"subset": OVERALL, "items": len(learnt)}
    for metric, level, values in (FREQUENCY, OVERALL, frequency), (SHORTNESS, "detail", shortness):
        if len(set(values)) > 1:
            value = correlation(values, earliness)
            yield known | {"level": level, "metric": metric.name, "value": value}


class OrderOfWords(Evaluation):
    name = "word_learning"
    keys = Keys
    accepts = (Ability.WRITES,)
    metrics = (FREQUENCY, SHORTNESS)
    report = f"{__package__}.report:WordLearningReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self.arms: list[str] = []
        if not self.file.word_learning:
            return
        corpus, arms = self.file.corpus, self.study.arms
        # A model that goes on from another knows many words before its first checkpoint.
        new = {n: arm for n, arm in arms.items() if not (arm.start_from or arm.model.pretrained)}
        trained = {name: arm.train for name, arm in new.items() if arm.phases and arm.train}
        with self.study.source.blaming([self.name]):
            if not (trained and corpus and corpus.held_out):
                raise UserError("this needs an arm trained from scratch, and held-out text")
            if load_language(corpus.language).segmenter:
                raise UserError("this needs a language that puts spaces between its words")
            self.arms = self.arms_that_take(self.name, among=trained)
            for name in self.arms:
                if trained[name].most_checkpoints < _FEWEST_CHECKPOINTS:
                    raise UserError(
                        f"a learning curve needs {_FEWEST_CHECKPOINTS} checkpoints, and {name} has "
                        "fewer. Write `train: {checkpoints: 12, checkpoint_spacing: log}`."
                    )
        self._window = min(trained[name].sequence_length for name in self.arms)

    def add_to_run(self, run: Run) -> None:
        if run.arm not in self.arms:
            return
        settings = WordLearningSettings(
            occurrences=self.file.word_learning.occurrences,
            max_bytes=self.file.corpus.held_out_bytes,
            sequence_length=self._window,
        )
        held_out, counted = self.planner.held_out(None), self.planner.shards(None)
        job = WordLearningJob(settings=settings, held_out=held_out, counted=counted)
        self.add_score(run, self.name, job)

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        for score in super().scores(plan):
            stated = WordLearningJob.among(plan.jobs)[0].settings.occurrences
            yield replace(score, definition={"occurrences": stated})


EVALUATION = OrderOfWords
