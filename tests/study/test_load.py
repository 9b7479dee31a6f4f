from pathlib import Path

import pytest
from helpers import RAW, needs, run_stages, snakemake, write_jsonl, write_study

from l2tlab.study.graph import plan_at
from l2tlab.study.load import load_study

ZORRO = "evaluate: {zorro: {dataset: zorro}}\nstatistics: "
CLEAN = """\
study: s
corpus: {grammar: {documents: 50}}
train:
  tokens: 20000
  sequence_length: 64
  batch_size: 4
  learning_rate: 0.003
arms:
  a: {mix: {raw: 0.5, typo: 0.5}, scenario: shared}
"""


def jobs_in(text, encoding="utf-8"):
    Path("study.yaml").write_bytes(text.encode(encoding))
    return set(plan_at(Path("study.yaml")).jobs)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n\r\n"),
        ("0.003", "3e-3"),
        ("20000", "20k"),
        ("20000", "2e4"),
        ("shared", "Shared"),
        ("shared}", "shared, train: }"),
        ("arms:", "tokenizer:\n  train:\nmodel: {config: {hidden_size: 128}}\narms:"),
        ("raw: 0.5, typo: 0.5", "Typo: 50%, raw: 50%"),
        ("raw: 0.5, typo: 0.5", "raw: 1, typo: 1, one: 0"),
        ("arms:", "  warmup: 0.05\nevaluate:\narms:"),
        ("arms:", "objectives: {typo: {rate: [3e-2, 8%]}}\narms:"),
    ],
)
def test_a_study_means_the_same_however_it_is_typed(old, new):
    needs(*["minimal_pairs"] * ("evaluate:" in new))
    assert jobs_in(CLEAN.replace(old, new), "utf-8-sig") == jobs_in(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "learning_rat", "line 7: train.learning_rat: unknown key"),
        ("learning_rate", "learning_rat", "Did you mean 'learning_rate'?"),
        ("typo", "tpyo", "line 9: arms.a: unknown objective 'tpyo'. Did you mean 'typo'?"),
        ("scenario", "senario", "arms.a.senario: unknown key 'senario'. Did you mean 'scenario'?"),
        ("grammar: {documents: 50}", "files: no.txt", "line 2: corpus.files: no file matches"),
        ("grammar: {documents: 50}", "files: ~nobody_/a.txt", "no file matches '~nobody_/a.txt'"),
        ("grammar: {documents: 50}", "files: empty.txt", "the corpus is empty: empty.txt"),
        (
            "grammar: {documents: 50}",
            "files: a.csv",
            "a.csv, line 1 (the header): no column 'text'",
        ),
        ("arms:", "evaluate: {e: {files: a.csv}}\narms:", "no column 'good or"),
        ("documents: 50", "documents: 20,000", "a comma ends a value"),
        ("arms:", "seeds: 3\narms:", "[3] is one seed"),
        ("arms:", "only: {a: []}\narms:", "list one or more"),
        ("study: s", "study: 1.10", "Put it in quotes"),
        ("typo: 0.5", "Raw: 3", "differ only in case"),
        ("arms:", "model: {pretrained: a/b, revision: 0123456}\narms:", "Put it in quotes"),
        ("arms:", "model: {config: {hiden_size: 8}}\narms:", "Did you mean 'hidden_size'?"),
        ("arms:", "model: {architecture: lama}\narms:", "Did you mean 'llama'?"),
        ("arms:", "model: {config: {hidden_size: .nan}}\narms:", "model.config.hidden_size"),
        ("arms:", "model: {config: {hidden_size: 2020-01-01}}\narms:", "model.config.hidden_size"),
        ("arms:", "resources: {gpu_model: a100-80gb}\narms:", "`gpu_constraint`"),
        ("20000", "20,000", "line 4: train.tokens: expected a whole number"),
        ("  batch_size", "\tbatch_size", "line 6: not valid YAML"),
        ("arms:", "  tokens: 1M\narms:", "train.tokens: given again on line 8"),
        ("arms:", "seeds: [1, 1]\narms:", "a seed is listed twice"),
        ("arms:", "baseline: b\narms:", "unknown arm or grid 'b'"),
        ("arms:", "objectives: {typo: {rates: 1}}\narms:", "Did you mean 'rate'?"),
        ("  a:", "  a/../b:", "'a/../b' is no name"),
        ("scenario: shared", "start_from: a", "`start_from` goes in a circle"),
        ("arms:", "grids: {g: {vary: {tsak: all}}}\narms:", "Did you mean 'task'?"),
        ("typo: 0.5}", "typo: 2}, mix_unit: documents", "shares of documents must be equal"),
        ("arms:", "  cooldown: 0.5\narms:", "`cooldown` goes with `decay: wsd`"),
        ("grammar: {documents: 50}", "name: childrens_book", "Did you mean 'childrens_books'?"),
        ("arms:", "controls: [twins]\narms:", "controls"),
        ("arms:", "controls: twin\narms:\n  b: {mix: {raw: 1}}", "name one that the study trains"),
        (
            "arms:",
            "controls: twin\nbaseline: a\narms:\n  Twin: {mix: {raw: 1}}",
            "taken by a control",
        ),
        ("arms:", f"{ZORRO}{{endpoints: zoro}}\narms:", "Did you mean 'zorro'?"),
        ("arms:", f"{ZORRO}{{endpoints: zorro/bindng}}\narms:", "Did you mean 'binding'?"),
        ("arms:", f"{ZORRO}{{endpoints: [zorro/case, zorro/Case]}}\narms:", "listed twice"),
        ("arms:", f"{ZORRO}{{margin: 2}}\narms:", "write 2%"),
        ("arms:", f"{ZORRO}{{arms: b}}\narms:", "unknown arm or grid with a baseline 'b'"),
        ("arms:", "  max_passes: 1\narms:", "train.max_passes allows 1"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(l2tlab, old, new, message):
    needs(*["minimal_pairs"] * ("evaluate:" in new))
    Path("study.yaml").write_text(CLEAN.replace(old, new))
    Path("empty.txt").write_text("\n")
    Path("a.csv").write_text("one,two\na,b\n")
    assert message in l2tlab("plan", "study.yaml", fails=True)


def test_snakemake_shows_a_mistake_without_a_traceback():
    Path("study.yaml").write_text(CLEAN.replace("batch_size", "batchsize"))
    output = snakemake(check=False)
    assert "study.yaml, line 6: train.batchsize: unknown key" in output
    assert "Traceback" not in output and not Path("results").exists()


def test_too_much_repetition_is_refused_as_soon_as_it_is_known(l2tlab):
    corpus = {"files": write_jsonl("corpus.jsonl", ({"text": f"Text {n}."} for n in range(20)))}
    error = l2tlab("plan", write_study(corpus=corpus, train={"tokens": "1M"}), fails=True)
    assert "raw seed0 needs 1M tokens of 'raw', which has at most" in error

    study = write_study(arms={"a": {"mix": {"half": 1}}}, train={"tokens": "1M"})
    assert "Likely to need more passes" in l2tlab("plan", study)
    run_stages(study, until="pretrain")
    assert "train.max_passes allows 4" in l2tlab("plan", study, fails=True)


def test_another_dataset_inherits_nothing_of_the_first():
    corpus = {"dataset": {"name": "a/b", "config": "c", "revision": "d"}, "citation": "Theirs"}
    arms = {
        "other": RAW | {"corpus": {"dataset": {"name": "e/f"}}},
        "same": RAW | {"corpus": {"dataset": {"split": "test"}}},
    }
    other, same = (
        a.corpus for a in load_study(write_study(corpus=corpus, arms=arms)).arms.values()
    )
    assert (other.dataset.config, other.dataset.revision, other.citation) == (None, None, None)
    assert (same.dataset.config, same.dataset.revision, same.citation) == ("c", "d", "Theirs")


def test_an_arm_with_another_decay_inherits_no_cooldown():
    arms = {"wsd": RAW, "cosine": RAW | {"train": {"decay": "Cosine"}}}
    plan = plan_at(write_study(arms=arms, train={"decay": "wsd", "cooldown": 0.6}))
    settings = [plan.jobs[run.model].stored_settings["train"] for run in plan.runs]
    assert [train.get("cooldown") for train in settings] == [0.6, None]
