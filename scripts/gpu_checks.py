"""Runs the tests and benchmarks that need a GPU, and keeps their results in one file.

If gpu-kit/ holds wheels, they are installed into a scratch folder first, without a network. This
file itself imports only the standard library, so that it can report whatever else is missing.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

# Names that benchmarks/stages.py takes, in the order in which they run.
BENCHMARKS = ["grid", "500m", "1b", "stacked-gpu"]

ROOT = Path(__file__).resolve().parents[1]
TESTS = "tests/test_gpu.py"
LONGEST_DETAIL = 12_000  # characters
DESCRIBE_MACHINE = """
import os, platform, sys
from importlib.metadata import version
print("Python", platform.python_version(), "at", sys.executable, "on", platform.platform())
for name in ("torch", "transformers", "tokenizers", "accelerate", "numpy", "snakemake"):
    print(name, version(name))
from l2tlab.project import exact_version, identity
print("l2tlab", exact_version(identity()))
import torch
print("CUDA", torch.version.cuda, "with", torch.cuda.device_count(), "GPU(s), and",
      len(os.sched_getaffinity(0)), "cores")
if os.environ.get("L2TLAB_TEST_DEVICE", "cuda") == "cpu":
    print("Device: the CPU stands in for a GPU")
else:
    for number in range(torch.cuda.device_count()):
        print("Device:", torch.cuda.get_device_properties(number))
    torch.ones(1, device="cuda").sum().item()
