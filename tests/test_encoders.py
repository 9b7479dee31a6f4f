"""Encoder objectives, their runs, and pseudo-log-likelihood."""

import json
import string
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import (
    ENCODER,
    PAIRS,
    RAW,
    STORE,
    from_hub,
    jobs_of,
    results,
    run_stages,
    write_jsonl,
    write_study,
)

from l2tlab.artifacts.files import read_json
from l2tlab.errors import UserError
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES, UNSCORED, Lexicon
from l2tlab.objectives.language import load_language
from l2tlab.streams.batches import Loader
from l2tlab.study.graph import plan_at
from l2tlab.training.encoders import EncoderBatches, lexicon_of
from l2tlab.training.models import final_model, load_tokenizer

ENGLISH = load_language("en")
LEXICON = Lexicon.of_words([f"w{n}" for n in range(5000)])
MLM = {"mix": {"mlm": 1}}


@pytest.fixture(scope="module")
def roberta():
    return transformers.AutoTokenizer.from_pretrained(from_hub("FacebookAI/roberta-base", False))


def corrupted(name, **settings):
    """400 rows of distinct tokens, each of which starts with a special one."""
    objective, rng = ENCODER_OBJECTIVES[name](**settings), np.random.default_rng(1)
    classes = objective.classes(LEXICON, ENGLISH)
    ids = np.array([[0, *1 + rng.permutation(5000)[:250]] for _ in range(400)])
    shown, labels = zip(
        *(objective.corrupt(row, LEXICON, classes, rng) for row in ids), strict=True
    )
    assert not np.array(shown)[:, 0].any() and (np.array(labels)[:, 0] == UNSCORED).all()
    return ids[:, 1:], np.array(shown)[:, 1:], np.array(labels)[:, 1:]


