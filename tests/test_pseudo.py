"""The pseudo-language, its task, and the arms that skip pre-training."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest
from helpers import ENCODER, STORE, jobs_of, results, run_stages, write_study
from safetensors.numpy import load_file

from l2tlab.corpus.pseudo.language import PseudoLanguage
from l2tlab.corpus.pseudo.stage import documents, labelled
from l2tlab.errors import UserError
from l2tlab.study.pseudo_schema import Pseudo
from l2tlab.training.models import final_model

SMALL = {"synsets": 40, "sequences": 1500, "length": 63, "task_length": 12, "set_size": 4}


def language(**changes):
    return PseudoLanguage(Pseudo(**SMALL | changes))


def texts(**changes):
    return [document["text"].split() for document in documents(language(**changes))]


@pytest.mark.parametrize("has_property", [True, False])
def test_synonyms_share_their_contexts_with_the_property_alone(has_property):
    contexts = defaultdict(Counter)
    for words in texts(property=has_property):
        for left, word, right in zip(words, words[1:], words[2:], strict=False):
            contexts[word].update([f"{left} _", f"_ {right}"])

    def distance(one, other):
        a, b = contexts[one], contexts[other]
        return sum(abs(a[key] / a.total() - b[key] / b.total()) for key in a | b) / 2

    synonyms = [distance(f"a{n:02}", f"b{n:02}") for n in range(40)]
    others = [distance(f"a{n:02}", f"b{n - 1:02}") for n in range(1, 40)]
    assert min(others) > 0.5
    assert max(synonyms) < 0.1 if has_property else min(synonyms) == pytest.approx(1)


def test_the_two_corpora_differ_in_spelling_alone():
    mixed, apart = texts(property=True), texts(property=False)
    assert [[w[1:] for w in t] for t in mixed] == [[w[1:] for w in t] for t in apart]
    assert np.mean([w[0] == "a" for text in mixed for w in text]) == pytest.approx(0.5, abs=0.01)
    assert [{w[0] for w in text} for text in apart] == [{"a"}] * 1500 + [{"b"}] * 1500


@pytest.mark.parametrize("domain", ["d1", "d2"])
def test_labels_are_those_of_brute_force(domain):
    made = language()
    in_a, in_b = (list(labelled(made, {f"{v}-{domain}": 1}, 400, "test")) for v in "ab")
    patterns = [[set(np.flatnonzero(members)) for members in sets] for sets in made.patterns]
    assert {len(members) for sets in patterns for members in sets} == {4}
    for row, twin in zip(in_a, in_b, strict=True):
        triples = list(itertools.combinations([int(w[1:]) for w in row["text"].split()], 3))
        found = any(x in p and y in q and z in r for p, q, r in patterns for x, y, z in triples)
        assert row["label"] == twin["label"] == found
        assert twin["text"] == row["text"].replace("a", "b")
    assert 0.35 < np.mean([row["label"] for row in in_a]) < 0.65


@pytest.mark.parametrize("spelling", ["shared", "separate"])
def test_forms_of_several_tokens_are_distinct_and_keep_the_labels(spelling):
    made = language(spelling=spelling)
    a, b = ({token for form in side for token in form.split()} for side in made.forms)
    assert len({*made.forms[0], *made.forms[1]}) == 80 and bool(a & b) == (spelling == "shared")
    assert {len(form.split()) for form in made.forms[0]} == {1, 2, 3}
    rows = (labelled(one, {"b-d1": 1}, 50, "test") for one in (made, language()))
    for row, single in zip(*rows, strict=True):
        assert row["text"] == " ".join(made.forms[1][int(w[1:])] for w in single["text"].split())
        assert row["label"] == single["label"]


def test_a_mixture_has_its_shares_and_an_unbalanced_task_is_refused():
    rows = labelled(language(), {"a-d1": 0.9, "b-d2": 0.1}, 200, "train")
    assert Counter(row["text"][0] for row in rows) == {"a": 180, "b": 20}
    with pytest.raises(UserError, match="no draw gave 40 to 60%"):
        next(labelled(language(set_size=30), {"a-d1": 1}, 1, "train"))


def test_an_arm_of_another_language_cannot_take_the_studys_task(l2tlab):
    arms = {"other": {"mix": {"mlm": 1}, "corpus": {"pseudo": {"seed": 1}}}}
    task = {"task": "classification", "mode": "discriminative"}
    task |= {"train": {"pseudo": "a-d1"}, "test": {"b": {"pseudo": "b-d1"}}}
    keys = {"corpus": {"pseudo": SMALL}, "tokenizer": None, "model": ENCODER, "arms": arms}
    error = l2tlab("plan", write_study(**keys, finetune={"t": task}), fails=True)
    assert "Give another language its own study" in error


def test_the_five_arms_run_to_their_report(l2tlab):
    arms = {
        "with": {"mix": {"mlm": 1}},
        "without": {"mix": {"mlm": 1}, "corpus": {"pseudo": {"property": False}}},
        "scratch": {"weights": "random"},
        "cbow": {"weights": "cbow"},
        "shuffled": {"weights": "shuffled", "start_from": "with"},
    }
    task = {"task": "classification", "mode": "discriminative", "sizes": [8, 16], "updates": 2}
    task["train"] = {"pseudo": {"a-d1": 1, "b-d2": 1}, "limit": 16}
    task["test"] = {cell: {"pseudo": cell, "limit": 20} for cell in ("b-d1", "b-d2")}
    corpus = {"pseudo": SMALL | {"sequences": 300}}
    study = write_study(
        corpus=corpus,
        tokenizer=None,
        model=ENCODER,
        arms=arms,
        finetune={"t": task | {"arms": "cbow"}},
    )
    plan = run_stages(study)
    l2tlab("report", study)
    assert len(jobs_of(plan, "tokenizer")) == 1
    assert [t["distribution"] for t in plan.finetunes["t"]["tests"].values()] == ["out", "in"]
    assert len(results().query("level == 'test'")) == 4

    weights = {
        r.arm: load_file(final_model(r.model, STORE) / "model.safetensors") for r in plan.runs
    }
    for name, trained in weights["with"].items():
        shuffled, start = weights["shuffled"][name], weights["scratch"][name]
        assert np.array_equal(np.sort(trained, None), np.sort(shuffled, None))
        assert trained.ndim == 1 or not np.array_equal(trained, shuffled)
        assert np.array_equal(start, weights["cbow"][name]) != ("word_embeddings" in name)

    learnt = weights["cbow"]["bert.embeddings.word_embeddings.weight"][2:82]
    assert learnt.std() == pytest.approx(0.03, rel=0.01)
    unit = learnt / np.linalg.norm(learnt, axis=1, keepdims=True)
    cosines = results().query("arm == 'cbow' and metric == 'cosine'").set_index("subset").value
    assert cosines["synonyms"] == pytest.approx((unit[:40] * unit[40:]).sum(1).mean(), abs=1e-5)
    assert cosines["synonyms"] > cosines["others"] + 0.5
