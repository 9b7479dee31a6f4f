"""`make gpu-kit` and `make test-gpu`, each on a small project that stands in for this one."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, environment, wait_for, write_file

TESTS = """
import os, signal, time
import pytest
import brought

pytestmark = pytest.mark.gpu
spoilt = []

def test_fails():
    spoilt.append("as an error of CUDA spoils its process")
    assert 1 + 1 == 3, "a wrong sum"

def test_follows():
    assert not spoilt

def test_crashes():
    os.kill(os.getpid(), signal.SIGSEGV)

def test_skips():
    pytest.skip("needs two GPUs")

def test_hangs():
    time.sleep(60)
"""
BENCHMARK = """
import sys
if sys.argv[1] == "broken":
    sys.exit("out of memory")
print("| Stage | Ratio |")
"""
TORCH = "class version: cuda = None\nclass cuda: device_count = int\n"


def write_wheel(folder, name, version="1.0", requires=(), size=0):
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {one}" for one in requires]
    Path(folder).mkdir(exist_ok=True)
    with zipfile.ZipFile(f"{folder}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "#" * size)
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(autouse=True)
def scripts():
    shutil.copytree(ROOT / "scripts", "scripts")


def make_kit(size):
    Path("envs").mkdir(exist_ok=True)
    write_file("pyproject.toml", '[project]\ndependencies = ["first[more]", "mlflow", "torch"]')
    write_file("envs/stock-image.txt", "# a comment\ntorch\n")
    write_file("envs/constraints.txt", "first==1.0\nsecond==1.0\nthird==1.0\n")
    others = ["a; extra == 'test'", "b; python_version < '3.12'", "c; sys_platform == 'win32'"]
    write_wheel("index", "first", requires=["torch", "second; extra == 'more'", *others])
    write_wheel("index", "second", requires=["third"])
    write_wheel("index", "second", "2.0")
    write_wheel("index", "third", size=size)
    variables = environment(PIP_NO_INDEX="1", PIP_FIND_LINKS="index")
    command = [sys.executable, "scripts/gpu_kit.py"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_the_kit_has_the_pinned_wheels_that_the_image_lacks():
    done = make_kit(size=0)
    assert done.returncode == 0, done.stderr
    expected = [f"{name}-1.0-py3-none-any.whl" for name in ("first", "second", "third")]
    assert sorted(path.name for path in Path("gpu-kit").iterdir()) == expected


def test_a_kit_that_is_too_large_is_refused_and_leaves_none():
    write_wheel("gpu-kit", "outdated")
    done = make_kit(size=55 * 2**20)
    assert done.returncode and "may take 55. Its largest are third" in done.stderr
    assert not Path("gpu-kit").exists()


@pytest.fixture
def checks():
    """Start the checks of a project whose tests need the kit, and whose torch imports at once."""
    script = Path("scripts/gpu_checks.py")
    names = 'BENCHMARKS = ["broken", "fine"]'
    script.write_text(re.sub(r"BENCHMARKS = \[.*?\]", names, script.read_text(), flags=re.DOTALL))
    files = {"tests/test_gpu.py": TESTS, "benchmarks/stages.py": BENCHMARK, "src/torch.py": TORCH}
    for name, text in files.items():
        Path(name).parent.mkdir()
        write_file(name, text)
    write_wheel("gpu-kit", "brought")
    variables = environment(L2TLAB_TEST_DEVICE="cpu", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    variables["PYTHONPATH"] = os.fspath(ROOT / "src")
    command = [sys.executable, script, "--results", "out/results.md"]
    return lambda *arguments: subprocess.Popen([*command, *arguments], env=variables)


def written():
    path = Path("out/results.md")
    return path.read_text() if path.exists() else ""


def outcomes():
    found = dict(re.findall(r"^\| `(.+)` \| ([\w ]+) \|", written(), re.MULTILINE))
    return {name: found[name] for name in found if name.startswith(("test", "benchmark"))}


def test_the_checks_go_on_after_a_failure_a_crash_and_a_hang(checks):
    assert checks("--seconds-each", "8").wait() == 1
    assert outcomes() == {
        "test_fails": "failed",
        "test_follows": "passed",
        "test_crashes": "failed",
        "test_skips": "skipped",
        "test_hangs": "failed",
        "benchmark broken": "failed",
        "benchmark fine": "passed",
    }
    errors = ["a wrong sum", "Segmentation fault", "needs two GPUs", "out of memory"]
    for text in [*errors, "in test_hangs", "stopped after 8 seconds", "\n| Stage | Ratio |\n"]:
        assert text in written()


def test_a_part_can_be_run_alone_and_a_misspelt_one_fails(checks):
    assert checks("follows", "fine").wait() == 0
    assert outcomes() == {"test_follows": "passed", "benchmark fine": "passed"}
    assert checks("follows", "fien").wait() == 1
    assert "`fien`: failed" in written()


def test_tests_that_cannot_be_collected_fail_and_the_benchmarks_still_run(checks):
    shutil.rmtree("gpu-kit")
    assert checks("tests", "fine").wait() == 1
    assert outcomes() == {"tests/test_gpu.py": "failed", "benchmark fine": "passed"}
    assert "No module named 'brought'" in written()


def test_checks_that_are_stopped_keep_what_they_had_found(checks):
    running = checks("fails", "hangs", "fine")
    wait_for(lambda: outcomes().get("test_hangs") == "unfinished")
    running.terminate()
    assert running.wait()
    expected = {"test_fails": "failed", "test_hangs": "unfinished", "benchmark fine": "not run"}
    assert outcomes() == expected
