"""From a study file to checked arms, each with all its settings and its baseline."""

import graphlib
import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.job import flatten
from l2tlab.core.yaml_source import Key, Source, read_source
from l2tlab.objectives.language import load_language
from l2tlab.objectives.registry import language_notes, senseless_tasks, tasks_of
from l2tlab.statistics.contrasts import Layout
from l2tlab.statistics.questions import TWIN
from l2tlab.study import ladder
from l2tlab.study.checks import check_arms, unused_ideas
from l2tlab.study.defaults import too_short, with_defaults
from l2tlab.study.grids import MAX_ARMS, expand, merge
from l2tlab.study.schema import Arm, Overrides, Setup, StudyFile, whole_schema
from l2tlab.training.mix import corpus_of, objective_of

MAX_RUNS = 20_000
_TWIN_OFFSET = 1_000_000  # a twin's seed follows from one seed, so adding another retrains nothing
_Written = dict[str, tuple[Key, Overrides]]  # by arm: where the file defines it, and its own keys


@dataclass(frozen=True)
class Study:
    source: Source
    file: StudyFile
    arms: dict[str, Arm] = field(default_factory=dict)
    places: dict[str, Key] = field(default_factory=dict)  # where the file defines each arm
    baselines: dict[str, str] = field(default_factory=dict)  # arm -> its baseline, if it has one
    grids: dict[str, list[str]] = field(default_factory=dict)  # grid -> its arms
    layouts: dict[str, Layout] = field(default_factory=dict)  # by grid, on a ladder's largest rung
    notes: list[str] = field(default_factory=list)  # tell the user how the file was understood
    controls: dict[str, str] = field(default_factory=dict)  # the kind of each control arm
    ladder: dict[str, list[str]] = field(default_factory=dict)  # each arm's name on every rung
    recipes: dict[str, Overrides] = field(default_factory=dict)  # what was chosen for each arm
    waves: dict[str, list[int]] = field(default_factory=dict)  # the seeds of arms past their first

    @cached_property
    def is_tuned(self) -> bool:
        return any(arm.tune and arm.phases for arm in self.arms.values())

    @cached_property
    def corpora_read(self) -> set[str]:
        return {corpus for arm in self.arms.values() for corpus in arm.corpora_read}

    def beside(self, arm: str, other: str) -> str:
        """Name another arm as it is on this arm's rung of the ladder, if there is one."""
        return other + arm[arm.rindex(ladder.RUNG) :] if other in self.ladder else other

    def key_for(self, arm: str, dotted: str) -> Key:
        """Where an arm has a setting from: its own keys, or else the study's."""
        key = dotted.split(".")
        in_arm, lines = [*self.places.get(arm, []), *key], self.source.lines
        return key if tuple(key) in lines and tuple(in_arm) not in lines else in_arm

    def seeds_of(self, arm: str) -> list[int]:
        """The seeds that an arm runs with now, whatever `only` leaves out."""
        if not (kind := self.controls.get(arm)):
            return self.waves.get(arm, self.file.first_seeds)
        seeds = self.file.first_seeds[: self.file.controls[kind]]
        return _twin_seeds(seeds) if kind == TWIN else seeds

    def lineage(self, arm: str) -> list[str]:
        """An arm, the one that it starts from, and so on back to the first."""
        parent = self.arms[arm].start_from
        return [arm, *(self.lineage(parent) if parent else [])]

    @property
    def statistics(self) -> Overrides:
        """The keys that the study gives, with each grid or ladder replaced by its arms."""
        stated = self.file.statistics.changed()
        if "arms" in stated:
            named = (arm for name in stated["arms"] for arm in self.asked_by(name))
            stated["arms"] = [arm for arm in named if arm in self.baselines]
        for contrast in stated.get("contrasts", {}).values():
            if weights := contrast.get("weights"):
                contrast["weights"] = {self.on_top(arm): size for arm, size in weights.items()}
        for prediction in stated.get("predictions", []):
            prediction["question"] = self.on_top(prediction["question"])
        return stated

    def on_top(self, name: str) -> str:
        """An arm's name on the largest rung of the ladder, if there is one."""
        return self.ladder.get(name, [name])[-1]

    def asked_by(self, name: str) -> list[str]:
        """The arms that a name in `statistics.arms` means, on a ladder's largest rung."""
        if name in self.arms or name in self.ladder:
            return [self.on_top(name)]
        smaller = {arm for names in self.ladder.values() for arm in names[:-1]}
        return [arm for arm in self.grids.get(name, []) if arm not in smaller]


