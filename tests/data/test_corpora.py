"""Several corpora in one mix, and the formal languages."""

import io
import re
from collections import Counter
from random import Random

import pandas as pd
import pytest
from helpers import (
    ENCODER,
    RAW,
    REPORT,
    SMALL_STUDY,
    STORE,
    as_bytes,
    final_weights,
    jobs_of,
    needs,
    notes_of,
    results,
    run_stages,
    trained,
    write_jsonl,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st

from l2tlab.core.errors import UserError
from l2tlab.data.formal import brackets
from l2tlab.data.schema import Formal
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.study.graph import plan_at
from l2tlab.training.loader import Loader
from l2tlab.training.mix import corpus_parts

BRACKETS = {"formal": {"language": "dyck", "pairs": 3, "length": 40, "documents": 200}}


def is_nested(symbols):
    text = "".join(symbols)
    while (shorter := re.sub("|".join(c + c.upper() for c in "abcde"), "", text)) != text:
        text = shorter
    return not text


@given(st.booleans(), st.integers(1, 5), st.integers(1, 6), st.integers(1, 30), st.integers(0, 99))
def test_brackets_balance_within_their_depth(nests, pairs, depth, half, seed):
    language = "dyck" if nests else "shuffle_dyck"
    formal = Formal(language=language, pairs=pairs, depth=depth, length=2 * half)
    symbols, opened = brackets(formal, Random(seed)), Counter()
    for symbol in symbols:
        opened[symbol.lower()] += 1 if symbol.islower() else -1
        assert min(opened.values()) >= 0 and opened.total() <= depth
    assert len(symbols) == 2 * half and not opened.total() and len(opened) <= pairs
    assert is_nested(symbols) or not nests


def test_shuffled_brackets_do_cross():
    assert not is_nested(brackets(Formal(language="shuffle_dyck", pairs=4), Random(0)))


def test_a_curriculum_reads_each_corpus_in_turn_and_each_is_scored(l2tlab):
    needs("held_out")
    phases = [{"at": 0, "mix": {"Raw @ Brackets": 1}}, {"at": 0.5, "mix": {"raw": 1}}]
    study = write_study(
        corpus={"held_out": 0.05},
        corpora={"brackets": BRACKETS | {"held_out": 0.05}},
        arms={"text": RAW, "dyck": {"curriculum": phases}},
        baseline="text",
        seeds=[0, 1],
    )
    plan = run_stages(study)
    (tokenizer,) = jobs_of(plan, "tokenizer")
    decode = load_vocabulary(STORE.folder(tokenizer.id)).tokenizer.decode_batch
    loader = Loader(plan.jobs[plan.runs[-1].model], STORE)
    read = ["".join(decode(loader.batch(step).ids.tolist())) for step in range(10)]
    assert [set(text) <= set("abcABC ") for text in read] == [True] * 5 + [False] * 5
    l2tlab("report", study)
    scores = results().pivot_table("value", "evaluation", "arm")
    assert scores.loc["held_out.brackets", "dyck"] < scores.loc["held_out.brackets", "text"]
    assert scores.loc["held_out", "dyck"] > scores.loc["held_out", "text"]
    assert list(results(name="comparisons").query("family == 'verdict'").evaluation) == ["held_out"]
    assert "| dyck | raw@brackets |" in (REPORT / "tables/tokens.md").read_text()
    compared = pd.read_csv(
        io.StringIO(l2tlab("compare", REPORT / "results.csv", "--baseline", "text"))
    )
    assert list(compared.query("family == 'verdict'").evaluation) == ["held_out"]


def test_each_corpus_is_divided_among_its_own_objectives():
    shares = dict.fromkeys(["raw", "l2t@a", "raw@b", "l2t@b"], 0.25)
    assert corpus_parts(shares, "disjoint", "tokens") == {
        "raw": [0, 1],
        "l2t@a": [0, 1],
        "raw@b": [0, 0.5],
        "l2t@b": [0.5, 1],
    }


def test_raw_text_of_another_corpus_is_trained_on_as_raw_text():
    """With `loss: answer`, a task's answer ends in a stop token, and raw text must not."""
    corpora = {"same": SMALL_STUDY["corpus"]}
    arms = {"a": RAW, "b": {"mix": {"raw@same": 1}}}
    train = {"loss": "answer", "packing": "whole"}
    plan = run_stages(write_study(corpora=corpora, arms=arms, train=train))
    first, second = (as_bytes(final_weights(STORE.folder(run.model))) for run in plan.runs)
    assert first == second


def test_an_encoder_reads_two_corpora():
    arms = {"a": {"mix": {"mlm": 3, "mlm@brackets": 1}}}
    run = trained(model=ENCODER, corpora={"brackets": BRACKETS | {"held_out": 0}}, arms=arms)
    streams = STORE.summary(run.id)["streams"]
    assert {name: own["rows"] for name, own in streams.items()} == {"raw": 30, "raw@brackets": 10}
    assert streams["raw@brackets"]["tokens"] == pytest.approx(640, abs=64)


def test_the_tokenizer_learns_the_corpora_that_it_lists():
    other = {"files": write_jsonl("b.jsonl", ({"text": f"zyzzyva {n} " * 9} for n in range(99)))}
    keys = {"corpora": {"other": other}, "arms": {"a": {"mix": {"raw": 1, "raw@other": 1}}}}
    assert "has not learnt the corpus other" in notes_of(plan_at(write_study(**keys)))[0]
    study = write_study(**keys, tokenizer={"train": {"corpora": "other"}})
    plan = run_stages(study, until="generate")
    vocabulary = load_vocabulary(STORE.folder(jobs_of(plan, "tokenizer")[0].id))
    assert not notes_of(plan) and vocabulary.tokenizer.token_to_id("Ġzyzzyva")


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"mix": {"raw@bracket": 1}}, "Did you mean 'brackets'"),
        ({"mix": {"raw@": 1}}, "name a corpus after the @"),
        ({"mix": {"rwa@brackets": 1}}, "unknown objective 'rwa'"),
        ({"mix": {"raw@brackets": 1}, "mix_unit": "documents"}, "counts tokens"),
        (RAW | {"corpora": {"brackets": {"held_out": 0.2}}}, "hold out the same documents"),
        (RAW | {"corpora": {"brackets": {"formal": {"length": 7}}}}, "multiple of 2"),
    ],
)
def test_a_mistake_in_a_mix_of_corpora_is_named(arm, message):
    with pytest.raises(UserError, match=message):
        plan_at(write_study(corpora={"brackets": BRACKETS}, arms={"a": arm}))


def test_a_tokenizer_cannot_learn_a_corpus_that_its_arm_lacks():
    own = {"corpora": {"x": BRACKETS}, "tokenizer": {"train": {"corpus_of": "b", "corpora": "x"}}}
    with pytest.raises(UserError, match="the text of b, which has no corpus 'x'"):
        plan_at(write_study(arms={"a": RAW | own, "b": RAW}))
