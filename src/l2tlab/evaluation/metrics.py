"""How a metric is to be read, by its name."""

MEAN = "mean_score"  # of a benchmark's tasks


def _plain(metric: str) -> str:
    return metric.removesuffix("_auc").partition(",")[0]


def is_percent(metric: str) -> bool:
    """A share from 0 to 1, which the report gives in percent."""
    name = _plain(metric)
    return (
        name.startswith(("acc", "precision", "recall", "exact_match"))
        or "f1" in name
        or name in ("em", MEAN)
    )


def higher_is_better(metric: str) -> bool:
    name = _plain(metric)
    return not name.endswith("perplexity") and name not in ("bits_per_byte", "brier_score", "ter")