def load_study(path: Path) -> Study:
    return check_study(read_source(path))


def check_study(source: Source) -> Study:
    # A key whose lines are all commented out is the same as no key.
    data = {key: value for key, value in source.data.items() if value is not None}
    file = source.validate(whole_schema(), ladder.with_first_rung(source, data))
    shared = {key: value for key, value in data.items() if key in Setup.model_fields}
    sizes = [_at_one_size(source, file, keys) for keys in ladder.rungs(source, file, shared)]
    study = ladder.joined(sizes) if file.ladder else sizes[0]
    check_arms(study)
    _check_contrasts(study)
    study.notes.extend(too_short({name: study.arms[name] for name in study.places}))
    return study


def _check_contrasts(study: Study) -> None:
    for name, stated in study.file.statistics.contrasts.items():
        with study.source.blaming(["statistics", "contrasts", name]):
            if stated.weights:
                weights = {study.on_top(arm): weight for arm, weight in stated.weights.items()}
                if len(weights) < len(stated.weights):
                    raise UserError("an arm is listed twice, with and without its rung")
                stated = stated.model_copy(update={"weights": weights})
            for contrast in stated.contrasts(name, study.layouts):
                contrast.check(study.arms, study.controls)


def _at_one_size(source: Source, file: StudyFile, shared: Overrides) -> Study:
    """The study with these keys for all its arms."""
    study = Study(source, file)
    _check_shared_objectives(study)
    written = _expand_grids(study, shared)
    for name in _parents_first(written, source):
        study.arms[name], study.recipes[name] = _check_arm(study, shared, *written[name])
    study = replace(study, arms={name: study.arms[name] for name in written})  # in the file's order
    for name, (key, _) in written.items():
        _fit_to_language(study, name, key)
    study.notes[:] = dict.fromkeys(study.notes)  # many arms may give the same note
    study.places.update({name: written[name][0] for name in study.arms})
    named = _assign_baselines(study)
    if file.controls:
        with source.blaming(["controls"]):
            _add_controls(study, [*dict.fromkeys([*named, *study.baselines.values()])])
    study.notes.extend(unused_ideas(study))
    return study


def _expand_grids(study: Study, shared: Overrides) -> _Written:
    """Fill in `study.grids`, and give every arm: first the listed ones, then those of the grids."""
    file, source = study.file, study.source
    written: _Written = {name: (["arms", name], keys) for name, keys in file.arms.items()}
    for grid_name, grid in file.grids.items():
        key = ["grids", grid_name]
        with source.blaming(key):
            arms, study.layouts[grid_name] = expand(grid_name, grid, shared)
        study.grids[grid_name] = list(arms)
        for name, overrides in arms.items():
            if name in written:
                raise source.error(key, f"the arm name '{name}' is taken")
            written[name] = (key, overrides)
        if len(written) > MAX_ARMS:
            raise source.error(["grids"], f"a study has at most {MAX_ARMS:,} arms")
    if len(written) * len(file.all_seeds) * len(file.ladder or [0]) > MAX_RUNS:
        raise source.error(["seeds"], f"a study has at most {MAX_RUNS:,} runs (arms x seeds)")
    if len({name.lower() for name in written}) < len(written):
        raise source.error(["arms"], "two names differ only in case, and would share a folder")
    return written


