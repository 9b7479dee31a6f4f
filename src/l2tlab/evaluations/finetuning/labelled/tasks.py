"""The tasks: how an item is shown, how its answer is written and read back, and how it scores."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from l2tlab.evaluations.finetuning.labelled import metrics
from l2tlab.evaluations.finetuning.labelled.brackets import (
    escape,
    in_brackets,
    out_of_brackets,
    unescape,
)
from l2tlab.evaluations.finetuning.labelled.carb import carb_scores
from l2tlab.evaluations.finetuning.labelled.items import Fact, Item, Span
from l2tlab.evaluations.finetuning.labelled.metrics import NO_RELATION, Answers
from l2tlab.evaluations.finetuning.labelled.tags import (
    OUTSIDE,
    is_span_tag,
    one_span_each,
    spans_of,
    tags_of,
)
from l2tlab.statistics.metrics import Scores

SPAN_TASKS = ("ner", "chunking", "srl")
TAG_TASKS = ("pos", "chunking")  # whose answer is one tag for each word
BOUNDARY = "EOS"  # cannot be a word of a passage, which is in lower case


class Parsed(NamedTuple):
    facts: list[Fact]
    is_whole: bool  # False if some of the text could not be parsed


class StructureTask:
    metric = "f1"  # the one that selects an epoch, and that arms are compared by
    head: str | None = "word"  # a discriminative model labels each "word", or the "item"
    has_labels = True  # then a fact's first element is its label

    def shown(self, item: Item) -> tuple[list[str], list[int]]:
        """The words with their markers, and where each of the item's own words then stands."""
        words: list[str] = []
        places = []
        for position, word in enumerate(item.words):
            words += [f"[{span.label}]" for span in item.marked if span.start == position]
            places.append(len(words))
            words.append(word)
            words += [f"[/{span.label}]" for span in item.marked if span.end == position + 1]
        return words, places

    def source(self, item: Item) -> str:
        return " ".join([*self.shown(item)[0], *(["[SECOND]", item.second] if item.second else [])])

    def target(self, item: Item) -> str:
        """The gold answer of a generative model."""
        raise NotImplementedError

    def parse(self, item: Item, text: str) -> Parsed:
        raise NotImplementedError

    def classes(self, item: Item) -> list[str]:
        """The gold answer of a discriminative model."""
        return tags_of(item.gold, len(item.words))

    def from_classes(self, classes: list[str]) -> list[Fact]:
        """A word that was cut off has the class ''."""
        return list(spans_of(classes))

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        return metrics.exact_match([item.gold for item in items], answers)


def with_words(item: Item, tags: str) -> str:
    """The words keep a small model's place in the sentence, which it loses among bare tags."""
    words = ("_".join(word.split()) for word in item.words)
    return " ".join(
        f"{w}/{tag.replace('/', '%2F')}" for w, tag in zip(words, tags.split(), strict=True)
    )


def without_words(text: str) -> str:
    tags = (part.rpartition("/")[2].replace("%2F", "/") for part in text.split() if "/" in part)
    return " ".join(tag or "?" for tag in tags)


class PartsOfSpeech(StructureTask):
    metric = "accuracy"

    def classes(self, item: Item) -> list[str]:
        return [tag for tag, _, _ in item.gold]

    def from_classes(self, classes: list[str]) -> list[Fact]:
        return list(one_span_each(classes))

    def target(self, item: Item) -> str:
        return " ".join(self.classes(item))

    def parse(self, item: Item, text: str) -> Parsed:
        tags = text.split()
        return Parsed(self.from_classes(tags), len(tags) == len(item.words))

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        return {"accuracy": metrics.accuracy([item.gold for item in items], answers)}


class Chunks(StructureTask):
    def target(self, item: Item) -> str:
        return " ".join(self.classes(item))

    def parse(self, item: Item, text: str) -> Parsed:
        tags = text.split()
        is_whole = len(tags) == len(item.words) and all(map(is_span_tag, tags))
        return Parsed(self.from_classes(tags), is_whole)

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        def tagged(spans: Sequence[Fact]) -> list[Fact]:
            tags = tags_of(spans, max((end for _, _, end in spans), default=0))
            return [span for span in one_span_each(tags) if span.label != OUTSIDE]

        by_tag = metrics.exact_match([tagged(i.gold) for i in items], [*map(tagged, answers)])
        return super().score(items, answers, generated) | {"tag_f1": by_tag["f1"]}


