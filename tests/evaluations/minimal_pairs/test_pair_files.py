"""Minimal pairs in the layouts of BLiMP, MultiBLiMP, BabyLM and Zorro."""

import csv
import gzip
from collections import Counter
from pathlib import Path

import pytest
from helpers import write_jsonl

from l2tlab.core.errors import UserError
from l2tlab.evaluations.minimal_pairs.pairs import Pair, accuracies, paradigm_from_name, read_pairs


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


def test_blimp_has_67_paradigms_12_phenomena_and_3_fields(data):
    pairs = read_pairs(sorted((data / "blimp/data").iterdir()))
    rows = accuracies(pairs, [float(pair.phenomenon == "ellipsis") for pair in pairs])
    levels = Counter(row["level"] for row in rows)
    assert levels == {"overall": 1, "field": 3, "phenomenon": 12, "paradigm": 67}
    by_name = {row["subset"]: row for row in rows}
    assert by_name["argument_structure"]["items"] == 9000
    assert by_name["overall"]["value"] == pytest.approx(2 / 67)


def test_a_label_in_another_case_is_the_same_paradigm():
    Path("a.csv").write_text("good,bad,paradigm\na,b,Verbs\nc,d,verbs \ne,f,nouns\n")
    overall, *paradigms = accuracies(read_pairs([Path("a.csv")]), [1, 1, 0])
    assert overall["value"] == 0.5 and [row["subset"] for row in paradigms] == ["Verbs", "nouns"]
