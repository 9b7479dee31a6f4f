"""Every study that holds text out scores its models on it."""

from collections.abc import Iterator
from typing import Any

from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.spelling import PLAIN
from l2tlab.data.stages import BYTES_PER_TOKEN, SEEN, SHARDS
from l2tlab.models.abilities import Ability
from l2tlab.statistics.metrics import Metric
from l2tlab.study.evaluation import Evaluation
from l2tlab.study.plan import Plan, PlannedScore, Run
from l2tlab.study.planner import Planner
from l2tlab.training.stages import scored_checkpoints


class HeldOutText(Settings):
    max_bytes: int


class HeldOutSettings(HeldOutText):
    sequence_length: int
    round_trip: bool = False  # whether to check that the tokens spell the text, as ours always do


def _cost(job: Job[HeldOutSettings], jobs: Jobs, store: Store) -> Cost:
    shards = jobs[job.input("shards")]
    shards = shards if shards.stage is SHARDS else jobs[shards.input("shards")]
    size = min(job.settings.max_bytes, shards.resources["text_bytes"] * shards.settings.held_out)
    checkpoints = scored_checkpoints(job, jobs)
    return Cost(checkpoints * size / BYTES_PER_TOKEN, pieces=checkpoints)


_FUNCTION = f"{__package__}.run:evaluate_held_out"
SCORE = Stage(
    "held_out",
    "evaluate",
    HeldOutSettings,
    _FUNCTION,
    _cost,
    resumes=True,
    pieces=f"{__package__}.run:score_checkpoints",
    is_quick=True,
    items=f"{__package__}.run:scored_documents",
)

UNSEEN = Stage(
    "held_out_unseen",
    "evaluate",
    HeldOutText,
    f"{__package__}.contamination:without_seen",
    follows="scores",
    items=f"{__package__}.contamination:marked_documents",
)


class HeldOut(Evaluation):
    name = "held_out"
    is_last_resort = draws_curves = True
    metrics = (Metric("bits_per_byte", higher_is_better=False, unit="bits per byte"),)
    report = f"{__package__}.report:HeldOutReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._corpora = self._held_out(self.file)
        # Longer windows lower the loss, so every arm is scored in the same ones.
        lengths = (arm.train.sequence_length for arm in self.study.arms.values() if arm.train)
        self._window = min(lengths, default=1024)

    @classmethod
    def _held_out(cls, file: Any) -> dict[str, str]:
        """Give the name of each corpus that holds text out, by the name of its score."""
        corpora = {"": file.corpus, **file.corpora}.items()
        return {f"{cls.name}.{n}".removesuffix("."): n for n, c in corpora if c and c.held_out}

    def _text(self, corpus: str) -> tuple[int, list[str]]:
        return self.file.corpus_named(corpus).held_out_bytes, [self.planner.held_out(None, corpus)]

    def add_to_run(self, run: Run) -> None:
        arm = self.study.arms[run.arm]
        if arm.ability(self.study.arms) not in (Ability.WRITES, None):
            return
        for name, corpus in self._corpora.items():
            size, shards = self._text(corpus)
            is_foreign = arm.spelling != self.file.corpus_named(corpus).spelling
            is_foreign |= bool(arm.tokenizer.pretrained) and arm.spelling != PLAIN
            settings = HeldOutSettings(
                max_bytes=size, sequence_length=self._window, round_trip=is_foreign
            )
            self.add_score(run, name, SCORE.job(self.name, settings, {"shards": shards}))
            # Arms that share a corpus have seen the same documents, and none has an advantage.
            if len((seen := self.seen(name)).get(SEEN, [])) > 1:
                inputs = seen | {
                    "shards": shards,
                    "scores": [run.evaluations[name]],
                    "model": [run.model],
                }
                job = UNSEEN.job(
                    f"unseen-{self.plan.jobs[run.model].name}", HeldOutText(max_bytes=size), inputs
                )
                role = f"count the unseen documents of {name} for {run.label}"
                run.evaluations[name] = self.plan.add(role, job)

    def add_to_corpus(self, arm: str) -> None:
        """Search an arm's corpora, which may hold documents that the study's own hold out."""
        function = f"{__package__}.contamination:search_passages"
        for name, corpus in self._corpora.items():
            if not self.file.corpus_named(corpus).formal or not corpus:
                size, shards = self._text(corpus)
                self.add_search(
                    arm, name, function, HeldOutText(max_bytes=size), {self.name: shards}
                )

    @classmethod
    def names(cls, file: Any) -> list[str]:
        return list(dict.fromkeys([cls.name, *cls._held_out(file)]))

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        yield PlannedScore(cls.name, list(plan.arms), is_last_resort=cls.is_last_resort)
        scored = (
            (name, plan.jobs[id]) for run in plan.runs for name, id in run.evaluations.items()
        )
        for name in dict.fromkeys(name for name, job in scored if job.stage in (SCORE, UNSEEN)):
            if name != cls.name:  # a further corpus decides only if `endpoints` names it
                yield PlannedScore(name, list(plan.arms), decides=False, is_last_resort=True)

    def endpoints(self) -> list[str]:
        return list(self._corpora)


EVALUATION = HeldOut