def _check_shared_objectives(study: Study) -> None:
    for name in study.file.objectives:
        try:
            tasks_of(name, study.file.objectives)
        except UserError as error:
            problem = str(error).removeprefix(f"objectives.{name}").lstrip(".: ")
            raise study.source.error(["objectives", name], problem) from None


def _parents_first(written: _Written, source: Source) -> list[str]:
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
    study: Study, shared: Overrides, key: Key, overrides: Overrides
) -> tuple[Arm, Overrides]:
    """An arm with all its settings, and those that the recipe chose."""
    file, source = study.file, study.source
    overrides = {name: value for name, value in overrides.items() if value is not None}
    arm = source.validate(Arm, merge(shared, overrides), key)
    if arm.start_from:
        if overrides.keys() & {"model", "tokenizer"}:
            raise source.error(key, "with `start_from`, the model and tokenizer are that arm's")
        parent = study.arms[arm.start_from]
        if arm.phases and arm.spelling != parent.spelling:
            raise source.error(key, "with `start_from`, the corpus's `spelling` is that arm's")
        arm = arm.model_copy(update={"model": parent.model, "tokenizer": parent.tokenizer})
    elif arm.model.pretrained:
        if "tokenizer" in overrides:
            raise source.error([*key, "tokenizer"], "a pretrained model brings its own tokenizer")
        brought = arm.model.model_dump(include={"pretrained", "revision"}) | {"train": None}
        arm = arm.model_copy(update={"tokenizer": arm.tokenizer.model_copy(update=brought)})
    if arm.corpus and file.corpus and arm.corpus.held_out != file.corpus.held_out:
        problem = "all arms hold out the same documents, so set it in the study's own `corpus`"
        raise source.error([*key, "corpus", "held_out"], problem)
    for name, corpus in file.corpora.items():
        if name not in arm.corpora or arm.corpora[name].held_out != corpus.held_out:
            problem = "all arms hold out the same documents, so set it in the study's own `corpora`"
            raise source.error([*key, "corpora", name, "held_out"], problem)
    try:
        arm, recipe = with_defaults(arm)
    except ValueError as error:
        whose = key if "train" in overrides else []
        raise source.error([*whose, "train"], error) from None
    if arm.train and arm.phases:
        processes = max(1, arm.resources.gpus) * arm.resources.nodes
        if arm.train.batch_size < processes:
            problem = f"{processes} devices cannot share a batch of {arm.train.batch_size} rows"
            raise source.error([*key, "resources"], problem)
    with source.blaming(key):
        for name in [*arm.objectives, *map(objective_of, _in_mix(arm))]:
            tasks_of(name, arm.objectives)
    return arm, recipe


def _in_mix(arm: Arm) -> list[str]:
    return [name for phase in arm.phases for name in phase.mix]


def _fit_to_language(study: Study, name: str, key: Key) -> None:
    """Refuse a task that means nothing in an arm's language, and note where one is left out.

    A grid's `task: all` and `level` name no task, so there the arm or the task is dropped instead.
    """
    file, arms, arm = study.file, study.arms, study.arms[name]
    code = arm.corpus.language if arm.corpus else "en"
    whose = [] if file.corpus and file.corpus.language == code else key
    with study.source.blaming([*whose, "corpus", "language"]):
        language = load_language(code)
        language.require_segmenter()
    senseless = senseless_tasks(language)  # task -> why it means nothing in this language
    axes = file.grids[str(key[1])].vary if key[0] == "grids" else {}
    is_of_all = [str(value).lower() for value in axes.get("task", [])] == ["all"]
    task = next((task for task in _in_mix(arm) if task in senseless), None)
    if task and is_of_all and all(other.start_from != name for other in arms.values()):
        study.notes.append(f"{senseless[task]}, so the grid '{key[1]}' has no arm for it.")
        study.grids[str(key[1])].remove(name)
        del arms[name], study.layouts[str(key[1])].points[name]
        return
    if "level" in axes and senseless:
        mixture = arm.objectives["l2t"]
        dropped = [task for task in mixture["tasks"] if task in senseless]
        study.notes.extend(f"{senseless[task]}, so `l2t` leaves it out." for task in dropped)
        mixture = mixture | {"tasks": [task for task in mixture["tasks"] if task not in dropped]}
        arms[name] = arm = arm.model_copy(update={"objectives": arm.objectives | {"l2t": mixture}})
    for objective, corpus in ((objective_of(one), corpus_of(one)) for one in _in_mix(arm)):
        with study.source.blaming(["corpora", corpus, "language"] if corpus else key):
            language = load_language(arm.corpus_named(corpus).language)
            language.require_segmenter()
            tasks_of(objective, arm.objectives, language)
        study.notes.extend(language_notes(objective, arm.objectives, language))


