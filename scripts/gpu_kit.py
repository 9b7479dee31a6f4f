"""Gathers in gpu-kit/ the wheels that the GPU checks need and a stock PyTorch image lacks.

They are l2tlab's dependencies and theirs, as pinned in envs/constraints.txt and built for Linux on
x86-64, without MLflow and the packages of envs/stock-image.txt.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
KIT, PINS = ROOT / "gpu-kit", ROOT / "envs/constraints.txt"
MOST_MIB = 55
LEFT_OUT = {"mlflow"}
WITHOUT_A_WHEEL = {"connection-pool"}  # pure Python, so a wheel that is built here runs anywhere
# Up to glibc 2.28. pip does not take one of these tags to imply the older ones.
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 29))]


def names_in(path):
    lines = (line.partition("#")[0].strip() for line in path.read_text().splitlines())
    return {canonicalize_name(Requirement(line).name) for line in lines if line}


def fetch(names, folder, python):
    def pip(command, names, *options):
        common = ["--quiet", "--no-deps", "--constraint", PINS, *options, *sorted(names)]
        if names and subprocess.run([sys.executable, "-m", "pip", command, *common]).returncode:
            sys.exit(f"pip could not get all of {', '.join(sorted(names))}.")

    if unpinned := names - names_in(PINS):
        sys.exit(f"Pin {', '.join(sorted(unpinned))} in {PINS}.")
    target = [f"--python-version={python}", *(f"--platform={tag}" for tag in PLATFORMS)]
    pip("download", names - WITHOUT_A_WHEEL, "--only-binary=:all:", *target, "--dest", folder)
    pip("wheel", names & WITHOUT_A_WHEEL, "--wheel-dir", folder)


def wheels_in(folder):
    return {canonicalize_name(path.name.partition("-")[0]): path for path in folder.glob("*.whl")}


def requirements_of(wheel):
    (info,) = (part for part in zipfile.Path(wheel).iterdir() if part.name.endswith(".dist-info"))
    return PathDistribution(info).requires or []


def gather(folder, python):
    """Follow the requirements by hand, since pip would download torch only to read its own."""
    machine = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": "x86_64",
    }
    unwanted = names_in(ROOT / "envs/stock-image.txt") | LEFT_OUT

    def wanted(lines, extra=""):
        """Each package that these requirements name, once alone and once with each extra."""
        for one in map(Requirement, lines):
            name = canonicalize_name(one.name)
            applies = not one.marker or one.marker.evaluate(machine | {"extra": extra})
            if applies and name not in unwanted:
                yield from ((name, its_extra) for its_extra in ("", *one.extras))

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed, seen = set(wanted(project["dependencies"])), set()
    while new := needed - seen:
        fetch({name for name, _ in new} - wheels_in(folder).keys(), folder, python)
        seen |= new
        for name, extra in new:
            needed.update(wanted(requirements_of(wheels_in(folder)[name]), extra))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python-version", default="3.12", help="that of the image")
    python = parser.parse_args().python_version
    # `make test-gpu` takes any kit that it finds, so a failure must leave none.
    shutil.rmtree(KIT, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        gather(Path(scratch), python)
        sizes = {name: one.stat().st_size / 2**20 for name, one in wheels_in(Path(scratch)).items()}
        total = sum(sizes.values())
        if total > MOST_MIB:
            largest = sorted(sizes, key=sizes.get, reverse=True)[:5]
            sys.exit(
                f"The kit would take {total:.1f} MiB, and may take {MOST_MIB}. Its largest are "
                f"{', '.join(f'{name} ({sizes[name]:.1f})' for name in largest)}."
            )
        KIT.mkdir()
        for wheel in wheels_in(Path(scratch)).values():
            shutil.move(wheel, KIT)
    print(f"{KIT} holds {len(sizes)} wheels for Python {python}, of {total:.1f} MiB.")


if __name__ == "__main__":
    main()
