"""Models and revisions from the Hugging Face hub, or from a local folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from l2tlab.core.downloads import copy_whole
from l2tlab.core.errors import UserError
from l2tlab.core.files import write_text
from l2tlab.core.job import Cost, Job, Jobs, Stage, Summary
from l2tlab.core.store import Store
from l2tlab.core.values import Settings

_SMALL_FILES = {".json", ".txt", ".model", ".spm", ".jinja"}


class ModelSettings(Settings):
    weights: bool  # False fetches the tokenizer alone
    name: str | None = None  # the model's name on the hub
    revision: str | None = None
    content: dict[str, str] | None = None  # for a local folder, the sha256 of each file


def _model_cost(job: Job[ModelSettings], jobs: Jobs, store: Store) -> Cost:
    return Cost(is_guess=job.settings.weights and not job.files)


MODEL = Stage(
    "model", "download", ModelSettings, f"{__name__}:download_model", _model_cost, resumes=True
)


def model_files(names: list[str], weights: bool) -> list[str]:
    """Pick out the files of a model's folder that transformers reads."""
    weight_suffix = ".safetensors" if any(n.endswith(".safetensors") for n in names) else ".bin"
    suffixes = _SMALL_FILES | {weight_suffix} if weights else _SMALL_FILES
    return [name for name in names if "/" not in name and Path(name).suffix in suffixes]


@contextlib.contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turn the hub client's many classes of error, which mean the same to the user, into one."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UserError(
            f"cannot get '{name}' as a local folder or from the Hugging Face hub: {reason}\n"
            "Check the name and the revision. A gated repository needs `hf auth login`."
        ) from error


def pinned_revision(store: Store, repo_type: str, name: str, revision: str | None) -> str:
    """The commit that a name meant when this store first saw it. `gc` leaves the record alone."""
    from huggingface_hub import HfApi

    record = store.root / "revisions" / repo_type / quote(f"{name}@{revision or 'main'}", "@")
    if not record.exists() or not record.read_bytes().strip(b"\0\n"):
        with hub_errors(name):
            commit = HfApi().repo_info(name, revision=revision, repo_type=repo_type).sha
        write_text(record, f"{commit}\n")
    return record.read_text().strip()


def download_model(job: Job[ModelSettings], store: Store) -> Summary:
    """Copy a model, or its tokenizer alone, into the store, where jobs find it offline."""
    from huggingface_hub import HfApi, hf_hub_download

    folder = store.folder(job.id) / "model"
    summary: Summary = {"checkpoints": [{"tokens": 0, "folder": folder.name}]}
    for path in map(Path, job.files):
        copy_whole(path, folder / path.name)
    if name := job.settings.name:
        commit = pinned_revision(store, "model", name, job.settings.revision)
        with hub_errors(name):
            listed = HfApi().model_info(name, revision=commit).siblings or []
            for file in model_files([f.rfilename for f in listed], job.settings.weights):
                hf_hub_download(name, file, revision=commit, local_dir=folder)
        summary["revision"] = commit
    return summary
