"""Installed outside the checkout, l2tlab starts a project and runs its study."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from helpers import ROOT, environment, needs

pytestmark = pytest.mark.wheel


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_l2tlab_completes_its_first_study(source):
    needs("minimal_pairs")

    def run(*command, **options):
        variables = environment(PYTHONPATH="")
        return subprocess.check_output(command, env=variables, text=True, **options).strip()

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        (package,) = Path("dist").glob("*.whl")
    venv.create("env")
    python, l2tlab = (Path("env/bin", name).absolute() for name in ("python", "l2tlab"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    # The libraries are borrowed. Their folder's own .pth files, which name the checkout, are not.
    (packages,) = Path("env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    where = run(python, "-c", "from l2tlab.project import WORKFLOW; print(WORKFLOW)")
    assert Path(where).is_relative_to(packages.absolute())

    run(l2tlab, "init", "project")
    run(l2tlab, "run", "study.yaml", cwd="project")
    assert (
        "\nbackwards,raw,grammar,overall,accuracy,2,"
        in Path("project/results/starter/comparisons.csv").read_text()
    )
