"""Labels on real German, Japanese, Chinese and Thai text, checked with none of the tasks' code."""

import functools
import itertools
import unicodedata
from collections import Counter

import pytest
import regex
import yaml
from helpers import ROOT, examples_in, read_texts
from hypothesis import given, settings
from hypothesis import strategies as st

from l2tlab.objectives.documents import text_id
from l2tlab.objectives.language import load_language
from l2tlab.objectives.registry import TASKS

MASKS = ["[MASK]", "___", "@@@", "###", "+++", "<<>>", "(())", "$$$"]
MASK = regex.compile("|".join(map(regex.escape, MASKS)))
UNSPACED = ("ja", "zh", "th")
FILES = ["de_ud", "de_xquad", "ja_ud", "zh_xquad", "th_xquad"]
CHECKED = [*TASKS, "punctuation"]
RESTORING = {"masked_char", "space", "typo", "masked_word", "random", "shuffle"}
RESTORING |= {"reordering", "one"}


@functools.cache
def file_of(code):
    return yaml.safe_load((ROOT / f"src/l2tlab/objectives/languages/{code}.yaml").read_text())


@functools.cache
def label_of(code):
    phrases = file_of(code)["phrases"]
    names = "|".join(phrases["first_part"] + phrases["last_part"])
    return rf"(?:(?:[(\[]?(?:[1-3A-Ca-c]|i{{1,3}})[.:)\]]|\[?(?:{names})[\]:]) ?)"


def clusters(text):
    return regex.findall(r"\X", text)


def cuts(text):
    return {0, *itertools.accumulate(map(len, clusters(text)))}


def squeezed(text):
    return "".join(text.split())


def asked(example, code):
    """The key of the example's instruction."""
    shown = example.input.removeprefix(example.source + "\n\n").removesuffix(
        "\n\n" + example.source
    )
    (key,) = [key for key, texts in file_of(code)["instructions"].items() if shown in texts]
    return key


def same_spacing(example):
    assert regex.findall(r"\s+", example.input) == regex.findall(r"\s+", example.source)


def check_char_count(example, code, others):
    assert asked(example, code) == "char_count"
    assert int(example.target) == sum(len(clusters(run)) for run in example.source.split())


def check_masked_char(example, code, others):
    mask = next(found for found in MASK.findall(example.input) if found not in example.source)
    shown = clusters(example.input.replace(mask, "\ue000"))
    for old, new in zip(clusters(example.source), shown, strict=True):
        assert old == new or (new == "\ue000" and old[0].isalpha())


def check_space(example, code, others):
    assert example.input == example.source.replace(" ", "")


def check_typo(example, code, others):
    for old, new in zip(clusters(example.source), clusters(example.input), strict=True):
        assert old == new or (old[0].isalpha() and new.lower() in set(file_of(code)["alphabet"]))
        assert code in UNSPACED or old.isupper() == new.isupper()


def check_last(example, code, others):
    options = example.input.split("\n")[-2:]
    assert options.count(example.target) == 1
    stem = example.input.rpartition("\n\n")[0].removesuffix("?")
    kept = regex.sub(f"(?:{MASK.pattern})$", "", stem)
    kept = squeezed(kept.replace("\n\n" + file_of(code)["phrases"]["question"][0], ""))
    assert squeezed(example.source).startswith(kept)
    ending = squeezed(example.source).removeprefix(kept)
    assert regex.fullmatch(f"{label_of(code)}?{regex.escape(ending)}", squeezed(example.target))
    assert not regex.match(r"\p{M}", ending)
    (wrong,) = map(squeezed, set(options) - {example.target})
    wrong = wrong if squeezed(example.target) == ending else regex.sub(label_of(code), "", wrong, 1)
    assert wrong != ending and any(wrong in other for other in others)


def check_masked_word(example, code, others):
    same_spacing(example)
    for old, new in zip(example.source.split(), example.input.split(), strict=True):
        # Each mask stands for whole clusters, with no digit among them.
        parts = map(regex.escape, MASK.split(new))
        assert old == new or regex.fullmatch(r"(?:(?!\d)\X)+?".join(parts), old)


def check_random(example, code, others):
    same_spacing(example)
    assert regex.findall(r"\d", example.input) == regex.findall(r"\d", example.source)
    for old, new in zip(example.source.split(), example.input.split(), strict=True):
        if code == "de" and old != new:
            assert old[0].isupper() == new[0].isupper()
            assert new in example.source or any(new in other for other in others)
        elif old != new:
            added = set(clusters(new)) - set(clusters(old))
            assert all(any(c.lower() in other.lower() for other in others) for c in added)


def check_shuffle(example, code, others):
    same_spacing(example)
    assert Counter(clusters(example.input)) == Counter(clusters(example.source))


def check_token_type(example, code, others):
    category, count = asked(example, code).removeprefix("token_type."), int(example.target)
    if category == "punctuation":
        assert count == sum(unicodedata.category(c).startswith("P") for c in example.source)
        return
    # Where the segmenter cuts is tested on known sentences. Here its words are classed anew.
    words = (
        load_language(code).words(example.source) if code in UNSPACED else example.source.split()
    )
    assert "".join(words) == squeezed(example.source)
    stop_words, counts = file_of(code)["stop_words"].split(), Counter()
    for word in filter(regex.compile(r"[\p{L}\p{N}]").search, words):
        if regex.sub(r"^\p{P}+|\p{P}+$", "", word).lower() in stop_words:
            counts["stop"] += 1
        else:
            counts["number" if regex.fullmatch(r"[\d\p{P}]+", word) else "content"] += 1
    assert count == counts[category]


