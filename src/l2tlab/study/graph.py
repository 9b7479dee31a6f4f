"""From a checked study to its jobs. What goes into each job's `settings` decides what reruns."""

import functools
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from l2tlab.artifacts.downloads import catalogue_job
from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.errors import UserError
from l2tlab.objectives.probe import describe
from l2tlab.objectives.registry import tasks_of
from l2tlab.records import find_files, format_of
from l2tlab.study.cost import add_sizes
from l2tlab.study.finetune_graph import FinetunePlanner
from l2tlab.study.hub_jobs import add_dataset, add_pretrained
from l2tlab.study.load import Study, load_study
from l2tlab.study.mix import corpus_parts, mean_shares
from l2tlab.study.plan import PLAN_FILE, Plan, Run, read_plan
from l2tlab.study.presets import estimate_parameters, model_config
from l2tlab.study.schema import Arm, Corpus, Pairs
from l2tlab.study.source import Key
from l2tlab.values import abbreviate

_USUAL_VOCABULARY = 32_768  # for estimates, where the tokenizer is yet to be downloaded


def plan_study(study: Study, store: Store) -> Plan:
    plan = _Planner(study, store).build()
    if study.file.only:
        whole = replace(study, file=study.file.model_copy(update={"only": None}))
        plan.set_aside = sorted(_Planner(whole, store).build().jobs.keys() - plan.jobs.keys())
    return plan


def plan_at(path: Path) -> Plan:
    """The plan of a study file, or the one that a study's results folder last ran with."""
    if (path / PLAN_FILE).is_file():
        return read_plan(path / PLAN_FILE)
    if path.is_dir():
        raise UserError(f"{path} is a folder in which no study has run. Name a study file.")
    return plan_study(load_study(path), Store())


