"""Minimal pairs from BLiMP, MultiBLiMP, BabyLM, Zorro or a user's files."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import regex

from l2tlab.core.cells import Spellings, stripped
from l2tlab.core.errors import UserError, unknown
from l2tlab.core.files import sha256_of
from l2tlab.core.job import Input, Job, Json
from l2tlab.core.records import plain_name
from l2tlab.core.store import Store
from l2tlab.data.stages import Content
from l2tlab.evaluations.minimal_pairs.pair_files import ORDER, Columns, Repairs, pair_records
from l2tlab.objectives.segmenters import UNSPACED

FILES = "files"  # the kind of repair by which the names of files become paradigms

# BLiMP's files have a thirteenth term that its paper counts as argument structure, and their
# `field` labels overlap. These are the twelve phenomena in the L2T paper's three fields.
_MERGED_TERMS = {"s-selection": "argument_structure"}
BLIMP_FIELDS = {
    "quantifiers": "semantics",
    "npi_licensing": "semantics",
    "anaphor_agreement": "morphology",
    "irregular_forms": "morphology",
    "determiner_noun_agreement": "morphology",
    "subject_verb_agreement": "morphology",
    "argument_structure": "syntax",
    "binding": "syntax",
    "control_raising": "syntax",
    "ellipsis": "syntax",
    "filler_gap_dependency": "syntax",
    "island_effects": "syntax",
}
# BabyLM's supplement to BLiMP, whose rows do not name their paradigm.
_SUPPLEMENT = (
    "hypernym",
    "qa_congruence_easy",
    "qa_congruence_tricky",
    "subject_aux_inversion",
    "turn_taking",
)


@dataclass(frozen=True)
class Pair:
    good: str
    bad: str
    paradigm: str = ""
    phenomenon: str = ""
    field: str = ""
    language: str = ""  # only MultiBLiMP gives one
    columns: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)


def read_pairs(
    paths: Iterable[Path],
    limit: int | None = None,
    columns: Columns | None = None,
    repairs: Repairs | None = None,
) -> list[Pair]:
    """Read at most `limit` pairs of each paradigm, in order, and note any repair in `repairs`."""
    columns, repairs, spelt = columns or Columns(), {} if repairs is None else repairs, Spellings()
    by_file = {}
    for path in paths:
        records = pair_records(path, paradigm_from_name(path), columns, repairs)
        by_file[path] = [_pair(values, spelt) for _, values in records]
    _check_keys_act(by_file, columns, repairs)
    pairs = []
    taken: Counter[tuple[str, str]] = Counter()
    for pair in _with_files_apart(by_file, repairs):
        taken[pair.language, pair.paradigm] += 1
        if limit is None or taken[pair.language, pair.paradigm] <= limit:
            pairs.append(pair)
    if len({pair.language for pair in pairs} - {""}) > 1:
        return [
            replace(p, paradigm=f"{p.language} {p.paradigm}", field=p.language) if p.language else p
            for p in pairs
        ]
    return pairs


def _check_keys_act(by_file: dict[Path, list[Pair]], columns: Columns, repairs: Repairs) -> None:
    column = columns.paradigm_column
    if column and not any(column in pairs[0].columns for pairs in by_file.values()):
        path, pairs = next(iter(by_file.items()))
        raise UserError(f"{path}: {unknown('column', column, pairs[0].columns)}")
    if columns.first and ORDER not in repairs:
        raise UserError("`first` goes with a file that has one sentence a line and no header")


def _with_files_apart(by_file: dict[Path, list[Pair]], repairs: Repairs) -> Iterator[Pair]:
    """Where pairs name no paradigm, and their phenomenon does not tell files apart, names do."""
    shared = Counter(name for pairs in by_file.values() for name in {p.paradigm for p in pairs})
    names = names_of_files(list(by_file))
    for path, pairs in by_file.items():
        is_mixed = len({pair.phenomenon for pair in pairs}) > 1
        for pair in pairs:
            is_named = stripped(pair.columns.get("paradigm")) or pair.language
            if is_named or len(by_file) == 1 or (pair.paradigm and shared[pair.paradigm] == 1):
                yield pair
                continue
            repairs.setdefault(FILES, f"files that name no paradigm, such as {path}, are one each")
            name = f"{names[path]} {pair.phenomenon}" if is_mixed else names[path]
            yield replace(pair, paradigm=name)


def names_of_files(paths: list[Path]) -> dict[Path, str]:
    """Name each file by its stem and, where two share one, by the folders that differ too."""
    stems = {path: Path(plain_name(path)).stem for path in paths}
    if len(set(stems.values())) == len(paths):
        return stems
    common = os.path.commonpath([path.absolute().parent for path in paths])
    return {path: path.absolute().relative_to(common).as_posix().lower() for path in paths}


def paradigm_from_name(path: Path) -> str:
    """The paradigm that a file's name implies, if any. It must be part of a job's id."""
    name = Path(plain_name(path))
    return name.stem if name.suffix == ".txt" or name.stem in _SUPPLEMENT else ""


def note_unspaced_text(pairs: Sequence[Pair], pll: str, repairs: Repairs) -> None:
    if pll == "within_word" and any(regex.search(UNSPACED, pair.good) for pair in pairs):
        repairs["words"] = "`within_word` takes each token of a script without spaces for a word"


def _pair(values: Json, spelt: Spellings) -> Pair:
    def label(*columns: str) -> str:
        given = (values[name] for name in columns if values.get(name) is not None)
        return spelt(stripped(next(given, "")))

    phenomenon = label("phenomenon", "linguistics_term")
    field = label("field")
    if "linguistics_term" in values:
        phenomenon = _MERGED_TERMS.get(phenomenon, phenomenon)
        field = BLIMP_FIELDS.get(phenomenon, field)
    paradigm = label("paradigm") or phenomenon
    language = label("lang") if "wrong_sen" in values else ""
    return Pair(values["good"], values["bad"], paradigm, phenomenon, field, language, values)


class PairSet(Columns):
    """The settings of every job that reads the pairs."""

    dataset: str | None = None
    multiblimp: str | None = None
    limit: int | None = None
    content: Content | None = None
    paradigms: list[list[str]] = []  # the digest and paradigm of each file whose name gives one


@dataclass(frozen=True, kw_only=True)
class PairsJob(Job):
    """A job that reads a set of pairs."""

    rule = "evaluate"

    settings: PairSet
    pairs: Input = ""  # their download, unless they are in the user's `files`

    def pair_files(self, store: Store) -> list[Path]:
        return self.paths or store.downloaded_files(self.pairs)

    def read(self, store: Store) -> list[Pair]:
        paths = self.pair_files(store)
        reading = self.settings.model_dump_json(include={"limit", *Columns.model_fields})
        return list(_read_once(tuple((path, sha256_of(path)) for path in paths), reading))


@functools.lru_cache(maxsize=4)
def _read_once(files: tuple[tuple[Path, str], ...], reading: str) -> list[Pair]:
    """The jobs of a bundle read the same pairs, which takes longer than to score a small model."""
    settings = PairSet.model_validate_json(reading)
    return read_pairs((path for path, _ in files), settings.limit, settings)
