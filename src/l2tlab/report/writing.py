"""Write `results/<study>/` from whatever has finished."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

import matplotlib

from l2tlab.core.files import write_text
from l2tlab.core.store import Store
from l2tlab.report import context, data_tables, score_tables
from l2tlab.report.ending import save_ending
from l2tlab.report.explorer import explorer
from l2tlab.report.folder import keep_records, link_artifacts, set_aside, with_records
from l2tlab.report.forest import forests
from l2tlab.report.formats import Table
from l2tlab.report.general import Findings, Part, Report
from l2tlab.report.ladder.section import Ladder
from l2tlab.report.methods.document import write_methods
from l2tlab.report.methods.text import Methods
from l2tlab.report.page import render
from l2tlab.report.plots import STYLE, Plot
from l2tlab.report.results import as_csv, gather_results, of_scored_runs, reports_of
from l2tlab.report.sweeps import sweep_notices, sweep_parts
from l2tlab.report.trust import trust
from l2tlab.report.verdict import answer_table, verdict
from l2tlab.report.waves import narrowing
from l2tlab.statistics.comparisons import compare
from l2tlab.statistics.signal import signal_table
from l2tlab.study.declaration import changes_after_results, record_declaration
from l2tlab.study.plan import Plan
from l2tlab.study.questions import lower_rungs, questions_of

log = logging.getLogger(__name__)

# The sections that kinds of evaluation add come between these two lists.
_OPENING = ["Explore", "Sentences", "Differences", "Ladder", "Missing", "Signal", "Scores"]
_CLOSING = ["Learning", "Mixing ratios", "Tuning", "Arms", "Data", "Contamination", "Compute"]


def findings_of(plan: Plan, store: Store) -> Findings:
    results, questions = gather_results(plan, store), questions_of(plan, store)
    scored = of_scored_runs(results)
    # Across a ladder's rungs, a score's spread would show no more than that size helps.
    signal = signal_table(scored[~scored["arm"].isin(lower_rungs(plan))], questions)
    return Findings(questions, results, compare(scored, questions), signal)


def write_report(plan: Plan, store: Store) -> Path:
    failure, is_finished = list(context.failure_notice(plan, store)), not plan.to_run(store)
    store = with_records(plan, store)
    if lacking := sum(map(store.lacks, plan.targets)):
        what = f"lacks {lacking} artifact(s)" if store.root.exists() else "is missing"
        log.warning("Note: the store %s %s, so the study's records stand in.", store.root, what)
        if store.root.exists():
            failure.append(
                f"The store {what} of this study. Their results are those of the last report, and "
                "running the study makes them again."
            )
    found, reports = findings_of(plan, store), reports_of(plan, store)
    results, comparisons, questions = found.results, found.comparisons, found.questions
    plan.folder.mkdir(parents=True, exist_ok=True)
    keep_records(plan, store)
    set_aside(plan)
    # These say that the folder holds a finished report of a plan, which may not be this one.
    for marker in plan.folder.glob(".done-report-*"):
        if not marker.name.endswith(plan.fingerprint) or not is_finished:
            marker.unlink()
    for name, table in {
        "results": results,
        "comparisons": comparisons,
        "signal": found.signal,
    }.items():
        write_text(plan.folder / f"{name}.csv", as_csv(table))
    ladder, answer = Ladder(plan, store, found), verdict(comparisons, questions)
    answer.details.extend(ladder.sentences())
    (plan.folder / "ladder.csv").unlink(missing_ok=True)
    if plan.ladder:
        write_text(plan.folder / "ladder.csv", as_csv(ladder.frame()))
    link_artifacts(plan, store)
    notices = [
        *failure,
        *changes_after_results(plan, record_declaration(plan, store)),
        *context.question_notices(plan, store, found),
        *sweep_notices(plan, store),
        *plan.notes,
        *context.notices(plan, store),
        *data_tables.machine_notice(plan, store),
        *(notice for report in reports for notice in report.notices(found)),
    ]
    points, answers = trust(plan, store, found, answer, notices), answer_table(comparisons)
    citations = context.citations(plan, store, reports)
    with matplotlib.rc_context(STYLE):
        sections = _sections(plan, store, found, reports, ladder)
        _save(sections, plan.folder)
        opening = {"verdict": answer, "answers": answers.without_empty_columns(), "trust": points}
        examples = context.examples(plan, store)
        page = render(plan, sections, **opening, examples=examples, citations=citations)
    write_methods(Methods(plan, store, found, reports, notices), citations)
    cautions = [point.text for point in points if not point.is_sound]
    save_ending(plan.folder, answer.headline, [answers.headers, *answers.rows], cautions)
    write_text(plan.folder / "report.html", page)
    return plan.folder / "report.html"


def _sections(
    plan: Plan, store: Store, found: Findings, reports: list[Report], ladder: Ladder
) -> dict[str, list[Part]]:
    questions, comparisons = found.questions, found.comparisons
    unranked = [row for report in reports for row in report.unranked(found.signal)]
    speed = score_tables.acceleration_table(
        of_scored_runs(found.results), comparisons, plan, questions
    )
    every: list[tuple[str, Iterable[Part]]] = [
        ("Explore", explorer(found)),
        ("Differences", forests(comparisons, questions)),
        ("Differences", [score_tables.comparison_table(comparisons, questions)]),
        ("Differences", narrowing(found)),
        ("Ladder", ladder.parts()),
        ("Tuning", sweep_parts(plan, store)),
        ("Missing", [context.missing_table(plan, store)]),
        *(section for report in reports for section in report.sections(found)),
        ("Signal", [score_tables.signal_ranking(found.signal.drop(unranked))]),
        ("Learning", [speed]),
        ("Arms", [data_tables.difference_table(plan, store), data_tables.token_table(plan, store)]),
        ("Data", [data_tables.corpus_table(plan, store), data_tables.transform_table(plan, store)]),
        ("Data", data_tables.stream_tables(plan, store)),
        ("Contamination", [data_tables.contamination_table(plan, store, reports)]),
        ("Compute", [data_tables.compute_table(plan, store)]),
    ]
    titles = [*_OPENING, *(title for title, _ in every if title not in _CLOSING), *_CLOSING]
    sections: dict[str, list[Part]] = {title: [] for title in titles}
    for title, parts in every:
        sections[title] += [part for part in parts if not isinstance(part, Table) or part.rows]
    return {title: parts for title, parts in sections.items() if parts}


def _save(sections: dict[str, list[Part]], folder: Path) -> None:
    """Write each table and figure to its own files, for a paper."""
    for name in ("tables", "figures"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    for part in (part for parts in sections.values() for part in parts):
        if isinstance(part, Table):
            write_text(folder / "tables" / f"{part.name}.tex", part.latex())
            write_text(folder / "tables" / f"{part.name}.md", part.markdown())
        elif isinstance(part, Plot):
            png = folder / "figures" / f"{part.name}.png"
            part.figure.savefig(png, dpi=170)
            part.figure.set_layout_engine("none")  # or the PDF would be laid out all over again
            part.figure.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
