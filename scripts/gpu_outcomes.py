"""The plugin through which pytest tells gpu_checks.py each thing as it happens."""

import json
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="the file to which each event is added as a line of JSON")
    parser.addoption("--only", action="append", default=[], help="part of a test's name")
    parser.addoption("--done", action="append", default=[], help="a test that has been run")


def pytest_configure(config):
    config.pluginmanager.register(Outcomes(config.option))


def name_of(id):
    return id.partition("::")[2]


class Outcomes:
    def __init__(self, options):
        self.options, self.outcome, self.details = options, "passed", []

    def tell(self, name, outcome, detail=""):
        with Path(self.options.outcomes).open("a") as file:
            print(json.dumps([name, outcome, detail]), file=file)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        def is_wanted(name):
            return name not in self.options.done and any(w in name for w in self.options.only)

        items[:] = [item for item in items if is_wanted(name_of(item.nodeid))]
        for item in items:
            self.tell(name_of(item.nodeid), "not run")

    def pytest_runtest_logstart(self, nodeid):
        self.outcome, self.details = "passed", []
        self.tell(name_of(nodeid), "unfinished")

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.outcome = "failed"
            self.details += [report.capstdout[-2000:], report.capstderr[-2000:]]
            self.details.append(report.longreprtext)
        elif report.skipped:
            self.outcome = "skipped"
            self.details.append(getattr(report, "wasxfail", None) or report.longreprtext)

    def pytest_runtest_logfinish(self, nodeid):
        self.tell(name_of(nodeid), self.outcome, "\n".join(filter(None, self.details)))
