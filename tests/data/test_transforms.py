"""Transforms edit the training text, and nothing else."""

import json
from pathlib import Path

import pytest
from helpers import (
    MIXED,
    RAW,
    REPORT,
    STORE,
    as_bytes,
    final_weights,
    jobs_of,
    needs,
    run_stages,
    write_file,
    write_jsonl,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st

from l2tlab.core.errors import UserError
from l2tlab.data.shards import training_texts
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.data.transforms import TRANSFORMS, Transform, transformed
from l2tlab.objectives.language import load_language
from l2tlab.study.graph import plan_at
from l2tlab.training.loader import Loader

TEXT = "The dog barks at night. Does the cat\nsleep?\n\nWho knows? Nobody does."
NO_QUESTIONS = {"no_questions": {"function": "drop_sentences", "pattern": r"\?"}}


def applied(name, text, language="en", seed=0, **options):
    transform = Transform(TRANSFORMS.load(name, options), load_language(language))
    return transformed("id", text, [transform], seed), transform.counts


def using(*names):
    return RAW | {"corpus": {"transforms": list(names)}}


def test_the_built_in_transforms():
    text, counts = applied("drop_sentences", TEXT, pattern=r"CAT SLEEP|^who")
    assert text == "The dog barks at night.\n\nNobody does."
    assert counts == {"read": 4, "changed": 0, "dropped": 2, "words_before": 13, "words_after": 7}
    assert applied("drop_sentences", TEXT, pattern="CAT", ignore_case=False)[0] == TEXT
    backwards = "night. at barks dog The sleep? cat the\nDoes\n\nknows? Who does. Nobody"
    assert applied("reverse_words", TEXT)[0] == backwards
    assert applied("unwrap_lines", TEXT)[0] == TEXT.replace("cat\n", "cat ")
    assert applied("unwrap_lines", "犬が\n走る。\n \n\n猫。", "ja")[0] == "犬が走る。\n\n猫。"


@given(st.integers(2, 6), st.integers(1, 20), st.integers(0, 9))
def test_shuffled_words_stay_within_their_window(window, count, seed):
    words = [f"w{n}" for n in range(count)]
    shuffled = applied("shuffle_words", " ".join(words), seed=seed, window=window)[0].split()
    assert sorted(shuffled) == sorted(words)
    assert all(int(word[1:]) // window == n // window for n, word in enumerate(shuffled))


@given(st.sampled_from([None, 2, 3, 10]), st.integers(2, 25), st.integers(1, 9))
def test_a_fixed_shuffle_moves_all_sentences_of_a_length_alike(window, count, seed):
    def order(letter, seed):
        text = " ".join(f"{letter}{n}" for n in range(count))
        shuffled = applied("shuffle_words", text, seed=seed, window=window, fixed=True)[0]
        return [int(word[1:]) for word in shuffled.split()]

    assert order("a", 0) == order("b", seed) != sorted(order("a", 0)) == list(range(count))
    size = window or count
    assert all(place // size == n // size for n, place in enumerate(order("a", 0)))


@given(st.text(alphabet='ab A.?!"\n\t,', min_size=1, max_size=60).map(str.strip).filter(bool))
def test_a_text_is_put_together_again_as_it_was(text):
    assert applied("drop_sentences", text, pattern="never")[0] == text


def test_a_transform_that_changes_nothing_gives_the_weights_of_the_plain_arm(l2tlab):
    write_file("ideas.py", "def same(sentence, rng):\n    return sentence\n")
    plan = run_stages(
        write_study(
            corpus={"shards": 2},
            transforms={"same": {"file": "ideas.py"}},
            arms={"plain": MIXED, "same": MIXED | {"corpus": {"transforms": "same"}}},
        )
    )
    plain, same = (run.model for run in plan.runs)
    assert plain != same
    assert as_bytes(final_weights(STORE.folder(plain))) == as_bytes(
        final_weights(STORE.folder(same))
    )
    page = Path(l2tlab("report", "study.yaml").strip()).read_text()
    assert "The transform same changed nothing in the corpus as same reads it." in page


def test_a_filter_spares_the_held_out_text_and_the_tokenizer_and_is_counted(l2tlab):
    needs("held_out")
    texts = [f"Cats sleep in house {n}. Do dogs bark?" for n in range(400)] + ["Why?", "How?"]
    pairs = [{"good": "Do dogs bark?", "bad": "Do dogs barks?"}]
    study = write_study(
        corpus={"files": write_jsonl("a.jsonl", ({"text": t} for t in texts)), "held_out": 0.1},
        transforms=NO_QUESTIONS,
        arms={"plain": RAW, "filtered": using("no_questions")},
        baseline="plain",
        evaluate={"own": {"files": write_jsonl("pairs.jsonl", pairs)}},
        statistics={"seen_items": "keep"},
    )
    plan = run_stages(study)
    (shards,), (tokenizer,) = jobs_of(plan, "shards"), jobs_of(plan, "tokenizer")
    assert all(
        job.inputs["shards"] == [shards.id] for job in [tokenizer, *jobs_of(plan, "held_out")]
    )
    question = load_vocabulary(STORE.folder(tokenizer.id)).tokenizer.token_to_id("?")
    runs = [plan.jobs[run.model] for run in plan.runs]
    assert [question in Loader(run, STORE).batch(0).ids for run in runs] == [True, False]
    assert len({STORE.summary(run.id)["tokens"] for run in runs}) == 1

    page = Path(l2tlab("report", "study.yaml").strip()).read_text()
    kept = list(training_texts(STORE.folder(shards.id)))
    long = sum(text.startswith("Cats") for text in kept)
    counts = f"| no\\_questions | sentences | {len(kept) + long} | 0 | {len(kept)} |"
    assert counts in (REPORT / "tables/transforms.md").read_text()
    # The search, like the floors, reads the text that each arm trains on.
    searched = (REPORT / "tables/contamination.md").read_text()
    assert "| own | the corpus | 1 | 1 |" in searched
    assert "| own | the corpus as filtered reads it with seed0 | 1 | 0 |" in searched
    assert "corpus.transforms" in page and "recur in" not in page


def test_an_edit_reruns_the_descendants_of_its_own_transform_alone(l2tlab):
    code = """
BANNED = open("banned.txt").read().split()

def ban(sentence, rng):
    return None if set(sentence.split()) & set(BANNED) else sentence

def cut(text, rng, *, keep: int = 900):
    return text[:keep]
"""
    write_file("ideas.py", code), write_file("banned.txt", "dog")
    own = {"file": "ideas.py"}
    arms = {"plain": RAW, "ban": using("ban"), "cut": using("cut")}
    study = write_study(transforms={"ban": own, "cut": own}, arms=arms)
    before = plan_at(study)
    before.save()

    def changed():
        plan = plan_at(study)
        return {plan.role_of[id] for id in plan.jobs.keys() - before.jobs.keys()}

    write_file("ideas.py", "# a comment\n" + code + "\ndef unused():\n    pass\n")
    assert not changed()
    write_file("ideas.py", code.replace("text[:keep]", "text[: keep + 0]"))
    assert changed() == {
        "make the corpus as cut reads it with seed0, shard 0",
        "generate raw for cut seed0, shard 0",
        "pretrain cut seed0",
    }
    assert "the code of cut changed: ideas.py, line 7" in " ".join(l2tlab("plan", study).split())
    write_file("ideas.py", code), write_file("banned.txt", "zebra")
    assert "pretrain ban seed0" in changed() and "pretrain plain seed0" not in changed()


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("return text.nothing", {}, r"ideas.py, line 3: AttributeError.*the transform 'mine'"),
        ("return text.split()", {}, r"ideas.py, line 2: the transform 'mine' must return the new"),
        ("return text + str(random.random())", {}, "gives another text each time"),
        ("return text", {"rat": 1}, r"transforms.mine: unknown setting 'rat'. Did you mean 'rate'"),
    ],
)
def test_a_mistake_is_named_before_any_job(body, options, message):
    write_file("ideas.py", f"import random\ndef mine(text, rng, *, rate=0.1):\n    {body}\n")
    study = write_study(
        transforms={"mine": {"file": "ideas.py", **options}}, arms={"a": using("mine")}
    )
    with pytest.raises(UserError, match=message):
        plan_at(study)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("reverse_word", None, "Did you mean 'reverse_words'"),
        ("drop_sentences", None, "pattern: this setting is required"),
        ("drop_sentences", {"pattern": "("}, "no regular expression"),
        ("drop_sentences", {"pattern": "\bis\b"}, "Use single quotes"),
    ],
)
def test_a_built_in_transform_checks_its_settings(name, options, message):
    with pytest.raises(UserError, match=message):
        plan_at(write_study(transforms={name: options} if options else {}, arms={"a": using(name)}))


def test_preview_shows_a_transform_and_applies_a_corpuss_own(l2tlab):
    write_file("text.txt", TEXT)
    assert "- Who knows?\n" in (shown := l2tlab("preview", "reverse_words", "text.txt"))
    assert "+ knows? Who" in shown
    study = write_study(transforms=NO_QUESTIONS, corpus={"transforms": "no_questions"})
    for name in ("no_questions", "raw"):
        row = json.loads(l2tlab("preview", name, "text.txt", "--study", study, "--jsonl"))
        assert row["text"] == "The dog barks at night.\n\nNobody does."