class Entities(StructureTask):
    """A generated span has no position, so it is matched by its text."""

    def target(self, item: Item) -> str:
        return in_brackets(f"{escape(label)}: {escape(text)}" for label, text in _as_text(item))

    def parse(self, item: Item, text: str) -> Parsed:
        contents, is_whole = out_of_brackets(text)
        parts = [content.partition(": ") for content in contents]
        facts: list[Fact] = [(unescape(label), unescape(words)) for label, _, words in parts]
        facts += [("", text)] * (not is_whole)  # the rest of the text is one wrong answer
        return Parsed(facts, is_whole and all(colon for _, colon, _ in parts))

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        gold = [_as_text(item) if generated else item.gold for item in items]
        return metrics.exact_match([*map(self.scored, gold)], [*map(self.scored, answers)])

    def scored(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        return facts


class Roles(Entities):
    def scored(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """As in CoNLL-2005, a `C-ARG1` is one argument with the `ARG1` before it."""
        joined: list[Fact] = []
        latest: dict[str, int] = {}
        for label, *where in facts:
            role = label.casefold()
            if role.startswith("c-") and role[2:] in latest:
                joined[latest[role[2:]]] += tuple(where)
            else:
                latest[role] = len(joined)
                joined.append((label, *where))
        return joined


def _as_text(item: Item) -> list[Fact]:
    return [(label, " ".join(" ".join(item.words[a:b]).split())) for label, a, b in item.gold]


class Boundaries(StructureTask):
    """A fact is a word after which the next sentence starts."""

    has_labels = False

    def target(self, item: Item) -> str:
        last = {start for _, start, _ in item.gold}
        return " ".join(w + f" {BOUNDARY}" * (n in last) for n, w in enumerate(item.words))

    def parse(self, item: Item, text: str) -> Parsed:
        words, ends = 0, []
        for word in text.split():
            if word == BOUNDARY:
                ends.append(words)
            else:
                words += 1
        facts: list[Fact] = [Span(BOUNDARY, end - 1, end) for end in ends]
        return Parsed(facts, words == len(item.words))

    def classes(self, item: Item) -> list[str]:
        return [tag.removeprefix("B-") for tag in super().classes(item)]

    def from_classes(self, classes: list[str]) -> list[Fact]:
        # The passage's own end is no boundary to find.
        return [span for span in one_span_each(classes[:-1]) if span.label == BOUNDARY]

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        def places(item: Item, facts: Sequence[Fact]) -> list[list[Fact]]:
            words = set(range(len(item.words)))
            initial = {0, *(end for _, _, end in facts)} & words
            final = {len(words) - 1, *(start for _, start, _ in facts)} & words
            return [[(n,) for n in kind] for kind in (initial, words - initial - final, final)]

        gold = zip(*(places(item, item.gold) for item in items), strict=True)
        predicted = zip(*map(places, items, answers), strict=True)
        each = [scores["f1"] for scores in map(metrics.exact_match, gold, predicted)]
        return super().score(items, answers, generated) | {"position_f1": fmean(each)}


class Extractions(StructureTask):
    head, has_labels = None, False

    def target(self, item: Item) -> str:
        return in_brackets("; ".join(map(escape, fact)) for fact in item.gold)

    def parse(self, item: Item, text: str) -> Parsed:
        contents, is_whole = out_of_brackets(text)
        split = [tuple(map(unescape, content.split(";"))) for content in contents]
        wrong = sum(len(slots) != 3 for slots in split) + (not is_whole)
        facts: list[Fact] = [slots for slots in split if len(slots) == 3]
        return Parsed(facts + [("", "", "")] * wrong, not wrong)

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        gold = [item.gold for item in items]
        return carb_scores(gold, answers) | {"exact_f1": metrics.exact_match(gold, answers)["f1"]}


class Classification(StructureTask):
    metric, head = "accuracy", "item"

    def classes(self, item: Item) -> list[str]:
        return [item.gold[0][0]]

    def from_classes(self, classes: list[str]) -> list[Fact]:
        return [(classes[0],)]

    def target(self, item: Item) -> str:
        return self.classes(item)[0]

    def parse(self, item: Item, text: str) -> Parsed:
        return Parsed([(" ".join(text.split()),)], True)

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        return {
            "accuracy": metrics.accuracy([item.gold for item in items], answers),
            "macro_f1": metrics.macro_f1(*_labels(items, answers)),
        }


class Relations(Classification):
    """`f1` is SemEval's macro F1 where labels have its directions, and else TACRED's micro F1."""

    metric = "f1"

    def score(self, items: Sequence[Item], answers: Answers, generated: bool) -> Scores:
        gold, predicted = _labels(items, answers)
        found = (
            [[(label,)] * (label.casefold() not in NO_RELATION) for label in labels]
            for labels in (gold, predicted)
        )
        macro = metrics.macro_f1(gold, predicted, without=NO_RELATION)
        micro = metrics.exact_match(*found)["f1"]
        return {
            "f1": macro if metrics.has_directions(gold) else micro,
            "macro_f1": macro,
            "micro_f1": micro,
            "accuracy": metrics.accuracy([item.gold for item in items], answers),
        }


def _labels(items: Sequence[Item], answers: Answers) -> tuple[list[str], list[str]]:
    return [item.gold[0][0] for item in items], [a[0][0] if a else NO_RELATION[0] for a in answers]


STRUCTURE_TASKS: dict[str, StructureTask] = {
    "ner": Entities(),
    "oie": Extractions(),
    "sbd": Boundaries(),
    "chunking": Chunks(),
    "pos": PartsOfSpeech(),
    "srl": Roles(),
    "re": Relations(),
    "classification": Classification(),
    "pair": Classification(),
}
