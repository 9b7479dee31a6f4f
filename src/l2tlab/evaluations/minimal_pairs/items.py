"""Each scored pair, joined to the other columns of the file that it came from."""

import csv
import gzip
import itertools
import warnings
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from l2tlab.core.cells import from_text
from l2tlab.core.checksums import check_intact
from l2tlab.core.item_results import ItemResult, with_columns
from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.data.contamination import seen_passages
from l2tlab.evaluations.minimal_pairs.derived import PAIRS_FILE
from l2tlab.evaluations.minimal_pairs.pairs import Pair, credit, pairs_of
from l2tlab.evaluations.minimal_pairs.schema import ScoringSettings


def scored_pairs(job: Job[ScoringSettings], store: Store) -> Iterator[ItemResult]:
    columns = _other_columns(job, store)
    seen = seen_passages(job, store)
    path = check_intact(store, job.id, PAIRS_FILE)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for tokens, rows in itertools.groupby(csv.DictReader(file), itemgetter("tokens")):
            for item, row in enumerate(rows):
                logps = {key: float(row[key]) for key in ("logp_good", "logp_bad")}
                own = {"item": item} | {key: from_text(cell) for key, cell in row.items()} | logps
                own |= {"tokens": int(tokens), "correct": credit(*logps.values())}
                own["seen"] = own["good"] in seen or own["bad"] in seen
                yield with_columns(own, columns[item] if columns else {})


def _other_columns(job: Job[ScoringSettings], store: Store) -> list[dict[str, Any]]:
    for path in store.changed_files(job):
        warnings.warn(
            f"{path} has changed or gone since it was scored, so its other columns are left out",
            stacklevel=2,
        )
        return []

    def others(pair: Pair) -> dict[str, Any]:
        known = {"good", "bad", "paradigm", "phenomenon", "field"}
        sentences = (pair.good, pair.bad)
        own = {k: v for k, v in pair.columns.items() if k not in known and v not in sentences}
        return {
            key: getattr(pair, key) for key in ("phenomenon", "field") if getattr(pair, key)
        } | own

    return list(map(others, pairs_of(job, store)))
