"""Minimal pairs in the layouts of MultiBLiMP, BabyLM and Zorro, and their search in any script."""

import csv
import gzip
from collections import Counter
from pathlib import Path

import pytest
from helpers import STORE, run_stages, write_jsonl, write_study

from l2tlab.errors import UserError
from l2tlab.evaluation.contamination import _comparable, _middle
from l2tlab.structure.pairs import Pair, accuracies, paradigm_from_name, read_pairs


@pytest.mark.parametrize(("code", "size"), [("eng", 770), ("nld", 2331), ("tur", 1742)])
def test_multiblimp_reads_alike_as_a_table_and_as_hub_rows(code, size, data):
    path = data / "multiblimp" / code / "data.tsv.gz"
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    pairs = read_pairs([path])
    assert len(pairs) == size
    expected = [(row["sen"].strip(), row["wrong_sen"].strip(), row["phenomenon"]) for row in rows]
    assert [(pair.good, pair.bad, pair.paradigm) for pair in pairs] == expected
    with_nulls = ({key: value or None for key, value in row.items()} for row in rows)
    assert read_pairs([Path(write_jsonl("documents.jsonl", with_nulls))]) == pairs


def test_languages_of_multiblimp_keep_their_paradigms_apart(data):
    pairs = read_pairs([data / f"multiblimp/{code}/data.tsv.gz" for code in ("nld", "tur")], 10)
    assert Counter(pair.field for pair in pairs) == {"nld": 20, "tur": 40}
    rows = accuracies(pairs, [float(pair.field == "tur") for pair in pairs])
    values = {row["subset"]: row["value"] for row in rows}
    assert [values[name] for name in ("nld", "tur", "nld SV-P", "SV-P")] == [0, 1, 0, 0.5]


def test_zorro_has_the_bad_sentence_first():
    path = Path("filler-gap-wh_question_object.txt")
    path.write_bytes(b"\xef\xbb\xbfwho did see he ?\r\nwho did he see ?\r\n\r\nb .\r\ng .")
    first, second = read_pairs([path])
    assert first == Pair("who did he see ?", "who did see he ?", path.stem, "filler-gap")
    assert (second.good, paradigm_from_name(path)) == ("g .", path.stem)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "bad\ngood\n\nbad\n", "a.txt, line 4: a sentence is left over"),
        ("a.txt", "good\tbad\nIt is.\tIt are.\n", "a.txt, line 1: a tab"),
        ("a.txt", "\n", "a.txt holds no pairs"),
        ("a.jsonl", '{"Context1": "It fell.", "Target1": "It broke."}', "line 1: this is an EWoK"),
    ],
)
def test_what_is_no_pair_is_refused(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_pairs([Path(name)])


def test_babylms_supplement_takes_its_paradigms_from_its_files_names():
    row = {"sentence_good": "A: Who came?\nB: Ada did.", "sentence_bad": "A: Who came?\nB: Rain."}
    blimp = row | {"UID": "wh_island", "linguistics_term": "island_effects", "field": "syntax"}
    files = {"turn_taking.jsonl": row, "hypernym.json": row, "own.jsonl": row, "x.json": blimp}
    paths = [Path(write_jsonl(name, [row] * 3)) for name, row in files.items()]
    pairs = read_pairs(paths, limit=1)
    assert [pair.paradigm for pair in pairs] == ["turn_taking", "hypernym", "", "wh_island"]
    assert list(map(paradigm_from_name, paths)) == ["turn_taking", "hypernym", "", ""]
    assert pairs[0].good == row["sentence_good"]


def test_contamination_is_found_in_scripts_without_spaces():
    texts = [f"埋め草の{n}番です。" for n in range(200)]
    texts += ["昨日は雨で猫が寝ていた。今日は晴れ。", "เขาบอกว่าแมวกินปลาทุกวัน", "İKİ IRMAK VAR."]
    good = ["猫が寝ていた。", "แมวกินปลา", "iki ırmak var .", "猫が寝て。", "แมวก"]
    pairs = write_jsonl("p.jsonl", ({"good": text, "bad": "猫を寝ていた。"} for text in good))
    study = write_study(
        corpus={"files": write_jsonl("corpus.jsonl", ({"text": text} for text in texts))},
        evaluate={"own": {"files": pairs}},
        arms={"raw": {"mix": {"raw": 1}}},
        train={"tokens": 256},
    )
    found = STORE.summary(run_stages(study).contamination[0])
    assert (found["examples"], found["bad_found"]) == (good[:3], 0)


def test_a_held_out_passage_without_spaces_is_a_short_part_of_its_document():
    text = "".join(f"第{n}章はNHKの話です。" for n in range(100))
    passage = _comparable(_middle(text))
    assert passage in _comparable(text) and 50 <= len(passage.split()) <= 60
