import textwrap
from pathlib import Path

import pytest
from xopen import xopen

from l2tlab.data.schema import Sharding
from l2tlab.data.sources import read_documents


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("file", ["a\nb\n\nc"]),
        ("paragraph", ["a\nb", "c"]),
        ("line", ["a", "b", "c"]),
        ("book", ["a b\n\nc"]),
    ],
)
def test_a_text_file_is_split_as_asked(split, expected):
    with xopen("a.txt.zst", "wb") as file:
        file.write(b"\xef\xbb\xbfa\r\nb\r\n\r\nc\r\n")
    assert list(read_documents(Path("a.txt.zst"), Sharding(text_split=split))) == expected


def test_a_book_becomes_documents_of_whole_paragraphs():
    paragraphs = [" ".join(f"word{n}" for n in range(size)) for size in range(1, 200, 3)]
    Path("book.txt").write_text("\n \n\n".join(map(textwrap.fill, paragraphs)))
    documents = list(read_documents(Path("book.txt"), Sharding(text_split="book")))
    assert [part for document in documents for part in document.split("\n\n")] == paragraphs
    assert len(documents) > 5 and all(4000 <= len(text) < 6000 for text in documents[:-1])
    Path("book.txt").write_text("吾輩は猫で\nある。\n名前は Tama\nだ。")
    assert list(read_documents(Path("book.txt"), Sharding(text_split="book"))) == [
        "吾輩は猫である。名前は Tama だ。"
    ]


BOOK = """The Project Gutenberg eBook of The Goat

*** START OF THE PROJECT GUTENBERG EBOOK THE GOAT ***

The old goat climbed.

*** END OF THE PROJECT GUTENBERG EBOOK THE GOAT ***

A licence of three thousand words.
"""


@pytest.mark.parametrize("split", ["book", "file", "paragraph", "line"])
def test_a_gutenberg_book_is_read_without_its_header_and_licence(split):
    def words(text):
        Path("book.txt").write_text(text)
        return " ".join(read_documents(Path("book.txt"), Sharding(text_split=split))).split()

    assert words(BOOK * 2) == ["The", "old", "goat", "climbed."] * 2
    joined = words("Mine.\n" * 3 + BOOK + "Mine.\n" * 150 + BOOK)
    assert joined.count("Mine.") == 153 and "eBook" not in joined
    assert words("Gutenberg printed.\nHe died.\n") == ["Gutenberg", "printed.", "He", "died."]
