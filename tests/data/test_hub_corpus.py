"""A corpus from the hub: downloaded as files, and sharded by many jobs."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path
from random import Random

import pandas as pd
import pytest
from helpers import L2TLAB, STORE, fill_with_zeros, jobs_of, run_stages, wait_for, write_study
from hub import COMMIT
from hypothesis import given, settings
from hypothesis import strategies as st

from l2tlab.core.errors import UserError
from l2tlab.data import hub_datasets, sharding
from l2tlab.data.schema import HELD_OUT, Sharding
from l2tlab.data.shards import read_shard, training_texts
from l2tlab.objectives.documents import text_id
from l2tlab.study.graph import plan_at

NAME, FILES, ROWS = "lab/web", 12, 30
CARD = "---\nconfigs:\n- {config_name: en, data_files: [{split: train, path: en/train-*}]}\n---\n"


def texts_of(number):
    rng = Random(number)
    texts = [f"Émile {number} {n} {'saw ' * rng.randint(20, 60)}it.\r\n" for n in range(ROWS)]
    return [*texts, None, " ", "A text that is in every file."]


def publish(suffix="parquet", rows_of=texts_of):
    (folder := Path("hub", NAME, "en")).mkdir(parents=True)
    (folder.parent / "README.md").write_text(CARD)
    for number in range(FILES):
        path, texts = folder / f"train-{number:05}.{suffix}", rows_of(number)
        if suffix == "parquet":
            pd.DataFrame({"id": range(len(texts)), "Text": texts}).to_parquet(path)
        else:
            rows = ({"id": 1} | ({"text": text} if text else {}) for text in texts)
            path.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    (folder / "test-00000.parquet").write_text("not part of the split")


def study(**corpus):
    dataset = {"name": NAME, "config": "en"}
    usual = {"held_out": 0.05, "shards": 3, "deduplicate": True, "first_rows": True}
    return write_study(corpus={"dataset": dataset} | usual | corpus)


def result(plan):
    (job,) = jobs_of(plan, "shards")
    files = {path.name: path.read_bytes() for path in STORE.folder(job.id).glob("*.parquet")}
    return job.id, STORE.summary(job.id), files


def fetched(hub):
    return sorted({name for name, _ in hub.downloads if name.startswith(("train", "test"))})


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr("l2tlab.study.text_planner.LARGE_CORPUS", 1)


@pytest.mark.parametrize(
    ("suffix", "limit", "files"),
    [("parquet", None, FILES), ("parquet", 24_000, 5), ("json.gz", 13_000, 3)],
)
def test_files_and_many_jobs_give_what_one_stream_of_rows_gives(
    hub, monkeypatch, suffix, limit, files
):
    publish(suffix)
    with monkeypatch.context() as patch:
        patch.setattr("l2tlab.study.text_planner.LARGE_CORPUS", 1)
        patch.setattr(hub_datasets, "_FIRST_GUESS", 30)  # these texts compress as no real one does
        hub.is_flaky = suffix == "parquet" and not limit
        plan = run_stages(study(max_bytes=limit), until="tokenizer")
    assert [len(jobs_of(plan, kind)) for kind in ("partition", "cut", "sort")] == [3, 1, 3]
    assert fetched(hub) == [f"train-{n:05}.{suffix}" for n in range(files)]
    in_parallel, download = result(plan), STORE.summary(jobs_of(plan, "dataset")[0].id)
    assert download["revision"] == COMMIT and in_parallel[1]["duplicates"] >= files - 2

    shutil.rmtree("results")
    hub.is_flaky = False
    monkeypatch.setattr(hub_datasets, "files_of", lambda *_: [])  # so the rows are streamed
    monkeypatch.setattr("l2tlab.study.text_planner._partitions", lambda *_: 0)
    plan = run_stages(study(max_bytes=limit), until="tokenizer")
    assert result(plan) == in_parallel
    assert STORE.summary(jobs_of(plan, "dataset")[0].id).items() < download.items()


def test_less_than_a_file_is_streamed(hub):
    publish()
    (job,) = jobs_of(run_stages(study(max_bytes=900), until="shard"), "dataset")
    assert "hub" not in STORE.summary(job.id)
    assert 600 < STORE.summary(job.id)["bytes"] <= 900


def test_a_killed_download_keeps_its_files_and_the_start_of_an_unfinished_one(hub, l2tlab):
    large = [
        Random(n).randbytes(2**19).hex() for n in range(18)
    ]  # the client writes megabytes at once
    publish(rows_of=lambda number: large if number == 9 else texts_of(number))
    hub.stalls_at = {"train-00009.parquet"}
    (job,) = jobs_of(plan_at(path := study()), "dataset")
    folder = STORE.folder(job.id)
    with subprocess.Popen([*L2TLAB, "fetch", path]) as fetching:
        try:
            wait_for(lambda: len(list(folder.glob("resume/step*"))) == FILES - 1)
            wait_for(lambda: any(part.stat().st_size for part in folder.glob("hub/.*")))
        finally:
            fetching.kill()
    hub.may_go_on.set()
    hub.downloads.clear()
    l2tlab("fetch", path)
    ((name, first_byte),) = [one for one in hub.downloads if one[0] != "README.md"]
    assert name == "train-00009.parquet" and first_byte > 10**6
    for file in folder.glob("hub/*"):
        assert file.read_bytes() == Path("hub", NAME, "en", file.name[6:]).read_bytes()
    assert STORE.summary(job.id)["documents"] == 11 * (ROWS + 3) + 18


def test_a_file_with_wrong_bytes_is_fetched_again_and_never_kept(hub, l2tlab):
    publish()
    hub.corrupt.update({"train-00003.parquet": 1, "train-00004.parquet": 2})
    assert "train-00004.parquet arrived twice with another" in l2tlab("fetch", study(), fails=True)
    assert not list(STORE.root.rglob("*train-00004*"))
    l2tlab("fetch", study())
    assert "No damage" in l2tlab("verify")


def test_mistakes_and_a_moved_branch(hub, l2tlab):
    publish()
    assert "one of: id, text" in l2tlab("fetch", study(text_column="body"), fails=True)
    assert "no column of text called 'id'" in l2tlab("fetch", study(text_column="id"), fails=True)
    hub.main[NAME] = "1" * 40  # the store goes on with the commit that it first saw
    l2tlab("fetch", study())
    assert STORE.summary(jobs_of(plan_at(study()), "dataset")[0].id)["revision"] == COMMIT
    unknown = write_study(corpus={"dataset": {"name": "lab/other"}})
    assert "Check the name" in l2tlab("fetch", unknown, fails=True)


def write_files():
    for number in range(5):
        pd.DataFrame({"text": texts_of(number)}).to_parquet(f"{number}.parquet")
    return write_study(
        corpus={"files": "*.parquet", "shards": 4, "max_bytes": "9kB", "held_out": 0.001}
    )


def test_local_files_are_sharded_in_parallel_to_the_same_and_gc_frees_the_parts(
    monkeypatch, l2tlab
):
    alone = result(run_stages(write_files(), until="tokenizer"))
    shutil.rmtree("results")
    monkeypatch.setattr("l2tlab.study.text_planner.LARGE_CORPUS", 1)
    plan = run_stages(write_files(), until="tokenizer")
    assert result(plan) == alone and alone[1]["held_out_documents"] == 1
    assert len(jobs_of(plan, "shards")[0].shared_work) == 4
    assert "Deleted 9 artifact(s)" in l2tlab("gc", "--delete")
    assert result(plan) == alone and "No damage" in l2tlab("verify")
    assert {plan.jobs[id].rule for id in plan.to_run(STORE)}.isdisjoint(["shard"])


@pytest.mark.usefixtures("as_if_large")
def test_gc_keeps_parts_that_are_still_needed_and_a_damaged_one_is_named(l2tlab):
    plan = run_stages(write_files(), until="tokenizer")
    for job in [*jobs_of(plan, "shards"), jobs_of(plan, "sort")[0]]:
        STORE.delete(job.id)
    assert "Every artifact is in use" in l2tlab("gc")
    damaged = STORE.folder(jobs_of(plan, "partition")[1].id) / "documents.parquet"
    fill_with_zeros(damaged)
    with pytest.raises(UserError, match=f"{damaged} is damaged"):
        run_stages(write_files(), until="tokenizer")


@settings(max_examples=40)
@given(
    files=st.lists(st.lists(st.text("ab é", max_size=6), max_size=30), min_size=1, max_size=4),
    shards=st.integers(1, 4),
    limit=st.none() | st.integers(8, 120),
    held_out=st.sampled_from([0, 0.001, 0.3]),
)
def test_any_division_of_the_work_keeps_what_the_rules_say(
    tmp_path_factory, files, shards, limit, held_out
):
    files[0].append("text")
    kept, size = [], 0
    for text in sorted({text for file in files for text in file if text}, key=text_id):
        if (size := size + len(text.encode())) > (limit or size):
            break
        kept.append(text)
    draws = {text: int(text_id(text)[16:24], 16) / 2**32 for text in kept}
    corpus = Sharding(shards=shards, max_bytes=limit, held_out=held_out, deduplicate=True)
    partitions = {}
    for texts in files:
        folder = tmp_path_factory.mktemp("partition")
        partitions[folder] = sharding._partition([texts], shards, folder)
    if not kept:
        with pytest.raises(UserError, match="too small for one document"):
            sharding._cut(partitions, corpus, "")
        return
    held = {text for text in kept if held_out and draws[text] <= max(held_out, min(draws.values()))}
    cut = sharding._cut(partitions, corpus, "")
    for shard in range(shards):
        folder = tmp_path_factory.mktemp("shard")
        sharding._sort_shard(list(partitions), corpus, shard, cut, folder)
        in_shard = [text for text in kept if int(text_id(text)[8:16], 16) % shards == shard]
        assert list(training_texts(folder)) == [text for text in in_shard if text not in held]
        assert [t for _, t in read_shard(folder / HELD_OUT)] == [t for t in in_shard if t in held]


def test_time_limits_allow_for_a_dataset_of_few_files(hub):
    publish()
    first, *_, last = jobs_of(plan_at(study(max_bytes="500GB", shards=100)), "partition")
    assert first.resources.hours == pytest.approx(50 * last.resources.hours)
    run_stages(path := study(shards=20), until="shard")
    hours = [job.resources.hours for job in jobs_of(plan_at(path), "partition")]
    assert all(hours[:FILES]) and not any(hours[FILES:])


@pytest.mark.parametrize(
    ("small_dataset", "limit", "as_files", "fewest"),
    [(10**9, 9000, True, 10), (0, 9000, False, FILES), (0, 40_000, True, 7)],
    ids=["taken whole", "the first rows of each file", "whole files"],
)
def test_a_size_limit_samples_across_a_sorted_dataset(
    hub, monkeypatch, small_dataset, limit, as_files, fewest
):
    monkeypatch.setattr("l2tlab.data.hub_datasets._SMALL_DATASET", small_dataset)
    publish(rows_of=lambda number: texts_of(number)[:ROWS])
    plan = run_stages(study(max_bytes=limit, first_rows=False, held_out=0), until="tokenizer")
    texts = list(training_texts(STORE.folder(jobs_of(plan, "shards")[0].id)))
    sources = {int(text.split()[1]) for text in texts}
    assert 0.9 * limit < sum(len(text.encode()) for text in texts) <= limit
    assert len(sources) >= fewest and max(sources) >= FILES - 2
    assert ("hub" in STORE.summary(jobs_of(plan, "dataset")[0].id)) == as_files


def test_a_rate_limit_of_minutes_is_waited_out(hub, monkeypatch):
    def sleep(seconds):
        hub.seconds_limited -= seconds

    publish()
    hub.seconds_limited = 300
    monkeypatch.setattr("time.sleep", sleep)
    plan = run_stages(study(), until="shard")
    assert STORE.summary(jobs_of(plan, "dataset")[0].id)["revision"] == COMMIT
    assert -10 < hub.seconds_limited <= 0