def test_class_counts_for_roberta_are_the_published_ones(roberta):
    lexicon = lexicon_of(roberta)

    def count(name, **settings):
        return len(ENCODER_OBJECTIVES[name](**settings).classes(lexicon, ENGLISH).names)

    sizes = (1, 2, 3, 4, 5, 9)
    assert [count("first_chars", n=n) for n in sizes] == [256, 2360, 9508, 20485, 28684, 40132]
    assert [count("last_chars", n=n) for n in sizes] == [256, 2531, 8945, 17942, 26604, 40608]
    others = ["mlm", "first_char", "last_char", "masked_type", "shuffled_or_random", "random_token"]
    assert list(map(count, others)) == [50265, 29, 29, 4, 3, 2]


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "distilbert/distilbert-base-uncased"])
def test_labels_follow_from_each_tokens_place_in_the_text(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(from_hub(name, False))
    text = 'The 12 unicyclists paid $ 450 , and " they " juggled xylophones !'
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    words = [text[start:end] for start, end in encoded["offset_mapping"]]
    assert len(words) > len(text.split())

    def labels(objective):
        classes = ENCODER_OBJECTIVES[objective]().classes(lexicon_of(tokenizer), ENGLISH)
        return [classes.names[classes.of_token[id]] for id in encoded["input_ids"]]

    def unless_no_word(label, word):
        return (
            "number" if word.isdigit() else "punctuation" if word in string.punctuation else label
        )

    assert labels("first_char") == [unless_no_word(w[0].lower(), w) for w in words]
    assert labels("last_char") == [unless_no_word(w[-1], w) for w in words]
    kinds = dict(zip(words, labels("masked_type"), strict=True))
    assert [kinds[w] for w in ("The", "they", "paid", "12", "$", "!")] == [
        *("stop", "stop", "content", "number", "punctuation", "punctuation")
    ]


def test_mlm_selects_15_percent_and_splits_them_80_10_10():
    ids, shown, labels = corrupted("mlm")
    chosen = labels != UNSCORED
    assert chosen.mean() == pytest.approx(0.15, abs=0.004)
    assert (labels[chosen] == ids[chosen]).all() and (shown[~chosen] == ids[~chosen]).all()
    assert (shown[chosen] == 0).mean() == pytest.approx(0.8, abs=0.01)
    assert (shown[chosen] == ids[chosen]).mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("name", ["masked_type", "first_char", "first_chars", "last_chars"])
def test_the_other_masking_objectives_always_mask(name):
    ids, shown, labels = corrupted(name)
    assert ((shown != ids) == (shown == 0)).all() and ((shown == 0) == (labels != UNSCORED)).all()
    assert (shown == 0).mean() == pytest.approx(0.15, abs=0.004)


@pytest.mark.parametrize(
    ("name", "rates"),
    [("shuffled_token", [0.15]), ("random_token", [0.15]), ("shuffled_or_random", [0.1, 0.09])],
)
def test_detection_labels_say_what_changed(name, rates):
    ids, shown, labels = corrupted(name)
    assert ((labels == 0) == (shown == ids)).all() and shown.all()
    assert [(labels == 1 + n).mean() for n in range(len(rates))] == pytest.approx(rates, abs=0.004)
    rows = zip(ids, shown, labels == 1, strict=True)
    kept = [Counter(before[moved]) == Counter(after[moved]) for before, after, moved in rows]
    assert all(kept) if name.startswith("shuffled") else not any(kept)


def test_a_token_that_meets_its_like_is_labelled_intact():
    objective, same = ENCODER_OBJECTIVES["shuffled_token"](rule="copy"), np.full(200, 7)
    classes = objective.classes(LEXICON, ENGLISH)
    assert not objective.corrupt(same, LEXICON, classes, np.random.default_rng(0))[1].any()


def test_corruption_depends_on_seed_and_step_and_not_on_the_processes():
    study = write_study(model=ENCODER, arms={"a": MLM}, corpus={"grammar": {"documents": 2}})
    job = jobs_of(run_stages(study, until="pretrain"), "run")[0]
    batches = EncoderBatches(job, STORE, Loader(job, STORE))

    def shown(step, *place):
        return [row[1].tolist() for row in batches.rows(step, *place)]

    assert shown(3, 0, 2) == shown(3)[::2] and shown(3, 1, 2) == shown(3)[1::2]
    rows = [row for step in range(10) for row in batches.rows(step)]
    assert len({r[0].tobytes() for r in rows}) < 10 < 38 < len({r[1].tobytes() for r in rows})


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


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": {"a": MLM}}, "`mlm` needs an encoder"),
        ({"model": ENCODER, "arms": {"a": RAW}}, "needs an encoder objective"),
        ({"model": ENCODER, "arms": {"a": {"mix": {"mlm": 1, "raw": 1}}}}, "is the whole mix"),
        (
            {"model": ENCODER, "arms": {"a": {"mix": {"last_char": 1}}}, "evaluate": PAIRS},
            "cannot take",
        ),
        (
            {"model": ENCODER, "arms": {"a": MLM}, "benchmarks": {"b": {"tasks": "piqa"}}},
            "writes no text",
        ),
        ({"arms": {"a": MLM}, "objectives": {"mlm": {"masked": 0.95}}}, "add up to more than 1"),
        ({"arms": {"a": {"weights": "shuffled"}}}, "need `start_from`"),
    ],
)
def test_what_cannot_work_is_refused_when_the_study_is_checked(changes, message):
    with pytest.raises(UserError, match=message):
        plan_at(write_study(**changes))


@pytest.mark.parametrize("variant", ["original", "within_word"])
def test_pseudo_log_likelihood_is_that_of_one_mask_at_a_time(l2tlab, variant):
    name = from_hub("distilbert/distilbert-base-uncased")
    pair = {"good": "The unicyclist hasn't juggled.", "bad": "Souvenirs is sold here."}
    output = l2tlab("score", name, write_jsonl("pairs.jsonl", [pair]), "--jsonl", "--pll", variant)
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for side, sentence in pair.items():
        ids, total = tokenizer.encode(sentence), 0.0
        pieces = tokenizer.convert_ids_to_tokens(ids)
        for place in range(1, len(ids) - 1):
            shown, end = torch.tensor([ids]), place + 1
            while variant == "within_word" and pieces[end].startswith("##"):
                end += 1
            shown[0, place:end] = tokenizer.mask_token_id
            total += model(shown).logits[0, place].log_softmax(-1)[ids[place]].item()
        assert json.loads(output)[f"logp_{side}"] == pytest.approx(total, abs=1e-3)
