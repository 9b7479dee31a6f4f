"""The jobs of a study's `benchmarks`: one for each task and model, and one for their mean."""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from l2tlab.artifacts.files import files_under
from l2tlab.artifacts.job import flatten
from l2tlab.artifacts.store import Store
from l2tlab.errors import UserError, require_extra
from l2tlab.records import find_files, read_lines, user_path
from l2tlab.study.abilities import takers
from l2tlab.study.cost import resources_of
from l2tlab.study.evaluation_schema import Benchmark
from l2tlab.study.load import Study
from l2tlab.study.plan import Plan, Run


class BenchmarkPlanner:
    def __init__(self, study: Study, store: Store, plan: Plan) -> None:
        self.study, self.store, self.plan = study, store, plan
        self._data: dict[tuple[str, str], str] = {}
        for name, benchmark in study.file.benchmarks.items():
            with study.source.blaming(["benchmarks", name]):
                require_extra("harness", "lm_eval", "accelerate")
                arms = takers(name, "benchmark", benchmark.arms, study.arms, plan)
                self._add_downloads(name, benchmark)
            tasks = [task.changed() for task in benchmark.all_tasks]
            plan.evaluations[name] = {"arms": arms, "tasks": tasks, "folder": benchmark.folder}

    def _add_downloads(self, name: str, benchmark: Benchmark) -> None:
        files = self.store.digests(_task_files(benchmark.folder)) if benchmark.folder else {}
        # Another version of the harness may define a task in another way.
        settings: dict[str, Any] = {"harness": metadata.version("lm_eval")}
        settings |= (
            {"content": sorted([Path(p).name, d] for p, d in files.items())} if files else {}
        )
        for task in benchmark.all_tasks:
            self._data[name, task.name] = self.plan.add(
                f"download {task.name} for {name}",
                "harness",
                task.name,
                settings | {"task": task.name},
                files=files,
                local={"folder": benchmark.folder},
            )

    def add_to(self, run: Run) -> None:
        model = self.plan.jobs[run.model].name
        for name, benchmark in self.study.file.benchmarks.items():
            if run.arm not in self.plan.evaluations[name]["arms"]:
                continue
            when = {"checkpoints": "final"} if benchmark.checkpoints == "final" else {}
            tasks = []
            for task in benchmark.all_tasks:
                data = self.plan.jobs[self._data[name, task.name]]
                tasks.append(
                    self.plan.add(
                        f"evaluate {run.label} on {name} {task.name}",
                        "benchmark",
                        f"{task.name}-{model}",
                        task.changed("metric") | when,
                        {"data": [data.id], "model": [run.model]},
                        files=data.files,
                        local=data.local,
                        resources=resources_of(self.study.arms[run.arm]),
                    )
                )
            run.evaluations[name] = self.plan.add(
                f"evaluate {run.label} on {name}",
                "mean",
                f"mean-{model}",
                {"metrics": [task.metric for task in benchmark.all_tasks]},
                {"tasks": tasks, "model": [run.model]},
            )


def _task_files(name: str) -> list[Path]:
    """All in a folder of tasks, and the local data that they name."""
    folder = user_path(name)
    files = [path for path in files_under(folder) if "__pycache__" not in path.parts]
    tasks = [path for path in files if path.name.endswith("yaml")]
    if not tasks:
        raise UserError(f"{name} is no folder with the harness's task files (*.yaml)")
    return list(
        {path.resolve(): path for path in [*files, *(p for t in tasks for p in _data(t))]}.values()
    )


def _data(task: Path) -> Iterator[Path]:
    try:
        config = yaml.load("".join(read_lines(task)), yaml.BaseLoader)  # leaves `!function` alone
    except yaml.YAMLError as error:
        raise UserError(f"{task}: not valid YAML: {' '.join(str(error).split())}") from None
    for key, value in flatten(config if isinstance(config, dict) else {}).items():
        names = [str(name) for name in (value if isinstance(value, list) else [value])]
        if key.startswith("dataset_kwargs.data_files"):
            base = Path(flatten(config).get("dataset_kwargs.data_dir", ""))
            if not Path(
                config.get("dataset_path", "")
            ).parent.name:  # else they are in a repository
                yield from find_files(str(base / name) for name in names if "://" not in name)
        elif key in ("dataset_path", "dataset_kwargs.data_dir") and Path(names[0]).is_dir():
            yield from files_under(Path(names[0]))
