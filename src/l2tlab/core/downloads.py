"""Download files by URL and checksum, or copy them from the mirror folder if it has them."""

import functools
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml

from l2tlab.core.errors import UserError
from l2tlab.core.files import sha256_of, written_whole
from l2tlab.core.job import Job, Summary, fingerprint
from l2tlab.core.records import format_of, is_compressed
from l2tlab.core.store import Store
from l2tlab.core.values import Settings

log = logging.getLogger(__name__)

COMPRESSION = 3  # how many times smaller a compressed file of text is


@dataclass(frozen=True, kw_only=True)
class DownloadJob(Job):
    """A job that brings in text or a model, or that generates text in place of a download."""

    rule = "download"
    is_generated: ClassVar[bool] = False
    caveat: ClassVar[str] = ""  # what the report of a study that uses it must warn of

    @property
    def terms(self) -> str:
        """What a user must be told before it is fetched, if anything."""
        return ""

    def try_source(self) -> None:
        """Raise if the source is out of reach, without downloading it."""

    def fill_mirror(self, store: Store, mirror: Path) -> None:
        """Copy the finished download's files to the mirror, if they can be served from there."""

    def text_bytes(self, store: Store) -> float | None:
        """Estimate how much text it has, or give None if only the download can tell."""
        return None

    def describe(self, store: Store) -> str:
        """Name it as a corpus for the methods section, in Markdown."""
        return f"the download `{self.name}`"

    def divisible(self) -> tuple[float, int | None]:
        """The most files among which its sharding can be divided, and its size if that is known."""
        return 0, None

    @property
    def file_names(self) -> list[str]:
        """The names of its files, where they are known beforehand and tell their formats."""
        return []

    @property
    def contents(self) -> set[str]:
        """What its text is made from, however much of that is taken."""
        return {fingerprint([self.kind, self.settings.changed("max_bytes", "spread")])}


class UrlSettings(Settings):
    files: dict[str, str]  # the sha256 of each, by name


@dataclass(frozen=True, kw_only=True)
class UrlsJob(DownloadJob):
    kind = "urls"
    resumes = True

    settings: UrlSettings
    urls: dict[str, str]  # by the file's name; a file that moves keeps its fingerprint
    stated_bytes: int = 0  # a corpus's size, for estimates before it is downloaded
    licence: str = ""

    @property
    def terms(self) -> str:
        if "-NC" not in self.licence:
            return ""
        return f"{self.name} may not be used commercially. Its licence is: {self.licence}."

    def run(self, store: Store) -> Summary:
        for name, sha256 in self.settings.files.items():
            fetch(self.urls[name], sha256, store.folder(self.id) / "files" / name)
        return {"files": len(self.settings.files), "urls": self.urls}

    def try_source(self) -> None:
        import requests

        mirror, files = mirror_folder(), self.settings.files.items()
        wanted = [name for name, sha256 in files if not (mirror and (mirror / sha256).exists())]
        if not wanted:
            return
        url = self.urls[wanted[0]]
        try:
            with requests.get(url, stream=True, timeout=30) as response:
                response.raise_for_status()
        except requests.RequestException as error:
            raise UserError(f"cannot download {url} ({type(error).__name__})") from None

    def fill_mirror(self, store: Store, mirror: Path) -> None:
        for name, sha256 in self.settings.files.items():
            if not (mirror / sha256).exists():
                copy_whole(store.folder(self.id) / "files" / name, mirror / sha256)

    def text_bytes(self, store: Store) -> float | None:
        if store.is_finished(self.id):
            return text_bytes_of(store.downloaded_files(self.id))
        return self.stated_bytes or None

    def divisible(self) -> tuple[float, int | None]:
        return len(self.settings.files), self.stated_bytes

    @property
    def file_names(self) -> list[str]:
        return list(self.settings.files)

    @property
    def contents(self) -> set[str]:
        return set(self.settings.files.values())


def text_bytes_of(paths: list[Path]) -> float:
    return sum(p.stat().st_size * (COMPRESSION if holds_compressed_text(p) else 1) for p in paths)


def holds_compressed_text(path: Path) -> bool:
    return is_compressed(path) or format_of(path) == "parquet"


@dataclass(frozen=True)
class Entry:
    """A data set that a study can name."""

    licence: str
    citation: str
    base_url: str
    files: dict[str, str]  # name -> sha256
    text_split: str = "file"  # how a corpus's text files are cut into documents
    text_bytes: int = 0  # a corpus's size, for estimates before it is downloaded

    def download(self, name: str) -> UrlsJob:
        urls = {file: self.base_url + file for file in self.files}
        settings = UrlSettings(files=self.files)
        size, licence = self.text_bytes, self.licence
        return UrlsJob(name=name, settings=settings, urls=urls, stated_bytes=size, licence=licence)


@functools.cache
def read_yaml_beside(module_file: str, name: str) -> dict[str, Any]:
    """Read one of l2tlab's own data files, such as a catalogue, from a module's folder."""
    return dict(yaml.safe_load(Path(module_file).with_name(name).read_text(encoding="utf-8")))


@functools.cache
def catalogue_beside(module_file: str) -> dict[str, Entry]:
    entries = read_yaml_beside(module_file, "catalogue.yaml")
    return {name: Entry(**entry) for name, entry in entries.items()}


def mirror_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get("L2TLAB_MIRROR")) else None


def fetch(url: str, sha256: str, target: Path) -> None:
    """Make `target` a file with this checksum, or leave nothing."""
    import pooch
    import requests

    if target.exists() and sha256_of(target) == sha256:
        return
    mirror = mirror_folder()
    if mirror and (mirror / sha256).exists():
        if sha256_of(mirror / sha256) != sha256:
            raise UserError(f"the mirror's file {mirror / sha256} is damaged. Delete it.")
        copy_whole(mirror / sha256, target)
        return
    log.info("downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent)
    except requests.HTTPError as error:
        assert error.response is not None
        status = f"{error.response.status_code} {error.response.reason}"
        raise UserError(f"cannot download {url}: the server answered {status}") from None
    except requests.exceptions.ChunkedEncodingError:
        raise UserError(f"the download of {url} was cut short. Run again to retry.") from None
    except requests.RequestException as error:
        raise UserError(
            f"cannot download {url} ({type(error).__name__}). With no internet here, run "
            "`l2tlab fetch` where there is, and set L2TLAB_MIRROR to the folder that it fills."
        ) from None
    except ValueError as error:
        found = str(error).partition("but got ")[2][:64]
        raise UserError(f"{url} has the wrong checksum: sha256 {found}, not {sha256}") from None


def copy_whole(source: Path, target: Path) -> None:
    with written_whole(target) as partial:
        shutil.copyfile(source, partial)
