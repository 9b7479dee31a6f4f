"""Models and revisions from the Hugging Face hub, or from a local folder."""

import contextlib
import errno
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote

from l2tlab.core.downloads import copy_whole
from l2tlab.core.errors import UserError
from l2tlab.core.files import write_text
from l2tlab.core.job import Cost, Job, Jobs, Stage, Summary
from l2tlab.core.store import Store
from l2tlab.core.values import Settings

_Answer = TypeVar("_Answer")
_ATTEMPTS = 6  # half a minute of pauses, beside those that the hub itself asks for
_TOO_MANY = 429
_PARQUET_COPY = "refs/convert/parquet"
_SMALL_FILES = {".json", ".txt", ".model", ".spm", ".jinja"}


class ModelSettings(Settings):
    weights: bool  # False fetches the tokenizer alone
    name: str | None = None  # the model's name on the hub
    revision: str | None = None
    content: dict[str, str] | None = None  # for a local folder, the sha256 of each file


def _model_cost(job: Job[ModelSettings], jobs: Jobs, store: Store) -> Cost:
    return Cost(is_guess=job.settings.weights and not job.files)


MODEL = Stage(
    "model",
    "download",
    ModelSettings,
    f"{__name__}:download_model",
    _model_cost,
    resumes=True,
    check="l2tlab.models.abilities:check_start_token",
    try_source=f"{__name__}:try_repository",
)


def model_files(names: list[str], weights: bool) -> list[str]:
    """Pick out the files of a model's folder that transformers reads."""
    weight_suffix = ".safetensors" if any(n.endswith(".safetensors") for n in names) else ".bin"
    suffixes = _SMALL_FILES | {weight_suffix} if weights else _SMALL_FILES
    return [name for name in names if "/" not in name and Path(name).suffix in suffixes]


@contextlib.contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turn the hub client's many classes of error into one, with the advice that fits."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        advice = "Check the name and the revision. A gated repository needs `hf auth login`."
        if _will_pass(error):
            advice = "The hub is busy or out of reach. Run again later, and the download goes on."
        elif "scripts are no longer supported" in reason:
            advice = (
                f"Most such datasets have a copy in Parquet, at the revision `{_PARQUET_COPY}`."
            )
        raise UserError(
            f"cannot get '{name}' as a local folder or from the Hugging Face hub: {reason}\n"
            + advice
        ) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Unwrap an error, as `datasets` hides the hub's within its own."""
    while error:
        yield error
        error = error.__context__


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def _will_pass(error: BaseException) -> bool:
    """Whether the network or the server was at fault."""
    for cause in _causes(error):
        # By name, since the hub's client has changed its HTTP library more than once.
        is_cut = any(kind.__name__ == "TransportError" for kind in type(cause).__mro__)
        if is_cut or _status(cause) in (408, _TOO_MANY) or _status(cause) >= 500:
            return True
    return False


def _wait_out_rate_limit(error: Any) -> None:
    """The client waits for as long as the hub asks, but not in all its calls. This one does."""
    from huggingface_hub.utils import http_stream_backoff

    if limited := next((one for one in _causes(error) if _status(one) == _TOO_MANY), None):
        asked = cast(Any, limited).response.request
        with http_stream_backoff(
            asked.method, str(asked.url), headers=asked.headers, content=asked.read()
        ):
            pass


def patiently(ask: Callable[[], _Answer]) -> _Answer:
    """Ask the hub again, after ever longer pauses, while it is busy or drops connections."""
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_will_pass),
        wait=tenacity.wait_exponential(),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        before_sleep=lambda state: _wait_out_rate_limit(
            state.outcome and state.outcome.exception()
        ),
        reraise=True,
    )(ask)


def try_repository(job: Job) -> None:
    """Raise unless the hub would hand over the model or the dataset that a job names."""
    from huggingface_hub import HfApi

    if name := job.settings.name:
        kind = "model" if job.stage is MODEL else "dataset"
        with hub_errors(name):
            info = HfApi().repo_info(name, revision=job.settings.revision, repo_type=kind)
            if info.gated:
                HfApi().auth_check(name, repo_type=kind)


def pinned_revision(store: Store, repo_type: str, name: str, revision: str | None) -> str:
    """The commit that a name meant when this store first saw it. `gc` leaves the record alone."""
    from huggingface_hub import HfApi

    record = store.root / "revisions" / repo_type / quote(f"{name}@{revision or 'main'}", "@")
    if not record.exists() or not record.read_bytes().strip(b"\0\n"):
        with hub_errors(name):
            ask = functools.partial(HfApi().repo_info, name, revision=revision, repo_type=repo_type)
            commit = patiently(ask).sha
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
            ask = functools.partial(HfApi().model_info, name, revision=commit)
            listed = patiently(ask).siblings or []
            for file in model_files([f.rfilename for f in listed], job.settings.weights):
                patiently(
                    functools.partial(
                        hf_hub_download, name, file, revision=commit, local_dir=folder
                    )
                )
        summary["revision"] = commit
    return summary
