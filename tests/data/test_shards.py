from pathlib import Path
from random import Random

import pandas as pd
import pytest
from helpers import MIXED, RAW, STORE, jobs_of, run_stages, write_jsonl, write_study

from l2tlab.core.errors import UserError
from l2tlab.data.schema import HELD_OUT
from l2tlab.data.shards import read_shard, training_texts
from l2tlab.data.streams import source_texts
from l2tlab.data.tokenizer import load_vocabulary


def numbered(count):
    return [f"Document {n} is here. It has some words in it. It ends now." for n in range(count)]


def shard(texts, **corpus):
    files = write_jsonl("corpus.jsonl", ({"text": text} for text in texts))
    plan = run_stages(write_study(corpus={"files": files, **corpus}), until="tokenizer")
    (job,) = jobs_of(plan, "shards")
    folder = STORE.folder(job.id)
    held_out = [text for _, text in read_shard(folder / HELD_OUT)]
    return list(training_texts(folder)), held_out, STORE.summary(job.id)


def test_every_document_is_kept_once_or_counted():
    texts = numbered(300)
    keys = {"shards": 3, "held_out": 0.1, "deduplicate": True}
    training, held_out, counts = shard([*texts, "", " ", *texts[:50]], **keys)
    assert sorted(training + held_out) == sorted(texts)
    assert 15 < len(held_out) < 45
    assert (counts["documents_read"], counts["empty"], counts["duplicates"]) == (352, 2, 50)
    assert shard(texts[::-1], **keys)[:2] == (training, held_out)


def test_the_size_limit_holds():
    training, _, counts = shard(numbered(300), max_bytes="5kB")
    assert 4900 < sum(map(len, training)) <= 5000
    assert counts["past_size_limit"] == 300 - len(training)


def test_an_empty_corpus_is_refused():
    with pytest.raises(UserError, match=r"the corpus is empty: corpus\.jsonl"):
        shard(["", "  "])


def sides(plan, arm):
    run = plan.jobs[plan.runs_by_arm[arm][0].model]
    vocabulary = load_vocabulary(STORE.folder(run.tokenizer))
    return {
        role: {text for id in ids for text in source_texts(plan.jobs[id], STORE, vocabulary)}
        for role, ids in run.inputs.items()
        if role.startswith("stream:")
    }


@pytest.mark.parametrize(
    ("unit", "scenario", "of_tasks"),
    [("tokens", "disjoint", 0.25), ("tokens", "halves", 0.5), ("documents", "disjoint", 0.25)],
)
def test_disjoint_sides_share_no_document_and_shared_sides_are_the_same(unit, scenario, of_tasks):
    quarter = {"mix": {"raw": 0.75, "l2t": 0.25}, "scenario": scenario}
    arms = {"raw": RAW, "l2t": quarter}
    arms |= {
        "shared-raw": RAW | {"scenario": "shared"},
        "shared-l2t": MIXED | {"scenario": "shared"},
    }
    study = write_study(arms=arms, mix_unit=unit, corpus={"shards": 2}, train={"tokens": 9000})
    plan = run_stages(study, until="generate")
    raw, tasks = sides(plan, "l2t")["stream:raw"], sides(plan, "l2t")["stream:l2t"]
    assert not raw & tasks and raw | tasks == sides(plan, "raw")["stream:raw"]
    assert len(tasks) / 120 == pytest.approx(of_tasks, abs=0.1)
    shared = sides(plan, "shared-l2t")
    assert shared["stream:raw"] == shared["stream:l2t"] == sides(plan, "shared-raw")["stream:raw"]
    assert 10 < len(shared["stream:raw"]) < 120


def test_held_out_text_reaches_neither_training_nor_the_tokenizer():
    # Each document repeats a word of its own, so often that a tokenizer would learn it.
    words = ["".join(Random(n).choices("bcdfghjklm", k=8)) for n in range(60)]
    texts = [f"The {word} ran far. A {word} sat down. One {word} left us." * 3 for word in words]
    _, held_out, _ = shard(texts, held_out=0.2)
    corpus = {"files": "corpus.jsonl", "held_out": 0.2}
    arms = {"raw": RAW, "l2t": MIXED, "shared": MIXED | {"scenario": "shared"}}
    study = write_study(corpus=corpus, arms=arms, tokenizer={"train": {"vocab_size": 2000}})
    plan = run_stages(study, until="pretrain")
    tokenizer = load_vocabulary(STORE.folder(jobs_of(plan, "tokenizer")[0].id)).tokenizer
    streams = (STORE.folder(job.id) / "tokens.bin" for job in jobs_of(plan, "stream"))
    seen = " ".join(tokenizer.decode(memoryview(s.read_bytes()).cast("H")) for s in streams)
    assert len(held_out) > 5
    for word, text in zip(words, texts, strict=True):
        is_learnt, is_seen = tokenizer.token_to_id(f"Ġ{word}") is not None, f" {word} " in seen
        assert is_learnt == is_seen == (text not in held_out)


def test_a_dataset_folder_is_streamed_up_to_the_limit():
    Path("dataset").mkdir()
    pd.DataFrame({"body": numbered(100)}).to_parquet("dataset/train.parquet")
    pd.DataFrame({"body": ["A test document."]}).to_parquet("dataset/test.parquet")
    corpus = {"dataset": {"name": "dataset"}, "text_column": "body", "max_bytes": 2000}
    kept = {}
    for first_rows in (True, False):
        study = write_study(corpus=corpus | {"first_rows": first_rows})
        (job,) = jobs_of(run_stages(study, until="tokenizer"), "shards")
        kept[first_rows] = set(training_texts(STORE.folder(job.id)))
    assert kept[True] == set(numbered(34))
    assert len(kept[False]) == 34 and kept[True] != kept[False] < set(numbered(100))
