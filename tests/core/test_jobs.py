"""A job runs only as it was planned."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import STORE, run_here, run_stages, write_jsonl, write_study

from l2tlab.core.errors import UserError
from l2tlab.core.job import all_stages
from l2tlab.training import stages
from l2tlab.training.stages import RUN


def test_a_job_refuses_code_or_files_that_changed_after_it_was_planned(monkeypatch):
    Path("own.py").write_text("def own(chunk, rng):\n    return chunk.text.upper()\n")
    texts = [{"text": f"Document number {n} has a few words."} for n in range(99)]
    study = write_study(
        corpus={"files": write_jsonl("corpus.jsonl", texts)},
        objectives={"own": {"file": "own.py"}},
        arms={"a": {"mix": {"own": 1}}},
    )

    def refused(until, message, change):
        id = run_stages(study, until).to_run(STORE)[0]
        change()
        with pytest.raises(UserError, match=message):
            run_here(STORE.folder(id))

    refused("shard", "corpus.jsonl has changed", lambda: write_jsonl("corpus.jsonl", texts[1:]))
    source = "def own(chunk, rng):\n    return chunk.text.lower()\n"
    refused("generate", "the code of 'own' has changed", lambda: Path("own.py").write_text(source))
    newer = replace(RUN, version=99)
    refused(
        "pretrain",
        "code here is version 99",
        lambda: monkeypatch.setitem(all_stages(), "run", newer),
    )


def test_two_stages_of_one_name_are_refused(monkeypatch):
    monkeypatch.setattr(stages, "COPY", replace(RUN), raising=False)
    with pytest.raises(ValueError, match="two stages are called 'run'"):
        all_stages.__wrapped__()
