"""Nothing is made from a damaged file."""

import pytest
from helpers import MIXED, PAIRS, RAW, STORE, fill_with_zeros, jobs_of, run_stages, write_study

from l2tlab.core import checksums
from l2tlab.core.errors import UserError


@pytest.mark.parametrize("always_read", [0, checksums._ALWAYS_READ])
@pytest.mark.parametrize(
    ("kind", "file", "change"),
    [
        ("run", "checkpoints/*/model.safetensors", {"evaluate": PAIRS}),
        ("stream", "tokens.bin", {"train": {"learning_rate": 0.001}}),
        ("tokenizer", "tokenizer/tokenizer.json", {"arms": {"raw": RAW, "l2t": MIXED}}),
        ("shards", "shard000.parquet", {"arms": {"raw": RAW, "l2t": MIXED}}),
    ],
)
def test_a_damaged_file_is_named_and_made_again(
    kind, file, change, always_read, l2tlab, monkeypatch
):
    monkeypatch.setattr(checksums, "_ALWAYS_READ", always_read)
    (job,) = jobs_of(run_stages(write_study()), kind)
    (path,) = STORE.folder(job.id).glob(file)
    intact = path.read_bytes()
    assert "No damage" in l2tlab("verify")
    fill_with_zeros(path)
    with pytest.raises(UserError) as error:
        run_stages(write_study(**change))
    assert str(error.value).startswith(f"{path.absolute()} is damaged")
    assert "1 artifact(s) are not whole" in l2tlab("verify", fails=True)
    l2tlab(*str(error.value).split("`")[1].split()[1:])
    run_stages(write_study(**change))
    assert path.read_bytes() == intact


def test_a_cut_manifest_is_named_and_costs_no_training(l2tlab):
    study = write_study(evaluate=PAIRS)
    folder = STORE.folder(run_stages(study).runs[0].model)
    (weights,) = folder.glob("checkpoints/*/model.safetensors")
    written, manifest = weights.stat().st_mtime_ns, folder / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:100])
    (STORE.root / "digests.json").write_text("{")
    assert f"`rm {manifest}`" in l2tlab("report", study, fails=True)
    assert f"Damaged: {manifest}" in l2tlab("verify", "--delete")
    run_stages(study)
    assert manifest.exists() and weights.stat().st_mtime_ns == written
