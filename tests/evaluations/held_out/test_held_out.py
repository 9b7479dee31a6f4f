import math
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from helpers import PSEUDO, RAW, STORE, jobs_of, results, run_stages, write_jsonl, write_study
from tokenizers import Tokenizer, normalizers

from l2tlab.core.item_results import ITEMS_FILE
from l2tlab.data.contamination import _comparable
from l2tlab.data.schema import HELD_OUT
from l2tlab.data.shards import read_shard
from l2tlab.evaluations.held_out.spec import _middle
from l2tlab.models.families import load_model
from l2tlab.study.graph import plan_at


def test_a_tokenizer_that_lower_cases_is_not_compared_by_its_loss(l2tlab):
    study = {"corpus": {"held_out": 0.05}, "baseline": "raw"}
    (job,) = jobs_of(run_stages(write_study(**study), until="generate"), "tokenizer")
    for name in ("same", "lower"):
        shutil.copytree(STORE.folder(job.id) / "tokenizer", name)
    tokenizer = Tokenizer.from_file("lower/tokenizer.json")
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.save("lower/tokenizer.json")
    arms = {name: RAW | {"tokenizer": {"pretrained": name}} for name in ("same", "lower")}
    run_stages(write_study(arms={"raw": RAW} | arms, **study))
    page = Path(l2tlab("report", "study.yaml").strip()).read_text()
    assert "which makes the loss lower: lower." in page
    assert set(results()["arm"]) == {"raw", "same", "lower"}
    assert set(results(name="comparisons")["arm"]) == {"same"}
    assert "\nlower," not in l2tlab("compare", "results/test/results.csv", "--baseline", "raw")


def test_a_held_out_passage_without_spaces_is_a_short_part_of_its_document():
    text = "".join(f"第{n}章はNHKの話です。" for n in range(100))
    passage = _comparable(_middle(text))
    assert passage in _comparable(text) and 50 <= len(passage.split()) <= 60


def test_held_out_text_in_an_arms_own_corpus_is_reported(l2tlab):
    texts = [f"Document {n} is here.\nIt has some words in it." for n in range(200)]
    files = write_jsonl("a.jsonl", ({"text": text} for text in texts))
    cleaned = write_jsonl("b.jsonl", ({"text": text.replace("\n", " ")} for text in texts))
    arms = {"raw": RAW, "clean": RAW | {"corpus": {"files": cleaned}}}
    keys = {"corpus": {"files": files, "held_out": 0.1}, "statistics": {"seen_items": "keep"}}
    study = write_study(arms=arms, **keys)
    same, other = (STORE.summary(job.id) for job in run_stages(study).searches)
    assert same["found"] == 0 and other["found"] > 10
    assert "recur in the corpus of clean" in Path(l2tlab("report", study).strip()).read_text()


def test_all_arms_are_scored_in_the_same_windows():
    arms = {"long": RAW, "short": RAW | {"train": {"sequence_length": 32}}}
    plan = plan_at(write_study(arms=arms, corpus={"held_out": 0.1}))
    assert [job.stored_settings["sequence_length"] for job in jobs_of(plan, "held_out")] == [32, 32]


def test_bits_per_byte_match_the_models_own_loss():
    corpus, train = {"held_out": 0.05}, {"sequence_length": 512, "tokens": 4096}
    plan = run_stages(write_study(corpus=corpus, train=train))
    (folder,) = (STORE.folder(plan.runs[0].model) / "checkpoints").iterdir()
    model, tokenizer = load_model(folder), transformers.AutoTokenizer.from_pretrained(folder)
    nats = size = 0
    for _, text in read_shard(STORE.folder(jobs_of(plan, "shards")[0].id) / HELD_OUT):
        ids = torch.tensor([tokenizer(text).input_ids])
        nats += model(ids, labels=ids).loss.item() * (ids.numel() - 1)
        size += len(text.encode())
    (score,) = STORE.summary(plan.runs[0].score("held_out"))["scores"]
    assert score["value"] == pytest.approx(nats / math.log(2) / size, rel=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"corpus": {"held_out": 0.05, "spelling": "plain", "utterances": True}},
        {"corpus": {"held_out": 0.2, "pseudo": PSEUDO | {"sequences": 100}}, "tokenizer": None},
    ],
)
def test_a_tokenizer_loses_nothing_of_the_text_that_it_was_made_for(keys):
    plan = run_stages(write_study(train={"tokens": 256}, **keys))
    assert STORE.summary(plan.runs[0].score("held_out"))["tested_on"] == ""


def test_an_artifact_with_totals_alone_has_its_documents_scored_again():
    plan = run_stages(write_study(corpus={"held_out": 0.05}, train={"tokens": 256}))
    job = plan.jobs[plan.runs[0].score("held_out")]
    saved = list(job.items(STORE))
    (STORE.folder(job.id) / ITEMS_FILE).unlink()
    assert saved and list(job.items(STORE)) == saved
