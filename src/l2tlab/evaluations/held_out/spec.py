"""Every study that holds text out scores its models on it."""

from collections.abc import Iterator

from l2tlab.core.job import Cost, Job, Jobs, Stage
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.stages import BYTES_PER_TOKEN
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
    return Cost(scored_checkpoints(job, jobs) * job.settings.max_bytes / BYTES_PER_TOKEN)


_FUNCTION = f"{__package__}.run:evaluate_held_out"
SCORE = Stage("held_out", "evaluate", HeldOutSettings, _FUNCTION, _cost, is_quick=True)


class HeldOut(Evaluation):
    name = "held_out"
    is_last_resort = True
    metrics = (Metric("bits_per_byte", higher_is_better=False, unit="bits per byte"),)
    report = f"{__package__}.report:HeldOutReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        corpus = self.study.file.corpus
        self._bytes = corpus.held_out_bytes if corpus and corpus.held_out else 0
        # Longer windows lower the loss, so every arm is scored in the same ones.
        lengths = (arm.train.sequence_length for arm in self.study.arms.values() if arm.train)
        self._window = min(lengths, default=1024)

    def add_to_run(self, run: Run) -> None:
        arm = self.study.arms[run.arm]
        if self._bytes and arm.ability(self.study.arms) in (Ability.WRITES, None):
            is_foreign = bool(arm.tokenizer.pretrained)
            settings = HeldOutSettings(
                max_bytes=self._bytes, sequence_length=self._window, round_trip=is_foreign
            )
            job = SCORE.job(self.name, settings, {"shards": [self.planner.shards(None)]})
            self.add_score(run, self.name, job)

    def add_to_corpus(self, arm: str) -> None:
        """Search an arm's corpus, which may hold documents that the study's corpus holds out."""
        if self._bytes:
            function = f"{__package__}.contamination:search_passages"
            inputs = {self.name: [self.planner.shards(None)]}
            self.add_search(arm, self.name, function, HeldOutText(max_bytes=self._bytes), inputs)

    @classmethod
    def scores(cls, plan: Plan) -> Iterator[PlannedScore]:
        yield PlannedScore(cls.name, list(plan.arms), is_last_resort=cls.is_last_resort)

    def endpoints(self) -> list[str]:
        return [self.name] if self._bytes else []


EVALUATION = HeldOut
