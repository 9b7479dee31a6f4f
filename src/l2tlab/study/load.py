"""From a study file to checked arms, each with all its settings and its baseline."""

import graphlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.job import flatten
from l2tlab.core.yaml_source import Key, Source, read_source
from l2tlab.objectives.language import Language, load_language
from l2tlab.objectives.registry import language_notes, senseless_tasks, tasks_of
from l2tlab.statistics.questions import TWIN
from l2tlab.study.controls import name_controls, twin_seeds
from l2tlab.study.grids import MAX_ARMS, expand, merge
from l2tlab.study.schema import Arm, Overrides, Setup, StudyFile, whole_schema

MAX_RUNS = 20_000


@dataclass(frozen=True)
class Study:
    source: Source
    file: StudyFile
    arms: dict[str, Arm]
    baselines: dict[str, str]  # of each arm that has one
    grids: dict[str, dict[str, dict[str, Any]]]  # grid -> arm -> its overrides
    notes: tuple[str, ...] = ()  # what the user should know of the way it was read
    controls: Mapping[str, str] = field(default_factory=dict)  # the kind of each control arm

    def seeds_of(self, arm: str) -> list[int]:
        return twin_seeds(self.file.seeds) if self.controls.get(arm) == TWIN else self.file.seeds

    def lineage(self, arm: str) -> list[str]:
        """An arm, the one that it starts from, and so on back to the first."""
        parent = self.arms[arm].start_from
        return [arm, *(self.lineage(parent) if parent else [])]

    @property
    def statistics(self) -> dict[str, Any]:
        """The keys that the study gives, with each grid replaced by its arms."""
        stated = self.file.statistics.changed()
        if "arms" in stated:
            named = ([name] if name in self.arms else self.grids[name] for name in stated["arms"])
            stated["arms"] = [arm for arms in named for arm in arms if arm in self.baselines]
        return stated


def load_study(path: Path) -> Study:
    return check_study(read_source(path))


def check_study(source: Source) -> Study:
    # A key whose lines are all commented out is the same as no key.
    data = {key: value for key, value in source.data.items() if value is not None}
    try:
        file = whole_schema().model_validate(data)
    except ValidationError as errors:
        raise source.explain(errors, whole_schema(), []) from None
    _check_shared_keys(file, source)

    written: dict[str, tuple[Key, Overrides]] = {
        name: (["arms", name], overrides) for name, overrides in file.arms.items()
    }
    grids = {}
    for grid_name, grid in file.grids.items():
        try:
            grids[grid_name] = expand(grid_name, grid, file.objectives)
        except UserError as error:
            raise source.error(["grids", grid_name], error) from None
        for name, overrides in grids[grid_name].items():
            if name in written:
                raise source.error(["grids", grid_name], f"the arm name '{name}' is taken")
            written[name] = (["grids", grid_name], overrides)
        if len(written) > MAX_ARMS:
            raise source.error(["grids"], f"a study has at most {MAX_ARMS:,} arms")
    if len(written) * len(file.seeds) > MAX_RUNS:
        raise source.error(["seeds"], f"a study has at most {MAX_RUNS:,} runs (arms x seeds)")
    if len({name.lower() for name in written}) < len(written):
        raise source.error(["arms"], "two names differ only in case, and would share a folder")

    shared = {key: value for key, value in data.items() if key in Setup.model_fields}
    arms: dict[str, Arm] = {}
    for name in _parents_first(written, source):
        key, overrides = written[name]
        arms[name] = _check_arm(shared, overrides, arms, file, key, source)
    arms = {name: arms[name] for name in written}
    notes = _fit_to_languages(arms, grids, written, file, source)
    named, baselines = _baselines(file, arms, grids, source)
    for number, name in enumerate(file.statistics.arms or []):
        if not baselines.keys() & {name, *grids.get(name, [])}:
            problem = unknown("arm or grid with a baseline", name, [*baselines, *grids])
            raise source.error(["statistics", "arms", number], problem)
    with source.blaming(["controls"]):
        of_all = dict.fromkeys([*named, *baselines.values()])
        controls = name_controls(file.controls, of_all, arms, file.seeds)
    for name, control in controls.items():
        arms[name], baselines[name] = arms[control.baseline], control.baseline
    kinds = {name: control.kind for name, control in controls.items()}
    study = Study(source, file, arms, baselines, grids, notes, kinds)
    _check_named_arms(study)
    return study


