"""Downloads a dataset: as files where it can, side by side, each resumable and each checked."""

import hashlib
import itertools
import json
import logging
import posixpath
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet
from xopen import xopen

from l2tlab.core.attempts import saved_piece
from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.files import flush_to_disk, sha256_of
from l2tlab.core.hub import hub_errors, pinned_revision, with_retries
from l2tlab.core.job import Summary
from l2tlab.core.records import read_records, text_field
from l2tlab.core.store import Store
from l2tlab.core.values import in_turn
from l2tlab.data.sources import tidied
from l2tlab.data.stages import HUB_FILES, DatasetJob, DatasetSettings

log = logging.getLogger(__name__)

_CONNECTIONS = 8
_SMALL_DATASET, _SOURCES = 500_000_000, 16  # bytes, and the files that are read side by side
# Bytes of text for each byte of a file. Both err high, so that no file is fetched in vain.
_FIRST_GUESS, _MARGIN = 8.0, 1.1
_LINES = (".jsonl", ".jsonl.gz", ".jsonl.zst", ".json.gz", ".json.zst")


class HubFile(NamedTuple):
    path: str  # within the repository
    size: int
    checksum: str  # the sha256 of a large file, or git's hash of a small one


def files_of(settings: DatasetSettings, commit: str) -> list[HubFile]:
    """List a split's files in the order of its rows, or none if only `datasets` can read them."""
    import datasets
    from huggingface_hub import HfApi, RepoFile

    name, prefix = settings.name, f"hf://datasets/{settings.name}@{commit}/"
    config = datasets.load_dataset_builder(name, settings.config, revision=commit).config
    urls = (config.data_files or {}).get(settings.split or "train", [])
    is_plain = all(url.startswith(prefix) and url.endswith((".parquet", *_LINES)) for url in urls)
    if not (urls and is_plain) or any(getattr(config, key, None) for key in ("filters", "field")):
        return []
    paths = [url.removeprefix(prefix) for url in urls]
    folder = posixpath.commonpath(list(map(posixpath.dirname, paths))) or None
    tree = HfApi().list_repo_tree(
        name, folder, recursive=True, revision=commit, repo_type="dataset"
    )
    listed = {
        file.path: HubFile(file.path, file.size, file.lfs.sha256 if file.lfs else file.blob_id)
        for file in tree
        if isinstance(file, RepoFile)
    }
    return [listed[path] for path in paths]


class FetchedFile(TypedDict):
    """A file as the job's summary lists it."""

    name: str  # within the job's folder
    rows: int
    bytes: int  # of text
    path: str
    checksum: str


def download_files(
    files: list[HubFile], settings: DatasetSettings, commit: str, folder: Path
) -> Summary:
    """Fetch the first files, until they hold as much text as the size limit allows."""
    (folder / HUB_FILES).mkdir(exist_ok=True)

    def fetch(number: int) -> FetchedFile:
        file = files[number]
        target = folder / HUB_FILES / f"{number:05}-{posixpath.basename(file.path)}"
        with hub_errors(f"{settings.name}/{file.path}"):
            _download(settings.name, commit, file, target)
        sizes = _text_sizes(target, settings.text_column)
        log.info("fetched file %d, %s", number + 1, file.path)
        rows, size = len(sizes), int(sizes.sum())
        return FetchedFile(
            name=target.name, rows=rows, bytes=size, path=file.path, checksum=file.checksum
        )

    def fetch_once(number: int) -> Any:
        return saved_piece(folder, number, lambda: fetch(number), files[number].checksum)

    kept: list[FetchedFile] = []
    room = settings.max_bytes or float("inf")
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        while len(kept) < len(files) and room >= 0:
            for fetched in pool.map(fetch_once, _surely_needed(files, kept, room)):
                if room < 0:
                    (folder / HUB_FILES / fetched["name"]).unlink(missing_ok=True)
                else:
                    kept.append(fetched)
                    room -= fetched["bytes"]
    if room < 0:  # the corpus ends before the first row that does not fit
        last = kept[-1]
        sizes = _text_sizes(folder / HUB_FILES / last["name"], settings.text_column)
        fitting = sizes[sizes.cumsum() <= room + last["bytes"]]
        last["rows"], last["bytes"] = len(fitting), int(fitting.sum())
    shutil.rmtree(folder / "resume")
    documents, size = sum(file["rows"] for file in kept), sum(file["bytes"] for file in kept)
    return {"documents": documents, "bytes": size, "revision": commit, HUB_FILES: kept}


def _surely_needed(files: list[HubFile], kept: list[FetchedFile], room: float) -> list[int]:
    """Number the files that come next, for as long as those before them cannot fill the room."""
    ratios = (fetched["bytes"] / file.size for fetched, file in zip(kept, files, strict=False))
    ratio = _MARGIN * max(ratios, default=_FIRST_GUESS)
    before = itertools.accumulate((file.size * ratio for file in files[len(kept) : -1]), initial=0)
    return [number for number, size in enumerate(before, len(kept)) if size <= room]


