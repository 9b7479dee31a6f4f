"""The jobs of a study's `benchmarks`: one for each harness task and model, and their mean."""

from collections.abc import Iterator
from importlib import metadata

from l2tlab.core.errors import require_extra
from l2tlab.core.hub import MODEL
from l2tlab.core.job import Inputs, Job
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.evaluations.benchmarks import schema
from l2tlab.evaluations.benchmarks.schema import (
    DOWNLOAD,
    GATHER,
    MEAN,
    PASSAGES,
    SCORE,
    Benchmark,
    Keys,
)
from l2tlab.evaluations.benchmarks.task_files import task_files
from l2tlab.models.abilities import Ability
from l2tlab.statistics.metrics import Metric, guess_metric
from l2tlab.statistics.questions import OVERALL, Endpoint
from l2tlab.study.evaluation import Evaluation, trained_length
from l2tlab.study.plan import Plan, PlannedScore, Run
from l2tlab.study.planner import Planner


class Benchmarks(Evaluation):
    keys = Keys
    draws_curves = True
    accepts = (Ability.WRITES,)
    metrics = (MEAN,)  # the harness's own metrics are guessed from their names
    report = f"{__package__}.report:BenchmarksReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._benchmarks: dict[str, Benchmark] = self.file.benchmarks
        self._data: dict[tuple[str, str], Job] = {}
        self._passages: dict[str, Inputs] = {}
        self._about = self.plan.sections["evaluations"]
        for name, benchmark in self._benchmarks.items():
            with self.study.source.blaming(["benchmarks", name]):
                require_extra("harness", "lm_eval", "accelerate")
                arms = self.arms_that_take(name, benchmark.arms)
                self._add_downloads(name, benchmark)
            tasks = [task.changed() for task in benchmark.all_tasks]
            self._about[name] = {"arms": arms, "tasks": tasks, "folder": benchmark.folder}

    def _add_downloads(self, name: str, benchmark: Benchmark) -> None:
        named = task_files(benchmark.folder) if benchmark.folder else {}
        files = self.store.digests(dict.fromkeys(named.values()))
        content = sorted([name, files[str(path)]] for name, path in named.items()) or None
        version = metadata.version("lm_eval")
        for task in benchmark.all_tasks:
            settings = schema.DownloadSettings(task=task.name, harness=version, content=content)
            job = DOWNLOAD.job(task.name, settings, files=files, local={"folder": benchmark.folder})
            self.plan.add(f"download {task.name} for {name}", job)
            self._data[name, task.name] = job

    def add_to_run(self, run: Run) -> None:
        model = self.plan.jobs[run.model]
        for name, benchmark in self._benchmarks.items():
            if run.arm not in self._about[name]["arms"] or not run.is_among(benchmark.checkpoints):
                continue
            role, tasks = f"evaluate {run.label} on {name}", []
            shared = benchmark.model_dump(include={"checkpoints", "max_length"})
            shared["max_length"] = benchmark.max_length or trained_length(self.study, run.arm)
            shared["start_token"] = model.stage is not MODEL
            for task in benchmark.all_tasks:
                data = self._data[name, task.name]
                settings = schema.ScoringSettings(**task.changed("metric"), **shared)
                inputs = {"data": [data.id]}
                job = SCORE.job(task.name, settings, inputs, files=data.files, local=data.local)
                job = self.on_model(run.model, run.arm, job)
                tasks.append(self.plan.add(f"{role} {task.name}", job))
            metrics = schema.MeanSettings(metrics=[task.metric for task in benchmark.all_tasks])
            inputs = {"tasks": tasks, "model": [run.model]}
            if seen := self.seen(name):
                inputs |= seen | self._passages[name]
            mean = GATHER.job(f"mean-{model.name}", metrics, inputs)
            run.evaluations[name] = self.plan.add(role, mean)

    def add_to_corpus(self, arm: str) -> None:
        for name, benchmark in self._benchmarks.items():
            data = [self._data[name, task.name] for task in benchmark.all_tasks]
            tasks = [task.with_defaults("shots", "metric") for task in benchmark.all_tasks]
            settings, inputs = schema.PassageSettings(tasks=tasks), {"data": [d.id for d in data]}
            job = PASSAGES.job(
                "passages", settings, inputs, files=data[0].files, local=data[0].local
            )
            inputs = {"passages": [self.plan.add(f"choose the passages of {name}", job)]}
            self._passages[name] = inputs
            self.add_search(
                arm, name, f"{__package__}.contamination:search_items", Settings(), inputs
            )

    @classmethod
    def names(cls, file: Keys) -> list[str]:
        return list(file.benchmarks)

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        for name, about in plan.sections["evaluations"].items():
            if "tasks" in about:
                yield PlannedScore(name, about["arms"], definition={"tasks": about["tasks"]})

    @classmethod
    def check_before_running(cls, plan: Plan, store: Store) -> None:
        """Check each harness task and its metric, but import the harness only if one will run."""
        if any(plan.jobs[id].stage is SCORE for id in plan.to_run(store)):
            from l2tlab.evaluations.benchmarks.definitions import check_tasks

            for score in cls.scores(plan):
                about = plan.sections["evaluations"][score.name]
                check_tasks(score.name, about["tasks"], about["folder"])

    def subsets(self, name: str) -> list[str]:
        return [OVERALL, *(task.name for task in self._benchmarks[name].all_tasks)]

    def metrics_of(self, endpoint: Endpoint) -> list[Metric]:
        every = self._benchmarks[endpoint.evaluation].all_tasks
        subsets = [subset.casefold() for subset in endpoint.subsets]
        tasks = [task for task in every if task.name.casefold() in subsets]
        return [guess_metric(task.metric or "acc") for task in tasks or every]


EVALUATION = Benchmarks