def _check_named_arms(study: Study) -> None:
    file, arms, source = study.file, study.arms, study.source
    for name, seeds in (file.only or {}).items():
        if name not in arms:
            raise source.error(["only", name], unknown("arm", name, arms))
        allowed = study.seeds_of(name)
        if not set(seeds) <= set(allowed) or (arms[name].phases and not seeds):
            own = "the study's `seeds`" if allowed == file.seeds else f"the twin's seeds, {allowed}"
            raise source.error(["only", name], f"list one or more of {own}")
    for name, arm in arms.items():
        other = arm.tokenizer.train and arm.tokenizer.train.corpus_of
        if other and not (other in arms and arms[other].corpus):
            problem = unknown("arm with a corpus", other, [n for n in arms if arms[n].corpus])
            is_shared = file.tokenizer.train and file.tokenizer.train.corpus_of == other
            key = [] if is_shared else ["arms", name]
            raise source.error([*key, "tokenizer", "train", "corpus_of"], problem)


def _check_shared_keys(file: StudyFile, source: Source) -> None:
    for name in file.objectives:
        try:
            tasks_of(name, file.objectives)
        except UserError as error:
            problem = str(error).removeprefix(f"objectives.{name}").lstrip(".: ")
            raise source.error(["objectives", name], problem) from None


def _parents_first(written: dict[str, tuple[Key, Overrides]], source: Source) -> list[str]:
    parents = {}
    for name, (key, overrides) in written.items():
        parent = overrides.get("start_from")
        if parent is not None and str(parent) not in written:
            hint = " For a hub model, write `model: {pretrained: NAME}`."
            raise source.error([*key, "start_from"], unknown("arm", parent, written) + hint)
        parents[name] = [] if parent is None else [str(parent)]
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise source.error(["arms"], f"`start_from` goes in a circle: {circle}") from None


def _check_arm(
    shared: Overrides,
    overrides: Overrides,
    arms: dict[str, Arm],
    file: StudyFile,
    key: Key,
    source: Source,
) -> Arm:
    overrides = {name: value for name, value in overrides.items() if value is not None}
    try:
        arm = Arm.model_validate(merge(shared, overrides))
    except ValidationError as errors:
        raise source.explain(errors, Arm, key) from None
    if arm.start_from:
        if overrides.keys() & {"model", "tokenizer"}:
            raise source.error(key, "with `start_from`, the model and tokenizer are that arm's")
        parent = arms[arm.start_from]
        arm = arm.model_copy(update={"model": parent.model, "tokenizer": parent.tokenizer})
    elif arm.model.pretrained:
        if "tokenizer" in overrides:
            raise source.error([*key, "tokenizer"], "a pretrained model brings its own tokenizer")
        own = {"train": None, "pretrained": arm.model.pretrained, "revision": arm.model.revision}
        arm = arm.model_copy(update={"tokenizer": arm.tokenizer.model_copy(update=own)})
    if arm.corpus and file.corpus and arm.corpus.held_out != file.corpus.held_out:
        problem = "all arms hold out the same documents, so set it in the study's own `corpus`"
        raise source.error([*key, "corpus", "held_out"], problem)
    if arm.train and arm.phases:
        processes = max(1, arm.resources.gpus) * arm.resources.nodes
        if arm.train.batch_size < processes:
            problem = f"{processes} devices cannot share a batch of {arm.train.batch_size} rows"
            raise source.error([*key, "resources"], problem)
    for name in [*arm.objectives, *_mixed(arm)]:
        try:
            tasks_of(name, arm.objectives)
        except UserError as error:
            raise source.error(key, error) from None
    return arm


def _mixed(arm: Arm) -> list[str]:
    return [name for phase in arm.phases for name in phase.mix]


