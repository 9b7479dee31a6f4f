"""The keys under a study's `finetune`. docs/finetuning.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from l2tlab.core.errors import unknown
from l2tlab.core.keys import Files, Name, OneOf, one_of
from l2tlab.core.values import AnyCase, Count, Fraction, Number, OneOrMore, Settings
from l2tlab.data.pseudo_schema import Cells
from l2tlab.data.schema import Dataset
from l2tlab.evaluations.finetuning.labelled.catalogue import SYNTHETIC, labelled_sets, set_names
from l2tlab.evaluations.finetuning.labelled.settings import LabelMap, Reading
from l2tlab.evaluations.finetuning.labelled.tasks import STRUCTURE_TASKS
from l2tlab.statistics.questions import MAX_REPEATS
from l2tlab.training.schema import Decay, Optimisation

_DISCRIMINATIVE_RATE = 1e-4
_Distinct = AfterValidator(lambda sizes: sorted(set(sizes)))
TaskName = Annotated[str, AnyCase, one_of("task", lambda: STRUCTURE_TASKS)]


class LabelledSet(Reading, OneOf):
    """Give one source. A name of the catalogue, or file names, will do alone."""

    choices = ("name", "files", "dataset", "pseudo")
    name: Annotated[str, AnyCase] | None = None
    """In the [catalogue](finetuning.md#sets): `ud_ewt`, or with a split, `ud_ewt:dev`."""
    files: Files | None = None
    """Names or glob patterns."""
    dataset: Dataset | None = None
    """A Hugging Face dataset, or a local dataset folder."""
    pseudo: Cells | None = None
    """A cell of the pseudo-language's task, such as `a-d1`, or `{cell: weight}`."""
    predictions: LabelMap = Field(default_factory=dict)
    """`{model's label: this set's}`, for a test or development set."""
    distribution: Annotated[Literal["in", "out"], AnyCase] | None = None
    """By default `in` for the corpus of the training set or, of files, the first."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        if isinstance(data, str) and data.lower().split(":")[0] in set_names():
            return {"name": data}
        return {"files": data} if isinstance(data, str | list) else data

    @property
    def entry(self) -> str | None:
        """The set's name in the catalogue, without its split."""
        return self.name and self.name.partition(":")[0]

    def split(self, role: str) -> str:
        if self.dataset and "split" in self.dataset.model_fields_set:
            return self.dataset.split
        if self.dataset:
            return "validation" if role == "dev" else role
        return (self.name or "").partition(":")[2].strip() or role

    def check(self, task: str, role: str) -> None:
        if (self.labels or self.predictions) and not STRUCTURE_TASKS[task].has_labels:
            raise ValueError(f"{role}: the task {task} has no labels to map")
        if task == "pos" and None in self.labels.values():
            raise ValueError(f"{role}: every word needs a part of speech, so none can map to null")
        if task in ("pos", "chunking") and any(" " in (x or "") for x in self.labels.values()):
            raise ValueError(f"{role}: a tag cannot hold a space")
        if (self.predictions and role == "train") or (self.distribution and role != "test"):
            raise ValueError(f"{role}: `predictions` and `distribution` go with a test set")
        if self.pseudo and task != "classification":
            raise ValueError(f"{role}: the task of the pseudo-language is `classification`")
        if not self.entry:
            return
        entry = labelled_sets().get(self.entry)
        if not entry and self.entry != SYNTHETIC:
            raise ValueError(f"{role}: {unknown('set', self.entry, set_names())}")
        tasks = entry.tasks if entry else ["pos", "sbd"]
        splits = list(entry.splits) if entry else ["train", "dev", "test"]
        if task not in tasks:
            raise ValueError(f"{role}: {self.entry} has labels for {' and '.join(tasks)} alone")
        if self.split(role) not in splits:
            raise ValueError(
                f"{role}: {self.entry} has no split '{self.split(role)}'. "
                f"Write {' or '.join(f'`{self.entry}:{split}`' for split in splits)}."
            )


_OneTest = BeforeValidator(lambda value: {"test": value} if isinstance(value, str) else value)
Tests = Annotated[dict[Name, LabelledSet], _OneTest, Field(min_length=1)]


class TaskSets(Settings):
    task: TaskName
    """One of the [tasks](finetuning.md#tasks)."""
    train: LabelledSet
    """The training set."""
    dev: LabelledSet | None = None
    """The set that selects the epoch. Without one, the last stands."""
    test: Tests
    """Test sets, by name."""

    def check(self) -> None:
        self.train.check(self.task, "train")
        for labelled in self.test.values():
            labelled.check(self.task, "test")
        if self.dev:
            self.dev.check(self.task, "dev")

    def distribution(self, name: str) -> str:
        """Return whether a test set is `in` or `out` of the training set's distribution."""
        test = self.test[name]
        if test.entry and self.train.entry:
            is_in = test.entry == self.train.entry
        elif test.pseudo and self.train.pseudo:
            is_in = test.pseudo.keys() <= self.train.pseudo.keys()
        else:
            is_in = name == next(iter(self.test))
        return test.distribution or ("in" if is_in else "out")


class Tuning(Optimisation):
    """What decides a fine-tuned model, beside its data and its seed."""

    mode: Annotated[Literal["generative", "discriminative"], AnyCase] = "generative"
    """The model writes its answer, or a head gives it."""
    epochs: Annotated[Count, Field(le=10_000)] = 3
    """Passes over the training set."""
    updates: Count | None = None
    """In place of `epochs`."""
    batch_size: Count = 32
    """Items per update."""
    max_length: Annotated[Count, Field(ge=16, le=32_768)] = 256
    """Tokens of an input, and of an answer."""
    echo: bool = False
    """A generated `pos` or `chunking` answer repeats each word, as in `Ada/PROPN`."""
    select: Annotated[Literal["best", "last"], AnyCase] = "best"
    """The epoch with the best development score, or the last."""
    decay: Decay = "linear"
    """How the rate falls to zero."""
    weight_decay: Number = 0.0
    """Not applied to biases and normalisation gains."""


class Finetune(Tuning):
    """A [fine-tuning](finetuning.md). With a head, `learning_rate` defaults to 0.0001."""

    task: TaskName | None = None
    """One of the [tasks](finetuning.md#tasks)."""
    train: LabelledSet | None = None
    """The training set."""
    dev: LabelledSet | None = None
    """The set that selects the epoch. Without one, the last stands."""
    test: Tests | None = None
    """Test sets, by name."""
    tasks: dict[Name, TaskSets] = Field(default_factory=dict)
    """Several tasks for one model, by name, in place of the four keys above."""
    sizes: Annotated[list[Count], OneOrMore, _Distinct] = Field([], max_length=100)
    """Training sizes, each of which is fine-tuned on."""
    target: Fraction = 0.8
    """The report gives the smallest of the sizes that reaches this score."""
    repeats: Annotated[Count, Field(le=MAX_REPEATS)] = 1
    """Fine-tuning seeds for each pre-training seed."""
    beams: Annotated[Count, Field(le=64)] = 1
    """1 is greedy decoding."""
    arms: Annotated[list[Name], OneOrMore] | None = None
    """By default, all that can take it."""

    @model_validator(mode="before")
    @classmethod
    def _rate_of_the_mode(cls, data: Any) -> Any:
        has_head = isinstance(data, dict) and str(data.get("mode")).lower() == "discriminative"
        return {"learning_rate": _DISCRIMINATIVE_RATE} | data if has_head else data

    @property
    def tuning(self) -> Tuning:
        return Tuning(**{key: getattr(self, key) for key in Tuning.model_fields})

    @property
    def parts(self) -> dict[str, TaskSets]:
        """The sets of each structure task, by the name that opens a generative model's inputs."""
        if self.task is None:
            return self.tasks
        sets = {key: getattr(self, key) for key in TaskSets.model_fields}
        return {self.task: TaskSets.model_construct(**sets)}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        own = [self.task, self.train, self.test]
        if any([*own, self.dev]) if self.tasks else not all(own):
            raise ValueError("give `task`, `train` and `test`, or several of these under `tasks`")
        if self.updates and "epochs" in self.model_fields_set:
            raise ValueError("give `epochs` or `updates`, not both")
        for sets in self.parts.values():
            sets.check()
            if self.mode == "discriminative" and not STRUCTURE_TASKS[sets.task].head:
                raise ValueError(f"{sets.task} has no classes, so it needs `mode: generative`")
        if self.mode == "discriminative" and (self.beams > 1 or self.echo):
            raise ValueError("`beams` and `echo` go with `mode: generative`")
        return self


class Keys(Settings):
    finetune: dict[Name, Finetune] = Field(default_factory=dict)
    """Fine-tunings, by name."""
