"""BibTeX entries for the report's citations."""

import functools
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from l2tlab.core.job import fingerprint
from l2tlab.report.formats import in_latex

_CITATION = re.compile(
    r"(?P<authors>[^().]+(?:et al\.)?) \((?P<year>\d{4})[^)]*\)[.,] (?P<rest>.+)"
)
_OPENING = "% The entries of the type misc are made from short citations, so complete them.\n"


class Reference(NamedTuple):
    label: str  # as in running text, such as "Holm, 1979"
    text: str
    entry: str


@functools.cache
def _whole_entries() -> dict[str, str]:
    text = Path(__file__).with_name("known.bib").read_text("utf-8")
    return {entry.split("{")[1].split(",")[0]: entry.strip() for entry in text.split("\n\n")}


def key_of(citation: str) -> str | None:
    """Name a work by its first author, year and first word. A hub revision has no name."""
    if not (found := _CITATION.match(citation)):
        return (
            None
            if "Hugging Face hub, revision" in citation
            else f"source{fingerprint(citation)[:4]}"
        )
    first = re.split(r",| and | et al", found["authors"])[0]
    word = re.sub(r"(?i)^(an?|the) ", "", found["rest"]).partition(" ")[0]
    key = unicodedata.normalize("NFKD", f"{first}{found['year']}{word}")
    return re.sub(r"[^a-z0-9]", "", key.lower())


def references(citations: list[str]) -> dict[str, Reference]:
    found: dict[str, Reference] = {}
    for text in citations:
        if key := key_of(text):
            while key in found:  # another work of the same name
                key += "b"
            found[key] = _reference(key, text)
    return found


def _reference(key: str, text: str) -> Reference:
    fields, label = {"key": key, "note": text}, text.partition(". ")[0].rstrip(".")
    if found := _CITATION.match(text):
        authors = re.split(r", | and ", found["authors"].replace(" et al.", " and others"))
        title, _, note = found["rest"].partition(". ")
        names = (name if name == "others" else f"{{{_in_bibtex(name)}}}" for name in authors)
        fields = {"title": title.rstrip("."), "year": found["year"], "note": note.rstrip(".")}
        short = found["authors"] if len(authors) < 3 else f"{authors[0]} et al."
        label = f"{short}, {found['year']}"
    lines = [f"  author = {{{' and '.join(names)}}},"] if found else []
    lines += [f"  {name} = {{{_in_bibtex(value)}}}," for name, value in fields.items() if value]
    whole = _whole_entries().get(key, "")
    is_known = found and all(name in whole for name in authors[1:2])
    entry = whole if whole and is_known else "\n".join([f"@misc{{{key},", *lines, "}"])
    return Reference(label, text, entry)


def _in_bibtex(text: str) -> str:
    """BibTeX counts even escaped braces, so an unmatched one would end the entry."""
    return in_latex(text.replace("{", "(").replace("}", ")"))


def bibliography(found: dict[str, Reference]) -> str:
    return "\n".join([_OPENING, *(f"{reference.entry}\n" for reference in found.values())])
