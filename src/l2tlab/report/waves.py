"""What the results say of `seeds: auto`: who needs more seeds, and how the intervals narrowed."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from l2tlab.core.store import Store
from l2tlab.report import plots
from l2tlab.report.folder import with_records
from l2tlab.report.formats import Table, difference, file_name, interval, measured_on, p_value, unit
from l2tlab.report.general import Findings, Part
from l2tlab.report.results import gather_results, of_scored_runs
from l2tlab.report.score_tables import outcome
from l2tlab.statistics.comparisons import VERDICT, compare, open_arms
from l2tlab.statistics.questions import Questions, viewed
from l2tlab.study.plan import Plan
from l2tlab.study.questions import diverged_scores, evaluation_of, questions_of


def _verdicts(results: pd.DataFrame, questions: Questions) -> pd.DataFrame:
    """Judge the questions alone, which is far quicker than comparing every subset."""
    scores = {(viewed(e.evaluation), e.subset.casefold()) for e in questions.endpoints}
    keys = zip(results["evaluation"].map(viewed), results["subset"].str.casefold(), strict=True)
    table = compare(of_scored_runs(results.loc[[key in scores for key in keys]]), questions)
    return table[table["family"] == VERDICT]


def arms_to_extend(plan: Plan, store: Store) -> set[str]:
    """Name the arms with an open question, once every score that decides is there."""
    store = with_records(plan, store, may_lack=True)
    questions, models = questions_of(plan, store), {run.model for run in plan.runs}
    deciding = {viewed(endpoint.evaluation) for endpoint in questions.endpoints}
    awaited = []
    for run in plan.runs:
        left = deciding - diverged_scores(run, plan, store)
        awaited += [id for name, id in run.evaluations.items() if evaluation_of(name) in left]
    of_data = (id for name in deciding for id in plan.scores[name].data_jobs)
    awaited += [id for id in of_data if not models & plan.needed_by([id])]  # such as the floors
    if not awaited or not all(map(store.is_finished, awaited)):
        return set()
    return open_arms(_verdicts(gather_results(plan, store), questions), questions)


def narrowing(found: Findings) -> Iterator[Part]:
    """Show each question at every look that it has had, if any has had more than one."""
    questions, tables = found.questions, []
    for count in range(1, max(map(len, questions.looks.values()), default=0) + 1):
        looks = {arm: own[:count] for arm, own in questions.looks.items()}
        tables.append(_verdicts(found.results, replace(questions, looks=looks)))
    key = ["arm", "evaluation", "subset"]
    if len(tables) < 2:
        return
    rows = pd.concat(tables).drop_duplicates([*key, "seeds"]).sort_values([*key, "seeds"])
    if not rows.duplicated(key).any():
        return
    for (evaluation, subset), own in rows.groupby(key[1:]):
        name = file_name("looks", evaluation, subset)
        for numbered, arms in plots.by_figure(name, list(own["arm"].unique())):
            yield _figure(numbered, own[own["arm"].isin(arms)])
    cells = [
        [
            r.arm,
            measured_on(r),
            outcome(r),
            str(r.seeds),
            difference(r),
            interval(r),
            p_value(r.p_adjusted),
        ]
        for r in rows.itertuples()
    ]
    headers = ["Arm", "On", "Verdict", "Seeds", "Difference", "95% interval", "Adjusted p"]
    caption = "Each question at every look. The intervals and p values allow for all the looks."
    yield Table("looks", caption, headers, cells, labels=3)


def _figure(name: str, rows: pd.DataFrame) -> plots.Plot:
    first, figure = next(rows.itertuples()), plots.new_figure(2.8)
    axes, scale = figure.subplots(), plots.scale_of(first.metric)
    axes.axhline(0, color="black", linewidth=0.8)
    styles = plots.styles_of(rows["arm"].unique(), set())
    for number, (arm, own) in enumerate(rows.groupby("arm", sort=False)):
        colour, marker = styles[arm]
        seeds = own["seeds"] + 0.12 * (number - (len(styles) - 1) / 2)
        axes.plot(
            seeds, scale * own["difference"], marker=marker, color=colour, label=plots.short(arm)
        )
        for place, low, high in zip(seeds, own["low"], own["high"], strict=True):
            axes.plot([place, place], [scale * low, scale * high], color=colour)
    axes.set_xticks(sorted(rows["seeds"].unique()))
    axes.set_xlabel("seeds")
    axes.set_ylabel(f"difference from the baseline ({unit(first.metric)})")
    figure.legend(loc="outside right upper")
    caption = (
        f"The difference on {measured_on(first)} as seeds were added. The intervals allow for "
        "looking several times, so that in 95% of studies all of a question's hold its true value."
    )
    return plots.Plot(name, caption, figure)
