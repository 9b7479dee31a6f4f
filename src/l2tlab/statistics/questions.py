"""What a study asks of its results. Every study file loads this, so it imports no pandas."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, WrapValidator, model_validator

from l2tlab.core.errors import UserError
from l2tlab.core.values import AnyCase, Name, OneOrMore, Positive, Settings
from l2tlab.statistics.contrasts import Contrast, Label, StatedContrast, against_baseline
from l2tlab.statistics.metrics import Metric, guess_metric

FIRST_LOOK, USUAL_CAP = 6, 16
_EARLY_LOOKS = (6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_EARLY_WEIGHT, _PLANNED_WEIGHT = 0.4, 0.9
_LATER = {2: 0.05, 4: 0.05}  # for seeds that are added afterwards, by multiple of the planned ones
SCRAMBLED, TWIN = "scrambled", "twin"  # the kinds of control arm
BARE, CONTEXT = "bare", "context"  # a sentence is scored on its own, or after another
MASKED = "masked"  # the view in which a model that can also fill masks is scored in that way
PREFERENCE = "preference"  # the view that has a continuous score in place of accuracy
OVERALL = "overall"
AREA = "_auc"  # ends the name of a metric that is the area under a learning curve
_WIDEST_MARGIN = 0.5  # for a share from 0 to 1; a larger margin was surely meant in points
MAX_REPEATS = 1000  # a fine-tuning seed is MAX_REPEATS * the study's seed + the repeat

Variance = Annotated[Literal["pooled", "paired"], AnyCase]


class Look(NamedTuple):
    seeds: tuple[int, ...]
    weight: float


def looks_of(seeds: Sequence[int], planned: int, is_auto: bool, first: int = 0) -> list[Look]:
    """The looks that these seeds reach, in a study that planned so many or had that cap.

    `first` is a further early look, for a study that began with only some of its seeds.
    """
    early = [n for n in sorted({first, *(_EARLY_LOOKS if is_auto else ())}) if 1 < n < planned]
    weights = {count: _EARLY_WEIGHT / len(early) for count in early}
    weights[planned] = _PLANNED_WEIGHT - _EARLY_WEIGHT if early else _PLANNED_WEIGHT
    weights |= {times * planned: weight for times, weight in _LATER.items()}
    return [Look(tuple(seeds[:n]), weight) for n, weight in weights.items() if n <= len(seeds)]


def later_looks(planned: int) -> list[int]:
    return [times * planned for times in _LATER]


class _Percent(float):
    """A margin that was written as `2%`."""


Margin = Annotated[
    Positive, WrapValidator(lambda v, read: _Percent(read(v)) if "%" in str(v) else read(v))
]


def check_margin(
    margin: float | None, score: str, is_share: bool, is_correlation: bool = False
) -> None:
    """Refuse a margin that would be read in another unit than was meant."""
    if margin and is_correlation and margin >= _WIDEST_MARGIN:
        raise UserError(
            f"{score} is a correlation from -1 to 1, so a margin of {margin:g} would make nearly "
            f"any arms equivalent. For {margin:g} point(s), write {margin / 100:g}."
        )
    if margin and is_share and margin >= _WIDEST_MARGIN:
        raise UserError(
            f"{score} is a share from 0 to 1, so a margin of {margin:g} is {100 * margin:g} "
            f"points. For {margin:g} point(s), write {margin:g}%."
        )
    if isinstance(margin, _Percent) and not is_share:
        raise UserError(
            f"{score} is no share from 0 to 1, so a margin of {100 * margin:g}% has no meaning for "
            "it. Give it a margin in its own unit, without a percent sign."
        )


def view(evaluation: str, *ways: str) -> str:
    """Name a view: another way of scoring the same items, such as `zorro:context:preference`."""
    return ":".join([evaluation, *ways])


def viewed(evaluation: str) -> str:
    """The evaluation that a view belongs to: `zorro` for `zorro:context`."""
    name, _, last = evaluation.rpartition(":")
    return viewed(name) if name and last in (BARE, CONTEXT, MASKED, PREFERENCE) else evaluation


def in_conventions(evaluation: str) -> dict[str, str]:
    """The name that a score has under each convention, if the study chose the other one."""
    name = viewed(evaluation)
    return {way: view(name, way) + evaluation.removeprefix(name) for way in (BARE, CONTEXT)}


class Endpoint(Settings):
    """An endpoint is a score that decides the verdict. `zorro` or `zorro/binding` will do in place
    of these keys.
    """

    evaluation: str
    """The evaluation's name. The held-out loss is called `held_out`.
    Example: `zorro`
    """
    subsets: Annotated[list[Label], OneOrMore] = Field(default_factory=list)
    """The parts whose plain mean decides. By default, the overall score does, or each test set of a
    fine-tuning.
    Example: `[agreement_determiner_noun, agreement_subject_verb]`
    """
    name: str | None = None
    """The name of that mean. By default, `+` joins the subsets' names.
    Example: `agreement`
    """
    margin: Margin | None = None
    """The endpoint's own margin, in place of `statistics.margin`.
    Example: `3%`
    """

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        evaluation, _, subset = map(str.strip, data.partition("/"))
        return {"evaluation": evaluation, "subsets": [subset] if subset else []}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({subset.casefold() for subset in self.subsets}) < len(self.subsets):
            raise ValueError("a subset is listed twice, and would count twice in the mean")
        if self.name and len(self.subsets) < 2:
            raise ValueError("`name` is for the mean of several `subsets`")
        return self

    @property
    def subset(self) -> str:
        """The value that its rows have in the `subset` column of the results."""
        return self.name or "+".join(self.subsets) or OVERALL

    @property
    def short_name(self) -> str:
        return self.evaluation if self.subset == OVERALL else f"{self.evaluation}/{self.subset}"

    def __str__(self) -> str:
        has_parts = self.name and self.subset != OVERALL
        return self.short_name + (f" ({', '.join(sorted(self.subsets))})" if has_parts else "")


class Prediction(Settings):
    """A [prediction](../verdicts.md#predicting-the-answer) says beforehand how one question should
    come out on one endpoint.
    """

    question: Label
    """The arm, or the contrast, that it is about.
    Example: `tasks`
    """
    expect: Annotated[Literal["higher", "lower", "equivalent"], AnyCase]
    """How the score should stand to its baseline's, or the contrast to zero.
    Example: `higher`
    """
    endpoint: str | None = None
    """The score, as `EVALUATION` or `EVALUATION/SUBSET`. It is needed if the study has several.
    Example: `zorro/binding`
    """
    published: Label = ""
    """What others have found, which the report shows beside the study's own result.
    Example: `80.2 against 78.6`
    """

    def is_about(self, evaluation: str, subset: str) -> bool:
        if self.endpoint is None:
            return True
        named = Endpoint.model_validate(self.endpoint)
        return (named.evaluation, named.subset.casefold()) == (evaluation, subset.casefold())


class Statistics(Settings):
    """Set these keys before you look at any result, since they [declare the
    question](../verdicts.md#declaring-the-question).
    """

    variance: Variance = "pooled"
    """Estimates [seed noise](../verdicts.md#estimating-seed-noise) from all comparable arms
    (`pooled`), or from the two that are compared (`paired`).
    Example: `paired`
    """
    margin: Margin | None = None
    """The largest difference that does not matter to you. The default is `1%` for a share such as
    accuracy, and other metrics have none.
    Example: `2%`
    """
    endpoints: Annotated[list[Endpoint], OneOrMore, Field(min_length=1)] | None = None
    """The scores that decide the verdict.
    Example: `[zorro/binding, {evaluation: blimp, margin: 2%}]`
    """
    arms: Annotated[list[Label], OneOrMore] | None = None
    """The arms or grids whose difference from the baseline the study asks about. The others name no
    winner. With `[]`, it asks about its `contrasts` alone.
    Example: `[tasks]`
    """
    contrasts: dict[Name, StatedContrast] = Field(default_factory=dict)
    """Further questions, such as a grid's main effects, its interactions and its trends.
    Example: `{dose: {grid: ratio, trend: task_share}}`
    """
    predictions: list[Prediction] = Field(default_factory=list)
    """The answers that you expect, or that others have published.
    Example: `[{question: tasks, expect: higher}]`
    """
    seen_items: Annotated[Literal["leave_out", "keep"], AnyCase] = "leave_out"
    """With `keep`, test items that occur in the training text are scored, as in published results.
    Example: `keep`
    """

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.arms == [] and not self.contrasts:
            raise ValueError("`arms` is empty and there are no `contrasts`, so nothing is asked")
        return self

    @model_validator(mode="after")
    def _distinct_endpoints(self) -> Self:
        scores: set[tuple[str, str]] = set()
        parts: dict[tuple[str, str], set[str]] = {}
        for one in self.endpoints or []:
            name = one.subset.casefold()
            subsets = {part.casefold() for part in one.subsets or [OVERALL]}
            if parts.setdefault((viewed(one.evaluation).casefold(), name), subsets) != subsets:
                raise ValueError(f"two endpoints of other subsets are both named '{one.subset}'")
            if (score := (one.evaluation.casefold(), name)) in scores:
                raise ValueError(f"the endpoint {one} is listed twice")
            scores.add(score)
        return self


@dataclass(frozen=True)
class Questions:
    """Which contrasts and scores decide a study, and how they are judged.

    A question is known by its label, which for an arm against its baseline is the arm's name.
    """

    baselines: Mapping[str, str]  # the baseline of each arm that is compared
    # Each endpoint is one subset. With none, every subset decides and is corrected on its own.
    endpoints: Sequence[Endpoint] = ()
    variance: str = "pooled"
    arms: Collection[str] | None = None  # the arms that can win; by default all but the controls
    controls: Mapping[str, str] = field(default_factory=dict)  # the kind of each control arm
    margin: float | None = None
    # The unit and the direction of a metric, given its name and its evaluation.
    metric: Callable[[str, str], Metric] = lambda name, evaluation: guess_metric(name)
    contrasts: Sequence[Contrast] = ()  # beside those of each arm with its baseline
    # By evaluation, the questions that can be tested once the study has run, scored yet or not.
    testable: Mapping[str, Collection[str]] = field(default_factory=dict)
    sizes: Mapping[str, Sequence[int]] = field(default_factory=dict)  # planned training set sizes
    # The questions in which each existing model is one that another of the arms starts from.
    continued: Collection[str] = ()
    unpooled: Collection[str] = ()  # the questions for which other arms' noise is no guide
    looks: Mapping[str, Sequence[Look]] = field(default_factory=dict)  # by question; or one, at all
    seeds: Mapping[str, Sequence[int]] = field(default_factory=dict)  # those that each arm runs
    # The number of runs that have no finite score, by arm and evaluation.
    diverged: Mapping[tuple[str, str], int] = field(default_factory=dict)
    unscored: Collection[str] = ()  # the arms of which a run lacks the score of an endpoint
    left_out: Sequence[str] = ()  # the questions of which `only` omits an arm

    @cached_property
    def every(self) -> dict[str, Contrast]:
        """The contrast behind each question, whether it decides or is only explored."""
        simplest = [against_baseline(arm, base) for arm, base in self.baselines.items()]
        return {contrast.question: contrast for contrast in [*simplest, *self.contrasts]}

    @cached_property
    def asked(self) -> list[str]:
        """The questions that decide the study."""
        return list(filter(self.asks_about, self.every))

    def with_looks_of_contrasts(self) -> "Questions":
        """Give each question that has no looks those of its arm that planned the most seeds."""

        def rank(looks: Sequence[Look]) -> tuple[int, int]:
            planned = max(looks, key=lambda look: look.weight)
            return len(planned.seeds), -len(looks[0].seeds)  # `only` may have added an early look

        looks = dict(self.looks)
        for question, contrast in self.every.items():
            of_arms = [self.looks[arm] for arm in contrast.weights if self.looks.get(arm)]
            if of_arms and (question not in self.baselines or question in self.continued):
                looks.setdefault(question, max(of_arms, key=rank))
        return replace(self, looks=looks)

    def asks_about(self, question: str) -> bool:
        if question not in self.baselines:
            return question in self.every and self.every[question].is_declared
        return question not in self.controls and (self.arms is None or question in self.arms)

    def endpoints_testing(self, question: str) -> list[Endpoint]:
        """The endpoints on which a question can be tested, once the study has run."""
        testable = self.testable
        return [e for e in self.endpoints if question in testable.get(viewed(e.evaluation), ())]
