"""From a model to its scores on minimal pairs, in the order of this file.

`PairScorer` gives each pair two log-probabilities, and `subset_scores` averages one of the `SCORES`
over them. `ScoreJob` does both for accuracy, and saves the log-probabilities. Any other score is
taken from those, without the model, and so is accuracy where seen pairs are left out
(`UnseenPairsJob`). The `scores` of a job's summary become rows of results.csv, to which
`study/results.py` adds the floors that `floors.py` has counted.
"""

import csv
import gzip
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypedDict

from l2tlab.core.cells import as_text, from_text
from l2tlab.core.checksums import check_intact
from l2tlab.core.errors import PermanentError
from l2tlab.core.files import link_or_copy, read_json
from l2tlab.core.item_results import with_columns
from l2tlab.core.job import Cost, Input, InputList, ItemResult, Jobs, Pieces, Summary
from l2tlab.core.pieces import results_of_pieces
from l2tlab.core.store import Store
from l2tlab.data.contamination import seen_passages
from l2tlab.data.stages import LEFT_OUT
from l2tlab.evaluations.minimal_pairs.contexts import CONTEXTS_FILE, draw_contexts
from l2tlab.evaluations.minimal_pairs.pairs import Pair, PairSet, PairsJob
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import CONTEXT, OVERALL, PREFERENCE
from l2tlab.study.evaluation import ScoringJob
from l2tlab.training.stages import scored_checkpoints

LogProbabilities = Sequence[tuple[float, float]]  # those of each pair's good and bad sentence
ACCURACY = "accuracy"
_WORDS_PER_PAIR, _TOKENS_PER_WORD = 15, 1.6  # as in BLiMP
TOKENS_PER_PAIR = _WORDS_PER_PAIR * _TOKENS_PER_WORD
_CONTEXT_WORDS = 2  # for each sentence, since many sentences share one reading of their context
_PARADIGMS_AND_PAIRS = {"blimp": (67, 1000), "zorro": (23, 2000)}
_PAIRS_FILE = "pairs.csv.gz"
_LEVELS = (OVERALL, "field", "phenomenon", "paradigm")


