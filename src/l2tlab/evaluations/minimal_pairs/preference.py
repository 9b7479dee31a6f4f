"""The stage that derives the continuous score of minimal pairs from saved log-probabilities."""

import csv
import gzip
import itertools
from operator import itemgetter

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.minimal_pairs.pairs import pairs_of, subset_scores
from l2tlab.evaluations.minimal_pairs.schema import PairSet
from l2tlab.statistics.questions import PREFERENCE

PAIRS_FILE = "pairs.csv.gz"


def evaluate_preference(job: Job[PairSet], store: Store) -> Summary:
    pairs, scores = pairs_of(job, store), []
    path = store.input_folder(job, "scores") / PAIRS_FILE
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for tokens, rows in itertools.groupby(csv.DictReader(file), itemgetter("tokens")):
            logps = [(float(row["logp_good"]), float(row["logp_bad"])) for row in rows]
            by_subset = subset_scores(pairs, logps, PREFERENCE)
            scores += [{"tokens": int(tokens), **row} for row in by_subset]
    return {"convention": store.summary(job.input("scores"))["convention"], "scores": scores}
