"""From a checked study to its plan: every arm with every seed, and each evaluation of them."""

from dataclasses import replace
from pathlib import Path

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.registry import evaluation_kinds
from l2tlab.core.store import Store
from l2tlab.migrations import upgrade_store
from l2tlab.models.schema import Ability
from l2tlab.statistics.questions import Endpoint, Statistics, check_margin, viewed
from l2tlab.study.cost import add_sizes
from l2tlab.study.declaration import add_looks
from l2tlab.study.evaluation import Evaluation
from l2tlab.study.load import Study, load_study
from l2tlab.study.plan import PLAN_FILE, Plan, Run, read_plan
from l2tlab.study.planner import Planner
from l2tlab.study.questions import default_endpoints, endpoints_of, questions_of
from l2tlab.study.trunks import add_trunks
from l2tlab.study.waves import last_wave, next_wave, possible_seeds


def plan_study(study: Study, store: Store) -> Plan:
    """Plan a study. With `seeds: auto`, that is its finished waves and the one that is due."""
    upgrade_store(store)
    plan = _build(study, store)
    while waves := next_wave(study, plan, store):
        study = replace(study, waves=waves)
        plan = _build(study, store)
    if study.file.only or plan.is_auto:
        every = dict.fromkeys(study.arms, study.file.all_seeds)
        whole = replace(study, file=study.file.model_copy(update={"only": None}), waves=every)
        plan.set_aside = sorted(_build(whole, store).jobs.keys() - plan.jobs.keys())
    return plan


def plan_to_the_cap(study: Study, plan: Plan, store: Store) -> Plan:
    """A study's whole graph, as if every question needed all the waves of `seeds: auto`."""
    return _build(replace(study, waves=last_wave(plan)), store)


def plan_at(path: Path) -> Plan:
    """The plan of a study file, or the one that a study's results folder last ran with."""
    if (path / PLAN_FILE).is_file():
        return read_plan(path / PLAN_FILE)
    if path.is_dir():
        raise UserError(f"{path} is a folder in which no study has run. Name a study file.")
    return plan_study(load_study(path), Store())


def _build(study: Study, store: Store) -> Plan:
    _check_objectives_suit_models(study)
    planner, only = Planner(study, store), study.file.only
    plan, evaluations = planner.plan, [kind(planner) for kind in evaluation_kinds()]
    plan.points = {grid: layout.model_dump() for grid, layout in study.layouts.items()}
    arms = {name: arm for name, arm in study.arms.items() if not only or name in only}
    trained = [name for name, arm in arms.items() if arm.phases]
    for name in trained:
        planner.note_foreign_tokenizer(name)
    for evaluation in evaluations:
        evaluation.add_to_corpora(trained)
    for name, arm in arms.items():
        seeds = [seed for seed in study.seeds_of(name) if not only or seed in only[name]]
        for seed in seeds if arm.phases or arm.weights else [None]:
            plan.runs.append(_add_run(planner, evaluations, name, seed))
    _leave_out_copies_of_baselines(plan, study.file.first_seeds)
    for name, baseline in plan.baselines.items():
        if {name, baseline} <= plan.runs_by_arm.keys():
            for evaluation in evaluations:
                evaluation.add_to_comparison(name, baseline)
    _check_endpoints(study, plan, evaluations)
    _check_contrasts_are_scored(study, plan)
    _check_predictions(study, plan)
    plan.seeds = possible_seeds(study, plan)
    add_looks(plan, store)
    add_trunks(plan, store)
    add_sizes(plan, store)
    return plan


def _leave_out_copies_of_baselines(plan: Plan, seeds: list[int]) -> None:
    """An arm such as a task share of 0 has its baseline's very models, and so asks no question."""

    def models(arm: str) -> list[str | None]:
        by_seed = {run.seed: run.model for run in plan.runs_by_arm.get(arm, [])}
        return [by_seed.get(seed, by_seed.get(None)) for seed in seeds]

    copies = {
        arm: baseline
        for arm, baseline in plan.baselines.items()
        if all(models(arm)) and models(arm) == models(baseline)
    }
    plan.baselines = {arm: base for arm, base in plan.baselines.items() if arm not in copies}
    plan.notes += [
        f"{arm} is its baseline {baseline} itself, since no setting that tells them apart changes "
        "the model. It gets no interval and no verdict."
        for arm, baseline in copies.items()
    ]