class PairScorer:
    """Scores one list of pairs with models of any family that share a tokenizer."""

    def __init__(
        self,
        pairs: list[Pair],
        convention: str,
        pll: str,
        contexts: list[str],
        masked: bool = False,
    ) -> None:
        """With the `context` convention, each pair has one of the `contexts`."""
        from l2tlab.models.scoring import Sentences

        texts = [sentence for pair in pairs for sentence in (pair.good, pair.bad)]
        self._sentences, self._masked = Sentences(texts, convention, pll), masked
        self._contexts = [context for context in contexts for _ in range(2)]

    def __call__(self, source: str | Path, device: str = "auto") -> tuple[LogProbabilities, str]:
        """Each pair's log-probabilities, and the name of the convention that was used."""
        from l2tlab.models.families import load_scorer
        from l2tlab.models.scoring import running_text

        scorer, sentences = load_scorer(source, device, self._masked), self._sentences
        if self._contexts and not sentences.contexts:
            # A pair has no context if the model has no room for it with either sentence.
            sizes = scorer.lengths(list(map(running_text, self._contexts, sentences.texts)))
            fits = [max(sizes[n : n + 2]) <= scorer.context for n in range(0, len(sizes), 2)]
            sentences.contexts = [c if fits[n // 2] else "" for n, c in enumerate(self._contexts)]
        logps = scorer.score_sentences(sentences)
        return list(zip(logps[::2], logps[1::2], strict=True)), scorer.convention(sentences)


def credit(logp_good: float, logp_bad: float) -> float:
    """1 if the good sentence is the likelier, 0 if the bad one is, and a half for a tie."""
    return 0.5 if logp_good == logp_bad else float(logp_good > logp_bad)


def preference(logp_good: float, logp_bad: float) -> float:
    """The probability of the good sentence, given that it is one of the two."""
    return (1 + math.tanh((logp_good - logp_bad) / 2)) / 2  # a sigmoid that cannot overflow


class Score(NamedTuple):
    metric: Metric
    of_pair: Callable[[float, float], float]


# Each but accuracy is reported as a view, such as `blimp:preference`, which `viewed` must know.
SCORES = {
    ACCURACY: Score(Metric(ACCURACY, chance=0.5), credit),
    PREFERENCE: Score(Metric(PREFERENCE, chance=0.5), preference),
}


class SubsetScore(TypedDict):
    subset: str
    level: str
    metric: str
    value: float
    items: int


def subset_scores(
    pairs: Sequence[Pair], logps: LogProbabilities, metric: str = ACCURACY
) -> list[SubsetScore]:
    """One score, overall and for each subset, as a mean over the subset's paradigms."""
    groups: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for pair, both in zip(pairs, logps, strict=True):
        earned = SCORES[metric].of_pair(*both)
        groups[OVERALL, OVERALL][pair.paradigm].append(earned)
        for level in _LEVELS[1:]:
            name = getattr(pair, level)
            if name and (level != "paradigm" or name != pair.phenomenon):
                groups[level, name][pair.paradigm].append(earned)
    rows: dict[str, SubsetScore] = {}
    for level, name in sorted(groups, key=lambda group: (_LEVELS.index(group[0]), group[1])):
        paradigms = groups[level, name].values()
        subset = f"{name} ({level})" if name in rows else name
        rows[subset] = {
            "subset": subset,
            "level": level,
            "metric": metric,
            "value": round(fmean(map(fmean, paradigms)), 12),
            "items": sum(map(len, paradigms)),
        }
    return list(rows.values())


class ScoredPair(NamedTuple):
    """A row of the file in which a job keeps the log-probabilities."""

    tokens: int  # the training tokens of the checkpoint
    paradigm: str
    good: str
    bad: str
    logp_good: float
    logp_bad: float
    context: str = ""  # only the convention of that name has this column


def scored_pairs(id: str, store: Store) -> Iterator[tuple[int, list[ScoredPair]]]:
    """Yield the training tokens of each checkpoint that a job scored, and its pairs."""
    path = check_intact(store, id, _PAIRS_FILE)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        cells = (map(from_text, row) for row in itertools.islice(csv.reader(file), 1, None))
        pairs = (
            ScoredPair(int(tokens), paradigm, good, bad, float(of_good), float(of_bad), *context)
            for tokens, paradigm, good, bad, of_good, of_bad, *context in cells
        )
        for tokens, of_checkpoint in itertools.groupby(pairs, attrgetter("tokens")):
            yield tokens, list(of_checkpoint)


def _was_seen(pair: Pair | ScoredPair, seen: set[str]) -> bool:
    return pair.good in seen or pair.bad in seen


def are_unseen(pairs: list[Pair] | list[ScoredPair], seen: set[str]) -> list[bool]:
    """Tell for each pair whether both its sentences are absent from every arm's training text."""
    unseen = [not _was_seen(pair, seen) for pair in pairs]
    if not any(unseen):
        raise PermanentError(
            "every one of the minimal pairs occurs in the training text. To score them all the "
            "same, set `statistics: {seen_items: keep}`."
        )
    return unseen


def _items(job: PairsJob, store: Store) -> Iterator[ItemResult]:
    """Yield each scored pair, joined to the other columns of the file that it came from."""
    columns, seen = [], seen_passages(job, store)
    if changed := store.changed_files(job):
        problem = f"{changed[0]} has changed or gone since it was scored"
        warnings.warn(f"{problem}, so its other columns are left out", stacklevel=2)
    else:
        columns = list(map(_other_columns, job.read(store)))
    for _, scored in scored_pairs(job.id, store):
        for item, pair in enumerate(scored):
            row = {"item": item} | pair._asdict()
            if not pair.context:
                del row["context"]
            row["correct"] = credit(pair.logp_good, pair.logp_bad)
            row["seen"] = _was_seen(pair, seen)
            yield with_columns(row, columns[item] if columns else {})


def _other_columns(pair: Pair) -> ItemResult:
    labels = {"phenomenon": pair.phenomenon, "field": pair.field}
    known, sentences = {"good", "bad", "paradigm", *labels}, (pair.good, pair.bad)
    others = {k: v for k, v in pair.columns.items() if k not in known and v not in sentences}
    return {key: label for key, label in labels.items() if label} | others


class ScoringSettings(PairSet):
    convention: str = "harness"
    pll: str = "original"
    checkpoints: str = "all"
    masked: bool = False  # whether a model that can be scored in both ways fills masks


@dataclass(frozen=True, kw_only=True)
class ScoreJob(PairsJob, ScoringJob):
    kind, version = "pairs", 2
    resumes = is_quick = True
    items = _items

    settings: ScoringSettings
    contexts: Input = ""
    size: tuple[int, int] | None = None  # the pairs and the words in a user's files
    fills_masks: bool = False  # whether the model is known to be scored by filling masks

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        paradigms, size = _PARADIGMS_AND_PAIRS.get(self.settings.dataset or "", (2, 1000))
        pairs = paradigms * min(self.settings.limit or size, size)
        pairs, words = self.size or (pairs, pairs * _WORDS_PER_PAIR)
        if self.contexts:
            words += 2 * pairs * _CONTEXT_WORDS
        tokens = _TOKENS_PER_WORD * words
        if self.fills_masks:  # each token is masked in a copy of its sentence
            tokens *= tokens / (2 * pairs)
        checkpoints = scored_checkpoints(self, jobs, self.settings.checkpoints)
        return Cost(tokens * checkpoints, pieces=checkpoints)

    def warm_up(self, store: Store) -> None:
        # The reader of another format, such as Parquet, may start threads.
        if all(path.suffix in (".jsonl", ".txt") for path in self.pair_files(store)):
            self.read(store)

    def _drawn_contexts(self, pairs: list[Pair], store: Store) -> list[str]:
        if self.settings.convention != CONTEXT:
            return []
        sentences = read_json(store.folder(self.contexts) / CONTEXTS_FILE) if self.contexts else []
        return draw_contexts(pairs, sentences)

    def pieces(self, store: Store) -> Pieces:
        from l2tlab.models.loading import for_each_checkpoint

        pairs, settings = self.read(store), self.settings
        contexts = self._drawn_contexts(pairs, store)
        scorer = PairScorer(pairs, settings.convention, settings.pll, contexts, settings.masked)

        def score(tokens: int, folder: Path) -> tuple[int, LogProbabilities, str]:
            return tokens, *scorer(folder, self.resources.device)

        return for_each_checkpoint(self.model, store, settings.checkpoints, score)

    def run(self, store: Store) -> Summary:
        pairs, checkpoints = self.read(store), results_of_pieces(self, store)
        contexts, scores = self._drawn_contexts(pairs, store), []
        path = store.folder(self.id) / _PAIRS_FILE
        with gzip.open(path, "wt", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(ScoredPair._fields if contexts else ScoredPair._fields[:-1])
            for tokens, logps, _ in checkpoints:
                for n, (pair, both) in enumerate(zip(pairs, logps, strict=True)):
                    row = [tokens, pair.paradigm, pair.good, pair.bad, *both, *contexts[n : n + 1]]
                    table.writerow(map(as_text, row))
                scores += [{"tokens": tokens, **row} for row in subset_scores(pairs, logps)]
        _, logps, convention = checkpoints[-1]
        ties = sum(good == bad for good, bad in logps)
        return {"convention": convention, "pairs": len(pairs), "ties": ties, "scores": scores}


class DerivedSettings(PairSet):
    metric: str = PREFERENCE


@dataclass(frozen=True, kw_only=True)
class DerivedJob(PairsJob, ScoringJob):
    """Takes one of the `SCORES` from a `ScoreJob`'s file, without the pairs that were `seen`."""

    kind, version = "preference", 2

    settings: DerivedSettings
    scores: Input
    seen: InputList = field(default_factory=list)

    @property
    def follows(self) -> str:
        return self.scores

    def run(self, store: Store) -> Summary:
        pairs, scores = self.read(store), []
        is_unseen = are_unseen(pairs, seen_passages(self, store))
        unseen = list(itertools.compress(pairs, is_unseen))
        for tokens, scored in scored_pairs(self.scores, store):
            logps = [(p.logp_good, p.logp_bad) for p in itertools.compress(scored, is_unseen)]
            rows = subset_scores(unseen, logps, self.settings.metric)
            scores += [{"tokens": tokens, **row} for row in rows]
        summary = {"convention": store.summary(self.scores)["convention"], "scores": scores}
        return summary | {LEFT_OUT: len(pairs) - len(unseen)} if self.seen else summary


@dataclass(frozen=True, kw_only=True)
class UnseenPairsJob(DerivedJob):
    """Takes a `ScoreJob`'s place, so that an arm with another corpus has no model scored again."""

    kind = "unseen"
    items = _items

    def run(self, store: Store) -> Summary:
        link_or_copy(store.folder(self.scores) / _PAIRS_FILE, store.folder(self.id) / _PAIRS_FILE)
        return store.summary(self.scores) | super().run(store)