def _download(name: str, commit: str, file: HubFile, target: Path) -> None:
    """Unlike `hf_hub_download`, resume within the file after a kill, and check its checksum."""
    from huggingface_hub import hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers, disable_progress_bars

    if target.exists():
        return
    disable_progress_bars()
    partial = target.with_name(f".{target.name}")
    url = hf_hub_url(name, file.path, repo_type="dataset", revision=commit)

    def resume() -> None:
        with partial.open("ab") as stream:
            if (have := stream.tell()) < file.size:
                headers = build_hf_headers()
                http_get(url, stream, headers=headers, resume_size=have, expected_size=file.size)

    for _ in range(2):  # a crash can leave wrong bytes in the part that was kept
        with_retries(resume)
        if _checksum(partial, file) == file.checksum:
            flush_to_disk(partial)
            partial.rename(target)
            return
        partial.unlink()
    raise UserError(f"{name}/{file.path} arrived twice with another checksum than the hub lists")


def _checksum(path: Path, file: HubFile) -> str:
    if len(file.checksum) == 64:
        return sha256_of(path)
    return hashlib.sha1(b"blob %d\0%b" % (path.stat().st_size, path.read_bytes())).hexdigest()


def read_texts(path: Path, column: str, rows: int) -> Iterator[str]:
    texts = (text for batch in _batches(path, column) for text in batch.tolist())
    yield from map(tidied, itertools.islice(texts, rows))


def _text_sizes(path: Path, column: str) -> np.ndarray:
    each = (pyarrow.compute.binary_length(some).to_numpy() for some in _batches(path, column))
    return np.concatenate([np.zeros(0, np.int64), *each])


def _batches(path: Path, column: str) -> Iterator[pyarrow.Array]:
    """Yield a file's texts, some at a time. As in `datasets`, a row without one is empty."""
    if path.suffix != ".parquet":
        rows, has_column = read_records(path, [column], "json"), False
        while some := list(itertools.islice(rows, 256)):
            has_column = has_column or any(column in values for _, values in some)
            texts = [
                text_field(row, [column]) if column in row[1] or not has_column else ""
                for row in some
            ]
            yield pyarrow.array(texts, pyarrow.large_string())
        return
    table = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
    fields = {field.name.lower(): field for field in table.schema_arrow}
    if column not in fields or "string" not in str(fields[column].type).partition("list<")[0]:
        raise PermanentError(
            f"the dataset has no column of text called '{column}'. Set corpus.text_column to one "
            f"of: {', '.join(fields)}."
        )
    for batch in table.iter_batches(256, columns=[fields[column].name], use_threads=False):
        yield batch.column(0).cast(pyarrow.large_string()).fill_null("")


def download_dataset(job: DatasetJob, store: Store) -> Summary:
    """With `spread`, the size limit takes from all over a dataset, which may be sorted by source.

    A local or small dataset is taken whole, and its sharding draws the sample. Of a large one come
    whole files in a random order or, if the limit holds few of them, the first rows of many.
    """
    settings, folder, limit = job.settings, store.folder(job.id), job.settings.max_bytes
    if job.folder:
        return _stream(job, store, job.folder, None, None if settings.spread else limit)
    commit = pinned_revision(store, "dataset", settings.name, settings.revision)
    with hub_errors(settings.name):
        files = [] if settings.whole_rows else with_retries(lambda: files_of(settings, commit))
    fewest = 1  # less than this many files is better read row by row, which stops at the limit
    if settings.spread and files and sum(file.size for file in files) <= _SMALL_DATASET:
        limit = None
    elif settings.spread:
        files = sorted(files, key=lambda file: file.checksum)
        fewest = min(len(files), _SOURCES // 2)
    if files and (not limit or limit >= fewest * files[0].size):
        settings = settings.model_copy(update={"max_bytes": limit})
        return download_files(files, settings, commit, folder)
    return _stream(job, store, settings.name, commit, limit)


def _stream(
    job: DatasetJob, store: Store, name: str, commit: str | None, limit: int | None
) -> Summary:
    """Write a dataset's rows into one file, and stop at the size limit."""
    import datasets

    settings, column = job.settings, job.settings.text_column
    target = store.folder(job.id) / "files" / "documents.jsonl.zst"
    target.parent.mkdir(exist_ok=True)

    def rows() -> Iterator[dict[str, Any]]:
        options = {"split": settings.split or "train", "revision": commit, "streaming": True}
        with hub_errors(name):
            dataset = with_retries(lambda: datasets.load_dataset(name, settings.config, **options))
            features = dataset.features or {}
            count = min(_SOURCES, dataset.num_shards) if limit and settings.spread else 1
            parts = [dataset.shard(count, n) for n in range(count)] if count > 1 else [dataset]
            for row in filter(None, in_turn(parts)):
                yield {key: _name_classes(value, features.get(key)) for key, value in row.items()}

    documents = size = 0
    with xopen(target, "wt", threads=0, encoding="utf-8") as file:
        for row in rows():
            if not settings.whole_rows:
                values = {key.lower(): value for key, value in row.items()}
                row = {column: text_field((f"{name}, row {documents + 1}", values), [column])}
                if limit and size + len(row[column].encode()) > limit:
                    break
                size += len(row[column].encode())
            file.write(json.dumps(row, ensure_ascii=False, default=str) + "\n")
            documents += 1
    return {"documents": documents, "bytes": size, "revision": commit}


def _name_classes(value: Any, feature: Any) -> Any:
    """Replace class numbers by their names, and the hub's -1 for a withheld label by None."""
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_name_classes(item, feature.feature) for item in value]
    if isinstance(value, int) and hasattr(feature, "names"):
        return feature.names[value] if value >= 0 else None
    return value