def _add_run(planner: Planner, evaluations: list[Evaluation], name: str, seed: int | None) -> Run:
    arm, smaller = planner.study.arms[name], []
    if arm.phases and arm.train and seed is not None:
        for budget in (arm.train.budgets or [])[:-1]:
            smaller.append(Run(name, seed, planner.add_run(name, seed, budget), {}, budget))
    run = Run(name, seed, planner.model(name, seed), {}, smaller=smaller)
    for one in run.curve:
        for evaluation in (e for e in evaluations if one is run or e.draws_curves):
            evaluation.add_to_run(one)
    return run


def _check_objectives_suit_models(study: Study) -> None:
    for name, arm in study.arms.items():
        ability = arm.first_ability(study.arms)
        if arm.phases and ability and (ability is Ability.WRITES) == bool(arm.encoder_objective):
            problem = (
                f"`{arm.encoder_objective}` needs an encoder, such as the preset encoder-tiny"
                if arm.encoder_objective
                else "an encoder writes no text, so it needs an encoder objective, such as `mlm`"
            )
            raise study.source.error(["arms", name], problem)


def _check_endpoints(study: Study, plan: Plan, evaluations: list[Evaluation]) -> None:
    stated = study.file.statistics
    owners = {name: kind for kind in evaluations for name in kind.endpoints()}
    for number, endpoint in enumerate(stated.endpoints or []):
        with study.source.blaming(["statistics", "endpoints", number]):
            if endpoint.evaluation not in owners:
                raise UserError(unknown("evaluation", endpoint.evaluation, owners))
            if endpoint.subsets:
                _check_subsets(endpoint, owners[endpoint.evaluation])
    owners |= {name: kind for kind in evaluations for name in kind.names(study.file)}
    for endpoint in stated.endpoints or default_endpoints(plan):
        metrics = owners[endpoint.evaluation].metrics_of(endpoint)
        is_share = all(m.is_percent for m in metrics)
        is_correlation = any(m.is_correlation for m in metrics)
        with study.source.blaming(["statistics", "endpoints" if endpoint.margin else "margin"]):
            check_margin(endpoint.margin or stated.margin, str(endpoint), is_share, is_correlation)
        hopes = (one for one in stated.predictions if one.expect == "equivalent")
        is_hoped = any(one.is_about(endpoint.evaluation, endpoint.subset) for one in hopes)
        if is_hoped and not (is_share or endpoint.margin or stated.margin):
            problem = f"no arms can be `equivalent` on {endpoint} until it has a `margin`"
            raise study.source.error(["statistics", "predictions"], problem)


def _check_contrasts_are_scored(study: Study, plan: Plan) -> None:
    names = {viewed(endpoint.evaluation) for endpoint in endpoints_of(plan)}
    scored = [set(plan.scores[name].arms) for name in names if name in plan.scores]
    for contrast in plan.declared_contrasts:
        arms = contrast.weights.keys() & plan.runs_by_arm.keys()
        if not any(arms <= some for some in scored):
            problem = "no endpoint scores all the arms of this contrast, so it could get no verdict"
            raise study.source.error(["statistics", "contrasts", contrast.name], problem)


def _check_predictions(study: Study, plan: Plan) -> None:
    if not (predictions := Statistics(**plan.statistics).predictions):
        return
    questions, made = questions_of(plan), set()
    names = {one.question: one.name for one in plan.declared_contrasts}
    askable = sorted({*questions.asked, *questions.left_out} - plan.controls.keys())
    for number, one in enumerate(predictions):
        with study.source.blaming(["statistics", "predictions", number]):
            # A contrast's name will do, unless it asks about several values of a grid's key.
            meant = [name for name in askable if one.question in (name, names.get(name))]
            if len(meant) != 1:
                raise UserError(unknown("question", one.question, meant or askable))
            if meant[0] in questions.left_out:
                continue
            tests = questions.endpoints_testing(meant[0])
            endpoints = [e.short_name for e in tests if one.is_about(e.evaluation, e.subset)]
            if len(endpoints) != 1:
                choices = ", ".join(e.short_name for e in tests)
                raise UserError(f"give the `endpoint` on which {one.question} is tested: {choices}")
            if (about := (meant[0], endpoints[0])) in made:
                raise UserError(f"{one.question} has a prediction on {endpoints[0]} already")
            made.add(about)


def _check_subsets(endpoint: Endpoint, kind: Evaluation) -> None:
    name = viewed(endpoint.evaluation)
    if (subsets := kind.subsets(name)) is None:
        return
    known = {subset.casefold() for subset in subsets}
    for subset in endpoint.subsets:
        if subset.casefold() not in known:
            raise UserError(f"in {name}, {unknown('subset', subset, subsets)}")
    if endpoint.name and endpoint.name.casefold() in known:
        raise UserError(f"{name} has a subset '{endpoint.name}' already. Choose another `name`.")
