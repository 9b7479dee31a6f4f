"""The jobs that make each arm's text: its shards, transforms, tokenizer and streams."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from l2tlab.core.downloads import DownloadJob, UrlSettings, UrlsJob
from l2tlab.core.job import PlannedFunction
from l2tlab.core.plugins.entry import Plugin
from l2tlab.core.plugins.planning import plan_function
from l2tlab.core.records import format_of
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.core.yaml_source import Key
from l2tlab.data import stages as data
from l2tlab.data.formal import FormalJob
from l2tlab.data.grammar import GrammarJob, GrammarSettings
from l2tlab.data.pseudo import PseudoJob, PseudoSettings
from l2tlab.data.schema import ORDERS, TOKENIZERS, Corpus, Sharding, named_corpora
from l2tlab.data.stages import CountJob, ShardPartSettings, ShardsJob, TokenizerJob
from l2tlab.data.transforms import TRANSFORMS
from l2tlab.objectives.behaviour import ObjectiveSetup, PlannedObjective, plan_objective
from l2tlab.objectives.encoder import MNTP
from l2tlab.objectives.language import load_language
from l2tlab.statistics.questions import SCRAMBLED
from l2tlab.study.downloads import dataset_job, fineweb2, local_files, tokenizer_job
from l2tlab.study.load import Study
from l2tlab.study.plan import Plan
from l2tlab.study.plugin_planner import PluginPlanner
from l2tlab.training.mix import as_raw, corpus_of, corpus_parts, mean_shares, objective_of
from l2tlab.training.tuning import TestTextJob, ValidationSettings, ValidationTextJob

LARGE_CORPUS = 200_000_000  # bytes; a smaller one is sharded before more jobs would have started


class TextPlanner:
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
            ladder=study.ladder,
            recipes={name: recipe for name, recipe in study.recipes.items() if recipe},
            is_auto=file.is_auto,
        )
        self.plugins = PluginPlanner(study, store)
        # These are cached, since many arms and seeds ask for the same files and jobs.
        self._local_files = functools.cache(functools.partial(local_files, store))
        self._streams = functools.cache(self._add_streams)
        self._transformed = functools.cache(self._add_transforms)
        self._transforms: dict[str, PlannedFunction] = {}
        self._objectives: dict[str, PlannedObjective] = {}
        self.tokenizer = functools.cache(self._add_tokenizer)
        self._shards = functools.cache(self._add_shards)
        for name, options in file.transforms.items():  # even those that no arm uses yet
            with study.source.blaming(["transforms", name]):
                TRANSFORMS.check_known(name, options)

    def _corpus(self, arm: str | None, name: str) -> tuple[Corpus, Corpus | None]:
        """An arm's corpus without its transforms, and the study's own of that name."""
        file = self.study.file
        corpus = (self.study.arms[arm] if arm else file).corpus_named(name)
        shared = file.corpora.get(name) if name else file.corpus
        return corpus.with_defaults("transforms"), shared and shared.with_defaults("transforms")

    def _whose(self, arm: str | None, name: str) -> str:
        corpus, shared = self._corpus(arm, name)
        is_shared = shared and corpus.changed() == shared.changed()
        whose = f"the corpus {name}".strip()
        return whose if is_shared else f"{whose} of {arm}"

    def shards(self, arm: str | None, corpus_name: str = "") -> str:
        """Add the job that shards a corpus of an arm or, given None, of the study itself."""
        return self._shards(arm, corpus_name)  # the cache would take a default for another call

    def held_out(self, arm: str | None, corpus_name: str = "") -> str:
        """Add the job that holds the held-out documents for reported scores, and not for tuning."""
        shards = self.shards(arm, corpus_name)
        if not self.study.is_tuned:
            return shards
        validation = []
        if corpus_name and corpus_name not in self.study.corpora_read:
            # Here the test text gives way, so that adding such a corpus repeats no sweep.
            tuned = (name for name, one in self.study.arms.items() if one.tune and one.phases)
            validation = sorted(set(map(self.validation_text, tuned)))
        job = TestTextJob(name="test", settings=Settings(), shards=shards, validation=validation)
        return self.plan.add(f"take the test text from {self._whose(arm, corpus_name)}", job)

    def validation_text(self, name: str) -> str:
        arm, file = self.study.arms[name], self.study.file
        corpus = arm.corpora_read[0]
        reported = [one for one in file.corpora if one in self.study.corpora_read]
        reported += [""] if file.corpus else []
        tests = {self.held_out(name, corpus), *(self.held_out(None, one) for one in reported)}
        language = arm.corpus_named(corpus).language
        if not file.corpus or file.corpus.language != language:  # these arms may share one's test
            for other, one in self.study.arms.items():
                if one.phases and one.corpus_named("").language == language:
                    tests.add(self.held_out(other))
        settings = ValidationSettings(max_bytes=arm.corpus_named(corpus).held_out_bytes)
        shards, ids = self.shards(name, corpus), sorted(tests)
        job = ValidationTextJob(name="validation", settings=settings, shards=shards, tests=ids)
        return self.plan.add(f"take the validation text from {self._whose(name, corpus)}", job)

    def _add_shards(self, arm: str | None, corpus_name: str) -> str:
        (corpus, shared), whose = self._corpus(arm, corpus_name), self._whose(arm, corpus_name)
        key = ["corpora", corpus_name] if corpus_name else ["corpus"]
        content: data.Content | None = None
        if corpus.files:
            is_own = shared is None or corpus.files != shared.files
            whose_key = ["arms", str(arm), *key] if is_own else key
            with self.study.source.blaming([*whose_key, "files"]):
                files, content = self._local_files(tuple(corpus.files))
            name, source, sources = "files", "", list(files)
        else:
            download = self._download(corpus, key)
            source = self.plan.add(f"download {whose}", download)
            name, files, sources = download.name, {}, download.file_names
        formats = [format_of(Path(file)) for file in sources]
        is_text = [format in ("text", "chat") for format in formats]
        has_columns = not all(is_text) if is_text else not corpus.is_generated
        has_effect = {"text_split": any(is_text), "text_column": has_columns}
        sharding = {key: getattr(corpus, key) for key in Sharding.model_fields}
        settings = data.ShardSettings(**sharding, content=content)
        if corpus.speakers and "chat" not in formats:
            raise self.study.source.error([*key, "speakers"], "only CHAT files have speakers")
        if corpus.pseudo or corpus.formal:  # their letters are symbols, and no spelling
            settings = settings.with_defaults("spelling")
        kept = settings.with_defaults(*(key for key, has in has_effect.items() if not has))
        job = ShardsJob(name=name, settings=kept, source=source, files=files, corpus=whose)
        return self.plan.add(f"shard {whose}", in_parallel(job, self.plan))

    def _sources(self, arm: str) -> set[str]:
        """What an arm's corpus is made from, however it is limited and sharded."""
        shards = ShardsJob.at(self.plan.jobs, self.shards(arm))
        return set(shards.files.values()) or DownloadJob.at(self.plan.jobs, shards.source).contents

    def _share_text(self, arm: str, other: str) -> bool:
        """Whether one arm's corpus holds all of the other's."""
        ours, theirs = self._sources(arm), self._sources(other)
        return ours <= theirs or theirs <= ours

    def _download(self, corpus: Corpus, key: Key) -> DownloadJob:
        if corpus.name:
            return named_corpora()[corpus.name].download(corpus.name)
        if grammar := corpus.grammar:
            return GrammarJob(settings=GrammarSettings(documents=grammar.documents))
        if pseudo := corpus.pseudo:
            return PseudoJob(settings=PseudoSettings(pseudo=pseudo.part("corpus")))
        if formal := corpus.formal:
            return FormalJob(name=formal.language, settings=formal)
        if corpus.urls:
            urls, checksums = {}, {}
            for item in corpus.urls:
                path = PurePosixPath(unquote(urlsplit(item.url).path))
                format_of(Path(path.name))  # refuses an unknown format before any download
                name = item.sha256[:12] + re.sub(r"[^a-z0-9.]", "", "".join(path.suffixes).lower())
                urls[name], checksums[name] = item.url, item.sha256
            return UrlsJob(settings=UrlSettings(files=checksums), urls=urls)
        with self.study.source.blaming([*key, "fineweb2"]):
            dataset = corpus.dataset or fineweb2(str(corpus.fineweb2))
        reading = {"max_bytes": corpus.max_bytes, "text_column": corpus.text_column}
        spread = bool(corpus.max_bytes) and not corpus.first_rows
        return dataset_job(self.store, dataset, **reading, spread=spread)

    def _add_tokenizer(self, name: str) -> str:
        arm, role = self.study.arms[name], f"tokenizer of {name}"
        if arm.start_from:
            return self.tokenizer(arm.start_from)
        if language := arm.own_language:
            settings = data.TokenizerSettings(pseudo=language.part())
            job = TokenizerJob(name="pseudo", settings=settings)
        elif training := arm.tokenizer.train:
            whose, corpora = training.corpus_of or name, ["", *sorted(set(training.corpora))]
            shards = [self.shards(whose, corpus) for corpus in corpora]
            keys = training.changed("corpus_of", "corpora")
            settings = data.TokenizerSettings(**keys, spelling=arm.spelling)
            job = TokenizerJob(name=f"bpe{training.vocab_size}", settings=settings, shards=shards)
        elif not arm.tokenizer.pretrained:
            planned = self.plugins.plan(
                TOKENIZERS, name, arm.tokenizer, language=arm.corpus_named("").language
            )
            function = planned.description.function
            job = TokenizerJob(
                name=function,
                settings=data.TokenizerSettings(
                    spelling=arm.spelling, function=planned.description
                ),
                shards=[self.shards(name)],
                functions={function: planned},
            )
        else:
            source = tokenizer_job(self.store, arm.tokenizer.pretrained, arm.tokenizer.revision)
            self.plan.add(f"download the {role}", source)
            settings = data.TokenizerSettings(spelling=arm.spelling)
            job = TokenizerJob(name=source.name, settings=settings, source=source.id)
        return self.plan.add(role, job)

    def matched_arm(self, name: str, via: Sequence[str] = ()) -> str:
        """The arm whose tokenizer counts this one's budget, so that both read as much text.

        An arm follows its baseline, and one with no baseline follows the study's first.
        """
        arms, arm = self.study.arms, self.study.arms[name]
        base = self._followed(name)
        assert arm.train is not None
        if base in (name, *via) or arm.train.match == "tokens":
            return ""
        own, other = arm.tokenizer, arms[base].tokenizer
        anchor = self.matched_arm(base, [*via, name])
        if own == other and not anchor:
            return ""
        if not (
            own == other or arm.train.match or own.is_matched_on_text or other.is_matched_on_text
        ):
            note = (
                f"{name} counts its budget in other tokens than {base}, and so reads another "
                "amount of text for it. Say which to match with `train.match: text` or `tokens`."
            )
            is_compared = name in self.study.baselines or self.study.file.statistics.contrasts
            if is_compared and note not in self.plan.notes and name not in self.study.controls:
                self.plan.notes.append(note)
            return ""
        if arm.scenario == "shared":
            problem = "with `scenario: shared`, tokenizers are matched by a budget in `words`"
            raise self.study.source.error(["arms", name], problem)
        first = anchor or base
        return "" if arms[first].tokenizer == own else first

    def _followed(self, name: str) -> str:
        """An arm's trained baseline, or else the first trained arm that has no such baseline."""
        arms, baselines = self.study.arms, self.study.baselines
        if (base := baselines.get(name)) and arms[base].phases:
            return base
        for arm in (self.study.beside(name, one) for one in self.study.ladder or arms):
            base = baselines.get(arm)
            if arm in arms and arms[arm].phases and not (base and arms[base].phases):
                return arm
        return name

    def note_foreign_tokenizer(self, name: str) -> None:
        arm, first = self.study.arms[name], self.study.lineage(name)[-1]
        training, corpus = arm.tokenizer.train, self.study.arms[first].corpus
        for other in filter(None, arm.corpora_read):
            if training and other not in training.corpora and not arm.corpora[other].formal:
                note = (
                    f"The tokenizer has not learnt the corpus {other}, and may cut it into far "
                    "more tokens. To have it learnt, list it in `tokenizer.train.corpora`."
                )
                if note not in self.plan.notes:
                    self.plan.notes.append(note)
        if not training or training.corpus_of or not corpus or not arm.corpus:
            return
        if not self._share_text(first, name) and not (corpus.pseudo and arm.corpus.pseudo):
            self.plan.notes.append(
                f"{name} reads its corpus with the tokenizer of {first}, which was made for other "
                "text and may cut this one into far more tokens. That is unfair beside an arm with "
                f"a fitting tokenizer. In {first}, set `tokenizer.train.corpus_of: {name}`, or "
                f"`corpus_of: {first}` if this is what you mean."
            )

    def _add_transforms(self, name: str, corpus_name: str, data_seed: int) -> list[str]:
        """The job that holds each shard of a corpus, as an arm's objectives read it."""
        arm, shards = self.study.arms[name], self.shards(name, corpus_name)
        corpus = arm.corpus_named(corpus_name)
        if not corpus.transforms:
            return [shards] * corpus.shards
        whose, ids = f"{self._whose(name, corpus_name)} as {name} reads it", []
        text = f"{whose} with seed{data_seed}" if arm.data_seed == "run" else whose
        for n in range(corpus.shards):
            job = self._transforming(name, corpus, shards, text, shard=n, seed=data_seed)
            ids.append(self.plan.add(f"make {text}, shard {n}", job))
        reported = self.plan.sections["transformed"]
        if all(about["jobs"] != ids for about in reported.values()):
            reported.setdefault(whose, {"names": corpus.transforms, "jobs": ids})
        return ids

    def transformed_held_out(self, name: str, corpus_name: str, shards: str, size: int) -> str:
        """So many bytes of held-out text after an arm's transforms, alike for all its seeds."""
        arm = self.study.arms[name]
        corpus = arm.corpora.get(corpus_name, arm.corpus)
        if not (corpus and corpus.transforms):
            return shards
        text = f"{size:,} held-out bytes of {self._whose(name, corpus_name)} as {name} reads them"
        job = self._transforming(name, corpus, shards, text, shard=0, seed=0, held_out_bytes=size)
        return self.plan.add(f"make {text}", job)

    def _transforming(
        self, name: str, corpus: Corpus, shards: str, text: str, **keys: int
    ) -> data.TransformJob:
        """A job that applies an arm's transforms. `text` is its result, in words."""
        planned = {one: self._transform(name, one, corpus.language) for one in corpus.transforms}
        settings = data.TransformSettings(
            transforms=[planned[one].description for one in corpus.transforms],
            language=load_language(corpus.language).code,
            utterances=corpus.line_ends,
            **keys,
        )
        functions = "+".join(one.function for one in settings.transforms)
        part = "held-out" if settings.held_out_bytes else f"shard{settings.shard}"
        return data.TransformJob(
            name=f"{functions[:50]}-{part}",
            settings=settings,
            shards=shards,
            functions=planned,
            names=corpus.transforms,
            language=corpus.language,
            corpus=text,
        )

    def _transform(self, arm: str, name: str, language: str) -> PlannedFunction:
        options = self.study.arms[arm].transforms.get(name, {})
        if (asked := repr([name, options, language])) not in self._transforms:
            is_shared = name in self.study.file.transforms
            with self.study.source.blaming(["transforms", name] if is_shared else ["arms", arm]):
                trial = {"language": language}
                self._transforms[asked] = plan_function(TRANSFORMS, name, options, trial)
        return self._transforms[asked]

    def training_text(self, name: str) -> list[str]:
        """The jobs that hold an arm's text, without brackets, which are no words to count."""
        arm = self.study.arms[name]
        seed = min(self.study.seeds_of(name)) if arm.data_seed == "run" else int(arm.data_seed)
        corpora = [one for one in arm.corpora_read if not arm.corpus_named(one).formal] or [""]
        ids = (id for corpus in corpora for id in self._transformed(name, corpus, seed))
        return list(dict.fromkeys(ids))

    def _add_count(self, name: str) -> str:
        """Count the main corpus without its transforms, so that arms keep equal tokens."""
        language = self.study.arms[name].corpus_named("").language
        settings = data.CountSettings(language=load_language(language).code)
        shards, tokenizer = self.shards(name), self.tokenizer(name)
        job = CountJob(settings=settings, shards=shards, tokenizer=tokenizer, language=language)
        return self.plan.add(f"count the tokens of the corpus of {name}", job)

    def _add_streams(self, name: str, data_seed: int) -> dict[str, list[str]]:
        arm = self.study.arms[name]
        shares = mean_shares(arm.phases, arm.transition)
        if arm.encoder_objective:
            shares = {as_raw(key): share for key, share in shares.items()}
        parts = corpus_parts(shares, arm.scenario, arm.mix_unit).items()
        return {k: self._add_stream(name, k, part, data_seed) for k, part in parts}

    def _add_stream(self, name: str, key: str, part: list[float], data_seed: int) -> list[str]:
        arm, objective, corpus_name = self.study.arms[name], objective_of(key), corpus_of(key)
        objective = "raw" if objective == MNTP else objective  # it is masked as it is loaded
        corpus, train = arm.corpus_named(corpus_name), arm.train
        assert train is not None
        source_tokens = None
        functions: dict[str, PlannedFunction] = {}
        if arm.scenario == "shared" and train.tokens and not corpus_name:
            source_tokens = round(train.budget[0] * train.shared_source / corpus.shards)
        settings = data.StreamSettings(
            objective=objective,
            shard=0,
            part=part,
            sequence_length=train.sequence_length,
            packing=train.packing,
            scrambled=self.study.controls.get(name) == SCRAMBLED,
            source_tokens=source_tokens,
        )
        if objective != "raw" or train.packing == "whole":
            setup = ObjectiveSetup(objective, arm.objectives, arm.examples, corpus.language)
            if repr(setup) not in self._objectives:
                self._objectives[repr(setup)] = plan_objective(setup)
            tasks, functions = self._objectives[repr(setup)]
            examples, keeps_short = arm.examples, objective == "raw" and not train.drop_short_text
            if keeps_short:  # raw text shows no instruction, so the key must not rename it
                examples = examples.model_copy(update={"instructions": False})
            chunking = {
                "tasks": tasks,
                "examples": examples,
                "language": load_language(corpus.language).code,
                "seed": data_seed,
                "utterances": corpus.line_ends,
                "keeps_short": keeps_short,
            }
            settings = settings.model_copy(update=chunking)
        whose, ids = f"{name} seed{data_seed}" if arm.data_seed == "run" else name, []
        for n, source in enumerate(self._transformed(name, corpus_name, data_seed)):
            job = data.StreamJob(
                name=f"{objective}-shard{n}",
                settings=settings.model_copy(update={"shard": n}),
                shards=source,
                tokenizer=self.tokenizer(name),
                order=self._add_order(name, corpus_name, source, n),
                functions=functions,
                objectives=arm.objectives,
                language=corpus.language,
            )
            ids.append(self.plan.add(f"generate {key} for {whose}, shard {n}", job))
        return ids

    def _add_order(self, name: str, corpus_name: str, text: str, shard: int) -> str:
        """Add the job that gives one shard's documents their keys, unless they are shuffled."""
        arm = self.study.arms[name]
        assert arm.train is not None
        if isinstance(order := arm.train.order, Plugin):
            language = arm.corpus_named(corpus_name).language
            planned = self.plugins.plan(ORDERS, name, order, language=language)
            function = planned.description.function
            settings = data.OrderSettings(shard=shard, function=planned.description)
            job = data.OrderJob(
                name=function, settings=settings, shards=text, functions={function: planned}
            )
        elif order == "corpus":
            job = self._own_order(name, corpus_name, text, shard)
        else:
            return ""
        corpus = data.TextJob.at(self.plan.jobs, text).corpus
        return self.plan.add(f"order {corpus} for {name}, shard {shard}", job)

    def _own_order(self, name: str, corpus_name: str, text: str, shard: int) -> data.OrderJob:
        """Shards do not depend on the order of their files, so this takes it from the study."""
        corpus = self.study.arms[name].corpus_named(corpus_name)
        shards = ShardsJob.at(self.plan.jobs, self.shards(name, corpus_name))
        files = self._local_files(tuple(corpus.files))[0] if corpus.files else {}
        turns = list(files.values()) or self._download(corpus, ["corpus"]).file_names
        reading = Sharding(**shards.settings.changed("content"))
        settings = data.OrderSettings(shard=shard, corpus=reading, file_order=turns)
        return data.OrderJob(settings=settings, shards=text, source=shards.source, files=files)


