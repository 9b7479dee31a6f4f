"""What a metric's values mean, and the metrics that several evaluations use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

POINTS = "points"  # the unit of a share from 0 to 1, which the report gives in percent
Scores = dict[str, float]  # the value of each metric
_LOWER_IS_BETTER = re.compile(
    r"perplexity|\b(loss|nll|ppl|bpb|bpc|bits per \w+|cross entropy|surprisal|brier score"
    r"|errors?|wer|cer|ter|r?mse|mae)\b"
)
# Only these names tell a direction. A `surprisal_gap` or an `accuracy_drop` could go either way.
CONVENTIONAL = {
    *("accuracy", "acc", "acc_norm", "f1", "precision", "recall", "exact_match", "em", "mcc"),
    *("mean_score", "preference", "bleu", "chrf", "loss", "nll", "cross_entropy", "brier_score"),
    *("perplexity", "ppl", "word_perplexity", "byte_perplexity", "bpb", "bpc", "bits_per_byte"),
    *("error_rate", "wer", "cer", "ter", "mse", "rmse", "mae"),
}


@dataclass(frozen=True)
class Metric:
    name: str
    higher_is_better: bool = True
    unit: str = POINTS
    chance: float | None = None  # what a guess would score, and so the lowest floor
    has_direction: bool = True  # false where `higher_is_better` is only a guess from the name

    @property
    def is_percent(self) -> bool:
        return self.unit == POINTS

    @property
    def is_correlation(self) -> bool:
        return self.name.lower() in ("spearman", "pearson", "mcc") or self.unit == "correlation"

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return 1 if self.higher_is_better else -1

    def is_share(self, values: Iterable[float]) -> bool:
        """Tell whether the values run from 0 to 1. A user's table may give accuracy up to 100."""
        return self.is_percent and all(value <= 1 + 1e-6 for value in values)


F_METRICS = (Metric("f1"), Metric("precision"), Metric("recall"))


def is_conventional(name: str) -> bool:
    return re.sub(r"[\W_]+", "_", name.lower().partition(",")[0]) in CONVENTIONAL


def guess_metric(name: str) -> Metric:
    """Guess the unit and direction of a metric that no evaluation declares from its name."""
    plain = name.lower().removesuffix("_auc").partition(",")[0]
    is_share = plain.startswith(("acc", "precision", "recall", "exact_match")) or "f1" in plain
    is_share |= plain in ("em", "mean_score", "preference")
    unit = POINTS if is_share else name.removesuffix("_auc").replace("_", " ")
    return Metric(name, not _LOWER_IS_BETTER.search(re.sub(r"[\W_]+", " ", plain)), unit)


def named_by_a_user(metric: Metric) -> Metric:
    """A metric whose direction nobody has stated has one only if its name is conventional."""
    return replace(metric, has_direction=is_conventional(metric.name))


def f_scores(precision: float, recall: float) -> Scores:
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"f1": f1, "precision": precision, "recall": recall}


def from_counts(right: float, predicted: int, gold: int) -> Scores:
    return f_scores(right / max(1, predicted), right / max(1, gold))