def _fit_to_languages(
    arms: dict[str, Arm],
    grids: dict[str, dict[str, Overrides]],
    written: dict[str, tuple[Key, Overrides]],
    file: StudyFile,
    source: Source,
) -> tuple[str, ...]:
    """Refuse a task that means nothing in an arm's language, and say where one is left out.

    A grid's `task: all` and `level` name no task, so there it is taken from `arms` and `grids`.
    """
    notes = []
    for name, arm in list(arms.items()):
        key = written[name][0]
        language = _language(arm, file, key, source)
        senseless = senseless_tasks(language)
        axes = file.grids[str(key[1])].vary if key[0] == "grids" else {}
        is_of_all = [str(value).lower() for value in axes.get("task", [])] == ["all"]
        task = next((task for task in _mixed(arm) if task in senseless), None)
        if task and is_of_all and all(other.start_from != name for other in arms.values()):
            notes.append(f"{senseless[task]}, so the grid '{key[1]}' has no arm for it.")
            del arms[name], grids[str(key[1])][name]
            continue
        if "level" in axes and senseless:
            mixture = arm.objectives["l2t"]
            notes += [
                f"{senseless[t]}, so `l2t` leaves it out."
                for t in mixture["tasks"]
                if t in senseless
            ]
            mixture = mixture | {"tasks": [t for t in mixture["tasks"] if t not in senseless]}
            arm = arm.model_copy(update={"objectives": arm.objectives | {"l2t": mixture}})
            arms[name] = arm
        for objective in _mixed(arm):
            try:
                tasks_of(objective, arm.objectives, language)
            except UserError as error:
                raise source.error(key, error) from None
            notes += language_notes(objective, arm.objectives, language)
    return tuple(dict.fromkeys(notes))


def _language(arm: Arm, file: StudyFile, key: Key, source: Source) -> Language:
    name = arm.corpus.language if arm.corpus else "en"
    try:
        language = load_language(name)
        language.require_segmenter()
    except UserError as error:
        whose = [] if file.corpus and file.corpus.language == name else key
        raise source.error([*whose, "corpus", "language"], error) from None
    return language


def _baselines(
    file: StudyFile, arms: dict[str, Arm], grids: Mapping[str, Mapping[str, Any]], source: Source
) -> tuple[list[str], dict[str, str]]:
    """The study's baselines, and the one that each other arm is compared with.

    Of several baselines, an arm gets the one that it matches in all that tells them apart.
    """
    candidates: list[str] = []
    for name in file.baseline:
        if name not in arms and name not in grids:
            raise source.error(["baseline"], unknown("arm or grid", name, [*arms, *grids]))
        candidates += [name] if name in arms else grids[name]

    def settings(name: str) -> dict[str, Any]:
        unmatched = {"resources", "baseline", "mix", "curriculum", "transition"}
        return flatten(arms[name].model_dump(mode="json", exclude=unmatched))

    of_candidates = {name: settings(name) for name in candidates}
    telling = sorted(
        key
        for key in {key for flat in of_candidates.values() for key in flat}
        if len({repr(flat.get(key)) for flat in of_candidates.values()}) > 1
    )
    baselines = {}
    for name, arm in arms.items():
        if arm.baseline:
            if arm.baseline not in arms:
                problem = unknown("arm", arm.baseline, arms)
                raise source.error(["arms", name, "baseline"], problem)
            if arm.baseline != name:
                baselines[name] = arm.baseline
        elif candidates and name not in candidates:
            own = settings(name) if telling else {}
            matches = [
                candidate
                for candidate, flat in of_candidates.items()
                if all(flat.get(key) == own.get(key) for key in telling)
            ]
            if len(matches) != 1:
                raise source.error(
                    ["baseline"],
                    f"{len(matches)} baselines match the arm '{name}' in "
                    f"{', '.join(telling) or 'every setting but the mix'}. "
                    "Add one that does, or give the arm a `baseline` of its own.",
                )
            baselines[name] = matches[0]
    return candidates, baselines