def in_parallel(shards: ShardsJob, plan: Plan) -> ShardsJob:
    """Add the jobs that do a large corpus's sharding, and give its job with their results."""
    corpus, whose, parts = shards.settings, shards.corpus, _partitions(shards, plan)
    if not parts:
        return shards
    partitions = []
    for n in range(parts):
        files = {str(path): shards.files[str(path)] for path in shards.paths[n::parts]}
        content = [[sha256, format_of(Path(path))] for path, sha256 in files.items()] or None
        settings = ShardPartSettings(**dict(corpus) | {"content": content}, part=n, parts=parts)
        job = data.PartitionJob(
            name=f"partition{n}", settings=settings, source=shards.source, files=files
        )
        partitions.append(plan.add(f"partition {whose}, part {n}", job))

    cut = data.CutJob(settings=Sharding(**corpus.changed("content")), partitions=partitions)
    plan.add(f"find what to keep of {whose}", cut)
    sorted_shards = []
    for n in range(corpus.shards):
        settings = ShardPartSettings(
            deduplicate=corpus.deduplicate, spelling=corpus.spelling, part=n, parts=corpus.shards
        )
        sort = data.SortJob(name=f"sort{n}", settings=settings, partitions=partitions, cut=cut.id)
        sorted_shards.append(plan.add(f"sort {whose}, shard {n}", sort))
    return replace(shards, shared_work=sorted_shards)


def _partitions(shards: ShardsJob, plan: Plan) -> int:
    """Decide from the study alone, so that a restart after the download plans the same jobs."""
    count = shards.settings.shards
    if shards.source:
        files, size = DownloadJob.at(plan.jobs, shards.source).divisible()
    else:
        files, size = len(shards.files), sum(path.stat().st_size for path in shards.paths)
    return int(min(files, count)) if count > 1 and (size or LARGE_CORPUS) >= LARGE_CORPUS else 0