"""


@dataclass
class Check:
    outcome: str = "not run"  # or unfinished, passed, skipped or failed
    detail: str = ""
    seconds: float = 0
    started: float = field(default_factory=time.monotonic)


class Results:
    """The file is written anew at each change, so it is whole whenever the checks are stopped."""

    def __init__(self, path):
        self.path, self.checks = path, {}
        self.heading = f"# GPU checks, {time.strftime('%Y-%m-%d %H:%M %Z')}"
        path.parent.mkdir(parents=True, exist_ok=True)

    def record(self, name, outcome, detail=""):
        check = self.checks.setdefault(name, Check())
        if check.outcome == "not run":
            check.started = time.monotonic()
        check.outcome, check.seconds = outcome, time.monotonic() - check.started
        check.detail = shortened(detail.strip())
        if outcome not in ("not run", "unfinished"):
            print(f"{outcome:7} {check.seconds:4.0f} s  {name}", flush=True)
        self.write()

    def named(self, *outcomes):
        return [name for name, check in self.checks.items() if check.outcome in outcomes]

    def counts(self):
        outcomes = ("passed", "failed", "skipped", "unfinished", "not run")
        return ", ".join(f"{len(self.named(one))} {one}" for one in outcomes if self.named(one))

    def write(self):
        lines = [self.heading, "", self.counts(), "", "| Check | Outcome | Seconds |"]
        lines.append("|---|---|---|")
        lines += [f"| `{n}` | {c.outcome} | {c.seconds:.0f} |" for n, c in self.checks.items()]
        for name, check in self.checks.items():
            if check.detail:
                is_table = check.outcome == "passed" and check.detail.startswith("|")
                body = check.detail if is_table else f"````text\n{check.detail}\n````"
                lines += ["", f"## `{name}`: {check.outcome}", "", body]
        partial = self.path.with_name(f"{self.path.name}.partial")
        partial.write_text("\n".join(lines) + "\n", encoding="utf-8")
        partial.replace(self.path)


def shortened(text):
    half = LONGEST_DETAIL // 2
    return text if len(text) <= LONGEST_DETAIL else f"{text[:half]}\n[...]\n{text[-half:]}"


class Process:
    """A Python in the source tree. Whatever it leaves running ends with it, and frees the GPU."""

    def __init__(self, arguments, scratch):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        self.streams = [folder / "stdout", folder / "stderr"]
        with self.streams[0].open("w") as stdout, self.streams[1].open("w") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def ends_within(self, seconds):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def abort(self):
        """With PYTHONFAULTHANDLER, this signal has it print where each of its threads is."""
        self.process.send_signal(signal.SIGABRT)
        self.ends_within(5)

    def output(self, streams=2):
        return "".join(path.read_text(errors="replace") for path in self.streams[:streams])

    def error(self, limit=None):
        status = self.process.returncode
        if limit:
            return f"{self.output()}\nIt was stopped after {limit:g} seconds."
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        return f"{self.output()}\nIts process ended with: {how}."


def run_command(name, arguments, results, scratch, limit):
    results.record(name, "unfinished")
    with Process(arguments, scratch) as process:
        while not process.ends_within(0.5):
            results.record(name, "unfinished", process.output())
            if results.checks[name].seconds > limit:
                process.abort()
                return results.record(name, "failed", process.error(limit))
        if process.process.returncode:
            return results.record(name, "failed", process.error())
        return results.record(name, "passed", process.output(streams=1))


def run_pytest(words, results, scratch, limit):
    """Run the tests that are left, up to the first failure. Says whether any test was begun."""
    outcomes, begun = Path(tempfile.mkdtemp(dir=scratch), "outcomes"), False
    outcomes.touch()
    arguments = ["-m", "pytest", TESTS, "-m", "gpu", "-x", "-q", "--tb=short", "-p", "gpu_outcomes"]
    arguments += ["-p", "no:cacheprovider", f"--outcomes={outcomes}"]
    arguments += [f"--only={word}" for word in words]
    arguments += [f"--done={name}" for name in results.named("passed", "skipped", "failed")]
    with Process(arguments, scratch) as process, outcomes.open() as events:
        deadline, unread, has_ended, is_late = time.monotonic() + limit, "", False, False
        while not (has_ended or is_late):
            has_ended = process.ends_within(0.2)
            *lines, unread = (unread + events.read()).split("\n")
            for name, outcome, detail in map(json.loads, lines):
                results.record(name, outcome, detail)
                deadline, begun = time.monotonic() + limit, begun or outcome == "unfinished"
            if is_late := not has_ended and time.monotonic() > deadline:
                process.abort()
        status, cut_short = process.process.returncode, results.named("unfinished")
        is_explained = status in (0, 5) or (status == 1 and begun)  # 5: no test was chosen
        for name in cut_short or ([] if is_explained else [TESTS]):
            results.record(name, "failed", process.error(is_late and limit))
    return begun


def run_tests(words, results, scratch, limit):
    """After a failure the rest get a new process, since one error of CUDA fails all later calls."""
    while run_pytest(words, results, scratch, limit):
        if not any(name.startswith("test") for name in results.named("not run")):
            break
    for word in words:
        if not any(word in name for name in results.checks if name.startswith("test")):
            choices = ", ".join(["tests", "benchmarks", *BENCHMARKS])
            results.record(word, "failed", f"No test's name has this, nor is it one of {choices}.")


def use_source_and_kit(site):
    paths = [ROOT / "src", site, ROOT / "scripts", os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
    os.environ |= {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "HF_HUB_OFFLINE": "1"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="`tests`, `benchmarks`, a benchmark, or part of a test's name"
    )
    parser.add_argument("--results", type=Path, default=ROOT / "gpu-results.md")
    parser.add_argument("--seconds-each", type=float, default=300, help="the limit of one check")
    options = parser.parse_args()
    only, limit = options.only or ["tests", "benchmarks"], options.seconds_each
    benchmarks = {f"benchmark {n}": n for n in BENCHMARKS if {n, "benchmarks"} & {*only}}
    words = ["test" if w == "tests" else w for w in only if w not in ("benchmarks", *BENCHMARKS)]

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so as to tidy up
    results = Results(options.results)
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        if wheels := sorted(ROOT.glob("gpu-kit/*.whl")):
            install = ["-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--quiet"]
            install += ["--no-cache-dir", "--target", site, *wheels]
            run_command("installing the kit", install, results, scratch, limit)
        use_source_and_kit(site)
        run_command("versions and device", ["-c", DESCRIBE_MACHINE], results, scratch, limit)
        for name in benchmarks:
            results.record(name, "not run")
        if words:
            run_tests(words, results, scratch, limit)
        for name, benchmark in benchmarks.items():
            results.checks[name] = results.checks.pop(name)  # listed in the order of running
            run_command(name, ["benchmarks/stages.py", benchmark], results, scratch, limit)
    print(f"{results.counts()}: see {options.results}")
    sys.exit(bool(results.named("failed", "unfinished", "not run")))


if __name__ == "__main__":
    main()
