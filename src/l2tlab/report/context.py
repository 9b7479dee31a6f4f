"""What a reader needs beside the numbers: warnings, gaps, examples and citations."""

import json
from collections.abc import Iterator

from l2tlab.core.attempts import read_failure, state_of
from l2tlab.core.hub import MODEL
from l2tlab.core.store import Store
from l2tlab.core.values import listed
from l2tlab.data.schema import named_corpora
from l2tlab.data.stages import DATASET, GRAMMAR, PSEUDO, SAMPLED_SHARDS, SAMPLES_FILE, STREAM
from l2tlab.objectives.registry import TASKS
from l2tlab.report.data_tables import trained, transform_counts
from l2tlab.report.formats import Table
from l2tlab.report.general import Findings, Report, cited
from l2tlab.report.plots import MOST_ARMS
from l2tlab.report.results import trained_tokens
from l2tlab.statistics.comparisons import open_arms
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import Plan, ResultKey
from l2tlab.study.questions import endpoints_of, sweeps_of
from l2tlab.training.losses.schema import BUILT_IN_LOSSES
from l2tlab.training.stages import RUN

_L2T = "Yamaguchi, Mi and Aletras (2026). Language learning tasks (L2T). ACL. arXiv:2601.03448."
_OBJECTIVES = dict.fromkeys(TASKS, _L2T) | {
    "punctuation": "Min, Lee, Lee and Lee (2025). Punctuation restoration. RepL4NLP. "
    "arXiv:2402.08382.",
    "span_corruption": "Raffel et al. (2020). T5 and span corruption. JMLR 21(140).",
}
_ALWAYS_CITED = [
    "Holm (1979). A Simple Sequentially Rejective Multiple Test Procedure. "
    "Scandinavian Journal of Statistics 6(2).",
    "Mölder et al. (2021). Sustainable data analysis with Snakemake. F1000Research 10:33.",
    "Wolf et al. (2020). Transformers: State-of-the-Art Natural Language Processing. EMNLP demos.",
]
HARNESS = "Gao et al. (2024). The Language Model Evaluation Harness (lm-eval)."
MUON = "Jordan et al. (2024). Muon: An optimizer for hidden layers in neural networks."
DISTRIBUTIONAL = "Chiang and Yogatama (2023). The distributional hypothesis. arXiv:2310.16261."
_ENCODERS = "Yamaguchi et al. (2021, 2023). Encoder objectives. arXiv:2109.01819, arXiv:2305.10992."


def notices(plan: Plan, store: Store) -> list[str]:
    """Give the warnings about a study's data and training that stand at the top of the page."""
    text = []
    if missing := missing_table(plan, store).rows:
        text.append(
            f"The study is not finished: {len(missing)} of {len(plan.all_runs)} runs lack results "
            "(listed below), so the verdict is provisional."
        )
    if GRAMMAR.among(plan.jobs):
        text.append(
            "This study uses synthetic data, made by a small grammar. It shows that the pipeline "
            "works, and says nothing about real English."
        )
    if PSEUDO.among(plan.jobs):
        text.append("This study uses an artificial language, and says nothing about a real one.")
    short = [
        arm
        for arm, runs in trained(plan, store).items()
        if plan.arms[arm]["scenario"] == "shared"
        and any(s["passes"] < 0.9 for s in store.summary(runs[0].id)["streams"].values())
    ]
    if short:
        text.append(
            f"In the Shared scenario, {listed(short)} read less than 90% of a stream, so some "
            "documents were not seen in every form. The token table gives the passes."
        )
    tokens = {
        arm: trained_tokens(runs[0].model, plan, store) for arm, runs in plan.runs_by_arm.items()
    }
    sides = {arm: (tokens.get(arm), tokens.get(base)) for arm, base in plan.baselines.items()}
    if unequal := [arm for arm, (a, b) in sides.items() if a and b and abs(a / b - 1) > 0.01]:
        text.append(f"Trained on more or fewer tokens than their baseline: {listed(unequal)}.")
    for name, corpus, counts in transform_counts(plan, store):
        if not counts["changed"] and not counts["dropped"]:
            text.append(f"The transform {name} changed nothing in {corpus}.")
    if len(plan.runs_by_arm) > MOST_ARMS:
        text.append(f"The figure files show the first {MOST_ARMS} arms. The tables have them all.")
    return text


