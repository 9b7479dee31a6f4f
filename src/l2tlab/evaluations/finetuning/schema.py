"""These are the keys under a study's `finetune`."""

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
    """A labelled set has exactly one source: `name`, `files`, `dataset` or `pseudo`.

    A name from the catalogue, or the names of files, will do in place of these keys. Training,
    development and test sets all take them. See [the page on labelled sets](labelled-sets.md).
    """

    choices = ("name", "files", "dataset", "pseudo")
    name: Annotated[str, AnyCase] | None = None
    """This chooses a set from the catalogue, which l2tlab downloads for you. It gives the split
    that suits the set's role, unless you add another, as in `ud_ewt:dev`.
    Example: `ud_ewt`
    """
    files: Files | None = None
    """These are your own labelled files, as paths or glob patterns. Example: `data/train.conllu`"""
    dataset: Dataset | None = None
    """This takes the items from a dataset on the Hugging Face hub, or from a local dataset folder.
    Example: `{name: nyu-mll/glue, config: sst2}`
    """
    pseudo: Cells | None = None
    """This takes the items from the pseudo-language's classification task. It is one of the cells
    `a-d1`, `b-d1`, `a-d2` and `b-d2`, each of which is a vocabulary and a domain, or a weight for
    each of several.
    Example: `{a-d1: 90, b-d2: 10}`
    """
    predictions: LabelMap = Field(default_factory=dict)
    """This renames the labels that the model predicts to those of this set, for a test or
    development set whose labels differ from the training set's.
    Example: `{person: PER, product: O}`
    """
    distribution: Annotated[Literal["in", "out"], AnyCase] | None = None
    """This says whether the report counts a test set as `in` or `out` of the training set's
    distribution. By default, a set from the catalogue is `in` if it is the one that was trained on.
    Among your own files, the first test set is.
    Example: `out`
    """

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
    """Each entry is one of the tasks that a single model learns together, with its own sets."""

    task: TaskName
    """This is the kind of task, which takes the same values as a fine-tuning's own `task`.
    Example: `ner`
    """
    train: LabelledSet
    """This is the labelled set that the model learns this task from. Example: `wnut17`"""
    dev: LabelledSet | None = None
    """This is the development set, whose score selects the best epoch. Without one, the last epoch
    is kept.
    Example: `wnut17`
    """
    test: Tests
    """These are the sets that this task is scored on, each under a name of your choice.
    Example: `{wnut: wnut17}`
    """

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
    """These keys decide a fine-tuned model, together with its data and its seed."""

    mode: Annotated[Literal["generative", "discriminative"], AnyCase] = "generative"
    """With `generative`, the model writes its answer as text. With `discriminative`, a small
    classifier, or head, on top of the model gives the labels, and the default `learning_rate` is
    0.0001.
    Example: `discriminative`
    """
    epochs: Annotated[Count, Field(le=10_000)] = 3
    """This is the number of passes over the training set. Example: `5`"""
    updates: Count | None = None
    """This gives the length of fine-tuning as a number of steps of the optimiser, in place of
    `epochs`. Training sets of every size then get equally many.
    Example: `300`
    """
    batch_size: Count = 32
    """This is the number of training items in each update. Example: `16`"""
    max_length: Annotated[Count, Field(ge=16, le=32_768)] = 256
    """This is the largest number of tokens in an input, and also in a generated answer. Longer ones
    are cut short.
    Example: `128`
    """
    echo: bool = False
    """If this is true, a generated answer for `pos` or `chunking` repeats each word before its tag,
    as in `Ada/PROPN`, which helps a small model to keep its place.
    Example: `true`
    """
    select: Annotated[Literal["best", "last"], AnyCase] = "best"
    """This says which epoch's model is tested: the one with the `best` score on the development
    set, or the `last`.
    Example: `last`
    """
    decay: Decay = "linear"
    """This says how the learning rate falls towards zero after the warm-up: along half a cosine
    wave, in a straight line, or not at all. `wsd` holds it at its peak until the `cooldown`.
    Example: `cosine`
    """
    weight_decay: Number = 0.0
    """This pulls the weights towards zero: each update shrinks them by this number times the
    learning rate. Biases and normalisation gains are not decayed.
    Example: `0.01`
    """


class Finetune(Tuning):
    """A fine-tuning trains each arm's final model further on labelled data, and then tests it.

    Give `task`, `train` and `test`, or several of these under `tasks`. See
    [the guide to fine-tuning](../how-to/fine-tune.md).
    """

    task: TaskName | None = None
    """This is the kind of task: `pos` (parts of speech), `chunking`, `ner` (named entities), `srl`
    (semantic roles), `sbd` (sentence boundaries), `oie` (open information extraction), `re`
    (relation extraction), `classification` of one text, or `pair` for the classification of two.
    Example: `pos`
    """
    train: LabelledSet | None = None
    """This is the labelled set that the model is fine-tuned on.
    Example: `{name: ud_ewt, limit: 2000}`
    """
    dev: LabelledSet | None = None
    """This is the development set, whose score selects the best epoch. Without one, the last epoch
    is kept.
    Example: `ud_ewt`
    """
    test: Tests | None = None
    """These are the sets that the fine-tuned model is scored on, each under a name of your choice.
    One set from the catalogue, or one file, can be given without a name.
    Example: `{ewt: ud_ewt, gum: ud_gum}`
    """
    tasks: dict[Name, TaskSets] = Field(default_factory=dict)
    """These are several tasks that one model learns together, each under a name of your choice.
    They take the place of `task`, `train`, `dev` and `test`.
    Example: `{tags: {task: pos, train: ud_ewt, test: ud_ewt}, names: {task: ner, train: wnut17,
    test: wnut17}}`
    """
    sizes: Annotated[list[Count], OneOrMore, _Distinct] = Field([], max_length=100)
    """The model is fine-tuned separately on a random sample of each of these numbers of training
    items, which shows how much data it needs. The mean over the sizes then decides. By default, the
    whole set is used once.
    Example: `[100, 1k, 10k]`
    """
    target: Fraction = 0.8
    """With `sizes`, the report gives the smallest size at which each arm reaches this score.
    Example: `90%`
    """
    repeats: Annotated[Count, Field(le=MAX_REPEATS)] = 1
    """This is the number of times that each pre-trained model is fine-tuned, each time with another
    seed. The mean of the repeats is that model's score.
    Example: `3`
    """
    beams: Annotated[Count, Field(le=64)] = 1
    """This is the width of the beam search with which a generative model writes its answers. With
    1, it always takes the likeliest token.
    Example: `4`
    """
    arms: Annotated[list[Name], OneOrMore] | None = None
    """These name the arms that are fine-tuned. The default is every arm whose model suits the
    `mode`.
    Example: `[raw, tasks]`
    """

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
    """These are labelled tasks that each model is trained further on and then tested on, each under
    a name of your choice.
    Example: `{tags: {task: pos, mode: discriminative, train: ud_ewt, dev: ud_ewt, test: ud_ewt}}`
    """
