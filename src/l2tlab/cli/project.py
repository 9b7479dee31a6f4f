"""`l2tlab init`, and the command that starts Snakemake in any folder, with no clone."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.files import write_json
from l2tlab.project import KNOWN, WORKFLOW
from l2tlab.study import reference

_SCHEMA = "study.schema.json"
_LINKED_PROFILES = ("slurm", "local-gpu")


def known_studies(names: Sequence[str] = ()) -> list[Path]:
    """The files of these studies in `config/known/`, or of all, in the order of their numbers."""
    files = {path.stem.partition("-")[2]: path for path in sorted(KNOWN.glob("*.yaml"))}
    wanted = [name.lower() for name in names]
    if strays := [name for name in wanted if name not in files]:
        raise UserError(unknown("study", strays[0], files))
    return [path for name, path in files.items() if name in wanted or not wanted]


def start_project(folder: Path, known: str | None = None) -> None:
    copies = {path.name: path for path in (WORKFLOW / "config" / "starter").glob("*.*")}
    if known is not None:
        (study,) = known_studies([known])
        copies = {"study.yaml": study, "published.yaml": KNOWN / "published" / study.name}
    for path in (WORKFLOW / "profiles").glob("*/*.yaml"):
        copies[str(path.relative_to(WORKFLOW))] = path
    for name in [*copies, _SCHEMA, *_LINKED_PROFILES]:
        if os.path.lexists(folder / name):
            raise UserError(f"{folder / name} exists already. Nothing was written.")
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    for name in _LINKED_PROFILES:
        (folder / name).symlink_to(f"profiles/{name}")
    write_json(folder / _SCHEMA, reference.json_schema())
    print(f"Started a project in {folder}. There, try: l2tlab run study.yaml")


def snakemake_command(first: list[str], options: list[str]) -> list[str]:
    options = [part for option in options for part in re.split("(?<=^--profile)=", option)]
    for position in range(1, len(options)):
        name = options[position]
        is_ours = name in _LINKED_PROFILES and not Path(name).exists()
        if options[position - 1] == "--profile" and is_ours:
            options[position] = str(WORKFLOW / "profiles" / name)
    # The Snakefile's option comes last, as it ends the list of study files.
    workflow = [*first, "--snakefile", str(WORKFLOW / "Snakefile")]
    return [sys.executable, "-m", "snakemake", *workflow, *options]
