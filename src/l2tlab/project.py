"""Which l2tlab this is, and where its Snakefile is: in a clone, or in the package."""

import functools
import hashlib
import shutil
import subprocess
from pathlib import Path

VERSION = "0.1.0"
PACKAGE = Path(__file__).parent
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow/Snakefile").exists() else PACKAGE.parents[1]
DEMO = WORKFLOW / "config" / "demo.yaml"
KNOWN = WORKFLOW / "config" / "known"  # the studies of published findings
_SOURCE_ENDINGS = (".py", ".yaml", ".txt", ".jinja", ".html", ".css", ".js", ".bib")


@functools.cache
def identity() -> dict[str, str]:
    """The version, the commit of a clone, and a checksum that is the same however installed."""
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("[!.]*")}
    checksum = hashlib.sha256()
    for name, path in sorted(files.items()):
        is_added_by_wheel = path.parent.parent.is_relative_to(PACKAGE / "workflow")
        if path.suffix in _SOURCE_ENDINGS and not is_added_by_wheel:
            checksum.update(name.encode() + path.read_bytes())
    found = {"l2tlab": VERSION, "source": checksum.hexdigest()[:12]}
    if (WORKFLOW / ".git").exists() and shutil.which("git"):
        describe = ["git", "-C", str(WORKFLOW), "describe", "--always", "--dirty", "--abbrev=12"]
        found["commit"] = subprocess.run(describe, capture_output=True, text=True).stdout.strip()
    return found


def exact_version(recorded: dict[str, str]) -> str:
    """Put an `identity`, or a job's provenance, as in `0.1.0 (commit 5490cce, source 1f3a)`."""
    known = ", ".join(f"{key} {recorded[key]}" for key in ("commit", "source") if recorded.get(key))
    return f"{recorded['l2tlab']} ({known})" if known else recorded["l2tlab"]
