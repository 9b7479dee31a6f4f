import gzip
import hashlib
import sys
from pathlib import Path

from helpers import run_stages, write_study

from l2tlab.evaluations.minimal_pairs.pairs import read_pairs


def test_published_scores_stand_beside_ours(l2tlab, data, monkeypatch):
    # Six jobs read the same 67,000 pairs, to keep the first of each paradigm.
    read = {}

    def read_once(paths, limit, *options):
        key = (*paths, limit)
        read[key] = read.get(key) or read_pairs(key[:-1], limit, *options)
        return read[key]

    monkeypatch.setattr(sys.modules[read_pairs.__module__], "read_pairs", read_once)
    Path("mirror").mkdir()
    for path in (data / "blimp/data").glob("*.gz"):
        content = gzip.decompress(path.read_bytes())
        Path("mirror", hashlib.sha256(content).hexdigest()).write_bytes(content)
    monkeypatch.setenv("L2TLAB_MIRROR", "mirror")
    evaluate = {"blimp": {"dataset": "blimp", "limit": 1}}
    study = write_study(evaluate=evaluate, published={"raw": "raw-500m-disjoint"})
    run_stages(study)
    page = Path(l2tlab("report", study).strip()).read_text()
    assert "Warstadt" in page
    lines = Path("results/test/tables/scores-blimp-phenomenon.md").read_text().splitlines()
    row = dict(zip(*(line.strip("| ").split(" | ") for line in (lines[2], lines[-1])), strict=True))
    assert row["Arm"] == "published: raw-500m-disjoint"
    assert (row["Overall"], row["Island"], row["NPI"]) == ("78.6", "63.0", "76.5")
