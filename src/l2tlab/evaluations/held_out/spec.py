"""Every study that holds text out scores its models on it, in bits per byte."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

import regex

from l2tlab.core.checksums import check_intact
from l2tlab.core.errors import UserError
from l2tlab.core.item_results import ITEMS_FILE, saved_items, write_item_results
from l2tlab.core.job import Cost, Input, InputList, ItemResult, Jobs, Pieces, Summary, fingerprint
from l2tlab.core.pieces import results_of_pieces
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.contamination import Search, SearchJob, seen_passages
from l2tlab.data.schema import HELD_OUT
from l2tlab.data.spelling import HAS_UNSPACED
from l2tlab.data.stages import BYTES_PER_TOKEN, LEFT_OUT, ShardsJob
from l2tlab.models.schema import Ability
from l2tlab.objectives.segmenters import UNSPACED
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import OVERALL
from l2tlab.study.evaluation import Evaluation, ScoringJob
from l2tlab.study.plan import Plan, PlannedScore, Run, ScoreKey
from l2tlab.study.planner import Planner
from l2tlab.training.stages import scored_checkpoints

_LOSS = Metric("bits_per_byte", higher_is_better=False, unit="bits per byte")
_MOST_LOST = 0.001  # a share of the characters; composing a few accents changes no comparison
_PASSAGE_WORDS = 30
_OWN_LANGUAGES = (
    "Each arm's held-out loss is taken on text that has passed through its own transforms. A "
    "difference therefore says which language is harder, and not which model is better."
)
_UNIT = regex.compile(rf"(?V1){UNSPACED}\p{{M}}*|[\S--{UNSPACED}]+")


class Keys(Settings):
    transform_held_out: bool = False
    """Measures each arm's held-out loss [in its own
    language](../how-to/change-the-text.md#test-each-arm-on-its-own-language), which is the held-out
    text after that arm's transforms.
    Example: `true`
    """


class HeldOutText(Settings):
    max_bytes: int

    def read(self, shards: str, store: Store) -> list[str]:
        from l2tlab.data.shards import held_out_texts

        return held_out_texts(check_intact(store, shards, HELD_OUT).parent, self.max_bytes)


class HeldOutSettings(HeldOutText):
    sequence_length: int


class _Checkpoint(TypedDict):
    text: Summary  # how the tokenizer reads the documents
    score: Summary
    bits: list[float]  # of each document


@dataclass(frozen=True, kw_only=True)
class HeldOutJob(ScoringJob):
    kind, version = "held_out", 2
    resumes = is_quick = True

    settings: HeldOutSettings
    shards: Input

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        id = self.shards
        while "shards" in jobs[id].inputs:  # tuning and transforms put jobs in between
            (id,) = jobs[id].inputs["shards"]
        corpus = ShardsJob.at(jobs, id)
        size = min(self.settings.max_bytes, corpus.resources.text_bytes * corpus.settings.held_out)
        checkpoints = scored_checkpoints(self, jobs)
        return Cost(checkpoints * size / BYTES_PER_TOKEN, pieces=checkpoints)

    def pieces(self, store: Store) -> Pieces:
        from l2tlab.models.families import load_scorer, saved_family
        from l2tlab.models.loading import final_model, for_each_checkpoint

        if not saved_family(final_model(self.model, store)).continues_text:
            return []  # it has no probability for plain text
        if not (texts := self.settings.read(self.shards, store)):
            raise UserError("the transforms drop all the held-out text. Raise `corpus.held_out`.")
        about: Summary = {"bytes": sum(len(text.encode()) for text in texts)}
        documents: list[list[list[int]]] = []  # the windows of each

        def score(tokens: int, folder: Path) -> _Checkpoint:
            scorer = load_scorer(folder, self.resources.device)
            if not documents:
                encoded, tokenizer = scorer.encode(texts), scorer.tokenizer
                documents.extend(scorer.windows(encoded, self.settings.sequence_length))
                about["unknown_tokens"] = sum(ids.count(tokenizer.unk_token_id) for ids in encoded)
                about["tested_on"] = _lossy_reading(texts, encoded, tokenizer)
            logps = scorer.log_probabilities([one for windows in documents for one in windows])
            in_order = iter(logps)
            row = {"tokens": tokens, "subset": OVERALL, "level": OVERALL, "metric": _LOSS.name}
            return {
                "text": about,
                "score": row | {"value": _bits(logps) / about["bytes"], "items": len(texts)},
                "bits": [_bits(islice(in_order, len(windows))) for windows in documents],
            }

        return for_each_checkpoint(self.model, store, "all", score)

    def run(self, store: Store) -> Summary:
        checkpoints: list[_Checkpoint] = results_of_pieces(self, store)
        write_item_results(store.folder(self.id), _documents(checkpoints))
        if not checkpoints:
            return {"unknown_tokens": 0, "scores": []}
        return checkpoints[0]["text"] | {"scores": [one["score"] for one in checkpoints]}

    def items(self, store: Store) -> Iterator[ItemResult]:
        """Each document's loss and text. If the artifact has only totals, it is scored again."""
        texts = self.settings.read(self.shards, store)
        if (store.folder(self.id) / ITEMS_FILE).exists():
            rows = saved_items(self, store)
        else:
            rows = _documents(piece() for piece in self.pieces(store))
        for row in rows:
            text = texts[row["item"]]
            size = len(text.encode())
            yield row | {"bytes": size, "bits_per_byte": row["bits"] / size, "text": text}


def _documents(checkpoints: Iterable[_Checkpoint]) -> Iterator[ItemResult]:
    for one in checkpoints:
        for item, bits in enumerate(one["bits"]):
            yield {"tokens": one["score"]["tokens"], "item": item, "bits": bits}


def _bits(logps: Iterable[float]) -> float:
    return -math.fsum(logps) / math.log(2)


def _lossy_reading(texts: list[str], encoded: list[list[int]], tokenizer: Any) -> str:
    """Hash the easier text that a lossy tokenizer reads, or give "" if it loses next to nothing."""
    read = [tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in encoded]
    lost = sum((Counter(a) - Counter(b)).total() for a, b in zip(texts, read, strict=True))
    return fingerprint(read) if lost > _MOST_LOST * sum(map(len, texts)) else ""


@dataclass(frozen=True, kw_only=True)
class HeldOutSearchJob(SearchJob):
    kind = "held_out_search"

    settings: HeldOutText
    held_out: Input

    def search(self, store: Store) -> Search:
        passages = list(map(_middle, self.settings.read(self.held_out, store)))

        def count(found: set[str]) -> Summary:
            return {"items": len(passages), "found": sum(passage in found for passage in passages)}

        return Search(passages, count)


def _middle(text: str) -> str:
    """Cut the passage from the middle of a document that stands for it in the search."""
    words, length = text.split(), _PASSAGE_WORDS
    if len(HAS_UNSPACED.findall(text)) > len(words):
        words, length = _UNIT.findall(text), 2 * _PASSAGE_WORDS  # about two characters to a word
    return " ".join(words[max(0, len(words) - length) // 2 :][:length])


@dataclass(frozen=True, kw_only=True)
class UnseenDocumentsJob(ScoringJob):
    """Takes a `HeldOutJob`'s loss without the documents that any arm's training text holds."""

    kind = "held_out_unseen"

    settings: HeldOutText
    shards: Input
    scores: Input
    seen: InputList

    @property
    def follows(self) -> str:
        return self.scores

    def items(self, store: Store) -> Iterator[ItemResult]:
        seen = seen_passages(self, store)
        for row in store.finished_job(self.scores).items(store):
            yield row | {"seen": _middle(row["text"]) in seen}

    def run(self, store: Store) -> Summary:
        summary = store.summary(self.scores)
        if not seen_passages(self, store):
            return summary
        unseen = [row for row in self.items(store) if not row["seen"]]
        for score in summary["scores"]:
            # If an arm has read them all, there is nothing better to score, and the report warns.
            if rows := [row for row in unseen if row["tokens"] == score["tokens"]]:
                summary[LEFT_OUT] = score["items"] - len(rows)
                bits, size = (sum(row[key] for row in rows) for key in ("bits", "bytes"))
                score |= {"value": bits / size, "items": len(rows)}
        return summary


class HeldOut(Evaluation):
    name = "held_out"
    keys = Keys
    is_last_resort = draws_curves = True
    metrics = (_LOSS,)
    report = f"{__package__}.report:HeldOutReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._corpora = self._held_out(self.file)
        # Longer windows lower the loss, so every arm is scored in the same ones.
        lengths = (arm.train.sequence_length for arm in self.study.arms.values() if arm.train)
        self._window = min(lengths, default=1024)
        if self.file.transform_held_out:
            arms, names = self.study.arms.values(), self._corpora.values()
            corpora = [arm.corpora.get(name, arm.corpus) for arm in arms for name in names]
            if not any(corpus and corpus.transforms for corpus in corpora):
                problem = "no arm transforms a corpus that holds text out, so this has no effect"
                raise self.study.source.error(["transform_held_out"], problem)
            self.plan.notes.append(_OWN_LANGUAGES)

    @classmethod
    def _held_out(cls, file: Any) -> dict[str, str]:
        """The name of each corpus that holds text out, by the name of its score."""
        corpora = {"": file.corpus, **file.corpora}.items()
        return {f"{cls.name}.{n}".removesuffix("."): n for n, c in corpora if c and c.held_out}

    def _text(self, corpus: str) -> HeldOutText:
        return HeldOutText(max_bytes=self.file.corpus_named(corpus).held_out_bytes)

    def add_to_run(self, run: Run) -> None:
        if self.study.arms[run.arm].ability(self.study.arms) not in (Ability.WRITES, None):
            return
        for name, corpus in self._corpora.items():
            text, shards = self._text(corpus), self.planner.held_out(None, corpus)
            if is_own := self.file.transform_held_out:
                shards = self.planner.transformed_held_out(run.arm, corpus, shards, text.max_bytes)
            settings = HeldOutSettings(max_bytes=text.max_bytes, sequence_length=self._window)
            self.add_score(run, name, HeldOutJob(settings=settings, shards=shards))
            # Arms that share a corpus have seen the same documents, and none has an advantage.
            if len(seen := self.seen(name)) > 1 and not is_own:
                job = UnseenDocumentsJob(
                    name=f"unseen-{self.plan.jobs[run.model].name}",
                    settings=text,
                    shards=shards,
                    scores=run.score(name),
                    seen=seen,
                    model=run.model,
                )
                role = f"count the unseen documents of {name} for {run.label}"
                run.evaluations[ScoreKey(name)] = self.plan.add(role, job)

    def add_to_corpus(self, arm: str) -> None:
        """Search an arm's corpora, which may hold documents that the study's own hold out."""
        for name, corpus in self._corpora.items():
            if not self.file.corpus_named(corpus).formal or not corpus:
                text, shards = self._text(corpus), self.planner.held_out(None, corpus)
                job = HeldOutSearchJob(settings=text, held_out=shards, evaluation=name)
                self.search_corpus(arm, job)

    @classmethod
    def names(cls, file: Any) -> list[str]:
        return list(dict.fromkeys([cls.name, *cls._held_out(file)]))

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        own = {"transform_held_out": _OWN_LANGUAGES in plan.notes}
        yield PlannedScore(cls.name, list(plan.arms), is_last_resort=True, definition=own)
        jobs = {key.evaluation: id for run in plan.runs for key, id in run.evaluations.items()}
        for name, id in jobs.items():  # another corpus decides only if `endpoints` names it
            if name != cls.name and isinstance(plan.jobs[id], HeldOutJob | UnseenDocumentsJob):
                yield PlannedScore(name, list(plan.arms), decides=False, is_last_resort=True)

    def endpoints(self) -> list[str]:
        return list(self._corpora)


EVALUATION = HeldOut
