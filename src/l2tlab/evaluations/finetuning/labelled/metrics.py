"""Scores over a whole test set. Each takes the gold facts and the predicted ones, item by item."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from l2tlab.evaluations.finetuning.labelled.items import Fact
from l2tlab.statistics.metrics import Scores, from_counts

Answers = Sequence[Sequence[Fact]]

NO_RELATION = ("other", "no_relation", "none", "na")
_DIRECTIONS = ("(e1,e2)", "(e2,e1)")


def _ignoring_case(facts: Sequence[Fact]) -> Counter[Fact]:
    return Counter(tuple(x.casefold() if isinstance(x, str) else x for x in f) for f in facts)


def exact_match(gold: Answers, predicted: Answers) -> Scores:
    """A prediction is right if it equals a gold fact of its item, each of which counts once."""
    pairs = zip(map(_ignoring_case, gold), map(_ignoring_case, predicted), strict=True)
    right = sum((wanted & given).total() for wanted, given in pairs)
    return from_counts(right, sum(map(len, predicted)), sum(map(len, gold)))


def accuracy(gold: Answers, predicted: Answers) -> float:
    """Score one fact for each word or each item. A missing prediction counts as wrong."""
    return exact_match(gold, predicted)["recall"]


def has_directions(labels: Sequence[str]) -> bool:
    return any(label.casefold().endswith(_DIRECTIONS) for label in labels)


def macro_f1(gold: Sequence[str], predicted: Sequence[str], without: Sequence[str] = ()) -> float:
    """Average F1 over the gold classes. As in SemEval-2010, a wrong direction is a wrong answer."""

    def class_of(label: str) -> str:
        return label.casefold().removesuffix(_DIRECTIONS[0]).removesuffix(_DIRECTIONS[1])

    pairs = zip(gold, predicted, strict=True)
    right = Counter(class_of(one) for one, other in pairs if one.casefold() == other.casefold())
    wanted, given = (Counter(map(class_of, labels)) for labels in (gold, predicted))
    each = [from_counts(right[c], given[c], wanted[c])["f1"] for c in wanted if c not in without]
    return fmean(each) if each else 0.0