class _Planner:
    def __init__(self, study: Study, store: Store) -> None:
        self.study, self.store = study, store
        file = study.file
        self.plan = Plan(
            study=file.study,
            description=file.description,
            arms={name: arm.model_dump(mode="json") for name, arm in study.arms.items()},
            baselines=study.baselines,
            grids={name: list(arms) for name, arms in study.grids.items()},
            evaluations={name: e.model_dump(mode="json") for name, e in file.evaluate.items()},
            published=file.published,
        )
        # Longer windows lower the held-out loss, so every arm is scored in the same ones.
        lengths = (arm.train.sequence_length for arm in study.arms.values() if arm.train)
        self._window = min(lengths, default=1024)
        self._pretrained = functools.partial(add_pretrained, self.plan, store)
        self._local_files = functools.cache(self._find_local_files)
        self._streams = functools.cache(self._add_streams)
        self._model = functools.cache(self._add_model)
        self._tokenizer = functools.cache(self._add_tokenizer)
        self._shards = functools.cache(self._add_shards)

    def build(self) -> Plan:
        file = self.study.file
        tests = {name: self._test_set(name, pairs) for name, pairs in file.evaluate.items()}
        finetunes = FinetunePlanner(self.study, self.store, self.plan)
        for name, arm in self.study.arms.items():
            if file.only and name not in file.only:
                continue
            seeds = [seed for seed in file.seeds if not file.only or seed in file.only[name]]
            for seed in seeds if arm.stages else [None]:
                run = Run(name, seed, self._model(name, seed), {})
                self._add_evaluations(run, tests)
                self._add_restoration(run)
                finetunes.add_to(run, functools.partial(_resources, arm))
                self.plan.runs.append(run)
            if arm.stages:
                self._add_searches(name, tests)
        self.plan.contamination = list(dict.fromkeys(self.plan.contamination))
        add_sizes(self.plan, self.store)
        return self.plan

    def _find_local_files(self, patterns: tuple[str, ...]) -> dict[str, str]:
        return self.store.digests(find_files(patterns))

    def _by_content(self, patterns: list[str], key: Key) -> tuple[dict[str, str], list[list[str]]]:
        """Files with their digests, and what a fingerprint keeps of them: no name, no order."""
        try:
            files = self._local_files(tuple(patterns))
            return files, sorted([digest, format_of(Path(path))] for path, digest in files.items())
        except UserError as error:
            raise self.study.source.error([*key, "files"], error) from None

    def _add_shards(self, arm: str | None) -> str:
        """The shards of an arm's corpus, or with None, of the study's own."""
        corpus = self.study.arms[arm].corpus if arm else self.study.file.corpus
        assert corpus is not None
        whose = f"the corpus of {arm}" if corpus != self.study.file.corpus else "the corpus"
        settings = corpus.changed(*corpus.choices, "language", "held_out_bytes", "citation")
        if corpus.files:
            is_own = self.study.file.corpus is None or corpus.files != self.study.file.corpus.files
            key = ["arms", str(arm), "corpus"] if is_own else ["corpus"]
            files, settings["content"] = self._by_content(corpus.files, key)
            return self.plan.add(f"shard {whose}", "shards", "files", settings, files=files)
        download = self._corpus_download(f"download {whose}", corpus)
        name = self.plan.jobs[download].name
        return self.plan.add(f"shard {whose}", "shards", name, settings, {"source": [download]})

    def _corpus_download(self, role: str, corpus: Corpus) -> str:
        if corpus.grammar:
            return self.plan.add(
                role, "grammar", "grammar", {"documents": corpus.grammar.documents}
            )
        if corpus.urls:
            urls, checksums = {}, {}
            for item in corpus.urls:
                path = PurePosixPath(unquote(urlsplit(item.url).path))
                format_of(Path(path.name))
                name = item.sha256[:12] + re.sub(r"[^a-z0-9.]", "", "".join(path.suffixes).lower())
                urls[name], checksums[name] = item.url, item.sha256
            return self.plan.add(role, "urls", "urls", {"files": checksums}, local={"urls": urls})
        assert corpus.dataset is not None
        limits = corpus.changed().keys() & {"max_bytes", "text_column"}
        settings = corpus.dataset.changed() | {key: getattr(corpus, key) for key in limits}
        return add_dataset(self.plan, self.store, role, settings)

    def _add_tokenizer(self, name: str) -> str:
        arm, role = self.study.arms[name], f"tokenizer of {name}"
        if arm.start_from:
            return self._tokenizer(arm.start_from)
        if training := arm.tokenizer.train:
            inputs = {"shards": [self._shards(name)]}
            readable = f"bpe{training.vocab_size}"
            return self.plan.add(role, "tokenizer", readable, training.changed(), inputs)
        assert arm.tokenizer.pretrained is not None
        source = self._pretrained(
            f"download the {role}", arm.tokenizer.pretrained, arm.tokenizer.revision, weights=False
        )
        return self.plan.add(
            role, "tokenizer", self.plan.jobs[source].name, {}, {"source": [source]}
        )

    def _add_streams(self, name: str, data_seed: int) -> dict[str, list[str]]:
        arm = self.study.arms[name]
        assert arm.corpus is not None and arm.train is not None
        inputs = {"shards": [self._shards(name)], "tokenizer": [self._tokenizer(name)]}
        shares = mean_shares(arm.stages, arm.transition)
        streams: dict[str, list[str]] = {}
        for objective, part in corpus_parts(shares, arm.scenario, arm.mix_unit).items():
            settings: dict[str, Any] = {
                "objective": objective,
                "part": part,
                "sequence_length": arm.train.sequence_length,
            }
            if arm.scenario == "shared":
                source_tokens = arm.train.tokens * arm.train.shared_source
                settings["source_tokens"] = round(source_tokens / arm.corpus.shards)
            if objective != "raw":
                settings |= {
                    "tasks": describe(objective, arm.objectives, arm.examples, arm.corpus.language),
                    "examples": arm.examples.changed(),
                    "language": arm.corpus.language,
                    "seed": data_seed,
                }
            varied = f" seed{data_seed}" if arm.data_seed == "run" else ""
            streams[f"stream:{objective}"] = [
                self.plan.add(
                    f"generate {objective} for {name}{varied}, shard {shard}",
                    "stream",
                    f"{objective}-shard{shard}",
                    settings | {"shard": shard},
                    inputs,
                    local={"objectives": arm.objectives},
                )
                for shard in range(arm.corpus.shards)
            ]
        return streams

    def _add_model(self, name: str, seed: int | None) -> str:
        arm = self.study.arms[name]
        start = None
        if arm.start_from:
            start = self._model(arm.start_from, seed)
        elif arm.model.pretrained:
            role = f"download the model of {name}"
            start = self._pretrained(role, arm.model.pretrained, arm.model.revision, weights=True)
        if not arm.stages:
            assert start is not None
            return start
        assert arm.train is not None and seed is not None
        stages = [
            {"at": stage.at, "mix": {key: share for key, share in stage.mix.items() if share}}
            for stage in arm.stages
        ]
        streams = self._streams(name, seed if arm.data_seed == "run" else int(arm.data_seed))
        settings: dict[str, Any] = {
            "seed": seed,
            "train": arm.train.changed("max_passes", "shared_source"),
            **({"curriculum": stages} if arm.curriculum else {"mix": stages[0]["mix"]}),
            **{key: value for key, value in arm.changed().items() if key == "transition"},
            **({"mix_unit": "documents"} if arm.mix_unit != "tokens" and len(streams) > 1 else {}),
        }
        inputs = {"tokenizer": [self._tokenizer(name)], **streams}
        if start:
            inputs["start"] = [start]
            size = "continued"
        else:
            settings["model"] = model_config(arm.model)
            # Named from what is fingerprinted, so that equal runs share a folder.
            size = f"{settings['model']['model_type']}-{abbreviate(arm.train.tokens)}"
        objectives = "+".join(role.removeprefix("stream:") for role in sorted(streams))
        return self.plan.add(
            f"pretrain {name} seed{seed}",
            "run",
            f"{objectives[:36]}-{size}-seed{seed}",
            settings,
            inputs,
            local={"max_passes": arm.train.max_passes, "label": f"{name} seed{seed}"},
            resources=_resources(arm),
        )

    def _test_set(self, name: str, pairs: Pairs) -> Job:
        """The part of a job that says which pairs it reads."""
        settings = pairs.changed("files", "convention", "checkpoints")
        if pairs.files:
            files, settings["content"] = self._by_content(pairs.files, ["evaluate", name])
            return Job("pairs", "pairs", 0, settings, files=files)
        if pairs.dataset == "grammar":
            source = self.plan.add(f"download {name}", "grammar", "grammar-pairs", {"pairs": 200})
        else:
            job = catalogue_job(str(pairs.dataset))
            source = self.plan.add(
                f"download {name}", "urls", job.name, job.settings, local=job.local
            )
        return Job("pairs", str(pairs.dataset), 0, settings, {"pairs": [source]})

    def _add_searches(self, arm: str, tests: dict[str, Job]) -> None:
        """Look for test items in an arm's text. Its own corpus may hold the held-out ones too."""
        corpus = self.study.file.corpus
        if corpus and corpus.held_out:
            settings, inputs = (
                {"max_bytes": corpus.held_out_bytes},
                {"held_out": [self._shards(None)]},
            )
            tests = tests | {"held_out": Job("held_out", "held_out", 0, settings, inputs)}
        for name, test in tests.items():
            role = f"search the corpus of {arm} for {name}"
            inputs = {**test.inputs, "shards": [self._shards(arm)]}
            self.plan.contamination.append(
                self.plan.add(
                    role, "contamination", "search", test.settings, inputs, files=test.files
                )
            )

    def _add_evaluations(self, run: Run, tests: dict[str, Job]) -> None:
        file, arm = self.study.file, self.study.arms[run.arm]
        model_name = self.plan.jobs[run.model].name
        for name, test in tests.items():
            run.evaluations[name] = self.plan.add(
                f"evaluate {run.label} on {name}",
                "pairs",
                f"{test.name}-{model_name}",
                test.settings | file.evaluate[name].changed("files"),
                {**test.inputs, "model": [run.model]},
                files=test.files,
                resources=_resources(arm),
            )
        if file.corpus and file.corpus.held_out:
            run.evaluations["held_out"] = self.plan.add(
                f"evaluate {run.label} on held_out",
                "held_out",
                f"held_out-{model_name}",
                {"max_bytes": file.corpus.held_out_bytes, "sequence_length": self._window},
                {"shards": [self._shards(None)], "model": [run.model]},
                resources=_resources(arm),
            )

    def _add_restoration(self, run: Run) -> None:
        """For the arms that learn `punctuation`, on examples like those that they learnt from."""
        file, arm = self.study.file, self.study.arms[run.arm]
        objectives = mean_shares(arm.stages, arm.transition) if arm.stages else {}
        tasks = {task.name for name in objectives for task in tasks_of(name, arm.objectives)}
        if "punctuation" not in tasks or not file.restoration.examples:
            return
        assert arm.corpus is not None and arm.train is not None
        if arm.corpus.held_out:
            settings = {
                "tasks": describe("punctuation", arm.objectives, arm.examples, arm.corpus.language),
                "examples": arm.examples.changed(),
                "language": arm.corpus.language,
                "sequence_length": arm.train.sequence_length,
                "max_bytes": arm.corpus.held_out_bytes,
                "restoration": file.restoration.model_dump(),
            }
            run.evaluations["restoration"] = self.plan.add(
                f"evaluate {run.label} on restoration",
                "restoration",
                f"restoration-{self.plan.jobs[run.model].name}",
                settings,
                {"shards": [self._shards(run.arm)], "model": [run.model]},
                resources=_resources(arm),
            )


def _resources(arm: Arm) -> dict[str, Any]:
    vocabulary = arm.tokenizer.train.vocab_size if arm.tokenizer.train else _USUAL_VOCABULARY
    parameters = estimate_parameters(arm.model, vocabulary)
    return arm.resources.model_dump() | {"parameters": parameters}
