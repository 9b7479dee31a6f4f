"""The jobs of a study's `finetune` key. A fine-tuning has one *part* for each structure task."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, TypedDict

from l2tlab.core.downloads import DownloadJob, UrlSettings, UrlsJob
from l2tlab.core.errors import UserError, unknown
from l2tlab.core.item_results import saved_items, write_item_results
from l2tlab.core.job import DECODING, TRAINING, Cost, Input, Job, Jobs, Role, Summary
from l2tlab.core.records import find_files, user_path
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.core.yaml_source import Key
from l2tlab.data.grammar import GrammarJob, GrammarSettings
from l2tlab.data.pseudo import LabelledSequences, PseudoJob, PseudoSettings
from l2tlab.data.schema import ITEMS
from l2tlab.evaluations.finetuning.labelled.overlap import OverlapJob, OverlapSettings, search_for
from l2tlab.evaluations.finetuning.labelled.sets import (
    SetJob,
    SetSettings,
    format_for,
    labelled_tokens,
    read_items,
)
from l2tlab.evaluations.finetuning.labelled.settings import Reading, labelled_sets, set_names
from l2tlab.evaluations.finetuning.labelled.tasks import STRUCTURE_TASKS
from l2tlab.evaluations.finetuning.schema import Finetune, Keys, LabelledSet, TaskSets, Tuning
from l2tlab.statistics.metrics import F_METRICS, Metric
from l2tlab.statistics.questions import MAX_REPEATS, Endpoint
from l2tlab.study.cost import resources_of
from l2tlab.study.downloads import dataset_job
from l2tlab.study.evaluation import Evaluation, Row, ScoringJob, check_ability, metric_of
from l2tlab.study.plan import Plan, PlannedScore, Run, ScoreKey
from l2tlab.study.planner import Planner
from l2tlab.training.stages import model_bytes

_USUAL_ITEMS = {"train": 10_000, "dev": 2000, "test": 2000}  # for estimates, before a set is read
SetOfEachPart = Annotated[dict[str, list[str]], Role()]


class FinetuneSettings(Settings):
    seed: int
    tasks: dict[str, str]  # the structure task of each part, by the part's name
    tuning: Tuning
    predictions: dict[str, dict[str, str | None]]  # each development set's map of labels
    size: int = 0  # how many training items to sample, or 0 for all of them


@dataclass(frozen=True, kw_only=True)
class FinetuneJob(Job):
    kind, rule, version = "finetune", "finetune", 2
    work = "l2tlab.training.launch:train_model"
    setup = f"{__package__}.training:FinetuningRun"
    trains = resumes = True

    settings: FinetuneSettings
    start: Input
    train: SetOfEachPart
    dev: SetOfEachPart = field(default_factory=dict)
    label: str

    @property
    def model_input(self) -> str:
        return self.start

    def check(self, jobs: Jobs, store: Store) -> None:
        check_ability(jobs[self.start], self.settings.tuning.accepts, store)

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        settings, tuning = self.settings, self.settings.tuning
        lengths = [STRUCTURE_TASKS[task].usual_tokens for task in settings.tasks.values()]
        most = sum(lengths) * (settings.size or math.inf)
        tokens = tuning.epochs * min(most, labelled_tokens(self, jobs, store))
        if tuning.updates:
            tokens = max(lengths) * tuning.updates * tuning.batch_size
        return Cost(tokens, TRAINING, disk_bytes=model_bytes(self))


class TestingSettings(Settings):
    part: str
    beams: int = 1
    predictions: dict[str, str | None] = {}


@dataclass(frozen=True, kw_only=True)
class TestingJob(ScoringJob):
    kind, version = "structure", 2
    items = saved_items

    settings: TestingSettings
    test: Input
    overlap: Annotated[str, Role("check")]  # a set whose labels it refuses must not be scored

    @property
    def follows(self) -> str:
        return self.model

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        return Cost(labelled_tokens(self, jobs, store), DECODING)

    def run(self, store: Store) -> Summary:
        from l2tlab.evaluations.finetuning.learners import answer_and_score, load_finetuned

        settings, items = self.settings, read_items(store.folder(self.test))
        learner = load_finetuned(self.model, store, self.resources.device)
        part = [one.name for one in learner.parts].index(settings.part)
        task, (rows, lost) = learner.parts[part].structure, learner.encode(part, items)
        labels, beams = settings.predictions, settings.beams
        answers, scores = answer_and_score(learner, items, rows, labels, beams)
        predictions = (
            {"input": task.source(item), "output": given.output, "parsed": given.is_whole}
            | {"words": item.words, "gold": item.gold, "predicted": given.facts}
            | task.item_numbers(item, given.facts)
            for item, given in zip(items, answers, strict=True)
        )
        write_item_results(store.folder(self.id), predictions, "predictions.jsonl.gz")
        known = {"tokens": 0, "subset": "overall", "items": len(items)}
        return {
            "unparsable": sum(not answer.is_whole for answer in answers),
            "lost": asdict(lost),
            "scores": [
                known | {"level": "test" if m == task.metric else "detail", "metric": m, "value": v}
                for m, v in scores.items()
            ],
        }


class PlannedTest(TypedDict):
    distribution: str
    set: str  # the ids of its two jobs
    overlap: str


class PlannedPart(TypedDict):
    """What the plan keeps of a part for the report, under its name in the results."""

    task: str
    mode: str
    part: str
    arms: list[str]
    tests: dict[str, PlannedTest]
    sizes: list[int]
    target: float
    catalogue: list[str]


class Finetuning(Evaluation):
    keys = Keys
    needs_marks = True
    metrics = (*F_METRICS, *map(Metric, ["accuracy", "macro_f1", "exact_f1", "las", "uas"]))
    report = f"{__package__}.report:FinetuningReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self.finetunes: dict[str, Finetune] = self.file.finetune
        self.about: dict[str, PlannedPart] = self.plan.sections["finetunes"]
        self._arms: dict[str, list[str]] = {}
        self._sets: dict[tuple[str, str], SetOfEachPart] = defaultdict(dict)  # by name and role
        for name, finetune in self.finetunes.items():
            with self.study.source.blaming(["finetune", name, "arms"]):
                self._arms[name] = self.arms_that_take(name, finetune.arms, finetune.accepts)
            for part, sets in finetune.parts.items():
                self._add_training_sets(name, part, sets)
            for part, sets in finetune.parts.items():
                self._add_test_sets(name, part, sets)
            if any(one.pseudo for sets in finetune.parts.values() for _, one in sets.with_roles):
                for arm in itertools.chain(*map(self.study.lineage, self._arms[name])):
                    self._check_language(name, arm)

    def _check_language(self, name: str, arm: str) -> None:
        """Refuse a model of another pseudo-language: all share their words, so none would fail."""
        of_study, of_arm = (c and c.pseudo for c in (self.file.corpus, self.study.arms[arm].corpus))
        if of_study and of_arm and of_arm.part("task") != of_study.part("task"):
            raise self.study.source.error(
                ["arms", arm],
                f"`{name}` is made from the study's own `corpus.pseudo`, of which {arm} may change "
                "`property`, `sequences` and `length` alone. Give another language its own study.",
            )

    def _name_and_key(self, name: str, part: str) -> tuple[str, Key]:
        """Return the name of a part in the results, and its key in the study file."""
        if self.finetunes[name].tasks:
            return f"{name}.{part}", ["finetune", name, "tasks", part]
        return name, ["finetune", name]

    def _add_training_sets(self, name: str, part: str, sets: TaskSets) -> None:
        evaluation, key = self._name_and_key(name, part)
        for role, labelled in ("train", sets.train), ("dev", sets.dev):
            if labelled:
                id = add_set(self.planner, f"{evaluation} {role}", labelled, sets.task, role, key)
                self._sets[name, role][part] = [id]

    def _add_test_sets(self, name: str, part: str, sets: TaskSets) -> None:
        (evaluation, key), finetune = self._name_and_key(name, part), self.finetunes[name]
        (train,), (dev,) = self._sets[name, "train"][part], self._sets[name, "dev"].get(part, [""])
        learnt_from = [*self._sets[name, "train"].items(), *self._sets[name, "dev"].items()]
        others = sorted(id for other, (id,) in learnt_from if other != part)
        tests = {}
        for test, labelled in sets.test.items():
            use = f"{evaluation} test {test}"
            id = add_set(self.planner, use, labelled, sets.task, "test", key, test)
            if id == dev:
                problem = "this is the development set too, and would select its own best score"
                raise self.study.source.error([*key, "test", test], problem)
            settings = OverlapSettings(task=sets.task, predictions=labelled.predictions)
            job = OverlapJob(settings=settings, test=id, train=train, dev=dev, others=others)
            check = self.plan.add(f"check {use}", job)
            tests[test] = PlannedTest(distribution=sets.distribution(test), set=id, overlap=check)
        self.about[evaluation] = PlannedPart(
            task=sets.task,
            mode=finetune.mode,
            part=part,
            arms=self._arms[name],
            tests=tests,
            sizes=finetune.sizes,
            target=finetune.target,
            catalogue=catalogue_names(labelled for _, labelled in sets.with_roles),
        )

    def add_to_run(self, run: Run) -> None:
        """Fine-tune one pre-trained model, with seeds that no other pre-training seed shares."""
        chosen = (self.study.file.only or {}).get(run.arm) or self.study.seeds_of(run.arm)
        for name, finetune in self.finetunes.items():
            seeds = chosen if run.seed is None else [run.seed]
            for seed, repeat in itertools.product(seeds, range(finetune.repeats)):
                if run.arm in self._arms[name]:
                    self.add_seed(run, name, MAX_REPEATS * seed + repeat)

    def add_seed(self, run: Run, name: str, seed: int) -> dict[int, str]:
        """Add the jobs of one fine-tuning seed, and return its models by training size (0: all)."""
        sizes = self.finetunes[name].sizes or [0]
        return {size: self._add_model_and_tests(run, name, seed, size) for size in sizes}

    def _add_model_and_tests(self, run: Run, name: str, seed: int, size: int) -> str:
        finetune, parts = self.finetunes[name], self.finetunes[name].parts
        tasks = {part: sets.task for part, sets in parts.items()}
        dev_maps = {p: s.dev.predictions for p, s in parts.items() if s.dev and s.dev.predictions}
        which = f"{size} items, fine-tuning seed {seed}" if size else f"fine-tuning seed {seed}"
        tuned = FinetuneJob(
            name=f"{'+'.join(sorted(parts))[:24]}-{seed}-{self.plan.jobs[run.model].name}",
            settings=FinetuneSettings(
                seed=seed, tasks=tasks, tuning=finetune.tuning, predictions=dev_maps, size=size
            ),
            start=run.model,
            train=self._sets[name, "train"],
            dev=self._sets[name, "dev"],
            label=f"{run.label} on {name}, {which}",
            resources=resources_of(self.study.arms[run.arm]),
        )
        self.plan.add(f"finetune {tuned.label}", tuned)
        for part, sets in parts.items():
            evaluation = self._name_and_key(name, part)[0]
            for test, ids in self.about[evaluation]["tests"].items():
                mapping = sets.test[test].predictions
                job = TestingJob(
                    name=tuned.name,
                    settings=TestingSettings(part=part, beams=finetune.beams, predictions=mapping),
                    model=tuned.id,
                    test=ids["set"],
                    overlap=ids["overlap"],
                    resources=tuned.resources,
                )
                id = self.plan.add(f"evaluate {run.label} on {evaluation} {test}, {which}", job)
                run.evaluations[ScoreKey(evaluation, seed, size or None, test)] = id
        return tuned.id

    def add_to_corpus(self, arm: str) -> None:
        for name, about in self.about.items():
            for test, ids in about["tests"].items():
                self.search_corpus(arm, search_for(ids["set"], about["task"], name, test))

    @classmethod
    def names(cls, file: Keys) -> list[str]:
        names = []
        for name, finetune in file.finetune.items():
            names += [f"{name}.{part}" for part in finetune.tasks] or [name]
        return names

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        for name, about in plan.sections["finetunes"].items():
            tests, sizes = list(about["tests"]), about["sizes"]
            checks = [test["overlap"] for test in about["tests"].values()]
            yield PlannedScore(name, about["arms"], tests=tests, sizes=sizes, data_jobs=checks)

    def subsets(self, name: str) -> list[str]:
        return list(self.about[name]["tests"])

    def metrics_of(self, endpoint: Endpoint) -> Sequence[Metric]:
        return [metric_of(STRUCTURE_TASKS[self.about[endpoint.evaluation]["task"]].metric)]

    @classmethod
    def floors_of(cls, rows: list[Row], plan: Plan, store: Store) -> list[float | None]:
        test = plan.sections["finetunes"][rows[0]["evaluation"]]["tests"].get(rows[0]["subset"])
        return [trivial_score(test, store) if row["level"] == "test" else None for row in rows]


def catalogue_names(sets: Iterable[LabelledSet]) -> list[str]:
    return sorted(labelled_sets().keys() & {labelled.entry for labelled in sets})


def add_set(
    planner: Planner, use: str, labelled: LabelledSet, task: str, role: str, key: Key, *test: str
) -> str:
    """Add the job that reads a train, dev or test set, which the study gives at `key.role.test`."""
    plan, entry = planner.plan, labelled_sets().get(labelled.entry or "")
    stated = labelled.changed(*labelled.choices, "predictions", "distribution")
    reading = Reading(**(entry.reading.changed() if entry else {}) | stated)
    items = labelled.limit or (ITEMS if labelled.pseudo else _USUAL_ITEMS)[role]
    name, files, source = "files", {}, ""
    with planner.study.source.blaming([*key, role, *test]):
        if labelled.files:
            files = planner.store.digests(_find_set_files(labelled.files))
        else:
            download = _download(planner, labelled, role, items)
            name, source = download.name, plan.add(f"download {use}", download)
        content = sorted([files[path], format_for(Path(path), task, reading)] for path in files)
    member = next(iter(entry.splits[labelled.split(role)][2:]), None) if entry else None
    job = SetJob(
        name=f"{task}-{name}",
        settings=SetSettings(task=task, reading=reading, content=content or None, member=member),
        files=files,
        source=source,
        from_catalogue=entry is not None,
        estimated_items=items,
    )
    # The plan keeps the first of equal jobs, so that one lists the uses of all.
    SetJob.at(plan.jobs, plan.add(f"read {use}", job)).uses.append(use)
    return job.id


def _download(planner: Planner, labelled: LabelledSet, role: str, items: int) -> DownloadJob:
    split, corpus = labelled.split(role), planner.study.file.corpus
    if labelled.dataset:
        return dataset_job(planner.store, labelled.dataset, split=split, whole_rows=True)
    if labelled.pseudo:
        if not corpus or not corpus.pseudo:
            raise UserError("the study's own `corpus` is not `pseudo`")
        task = LabelledSequences(cells=labelled.pseudo, items=items, split=role)
        settings = PseudoSettings(pseudo=corpus.pseudo.part("task"), task=task)
        return PseudoJob(name=f"pseudo-{role}", settings=settings)
    if entry := labelled_sets().get(labelled.entry or ""):
        file, sha256, *_ = entry.splits[split]
        name, url = Path(file).name, entry.base_url + file
        files = UrlSettings(files={name: sha256})
        return UrlsJob(name=name, settings=files, urls={name: url}, licence=entry.licence)
    return GrammarJob(name=f"grammar-{split}", settings=GrammarSettings(tagged=split))


def _find_set_files(patterns: list[str]) -> list[Path]:
    name = patterns[0].partition(":")[0]
    if name.isidentifier() and not user_path(patterns[0]).exists():
        raise UserError(f"no such file, and an {unknown('set', name, set_names())}")
    return find_files(patterns)


def trivial_score(test: dict[str, str], store: Store) -> float:
    """Return what a rule with no model scores on a test set, or NaN until that is known."""
    is_known = store.is_finished(test["overlap"])
    return float(store.summary(test["overlap"])["trivial"] if is_known else "nan")


EVALUATION = Finetuning
