"""Tables read the same however they were saved, and a bad one is named with its line."""

import bz2
import csv
import gzip
import io
import json
import lzma
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2tlab.core.cells import as_text, from_text
from l2tlab.core.errors import UserError
from l2tlab.data.schema import Sharding
from l2tlab.data.sources import read_documents

TEXTS = ['She said, "naïve; very".\nA second line.', "NA", "Tab\there, 007"]


def as_table(separator, header="text"):
    text = io.StringIO()
    rows = [["id", header], *enumerate(TEXTS), ["", ""]]
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


JSONL = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in TEXTS)
SAVED_AS = {
    "a.jsonl": JSONL.encode(),
    "bom.JSONL": (JSONL.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "a.jsonl.bz2": bz2.compress(JSONL.encode()),
    "a.jsonl.xz": lzma.compress(JSONL.strip().encode()),
    "a.csv": as_table(",").encode(),
    "excel.csv": as_table(";", " Text").replace("\n", "\r\n").encode("utf-8-sig"),
    "a.tsv": as_table("\t").encode(),
    "a.parquet": pd.DataFrame({"TEXT": TEXTS}).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(name):
    Path(name).write_bytes(SAVED_AS[name])
    assert list(read_documents(Path(name), Sharding())) == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", b'{"body": "a"}\n', "line 1: no column 'text'. Found: body"),
        ("a.jsonl", b'{"text": 3}\n', "line 1: 'text' should hold text"),
        ("a.txt", b"fine\ncaf\xe9\n", "line 2: this is not UTF-8"),
        ("a.txt", "text".encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.csv", b"id,text\n1,a\n2,b, c\n", "line 3: 3 fields, but the header has 2"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "line 2: unexpected end of data"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-20], "a.jsonl.gz cannot be read"),
        ("a.jsonl.gz", gzip.compress(b"")[:10] + b"\xff" * 99, "a.jsonl.gz cannot be read"),
        ("a.jsonl.zst", b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "a.jsonl.zst cannot be read"),
        ("a.parquet", b"text", "not a readable Parquet file"),
        ("a.docx", b"text", "the name does not tell the format"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else value,
)
def test_a_bad_file_is_named_with_its_line(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_documents(Path(name), Sharding()))


@given(st.text("='+-@a \t"))
def test_no_cell_starts_a_formula_and_each_reads_back(text):
    assert not as_text(text).startswith(tuple("=+-@\t")) and from_text(as_text(text)) == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "Some text.\n".encode("utf-16-le"), "line 1: .*Save the file as UTF-8"),
        ("a.txt", b"fine\n" + bytes(4096), "line 2: this is full of NUL"),
        ("a.jsonl", b'{"a": ' + b"[" * 200_000, "line 1: a value is nested too deeply"),
        ("a.jsonl", b'{"text": "a", "n": ' + b"1" * 5000 + b"}", "line 1: .* too many digits"),
    ],
    ids=["UTF-16", "zeroed", "nested", "number"],
)
def test_text_that_is_no_text_is_refused(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_documents(Path(name), Sharding()))
