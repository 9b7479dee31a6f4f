"""The jobs of a study's `evaluate` key."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.job import Inputs, Job, fingerprint
from l2tlab.core.records import find_files
from l2tlab.core.values import Settings
from l2tlab.data.grammar.english import GRAMMAR_PARADIGMS
from l2tlab.data.schema import Dataset
from l2tlab.data.stages import GRAMMAR, GrammarSettings
from l2tlab.data.words import plain_words
from l2tlab.evaluations.minimal_pairs import schema
from l2tlab.evaluations.minimal_pairs.pair_files import ORDER, Repairs
from l2tlab.evaluations.minimal_pairs.pairs import (
    BLIMP_FIELDS,
    FILES,
    accuracies,
    names_of_files,
    note_unspaced_text,
    paradigm_from_name,
    read_pairs,
)
from l2tlab.evaluations.minimal_pairs.schema import (
    CONTEXTS,
    FLIPS,
    FLOORS,
    PREFER,
    RARE,
    SCORE,
    UNSEEN,
    Pairs,
    PairSet,
)
from l2tlab.models.abilities import Ability
from l2tlab.objectives.language import load_language
from l2tlab.project import VERSION
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import BARE, CONTEXT, OVERALL, PREFERENCE, view, viewed
from l2tlab.study.cost import resources_of
from l2tlab.study.downloads import dataset_job, local_files
from l2tlab.study.evaluation import Evaluation
from l2tlab.study.plan import Plan, PlannedScore, Run
from l2tlab.study.planner import Planner

_FLOOR_BYTES = 100_000_000  # the counts of this much training text fit in the memory of any job
_DEFINING_KEYS = ("dataset", "files", "multiblimp", "limit", "convention", "pll")
_HARNESS, _CHANCE = "harness", 0.5


class _SetToRead(NamedTuple):
    """What every job that reads one set of pairs has in common."""

    name: str
    settings: PairSet
    inputs: Inputs
    files: dict[str, str]


class MinimalPairs(Evaluation):
    keys, entry = schema.Keys, Pairs
    draws_curves = True
    accepts = (Ability.WRITES, Ability.FILLS_MASKS)
    metrics = (Metric("accuracy", chance=_CHANCE), Metric(PREFERENCE, chance=_CHANCE))
    report = f"{__package__}.report:PairsReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._pairs: dict[str, Pairs] = self.entries(self.file)
        self._sets: dict[str, _SetToRead] = {}
        self._sizes: dict[str, list[int]] = {}
        self._about = self.plan.sections["evaluations"]
        for name, pairs in self._pairs.items():
            with self.study.source.blaming(["evaluate", name]):
                arms = self.arms_that_take(name, pairs.arms)
                abilities = {self.study.arms[arm].ability(self.study.arms) for arm in arms}
                if "pll" in pairs.changed() and abilities == {Ability.WRITES}:
                    raise UserError("`pll` has no effect, since no arm here is a masked model")
            self._about[name] = pairs.model_dump(mode="json") | {"arms": arms}
            prepare = self._local_set if pairs.files else self._download
            self._sets[name] = prepare(name, pairs)
        for arm in self.file.published.keys() - self.study.arms.keys():
            raise self.study.source.error(["published", arm], unknown("arm", arm, self.study.arms))
        self.plan.sections["published"] = self.file.published

    def _local_set(self, name: str, pairs: Pairs) -> _SetToRead:
        with self.study.source.blaming(["evaluate", name, "files"]):
            files, content = local_files(self.store, pairs.files or [])
            columns = _reading_settings(pairs).changed()

            def read() -> Repairs:
                repairs: Repairs = {}
                found = read_pairs(map(Path, files), None, columns, repairs)
                note_unspaced_text(found, pairs.pll, repairs)
                return repairs

            # A file that would be refused today is refused even if it has been scored.
            question = ["repairs of pairs", files, columns, pairs.pll, VERSION]
            repairs = self.store.remembered(question, read)

        def size() -> list[int]:
            found = read_pairs(map(Path, files), pairs.limit, columns)
            return [len(found), sum(len(plain_words(f"{one.good} {one.bad}")) for one in found)]

        self._sizes[name] = self.store.remembered(["size of pairs", files, columns, repairs], size)
        self._about[name]["content"] = fingerprint(content)
        self.plan.notes += [f"In {name}, {repair}." for repair in repairs.values()]
        names = {path: paradigm_from_name(path) for path in map(Path, files)}
        names = names_of_files(list(names)) if FILES in repairs else names
        paradigms = sorted([files[str(path)], name] for path, name in names.items() if name)
        kinds = sorted(repairs.keys() - {ORDER})
        settings = PairSet(**columns, content=content, paradigms=paradigms, repairs=kinds)
        return _SetToRead("pairs", settings, {}, files)

    def _download(self, name: str, pairs: Pairs) -> _SetToRead:
        settings = _reading_settings(pairs)
        if code := pairs.multiblimp:
            with self.study.source.blaming(["evaluate", name, "multiblimp"]):
                code = code if len(code) == 3 else load_language(code).iso3
            settings = settings.model_copy(update={"multiblimp": code})
            dataset = Dataset(name="jumelet/multiblimp", config=code)
            job: Job = dataset_job(self.store, dataset, whole_rows=True)
        elif pairs.dataset == "grammar":
            job = GRAMMAR.job("grammar-pairs", GrammarSettings(pairs=200))
        else:
            job = schema.sets_of_pairs()[str(pairs.dataset)].download(str(pairs.dataset))
        inputs = {"pairs": [self.plan.add(f"download {name}", job)]}
        return _SetToRead(pairs.dataset or "multiblimp", settings, inputs, {})

    def add_to_run(self, run: Run) -> None:
        """Score in the study's convention and, at the last checkpoint, in the other one too."""
        for name, pairs in self._pairs.items():
            if run.arm in self._about[name]["arms"]:
                way, other = (BARE, _HARNESS) if pairs.convention == CONTEXT else (CONTEXT, CONTEXT)
                self._add_scoring(run, name, pairs.convention, pairs.checkpoints)
                self._add_scoring(run, view(name, way), other, "final")

    def _add_scoring(self, run: Run, key: str, convention: str, checkpoints: str) -> None:
        if not run.is_among(checkpoints):
            return
        name, settings, inputs, files = self._sets[viewed(key)]
        pll = self._pairs[viewed(key)].pll
        way = {"convention": convention, "pll": pll, "checkpoints": checkpoints}
        scoring = schema.ScoringSettings(**dict(settings), **way)
        contexts = self._contexts if convention == CONTEXT else {}
        is_encoder = self.study.arms[run.arm].ability(self.study.arms) is Ability.FILLS_MASKS
        local = {schema.SIZE: self._sizes.get(viewed(key)), schema.FILLS_MASKS: is_encoder}
        score = SCORE.job(name, scoring, inputs | contexts, files=files, local=local)
        self.add_score(run, key, score)
        seen, model = self.seen(viewed(key)), self.plan.jobs[run.model]
        inputs = inputs | seen | {"scores": [run.evaluations[key]], "model": [run.model]}
        if seen:  # a job of its own, so that an arm with another corpus has no model scored again
            job = UNSEEN.job(f"unseen-{model.name}", settings, inputs, files=files)
            run.evaluations[key] = self.plan.add(
                f"count the unseen pairs of {key} for {run.label}", job
            )
        job = PREFER.job(f"preference-{model.name}", settings, inputs, files=files)
        key = view(key, PREFERENCE)
        run.evaluations[key] = self.plan.add(f"evaluate {run.label} on {key}", job)

    @cached_property
    def _contexts(self) -> Inputs:
        """The input of a job that scores in context, if the study has held-out text to draw on."""
        corpus = self.study.file.corpus
        if not corpus or not corpus.held_out:
            return {}
        language, inputs = load_language(corpus.language), {"shards": [self.planner.held_out(None)]}
        settings = schema.ContextSettings(
            language=language.code, language_file=language.digest, utterances=corpus.line_ends
        )
        job = CONTEXTS.job("contexts", settings, inputs, local={"language": corpus.language})
        return {"contexts": [self.plan.add("choose the contexts of minimal pairs", job)]}

    def add_to_corpora(self, arms: list[str]) -> None:
        for key, (_, settings, inputs, files) in self._sets.items():
            function = f"{__package__}.floors:search_pairs"
            for arm in arms:
                self.add_search(arm, key, function, settings, inputs, files=files)
            for arm in (arm for arm in arms if arm in self._about[key]["arms"]):
                self._add_counts(arm, key)

    def _add_counts(self, arm: str, key: str) -> None:
        """Count an arm's training text, for the floors and for the tokens that it hardly shows."""
        name, settings, inputs, files = self._sets[key]
        inputs = inputs | {"shards": self.planner.training_text(arm)}
        counting = schema.FloorSettings(**dict(settings), max_bytes=_FLOOR_BYTES)
        job = FLOORS.job(f"floors-{name}", counting, inputs | self.seen(key), files=files)
        role = f"count the floors of {key} on the corpus of {arm}"
        self.plan.sections["floors"].setdefault(key, {})[arm] = self.plan.add(role, job)
        if not self.study.arms[arm].model.pretrained:  # which has read much else
            inputs = inputs | {"tokenizer": [self.planner.tokenizer(arm)]}
            rare = RARE.job(f"rare-{name}", settings, inputs, files=files)
            role = f"find the tokens of {key} that are rare in the corpus of {arm}"
            self.plan.sections["rare_tokens"].setdefault(key, {})[arm] = self.plan.add(role, rare)

    def add_to_comparison(self, arm: str, baseline: str) -> None:
        """Find the pairs that the arm gained and lost, for the report."""
        for name in self._pairs:
            if {arm, baseline} <= set(self._about[name]["arms"]):
                inputs = {}
                for side, own in (("arm", arm), ("baseline", baseline)):
                    runs = sorted(self.plan.runs_by_arm[own], key=lambda run: run.seed or 0)
                    inputs[f"{side}_models"] = [run.model for run in runs]
                    inputs[f"{side}_scores"] = [run.evaluations[name] for run in runs]
                resources = resources_of(self.study.arms[arm])
                job = FLIPS.job("flips", Settings(), inputs, resources=resources)
                id = self.plan.add(f"find the pairs of {name} that {arm} gained and lost", job)
                self.plan.sections["flips"].setdefault(name, {})[arm] = id

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        for name, about in plan.sections["evaluations"].items():
            if "convention" in about:
                definition = {key: about[key] for key in _DEFINING_KEYS if key in about}
                by_arm = (
                    plan.sections[key].get(name, {}) for key in ("floors", "flips", "rare_tokens")
                )
                jobs = [id for own in by_arm for id in own.values()]
                own = {"definition": definition, "content": about.get("content", "")}
                yield PlannedScore(name, about["arms"], data_jobs=jobs, **own)

    def endpoints(self) -> list[str]:
        return [*self._pairs, *(view(name, PREFERENCE) for name in self._pairs)]

    def subsets(self, name: str) -> list[str] | None:
        pairs = self._pairs[name]
        if pairs.files:
            found = read_pairs(find_files(pairs.files), 1, pairs.changed())
            return [row["subset"] for row in accuracies(found, [0] * len(found))]
        if pairs.dataset == "grammar":
            return [OVERALL, *GRAMMAR_PARADIGMS, *set(GRAMMAR_PARADIGMS.values())]
        if not pairs.dataset:
            return None
        paradigms = [Path(file).stem for file in schema.sets_of_pairs()[pairs.dataset].files]
        if pairs.dataset == "blimp":
            return [OVERALL, *paradigms, *BLIMP_FIELDS, *set(BLIMP_FIELDS.values())]
        return [OVERALL, *paradigms, *{paradigm.rpartition("-")[0] for paradigm in paradigms}]


def _reading_settings(pairs: Pairs) -> PairSet:
    return PairSet(**pairs.changed("files", "convention", "pll", "checkpoints", "arms"))


EVALUATION = MinimalPairs
