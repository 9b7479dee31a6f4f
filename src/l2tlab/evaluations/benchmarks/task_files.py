"""The files that a folder of harness tasks reads, found without importing the harness."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from l2tlab.core.errors import UserError
from l2tlab.core.files import files_under
from l2tlab.core.job import flatten
from l2tlab.core.records import find_files, read_lines, user_path

_MOST_INCLUDES = 20  # a deeper nesting is taken for a cycle


def task_files(name: str) -> dict[str, Path]:
    """List a folder's files, their includes and their data, by names that outlast a move."""
    folder = user_path(name)
    own = (path for path in files_under(folder) if "__pycache__" not in path.parts)
    files = {str(path.relative_to(folder)): path for path in own}
    tasks = {key: path for key, path in files.items() if key.endswith(".yaml")}
    if not tasks:
        raise UserError(f"{name} is no folder with the harness's task files (*.yaml)")
    for key, task in tasks.items():
        config = _with_includes(key, task, files)
        files |= {f"data {path}": path for path in _data_files(config)}
    return files


def _with_includes(key: str, task: Path, files: dict[str, Path], depth: int = 0) -> dict[str, Any]:
    """Read a harness task's settings, and add its includes and the code beside them to `files`."""
    if depth > _MOST_INCLUDES:
        raise UserError(f"{task} includes itself")
    try:
        config = yaml.load("".join(read_lines(task)), yaml.BaseLoader)  # leaves `!function` alone
    except yaml.YAMLError as error:
        raise UserError(f"{task}: not valid YAML: {' '.join(str(error).split())}") from None
    config = config if isinstance(config, dict) else {}
    inherited: dict[str, Any] = {}
    for name in _listed(config.get("include", [])):
        if not (path := task.parent / name).is_file():
            raise UserError(f"{task} includes {name}, which is no file")
        files |= {f"{key} > {name} {one.name}": one for one in [path, *path.parent.glob("*.py")]}
        inherited |= _with_includes(f"{key} > {name}", path, files, depth + 1)
    return inherited | config


def _data_files(config: dict[str, Any]) -> Iterator[Path]:
    keys = flatten(config)
    source = Path(keys.get("dataset_path") or "")
    base = Path(keys.get("dataset_kwargs.data_dir") or "")
    if source.name and source.is_dir():
        yield from files_under(source)
    elif not source.parent.name:  # a name such as `owner/data` is a repository on the hub
        names = [n for key in keys if "data_files" in key for n in _listed(keys[key])]
        yield from find_files(str(base / name) for name in names if "://" not in name)
        yield from files_under(base) if base.name and base.is_dir() else []


def _listed(value: Any) -> list[str]:
    return [str(name) for name in (value if isinstance(value, list) else [value])]
