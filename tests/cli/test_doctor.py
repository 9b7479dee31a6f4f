import re
from pathlib import Path

import pytest
from helpers import ROOT, STORE, needs_kinds_of, write_study

from l2tlab.study.graph import plan_at
from l2tlab.study.speeds import shape_of, timings

pytestmark = pytest.mark.usefixtures("forked_snakemake")


def test_doctor_tries_each_shape_of_run_and_plan_takes_its_speed(l2tlab):
    two = {"mix": {"typo": 1}, "resources": {"device": "cpu", "gpus": 2}}
    study = write_study(arms={"a": {"mix": {"raw": 1}}, "b": {"mix": {"l2t": 1}}, "two": two})
    assert "as timed on" not in l2tlab("plan", study)
    output = l2tlab("doctor", study)
    assert "Trying 2 kind(s) of run" in output and "FAILED" not in output
    for check in ("disk", "device", "a: precision", "a: memory", "two: communication"):
        assert re.search(rf"^{check} +ok ", output, re.MULTILINE), output
    assert output.count("killed after update 1, and a new job went on") == 2
    assert "An update of 4 x 64 tokens" in output
    assert len(timings(plan_at(study), STORE)) == 3 and "as timed on CPU" in l2tlab("plan", study)
    assert not list(STORE.root.glob("pretrain/*")) and not list(Path("results").glob("doctor-*"))
    assert not timings(plan_at(write_study(train={"batch_size": 8})), STORE)


def test_doctor_names_what_would_stop_a_study(l2tlab, capsys, hub):
    corpus = {"dataset": {"name": "lab/missing"}, "max_bytes": "900TB"}
    study = write_study(corpus=corpus, resources={"device": "mps"})
    assert l2tlab("doctor", study, fails=True) == "Error: 3 check(s) failed"
    output = capsys.readouterr().out
    assert re.search(r"disk +FAILED", output) and "cannot get 'lab/missing'" in output
    assert re.search(r"raw: updates +FAILED +resources.device is `mps`", output)


def test_the_papers_study_has_no_long_step_but_training(l2tlab):
    needs_kinds_of(study := ROOT / "config/paper/main.yaml")
    output = l2tlab("plan", study)
    steps = re.findall(r"^(\w+): .*? (\d+) +([\d.]+) (min|h|days)\b", output, re.MULTILINE)
    assert {rule for rule, *_ in steps} == {"download", "shard", "generate", "pretrain", "evaluate"}
    assert all(unit == "min" and float(n) <= 60 for rule, _, n, unit in steps if rule != "pretrain")
    assert re.search(r"needs up to 2\.\d+ TB of disk", output)


def test_existing_models_are_told_apart_before_their_download():
    arms = {name: {"model": {"pretrained": f"lab/{name}"}, "mix": {"raw": 1}} for name in "ab"}
    plan = plan_at(write_study(arms=arms, tokenizer=None))
    assert len({shape_of(plan.jobs[run.model], plan.jobs) for run in plan.runs}) == 2
