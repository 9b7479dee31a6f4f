from pathlib import Path

import numpy as np
import pytest
import transformers
from helpers import ENCODER, MLM, PAIRS, STORE, jobs_of, results, run_stages, write_study

from l2tlab.core.files import read_json
from l2tlab.models.loading import final_model, load_tokenizer
from l2tlab.training.encoders import EncoderBatches
from l2tlab.training.loader import Loader


def test_corruption_depends_on_seed_and_step_and_not_on_the_processes():
    study = write_study(model=ENCODER, arms={"a": MLM}, corpus={"grammar": {"documents": 2}})
    job = jobs_of(run_stages(study, until="pretrain"), "run")[0]
    batches = EncoderBatches(job, STORE, Loader(job, STORE))

    def shown(step, *place):
        return [row[1].tolist() for row in batches.rows(step, *place)]

    assert shown(3, 0, 2) == shown(3)[::2] and shown(3, 1, 2) == shown(3)[1::2]
    rows = [row for step in range(10) for row in batches.rows(step)]
    assert len({r[0].tobytes() for r in rows}) < 10 < 38 < len({r[1].tobytes() for r in rows})


@pytest.mark.usefixtures("figures")
def test_a_study_of_objectives_runs_to_its_report(l2tlab):
    arms = {name: {"mix": {name: 1}} for name in ("mlm", "first_char", "shuffled_or_random")}
    arms |= {"then": {"start_from": "first_char", **MLM}, "scratch": {"weights": "random"}}
    sets = {
        "train": {"name": "grammar", "limit": 40},
        "test": {"own": {"name": "grammar", "limit": 20}},
    }
    tagging = {"task": "pos", "mode": "discriminative", "epochs": 1, **sets}
    study = write_study(
        model=ENCODER, arms=arms, baseline="mlm", evaluate=PAIRS, finetune={"pos": tagging}
    )
    assert "first_char, shuffled_or_random cannot take `grammar`" in l2tlab("plan", study)
    plan = run_stages(study)
    page = Path(l2tlab("report", study).strip()).read_text()
    assert "cannot take" in page and "Label entropy" in page
    assert (plan.folder / "figures/complexity-pos-own.png").exists()
    scored = results().query("evaluation == 'grammar'")
    assert set(scored.arm) == {"mlm", "then", "scratch"} and set(scored.convention) == {
        "pll_original"
    }

    folder = final_model(plan.runs_by_arm["first_char"][0].model, STORE)
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    saved, tokenizer = read_json(folder / "classes.json"), load_tokenizer(folder)
    assert list(model.config.id2label.values()) == saved["classes"]
    assert saved["classes"][saved["class_of_token"][tokenizer.encode(" the")[-1]]] == "t"
    summary = STORE.summary(plan.runs_by_arm["shuffled_or_random"][0].model)
    shares = np.array([0.81, 0.1, 0.09])
    assert summary["label_entropy"] == pytest.approx(-shares @ np.log2(shares), abs=0.08)
