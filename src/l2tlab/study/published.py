"""Published scores, which a study can show beside its own."""

import functools
from pathlib import Path

import yaml


@functools.cache
def published_scores() -> dict[str, dict[str, float]]:
    """Final BLiMP accuracy by result name and subset, as fractions."""
    table = yaml.safe_load((Path(__file__).parent / "published.yaml").read_text(encoding="utf-8"))
    return {
        name: {subset: score / 100 for subset, score in zip(table["subsets"], row, strict=True)}
        for name, row in table["rows"].items()
    }
