"""The `evaluate` stage for minimal pairs."""

import csv
import gzip
from typing import Any

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.evaluation.scoring import SentenceScorer, checkpoints_of
from l2tlab.structure.pairs import accuracies, credit, pairs_of


def evaluate_pairs(job: Job, store: Store) -> dict[str, Any]:
    pairs = pairs_of(job, store)
    convention, pll = job.settings.get("convention", "harness"), job.settings.get("pll", "original")
    sentences = [sentence for pair in pairs for sentence in (pair.good, pair.bad)]
    score = SentenceScorer(sentences, convention, pll, job.resources["device"])
    scores, ties = [], 0
    with gzip.open(
        store.folder(job.id) / "pairs.csv.gz", "wt", encoding="utf-8", newline=""
    ) as file:
        table = csv.writer(file)
        table.writerow(["tokens", "paradigm", "good", "bad", "logp_good", "logp_bad"])
        for tokens, folder in checkpoints_of(job, store):
            logps, convention = score(folder)
            for pair, good, bad in zip(pairs, logps[::2], logps[1::2], strict=True):
                table.writerow([tokens, pair.paradigm, pair.good, pair.bad, good, bad])
            credits = list(map(credit, logps[::2], logps[1::2]))
            scores += [{"tokens": tokens, **row} for row in accuracies(pairs, credits)]
            ties = credits.count(0.5)
    return {"convention": convention, "pairs": len(pairs), "ties": ties, "scores": scores}
