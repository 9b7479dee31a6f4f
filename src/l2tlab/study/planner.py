"""The jobs that make each arm's data and model. Their settings decide what reruns."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from l2tlab.core.checksums import READS
from l2tlab.core.downloads import URLS, UrlSettings
from l2tlab.core.errors import require_extra
from l2tlab.core.job import Inputs, Job, fingerprint
from l2tlab.core.records import format_of
from l2tlab.core.store import Store
from l2tlab.core.values import abbreviate
from l2tlab.data import stages as data
from l2tlab.data.schema import Corpus, Sharding, corpora, shard_name
from l2tlab.models.presets import model_config
from l2tlab.objectives.behaviour import describe, describe_encoder
from l2tlab.objectives.language import load_language
from l2tlab.statistics.questions import SCRAMBLED
from l2tlab.study import upgrades
from l2tlab.study.cost import resources_of
from l2tlab.study.downloads import dataset_job, fineweb2, local_files, pretrained_job
from l2tlab.study.load import Study
from l2tlab.study.plan import Plan
from l2tlab.training.mix import corpus_parts, mean_shares
from l2tlab.training.repetition import EARLIER, SAME_TEXT
from l2tlab.training.stages import RUN, STREAM_ROLE, WEIGHTS, RunSettings, WeightSettings


class Planner:
    def __init__(self, study: Study, store: Store) -> None:
        self.study, self.store = study, store
        file = study.file
        self.plan = Plan(
            study=file.study,
            description=file.description,
            arms={name: arm.model_dump(mode="json") for name, arm in study.arms.items()},
            baselines=study.baselines,
            grids=study.grids,
            notes=list(study.notes),
            statistics=study.statistics,
            controls=study.controls,
        )
        # These are cached, since many arms and seeds ask for the same files and jobs.
        self._local_files = functools.cache(functools.partial(local_files, store))
        self._streams = functools.cache(self._add_streams)
        self.model = functools.cache(self._add_model)
        self.tokenizer = functools.cache(self._add_tokenizer)
        self.shards = functools.cache(self._add_shards)

    def _add_shards(self, arm: str | None) -> str:
        """Add the job that shards an arm's corpus or, given None, the study's own corpus."""
        corpus = self.study.arms[arm].corpus if arm else self.study.file.corpus
        assert corpus is not None
        whose = f"the corpus of {arm}" if corpus != self.study.file.corpus else "the corpus"
        content: data.Content | None = None
        if corpus.files:
            is_own = self.study.file.corpus is None or corpus.files != self.study.file.corpus.files
            key = ["arms", str(arm), "corpus"] if is_own else ["corpus"]
            with self.study.source.blaming([*key, "files"]):
                files, content = self._local_files(tuple(corpus.files))
            name, inputs, sources = "files", {}, list(files)
        else:
            download = self._download(corpus)
            self.plan.add(f"download {whose}", download)
            name, inputs, files = download.name, {"source": [download.id]}, {}
            sources = list(download.settings.files) if download.stage is URLS else []
        is_text = [format_of(Path(source)) == "text" for source in sources]
        has_columns = not all(is_text) if is_text else not (corpus.grammar or corpus.pseudo)
        has_effect = {"text_split": any(is_text), "text_column": has_columns}
        sharding = {key: getattr(corpus, key) for key in Sharding.model_fields}
        settings = data.ShardSettings(**sharding, content=content)
        kept = settings.with_defaults(*(key for key, has in has_effect.items() if not has))
        job = data.SHARDS.job(name, kept, inputs, files=files)
        return self.plan.add(f"shard {whose}", job, upgrades.renamed_from(settings, self.store))

    def _sources(self, arm: str) -> set[str]:
        """What an arm's corpus is made from, however it is limited and sharded."""
        shards = self.plan.jobs[self.shards(arm)]
        if shards.files:
            return set(shards.files.values())
        (download,) = (self.plan.jobs[id] for id in shards.input_ids)
        if download.stage is URLS:
            return set(download.settings.files.values())
        return {fingerprint([download.kind, download.stored_settings | {"max_bytes": None}])}

    def _share_text(self, arm: str, other: str) -> bool:
        """Whether one arm's corpus holds all of the other's."""
        ours, theirs = self._sources(arm), self._sources(other)
        return ours <= theirs or theirs <= ours

    def _download(self, corpus: Corpus) -> Job:
        if corpus.name:
            return corpora()[corpus.name].download(corpus.name)
        if grammar := corpus.grammar:
            return data.GRAMMAR.job("grammar", data.GrammarSettings(documents=grammar.documents))
        if pseudo := corpus.pseudo:
            return data.PSEUDO.job("pseudo", data.PseudoSettings(pseudo=pseudo.part("corpus")))
        if corpus.urls:
            urls, checksums = {}, {}
            for item in corpus.urls:
                path = PurePosixPath(unquote(urlsplit(item.url).path))
                format_of(Path(path.name))  # refuses an unknown format before any download
                name = item.sha256[:12] + re.sub(r"[^a-z0-9.]", "", "".join(path.suffixes).lower())
                urls[name], checksums[name] = item.url, item.sha256
            return URLS.job("urls", UrlSettings(files=checksums), local={"urls": urls})
        with self.study.source.blaming(["corpus", "fineweb2"]):
            dataset = corpus.dataset or fineweb2(str(corpus.fineweb2))
        return dataset_job(
            self.store, dataset, max_bytes=corpus.max_bytes, text_column=corpus.text_column
        )

    def _add_tokenizer(self, name: str) -> str:
        arm, role = self.study.arms[name], f"tokenizer of {name}"
        if arm.start_from:
            return self.tokenizer(arm.start_from)
        if language := arm.own_language:
            job = data.TOKENIZER.job("pseudo", data.TokenizerSettings(pseudo=language.part()))
        elif training := arm.tokenizer.train:
            inputs = {"shards": [self.shards(training.corpus_of or name)]}
            settings = data.TokenizerSettings(**training.changed("corpus_of"))
            job = data.TOKENIZER.job(f"bpe{training.vocab_size}", settings, inputs)
        else:
            wanted = str(arm.tokenizer.pretrained), arm.tokenizer.revision
            source = pretrained_job(self.store, *wanted, weights=False)
            inputs = {"source": [self.plan.add(f"download the {role}", source)]}
            job = data.TOKENIZER.job(source.name, data.TokenizerSettings(), inputs)
        return self.plan.add(role, job)

    def note_foreign_tokenizer(self, name: str) -> None:
        arm, first = self.study.arms[name], self.study.lineage(name)[-1]
        training, corpus = arm.tokenizer.train, self.study.arms[first].corpus
        if not training or training.corpus_of or not corpus or not arm.corpus:
            return
        if not self._share_text(first, name) and not (corpus.pseudo and arm.corpus.pseudo):
            self.plan.notes.append(
                f"{name} reads its corpus with the tokenizer of {first}, which was made for other "
                "text and may cut this one into far more tokens. That is unfair beside an arm with "
                f"a fitting tokenizer. In {first}, set `tokenizer.train.corpus_of: {name}`, or "
                f"`corpus_of: {first}` if this is what you mean."
            )

    def _add_streams(self, name: str, data_seed: int) -> dict[str, list[str]]:
        arm = self.study.arms[name]
        assert arm.corpus is not None and arm.train is not None
        shards = self.plan.jobs[self.shards(name)]
        inputs = {"shards": [shards.id], "tokenizer": [self.tokenizer(name)]}
        local = {"objectives": arm.objectives, "language": arm.corpus.language}
        shares = {"raw": 1.0} if arm.encoder_objective else mean_shares(arm.phases, arm.transition)
        streams: dict[str, list[str]] = {}
        for objective, part in corpus_parts(shares, arm.scenario, arm.mix_unit).items():
            own: dict[str, Any] = {"objective": objective, "part": part}
            own |= {"sequence_length": arm.train.sequence_length, "packing": arm.train.packing}
            own["scrambled"] = self.study.controls.get(name) == SCRAMBLED
            if arm.scenario == "shared":
                source_tokens = arm.train.tokens * arm.train.shared_source
                own["source_tokens"] = round(source_tokens / arm.corpus.shards)
            if objective != "raw" or arm.train.packing == "whole":
                own |= {
                    "tasks": describe(objective, arm.objectives, arm.examples, arm.corpus.language),
                    "examples": arm.examples,
                    "language": load_language(arm.corpus.language).code,
                    "seed": data_seed,
                    "sentences": upgrades.sentence_rules(arm.corpus, shards, self.store),
                }
            whose = name + f" seed{data_seed}" * (arm.data_seed == "run")
            ids = streams[STREAM_ROLE + objective] = []
            for n in range(arm.corpus.shards):
                settings = data.StreamSettings(shard=n, **own)
                of_shard = local | {READS: {"shards": shard_name(n)}}
                job = data.STREAM.job(f"{objective}-shard{n}", settings, inputs, local=of_shard)
                ids.append(self.plan.add(f"generate {objective} for {whose}, shard {n}", job))
        return streams

    def _add_model(self, name: str, seed: int | None) -> str:
        arm = self.study.arms[name]
        start = None
        if arm.start_from:
            start = self.model(arm.start_from, seed)
        elif arm.model.pretrained:
            download = pretrained_job(self.store, arm.model.pretrained, arm.model.revision)
            start = self.plan.add(f"download the model of {name}", download)
        if seed is None or not (arm.weights or arm.phases):
            return str(start)  # the arm takes an existing model as it is
        inputs = {"start": [start]} if start else {}
        return (self._add_weights if arm.weights else self._add_run)(name, seed, inputs)

    def _add_run(self, name: str, seed: int, start: Inputs) -> str:
        arm = self.study.arms[name]
        assert arm.corpus is not None and arm.train is not None
        streams = self._streams(name, seed if arm.data_seed == "run" else int(arm.data_seed))
        phases = [
            phase.model_copy(update={"mix": {k: share for k, share in phase.mix.items() if share}})
            for phase in arm.phases
        ]
        objective, language = arm.encoder_objective, arm.corpus.language
        settings = RunSettings(
            seed=seed,
            train=arm.train.with_defaults("max_passes", "shared_source"),
            model=None if start else model_config(arm.model),
            mix={"raw": 1.0} if objective else None if arm.curriculum else phases[0].mix,
            curriculum=phases if arm.curriculum else None,
            transition=arm.transition,
            mix_unit=arm.mix_unit if len(streams) > 1 else "tokens",
            encoder=describe_encoder(objective, arm.objectives, language) if objective else None,
        )
        # The name is made only of what is fingerprinted, so that equal runs share a folder.
        objectives = objective or "+".join(r.removeprefix(STREAM_ROLE) for r in sorted(streams))
        size = "continued"
        if settings.model:
            size = f"{settings.model['model_type']}-{abbreviate(arm.train.tokens)}"
        label = f"{name} seed{seed}"
        inputs = {"tokenizer": [self.tokenizer(name)], **streams, **start}
        local = {"max_passes": arm.train.max_passes, "label": label, "language": language}
        local[EARLIER] = list(self._earlier_runs(name, seed))
        settings, former = upgrades.corrected_run(settings, language, streams, self.store)
        readable = f"{objectives[:36]}-{size}-seed{seed}"
        job = RUN.job(readable, settings, inputs, local=local, resources=resources_of(arm))
        return self.plan.add(f"pretrain {label}", job, former)

    def _earlier_runs(self, name: str, seed: int) -> Iterator[dict[str, Any]]:
        for earlier in self.study.lineage(name)[1:]:
            if self.study.arms[earlier].phases:
                local = {SAME_TEXT: self._share_text(earlier, name)}
                run = self.plan.jobs[self.model(earlier, seed)]
                yield run.record() | {"local": local, "resources": {}}

    def _add_weights(self, name: str, seed: int, start: Inputs) -> str:
        arm = self.study.arms[name]
        model = None if start else model_config(arm.model)
        settings = WeightSettings(weights=str(arm.weights), seed=seed, model=model)
        inputs = start or {"tokenizer": [self.tokenizer(name)]}
        if arm.weights == "cbow":
            with self.study.source.blaming(["arms", name, "weights"]):
                require_extra("cbow", "gensim")
            inputs["shards"] = [self.shards(name)]
        resources = resources_of(arm) | {"device": "cpu", "gpus": 0, "threads": 1}
        job = WEIGHTS.job(f"{arm.weights}-seed{seed}", settings, inputs, resources=resources)
        return self.plan.add(f"make the weights of {name} seed{seed}", job)