def _assign_baselines(study: Study) -> list[str]:
    """Fill in `study.baselines`, and give the arms that the study's `baseline` key names.

    Of several baselines, an arm gets the one that it matches in all that tells them apart.
    """
    arms, grids, source = study.arms, study.grids, study.source
    candidates: list[str] = []
    for name in study.file.baseline:
        if name not in arms and name not in grids:
            raise source.error(["baseline"], unknown("arm or grid", name, [*arms, *grids]))
        candidates += [name] if name in arms else grids[name]

    def settings(name: str) -> Overrides:
        unmatched = {"resources", "baseline", "mix", "curriculum", "transition"}
        return flatten(arms[name].model_dump(mode="json", exclude=unmatched))

    of_candidates = {name: settings(name) for name in candidates}
    telling = sorted(
        key
        for key in {key for flat in of_candidates.values() for key in flat}
        if len({repr(flat.get(key)) for flat in of_candidates.values()}) > 1
    )
    for name, arm in arms.items():
        if arm.baseline:
            if arm.baseline not in arms:
                problem = unknown("arm", arm.baseline, arms)
                raise source.error(["arms", name, "baseline"], problem)
            if arm.baseline != name:
                study.baselines[name] = arm.baseline
        elif candidates and name not in candidates:
            of_arm = settings(name) if telling else {}
            matches = [
                candidate
                for candidate, flat in of_candidates.items()
                if all(flat.get(key) == of_arm.get(key) for key in telling)
            ]
            if len(matches) != 1:
                raise source.error(
                    ["baseline"],
                    f"{len(matches)} baselines match the arm '{name}' in "
                    f"{', '.join(telling) or 'every setting but the mix'}. "
                    "Add one that does, or give the arm a `baseline` of its own.",
                )
            study.baselines[name] = matches[0]
    return candidates


def _add_controls(study: Study, baselines: list[str]) -> None:
    """Every trained baseline gets one control of each kind, which is a copy of it."""
    arms, kinds, seeds = study.arms, study.file.controls, study.file.all_seeds
    if not baselines and len(arms) == 1:
        baselines = list(arms)
    trained = [name for name in baselines if arms[name].phases]
    if not trained:
        raise UserError("a control is a copy of the `baseline`, so name one that the study trains")
    if TWIN in kinds and (shared := set(seeds) & set(_twin_seeds(seeds))):
        raise UserError(f"the twin would train with the seed {min(shared)}, which is in `seeds`")
    taken = {name.lower() for name in arms}
    for baseline, kind in itertools.product(trained, kinds):
        name = f"{kind}-{baseline}" if len(trained) > 1 else kind
        if name.lower() in taken:
            raise UserError(f"the arm name '{name}' is taken by a control. Rename that arm.")
        arms[name], study.baselines[name], study.controls[name] = arms[baseline], baseline, kind


def _twin_seeds(seeds: list[int]) -> list[int]:
    return [(seed + _TWIN_OFFSET) % 2**32 for seed in seeds]