def failure_notice(plan: Plan, store: Store) -> Iterator[str]:
    failed = [id for id in plan.to_run(store) if state_of(id, store) == "failed"]
    if failed and (failure := read_failure(store.folder(failed[0]))):
        yield (
            f"The last run of this study failed in {len(failed)} job(s). The first was to "
            f"{plan.role_of[failed[0]]}: {failure['reason']}"
        )


def question_notices(plan: Plan, store: Store, found: Findings) -> Iterator[str]:
    results = found.results
    if (
        plan.is_auto
        and not plan.to_run(store)
        and (arms := open_arms(found.comparisons, found.questions))
    ):
        yield f"The verdict is provisional, as {listed(sorted(arms))} should get more seeds."
    if "arms" not in plan.statistics and (sweeps := sweeps_of(plan)):
        yield (
            "These arms differ from their baseline in the optimiser's settings at most: "
            f"{listed(sweeps)}. They are no question of this study, and so name no winner and "
            "cost the others no power. To have them decided, list them in `statistics.arms`."
        )
    scored = set(zip(results["evaluation"], results["subset"].str.casefold(), strict=True))
    evaluations = set(results["evaluation"])
    endpoints = (e for e in endpoints_of(plan) if e.evaluation in evaluations)
    absent = [str(e) for e in endpoints if (e.evaluation, e.subset.casefold()) not in scored]
    if absent and not plan.to_run(store):
        yield f"These endpoints name no score of the results, so decide nothing: {listed(absent)}."


def missing_table(plan: Plan, store: Store) -> Table:
    rows = []
    for run in plan.all_runs:
        parts = {"training": run.model, **run.evaluations}
        lacking = [name for name, id in parts.items() if not store.is_finished(id)]
        if lacking:
            jobs = sorted(plan.missing(store, parts.values()))
            failure = next(filter(None, (read_failure(store.folder(id)) for id in jobs)), None)
            names = [key.evaluation if (key := ResultKey.of(n)) else n for n in lacking]
            # A view needs no mention of its own if its whole evaluation is missing.
            shown = dict.fromkeys(n for n in names if viewed(n) == n or viewed(n) not in names)
            rows.append([run.label, ", ".join(shown), failure["reason"] if failure else ""])
    caption = "The runs that lack results, which the verdict therefore leaves out."
    return Table("missing", caption, ["Run", "Lacks", "Why"], rows, labels=3)


def examples(plan: Plan, store: Store) -> dict[str, dict[str, str]]:
    """Give one real example of each task, from the first stream that has it."""
    found: dict[str, dict[str, str]] = {}
    for job in STREAM.among(plan.jobs):
        if job.settings.shard < SAMPLED_SHARDS and store.is_finished(job.id):
            found = json.loads(store.text(job.id, SAMPLES_FILE)) | found
    order = ["raw", *TASKS]
    return {name: found[name] for name in [*order, *sorted(found)] if name in found}


def citations(plan: Plan, store: Store, reports: list[Report]) -> list[str]:
    found = []
    arms = [plan.arms[arm] for arm in plan.runs_by_arm]
    for corpus in (c for a in arms for c in [a["corpus"] or {}, *a.get("corpora", {}).values()]):
        found += [corpus["citation"]] if corpus.get("citation") else []
        found += [cited(named_corpora()[corpus["name"]])] if corpus.get("name") else []
    for id, job in plan.jobs.items():
        if job.stage in (DATASET, MODEL) and job.settings.name and store.is_finished(id):
            revision = store.summary(id)["revision"][:12]
            found.append(f"{job.settings.name}, Hugging Face hub, revision {revision}.")
        elif job.stage is STREAM:
            found += filter(None, map(_OBJECTIVES.get, job.settings.tasks))
        elif job.stage is PSEUDO:
            found.append(DISTRIBUTIONAL)
        elif job.stage is RUN:
            found += [_ENCODERS] * bool(job.settings.encoder)
            used = (loss.function for loss in job.settings.losses.values() if not loss.source)
            found += [BUILT_IN_LOSSES[name].citation for name in used]
            found += [MUON] * (job.settings.train.optimizer == "muon")
    found += [citation for report in reports for citation in report.citations()]
    return list(dict.fromkeys(found + _ALWAYS_CITED))
