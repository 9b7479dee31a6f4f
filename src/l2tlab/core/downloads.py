"""Download files by URL and checksum, or copy them from the mirror folder if it has them."""

import functools
import logging
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from l2tlab.core.errors import UserError
from l2tlab.core.files import sha256_of
from l2tlab.core.job import Job, Stage, Summary
from l2tlab.core.store import Store
from l2tlab.core.values import Settings

log = logging.getLogger(__name__)


class UrlSettings(Settings):
    files: dict[str, str]  # name -> sha256; the URLs are in `Job.local`, outside the fingerprint


URLS = Stage(
    "urls",
    "download",
    UrlSettings,
    f"{__name__}:download_urls",
    resumes=True,
    try_source=f"{__name__}:try_url",
)


@dataclass(frozen=True)
class Entry:
    """A data set that a study can name."""

    licence: str
    citation: str
    base_url: str
    files: dict[str, str]  # name -> sha256
    text_split: str = "file"  # how a corpus's text files are cut into documents
    text_bytes: int = 0  # a corpus's size, for estimates before it is downloaded

    def download(self, name: str) -> Job:
        urls = {file: self.base_url + file for file in self.files}
        return URLS.job(
            name, UrlSettings(files=self.files), local={"urls": urls, "text_bytes": self.text_bytes}
        )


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
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}")
    shutil.copyfile(source, partial)
    partial.replace(target)


def download_urls(job: Job[UrlSettings], store: Store) -> Summary:
    folder = store.folder(job.id) / "files"
    for name, sha256 in job.settings.files.items():
        fetch(job.local["urls"][name], sha256, folder / name)
    return {"files": len(job.settings.files), "urls": job.local["urls"]}


def try_url(job: Job[UrlSettings]) -> None:
    """Raise unless the server answers for the first of a job's files that no mirror has."""
    import requests

    mirror, files = mirror_folder(), job.settings.files.items()
    wanted = [name for name, sha256 in files if not (mirror and (mirror / sha256).exists())]
    for url in (job.local["urls"][name] for name in wanted[:1]):
        try:
            with requests.get(url, stream=True, timeout=30) as response:
                response.raise_for_status()
        except requests.RequestException as error:
            raise UserError(f"cannot download {url} ({type(error).__name__})") from None