def check_deletion(example, code, others):
    gap = "" if code in ("ja", "zh") else " "
    without = example.input.replace(example.target + gap, "", 1)
    assert example.source in (without, example.input.removesuffix(gap + example.target))
    assert example.target not in example.source
    assert any(squeezed(example.target) in other for other in others)


def check_reordering(example, code, others):
    assert Counter(clusters(example.input)) == Counter(clusters(example.source))


def check_fill_middle(example, code, others):
    start, middle, end = example.source.partition(example.target)
    assert middle and {len(start), len(start + middle)} <= cuts(example.source)
    parts = (f"{label_of(code)}?{regex.escape(part.strip())}" for part in (start, end))
    assert regex.fullmatch("\n".join(parts), example.input)


def check_half(example, code, others):
    between = example.source.removeprefix(example.input).removesuffix(example.target)
    assert not between.strip() and len(example.input) in cuts(example.source)
    assert 0.2 < len(example.input) / len(example.source) < 0.8


def check_one(example, code, others):
    assert example.source.startswith(example.input) and len(example.input) in cuts(example.source)
    assert len(example.input.split()) == 1 and len(example.input) < 45


def check_punctuation(example, code, others):
    assert squeezed(example.target) == squeezed(example.source) and "\n" not in example.target
    assert code not in ("ja", "zh") or example.target.count(" ") <= example.source.count(" ") + len(
        regex.findall(r"[!-~]\s*\n\s*[!-~]", example.source)
    )
    kept = "".join(c for c in squeezed(example.source) if c not in file_of(code)["marks"])
    assert (example.input if code == "th" else squeezed(example.input)) == kept.lower()


def is_usable(text, code):
    """As docs/measurements.md defines it."""
    ends = regex.findall(r"[。！？]|(?<=\p{Ll}{3}\p{P}?)[.!?](?=\p{P}?(?:\s|$))", text)
    return len(text.encode()) >= 500 and (code == "th" or len(ends) >= 3)


@pytest.mark.parametrize("name", FILES)
def test_labels_are_right_and_nine_documents_in_ten_give_examples(name, data):
    code = name[:2]
    first_paragraphs = ("\n\n".join(text.split("\n\n")[:2]) for text in read_texts(data, name))
    texts = [text for text in first_paragraphs if is_usable(text, code)][:30]
    others = list(map(squeezed, texts))
    for task in CHECKED:
        if task == "space" and code in UNSPACED:
            continue
        examples = examples_in(task, texts, code)
        assert len({example.document for example in examples}) >= 0.9 * len(texts) > 20, task
        check_all(
            task, [*examples, *examples_in(task, texts[:8], code, length=256)], texts, code, others
        )


def check_all(task, examples, texts, code, others):
    by_id = {text_id(text): text for text in texts}
    for example in examples:
        assert example.source in by_id[example.document] and example.input != example.target
        assert not regex.match(r"\p{M}", example.source)
        assert example.text.startswith(example.input + "\n\n")
        assert example.text.endswith(example.target)
        assert task not in RESTORING or example.target == example.source
        globals()[f"check_{task}"](example, code, others)


# Each is one character to a reader, and several to a segmenter or to Python.
CLUSTERS = ["👩‍👩‍👧", "🇯🇵", "👍🏽", "か\u3099", "葛\U000e0100", "e\u0301", "น้ำ", "ที่", "1️⃣", "‼️"]
PARTS = st.sampled_from(
    [*CLUSTERS, "猫", "は", "的", "แมว", "。", "「", "」", "！", " ", "\n", "\0"]
)


@pytest.mark.parametrize("code", UNSPACED)
@settings(max_examples=60)
@given(parts=st.lists(PARTS, min_size=1, max_size=30), times=st.sampled_from([1, 1, 1, 70]))
def test_words_cover_the_text_and_never_cut_a_cluster(code, parts, times):
    text = "".join(parts) * times
    spans = list(load_language(code).word_spans(text))
    assert "".join(text[start:end] for start, end in spans) == squeezed(text)
    assert {edge for span in spans for edge in span} <= cuts(text)


@pytest.mark.parametrize("code", ["de", *UNSPACED])
def test_no_task_cuts_a_cluster(code):
    gap = " " if code in ("de", "th") else ""
    sentences = [gap.join([*CLUSTERS[n:], "猫", *CLUSTERS[:n], f"は{n}。"]) for n in range(8)]
    texts = ["\n\n".join(sentences[:4]), "\n\n".join(sentences[4:])]
    whole = {cluster for text in texts for cluster in clusters(text)}
    halves = {char for cluster in whole for char in cluster if not char.isascii()} - whole
    halves -= set(file_of(code)["alphabet"])
    examples = [
        e
        for t in sorted(TASKS.keys() - {"space"})
        for e in examples_in(t, texts, code, min_words=2)
    ]
    assert len({example.objective for example in examples}) == len(TASKS) - 1
    for example in examples:
        if not example.objective.startswith(("char_count", "token_type", "last", "fill")):
            parted = [c for c in clusters(example.input + "\n" + example.target) if set(c) & halves]
            assert set(parted) <= whole, example.objective
