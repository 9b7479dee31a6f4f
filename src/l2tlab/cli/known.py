"""`l2tlab known`: run the studies of `config/known/`, and hold them against their papers."""

import itertools
import subprocess
import sys
from dataclasses import replace

from l2tlab.cli.project import known_studies
from l2tlab.core.errors import UserError
from l2tlab.core.store import Store
from l2tlab.core.terminal import print_table
from l2tlab.core.values import duration, listed
from l2tlab.report.data_tables import seconds_spent
from l2tlab.report.formats import Table
from l2tlab.report.predictions import check_predictions, prediction_table, tally
from l2tlab.report.verdict import verdict
from l2tlab.report.writing import findings_of
from l2tlab.study.graph import plan_at
from l2tlab.study.results import with_records


def show_known(arguments: list[str], runs_them: bool, as_markdown: bool) -> None:
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    studies, options, failed = known_studies(names), arguments[len(names) :], []
    if options and not runs_them:
        raise UserError(f"with --no-run, nothing takes the option {options[0]}")
    for path in studies if runs_them else []:
        command = [sys.executable, "-m", "l2tlab", "run", str(path), *options]
        # Progress goes to the standard error, so that the tables can be saved on their own.
        if subprocess.run(command, stdout=sys.stderr).returncode:
            failed.append(path.name)

    summary = []
    for plan in map(plan_at, studies):
        store = with_records(plan, Store(), may_lack=True)
        found = findings_of(plan, store)
        checked = check_predictions(plan, found.comparisons)
        controls = verdict(found.comparisons, found.questions).controls[:1]
        outcome = tally(checked)
        if plan.to_run(store):  # a further wave of seeds may yet decide it
            outcome, controls = f"unfinished: {outcome}", []
        caption = " ".join([f"{plan.study}: {plan.description}", *controls])
        _show(replace(prediction_table(checked), caption=caption), as_markdown)
        summary.append([plan.study, outcome, duration(sum(seconds_spent(plan, store).values()))])
    caption = "How each study's results stand to the published ones, and what its jobs cost."
    _show(Table("known", caption, ["Study", "Results", "Device time"], summary, 2), as_markdown)
    if failed:
        raise UserError(f"these studies stopped before their end: {listed(failed, len(failed))}")


def _show(table: Table, as_markdown: bool) -> None:
    if as_markdown:
        print(table.markdown())
    else:
        print(table.caption, end="\n\n")
        print_table(table.headers, table.rows)
