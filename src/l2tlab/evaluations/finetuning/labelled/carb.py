"""CaRB's tuple matching (Bhardwaj, Aggarwal and Mausam 2019), with every confidence at 1."""

from collections import Counter

from l2tlab.evaluations.finetuning.labelled.items import Fact
from l2tlab.evaluations.finetuning.labelled.metrics import Answers
from l2tlab.statistics.metrics import Scores, f_scores

_BE = {"be", "is", "am", "are", "was", "were", "been", "being"}
_REPORTING_VERBS = ("said", "says", "told", "added", "adds")


def carb_scores(gold: Answers, predicted: Answers) -> Scores:
    precision = recall = 0.0
    for wanted, given in zip(gold, predicted, strict=True):
        matches = [[_match(one, other) for other in given] for one in wanted]
        recall += sum(max((r for _, r in row), default=0) for row in matches)
        # Precision pairs tuples one to one, best first.
        cells = [(p, i, j) for i, row in enumerate(matches) for j, (p, _) in enumerate(row)]
        rows, columns = set(), set()
        for score, i, j in sorted(cells, key=lambda cell: -cell[0]):
            if i not in rows and j not in columns:
                rows.add(i)
                columns.add(j)
                precision += score
    given_count, wanted_count = (max(1, sum(map(len, side))) for side in (predicted, gold))
    return f_scores(precision / given_count, recall / wanted_count)


def _match(gold: Fact, predicted: Fact) -> tuple[float, float]:
    """Return the precision and recall of one tuple. After `said`, its arguments may swap."""
    subject, predicate, rest = predicted
    may_swap = rest and any(verb in gold[1] for verb in _REPORTING_VERBS)
    orders = [predicted, (rest, predicate, subject)] if may_swap else [predicted]
    return max(_slot_by_slot(gold, order) for order in orders)


def _slot_by_slot(gold: Fact, predicted: Fact) -> tuple[float, float]:
    wanted, given = ([Counter(slot.split()) for slot in side] for side in (gold, predicted))
    shared = [(one & other).total() for one, other in zip(wanted, given, strict=True)]
    shared[1] += "be" in given[1] - wanted[1] and bool(_BE & (wanted[1] - given[1]).keys())
    # A few of CaRB's own tuples have no predicate. An answer with none may match them.
    if (not shared[1] and (wanted[1] or given[1])) or (wanted[2] and not given[2]):
        return 0.0, 0.0
    counted = given if wanted[2] else given[:2]
    lengths = (max(1, sum(slot.total() for slot in side)) for side in (counted, wanted))
    precision, recall = (sum(shared) / length for length in lengths)
    return precision, recall
