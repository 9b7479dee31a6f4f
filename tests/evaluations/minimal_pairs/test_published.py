from pathlib import Path

from helpers import (
    run_stages,
    write_study,
)


def test_published_scores_stand_beside_ours(l2tlab, data, monkeypatch):
    import gzip
    import hashlib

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
