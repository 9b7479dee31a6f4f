"""Every arm that trains on tasks is tested on them, if its corpus holds text out."""

from typing import Annotated

from pydantic import Field

from l2tlab.core.values import Settings, Whole
from l2tlab.data.stages import StreamJob
from l2tlab.evaluations.task_learning import jobs
from l2tlab.study.evaluation import Checkpoints, Evaluation
from l2tlab.study.plan import Run
from l2tlab.training.mix import corpus_of
from l2tlab.training.stages import RunJob

# These settings of a stream choose its training documents, or draw its examples for one run.
_FOR_ALL_RUNS = {"shard": 0, "part": (0.0, 1.0), "source_tokens": None, "seed": 0}


class TaskLearning(Settings):
    """Arms that train on tasks are tested on [whether they have learnt
    them](evaluations.md#whether-a-task-is-learnt).
    """

    examples: Annotated[Whole, Field(le=10_000)] = 32
    """The number of held-out examples of each task. With 0, the test is left out.
    Example: `200`
    """
    checkpoints: Checkpoints = "final"
    """Which of a run's checkpoints are scored.
    Example: `all`
    """


class Keys(Settings):
    task_learning: TaskLearning = TaskLearning()
    """Adjusts the test of whether tasks are learnt.
    Example: `{examples: 200, checkpoints: all}`
    """


class LearntTasks(Evaluation):
    name = "task_learning"
    keys = Keys
    metrics = (jobs.SAVED, jobs.OWN, jobs.SWAPPED)
    decides = False
    report = f"{__package__}.report:TaskLearningReport"

    def add_to_run(self, run: Run) -> None:
        arm = self.study.arms[run.arm]
        if not (self.file.task_learning.examples and arm.phases) or run.arm in self.plan.controls:
            return
        model, examples = RunJob.at(self.plan.jobs, run.model), []
        for key, shards in model.streams.items():
            stream = StreamJob.at(self.plan.jobs, shards[0])
            if stream.settings.objective != "raw" and arm.corpus_named(corpus_of(key)).held_out:
                examples.append(self._add_examples(run.arm, key, stream))
        if examples:
            settings = jobs.TaskLearningSettings(
                checkpoints=self.file.task_learning.checkpoints,
                sequence_length=model.settings.train.sequence_length,
            )
            self.add_score(
                run, self.name, jobs.TaskLearningJob(settings=settings, examples=examples)
            )

    def _add_examples(self, arm: str, key: str, stream: StreamJob) -> str:
        like_training = stream.settings.model_copy(update=_FOR_ALL_RUNS)
        count, corpus = self.file.task_learning.examples, corpus_of(key)
        held_out, size = self.planner.held_out(arm, corpus), count * jobs.BYTES_PER_EXAMPLE
        job = jobs.TaskExamplesJob(
            name=f"{like_training.objective}-held-out",
            settings=jobs.ExamplesSettings(stream=like_training, count=count),
            held_out=self.planner.transformed_held_out(arm, corpus, held_out, size),
            tokenizer=stream.tokenizer,
            functions=stream.functions,
            objectives=stream.objectives,
            language=stream.language,
        )
        return self.plan.add(f"make held-out examples of {key} for {arm}", job)


EVALUATION = LearntTasks
