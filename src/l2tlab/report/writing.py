"""Write `results/<study>/` from whatever has finished."""

import logging
import pkgutil
import shutil
from collections.abc import Iterable
from pathlib import Path

from l2tlab.core.files import write_text
from l2tlab.core.registry import evaluation_kinds
from l2tlab.core.store import Store
from l2tlab.report import data_tables, page, score_parts, trust
from l2tlab.report.citations import citations_of
from l2tlab.report.contrasts import contrast_parts
from l2tlab.report.drawing import save_plot
from l2tlab.report.folder import link_artifacts, save_ending, set_aside
from l2tlab.report.formats import Table, as_csv
from l2tlab.report.general import Findings, Part, Report
from l2tlab.report.ladder import Ladder
from l2tlab.report.methods import Methods
from l2tlab.report.plots import Plot
from l2tlab.report.predictions import check_predictions, prediction_table, tally
from l2tlab.report.verdict import answer_table, verdict
from l2tlab.statistics.comparisons import compare
from l2tlab.statistics.signal import signal_table
from l2tlab.study.declaration import changes_after_results, record_declaration
from l2tlab.study.plan import Plan
from l2tlab.study.questions import lower_rungs, questions_of
from l2tlab.study.results import gather_results, keep_records, of_scored_runs, with_records

log = logging.getLogger(__name__)

# The sections that kinds of evaluation add come between these two lists.
_OPENING = ["Predictions", "Explore", "Sentences", "Differences", "Contrasts", "Ladder"]
_OPENING += ["Missing", "Signal", "Scores"]
_CLOSING = ["Learning", "Mixing ratios", "Tuning", "Arms", "Data", "Contamination", "Compute"]


def findings_of(plan: Plan, store: Store) -> Findings:
    results, questions = gather_results(plan, store), questions_of(plan, store)
    scored = of_scored_runs(results)
    # Across a ladder's rungs, a score's spread would show no more than that size helps.
    signal = signal_table(scored[~scored["arm"].isin(lower_rungs(plan))], questions)
    return Findings(questions, results, compare(scored, questions), signal)


def write_report(plan: Plan, store: Store) -> Path:
    failure, is_finished = list(trust.failure_notice(plan, store)), not plan.to_run(store)
    store = with_records(plan, store)
    if lacking := sum(map(store.lacks, plan.targets)):
        what = f"lacks {lacking} artifact(s)" if store.root.exists() else "is missing"
        log.warning("Note: the store %s %s, so the study's records stand in.", store.root, what)
        if store.root.exists():
            failure.append(
                f"The store {what} of this study. Their results are those of the last report, and "
                "running the study makes them again."
            )
    found = findings_of(plan, store)
    kinds = [kind for kind in evaluation_kinds() if any(kind.scores(plan))]
    reports = [pkgutil.resolve_name(kind.report)(kind, plan, store) for kind in kinds]
    plan.folder.mkdir(parents=True, exist_ok=True)
    keep_records(plan, store)
    set_aside(plan)
    # These say that the folder holds a finished report of a plan, which may not be this one.
    for marker in plan.folder.glob(".done-report-*"):
        if not marker.name.endswith(plan.fingerprint) or not is_finished:
            marker.unlink()
    write_text(plan.folder / "results.csv", as_csv(found.results))
    write_text(plan.folder / "comparisons.csv", as_csv(found.comparisons))
    write_text(plan.folder / "signal.csv", as_csv(found.signal))
    ladder, answer = Ladder(plan, store, found), verdict(found.comparisons, found.questions)
    answer.details.extend(ladder.sentences())
    if checked := check_predictions(plan, found.comparisons):
        answer.details.insert(0, f"Of the results that the study predicted, {tally(checked)}.")
    (plan.folder / "ladder.csv").unlink(missing_ok=True)
    if plan.ladder:
        write_text(plan.folder / "ladder.csv", as_csv(ladder.frame()))
    link_artifacts(plan, store)
    notices = [
        *failure,
        *changes_after_results(plan, record_declaration(plan, store)),
        *trust.question_notices(plan, store, found),
        *data_tables.sweep_notices(plan, store),
        *plan.notes,
        *trust.data_notices(plan, store),
        *trust.machine_notice(plan, store),
        *(notice for report in reports for notice in report.notices(found)),
    ]
    points = trust.trust(plan, store, found, answer, notices)
    answers = answer_table(found.comparisons)
    citations = citations_of(plan, store, (one for report in reports for one in report.citations()))
    sections = _sections(plan, store, found, reports, ladder)
    _save(sections, plan.folder)
    opening = {"verdict": answer, "answers": answers.without_empty_columns(), "trust": points}
    examples = page.examples(plan, store)
    html = page.render(plan, sections, **opening, examples=examples, citations=citations)
    cautions = [point.text for point in points if not point.is_sound]
    Methods(plan, store, found, reports, cautions).write(citations)
    save_ending(plan.folder, answer.headline, [answers.headers, *answers.rows], cautions)
    write_text(plan.folder / "report.html", html)
    return plan.folder / "report.html"


def _sections(
    plan: Plan, store: Store, found: Findings, reports: list[Report], ladder: Ladder
) -> dict[str, list[Part]]:
    questions, comparisons = found.questions, found.comparisons
    unranked = [row for report in reports for row in report.unranked(found.signal)]
    scored = of_scored_runs(found.results)
    speed = score_parts.acceleration_table(scored, comparisons, plan, questions)
    every: list[tuple[str, Iterable[Part]]] = [
        ("Predictions", [prediction_table(check_predictions(plan, comparisons))]),
        ("Explore", page.explorer(found)),
        ("Differences", score_parts.differences(comparisons, questions)),
        ("Differences", score_parts.looks(scored, questions)),
        ("Contrasts", contrast_parts(plan, found)),
        ("Ladder", ladder.parts()),
        ("Tuning", data_tables.sweep_parts(plan, store)),
        ("Missing", [trust.missing_table(plan, store)]),
        *(section for report in reports for section in report.sections(found)),
        ("Signal", [score_parts.signal_ranking(found.signal.drop(unranked))]),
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
            save_plot(part, folder / "figures")
