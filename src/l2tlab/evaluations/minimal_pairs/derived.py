"""The stages that derive scores of minimal pairs from their saved log-probabilities."""

import csv
import gzip
import itertools
from operator import itemgetter

from l2tlab.core.errors import PermanentError
from l2tlab.core.files import link_or_copy
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.contamination import seen_passages
from l2tlab.data.stages import LEFT_OUT, SEEN
from l2tlab.evaluations.minimal_pairs.pairs import Pair, pairs_of, subset_scores
from l2tlab.evaluations.minimal_pairs.schema import PairSet
from l2tlab.statistics.questions import PREFERENCE

PAIRS_FILE = "pairs.csv.gz"


def are_unseen(pairs: list[Pair], job: Job, store: Store) -> list[bool]:
    """Tell for each pair whether both its sentences are absent from every arm's training text."""
    seen = seen_passages(job, store)
    unseen = [pair.good not in seen and pair.bad not in seen for pair in pairs]
    if not any(unseen):
        raise PermanentError(
            "every one of the minimal pairs occurs in the training text. To score them all the "
            "same, set `statistics: {seen_items: keep}`."
        )
    return unseen


def evaluate_preference(job: Job[PairSet], store: Store) -> Summary:
    return _scores(job, store, PREFERENCE)


def evaluate_unseen(job: Job[PairSet], store: Store) -> Summary:
    link_or_copy(store.input_folder(job, "scores") / PAIRS_FILE, store.folder(job.id) / PAIRS_FILE)
    return store.summary(job.input("scores")) | _scores(job, store, "accuracy")


def _scores(job: Job[PairSet], store: Store, metric: str) -> Summary:
    pairs, scores = pairs_of(job, store), []
    unseen = are_unseen(pairs, job, store)
    pairs = list(itertools.compress(pairs, unseen))
    path = store.input_folder(job, "scores") / PAIRS_FILE
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for tokens, rows in itertools.groupby(csv.DictReader(file), itemgetter("tokens")):
            logps = [
                (float(row["logp_good"]), float(row["logp_bad"]))
                for row in itertools.compress(rows, unseen)
            ]
            scores += [
                {"tokens": int(tokens), **row} for row in subset_scores(pairs, logps, metric)
            ]
    summary = {"convention": store.summary(job.input("scores"))["convention"], "scores": scores}
    return summary | {LEFT_OUT: unseen.count(False)} if SEEN in job.inputs else summary
