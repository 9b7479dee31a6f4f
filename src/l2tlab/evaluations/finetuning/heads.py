"""A head turns the states at a row's slots into a choice for each target, or into a number."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from l2tlab.evaluations.finetuning.labelled.items import Fact, Item
from l2tlab.evaluations.finetuning.labelled.tasks import Answer
from l2tlab.evaluations.finetuning.labelled.trees import best_tree
from l2tlab.evaluations.finetuning.parts import Encoded, Part
from l2tlab.models.batches import IGNORE, padded
from l2tlab.models.families import family_of

_DROPOUT = 0.1
# About BERT's 30 tokens. It is in characters, so that no tokenizer allows less than another.
_LONGEST_ANSWER = 150
_ARC_WIDTH, _RELATION_WIDTH, _PARSER_DROPOUT, _PARSER_LAYERS = 500, 100, 0.33, 4


class Head(nn.Module):
    """`forward(states, allowed)` gives logits in the shape (rows, targets, choices)."""

    def read(self, reader: Any, inputs: dict[str, Tensor]) -> Tensor:
        """Return the state of each token."""
        return reader(**inputs).last_hidden_state

    def allowed(self, rows: list[Encoded]) -> np.ndarray:
        """Mark what each row may choose. By default, that is any of its slots."""
        return padded([[1] * len(row.slots) for row in rows]).astype(bool)

    def targets(self, item: Item, row: Encoded) -> Sequence[float]:
        raise NotImplementedError

    def choose(self, row: Encoded, logits: Tensor) -> tuple[float, Sequence[float]]:
        """Predict a row's targets, after a score. The row of an item that scores best answers."""
        return 0, logits.argmax(dim=-1).tolist()

    def answer(self, item: Item, row: Encoded, chosen: Sequence[Any]) -> Answer:
        raise NotImplementedError

    def best_answer(self, item: Item, row: Encoded) -> Answer:
        return self.answer(item, row, row.targets)


def _two_layers(width: int, outputs: int) -> list[nn.Module]:
    """The head of Min et al. (2025)."""
    hidden = [nn.Dropout(_DROPOUT), nn.Linear(width, width), nn.Tanh()]
    return [*hidden, nn.Dropout(_DROPOUT), nn.Linear(width, outputs)]


class LabelHead(nn.Sequential, Head):
    """Labels each word, or the item. All parts that have such labels share it."""

    def __init__(self, width: int, parts: dict[int, Part]) -> None:
        classes = [(n, name) for n, part in parts.items() for name in part.classes]
        super().__init__(*_two_layers(width, len(classes)))
        self.parts, self.classes = parts, classes
        self._numbers = {(part, name.casefold()): n for n, (part, name) in enumerate(classes)}

    def forward(self, states: Tensor, allowed: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(states).masked_fill(~allowed[:, None], -torch.inf)

    def allowed(self, rows: list[Encoded]) -> np.ndarray:
        return np.array([[row.part] for row in rows]) == np.array([n for n, _ in self.classes])

    def targets(self, item: Item, row: Encoded) -> Sequence[float]:
        names = self._gold(item, row)
        return [self._numbers.get((row.part, name.casefold()), IGNORE) for name in names]

    def answer(self, item: Item, row: Encoded, chosen: Sequence[Any]) -> Answer:
        return self._named(item, row, [self.classes[number][1] for number in chosen])

    def best_answer(self, item: Item, row: Encoded) -> Answer:
        return self._named(item, row, self._gold(item, row))  # even if it was never trained on

    def _gold(self, item: Item, row: Encoded) -> list[str]:
        return self.parts[row.part].structure.classes(item)[: len(row.slots) or 1]

    def _named(self, item: Item, row: Encoded, classes: list[str]) -> Answer:
        task = self.parts[row.part].structure
        cut_off = [""] * (len(item.words) - len(classes)) if task.head == "word" else []
        return Answer(task.from_classes(classes + cut_off), output=" ".join(classes))


class NumberHead(Head):
    """Predicts an item's number in standard deviations, so that one rate suits every scale."""

    def __init__(self, width: int, part: Part) -> None:
        super().__init__()
        self.layers = nn.Sequential(*_two_layers(width, 1))
        self.mean, self.deviation = part.scale

    def forward(self, states: Tensor, allowed: Tensor) -> Tensor:
        return self.layers(states)

    def targets(self, item: Item, row: Encoded) -> Sequence[float]:
        return [(item.gold[0][0] - self.mean) / self.deviation]

    def choose(self, row: Encoded, logits: Tensor) -> tuple[float, Sequence[float]]:
        return 0, [logits.item()]

    def answer(self, item: Item, row: Encoded, chosen: Sequence[Any]) -> Answer:
        number = self.mean + self.deviation * chosen[0]
        return Answer([(number,)], output=f"{number:.4g}")


class SpanHead(Head):
    """Points at an answer's first and last token, or at slot 0 if the window does not hold it."""

    def __init__(self, width: int, part: Part) -> None:
        super().__init__()
        self.ends = nn.Linear(width, 2)

    def forward(self, states: Tensor, allowed: Tensor) -> Tensor:
        return self.ends(states).mT.masked_fill(~allowed[:, None], -torch.inf)

    def targets(self, item: Item, row: Encoded) -> Sequence[float]:
        (text, start), (opens, closes) = item.gold[0], row.offsets.T
        end = start + len(text)
        inside = np.flatnonzero((closes > start) & (opens < end)).tolist()
        is_whole = inside and opens[1] <= start and end <= closes[-1]
        return [inside[0], inside[-1]] if is_whole else [0, 0]

    def choose(self, row: Encoded, logits: Tensor) -> tuple[float, Sequence[float]]:
        starts, ends = logits[:, 1 : len(row.slots)]
        spans = starts[:, None] + ends
        opens, closes = torch.from_numpy(row.offsets[1:]).T
        is_span = (closes - opens[:, None] <= _LONGEST_ANSWER).triu()
        first, last = divmod(int(spans.masked_fill(~is_span, -torch.inf).argmax()), len(ends))
        return float(spans[first, last]), [first + 1, last + 1]

    def answer(self, item: Item, row: Encoded, chosen: Sequence[Any]) -> Answer:
        start, end = row.offsets[chosen[0]][0], row.offsets[chosen[1]][1]
        text = item.second[start:end].strip()
        return Answer([(text, item.second.index(text, start))], output=text)

    def best_answer(self, item: Item, row: Encoded) -> Answer:
        return Answer([(super().best_answer(item, row).output[:_LONGEST_ANSWER],)])


class _Biaffine(nn.Module):
    """Scores each word with each possible head, in the shape (rows, words, heads, outputs)."""

    def __init__(self, width: int, inner: int, outputs: int) -> None:
        super().__init__()
        self.of_word, self.of_head = (
            nn.Sequential(nn.Linear(width, inner), nn.LeakyReLU(0.1), nn.Dropout(_PARSER_DROPOUT))
            for _ in range(2)
        )
        self.weight = nn.Parameter(torch.zeros(outputs, inner + 1, inner + 1))

    def forward(self, words: Tensor, heads: Tensor) -> Tensor:
        sides = self.of_word(words), self.of_head(heads)
        words, heads = (nn.functional.pad(side, (0, 1), value=1) for side in sides)  # for biases
        return torch.einsum(
            "bwoj,bhj->bwho", torch.einsum("bwi,oij->bwoj", words, self.weight), heads
        )


class TreeHead(Head):
    """The parser of Dozat and Manning (2017). Each word chooses a pair of a head and a relation."""

    def __init__(self, width: int, part: Part) -> None:
        super().__init__()
        self.classes = part.classes
        self._numbers = {name.casefold(): n for n, name in enumerate(part.classes)}
        self.mix = nn.Parameter(torch.zeros(_PARSER_LAYERS))
        self.root = nn.Parameter(torch.randn(width))
        self.arcs = _Biaffine(width, _ARC_WIDTH, 1)
        self.relations = _Biaffine(width, _RELATION_WIDTH, len(part.classes))

    def read(self, reader: Any, inputs: dict[str, Tensor]) -> Tensor:
        top = reader(**inputs, output_hidden_states=True).hidden_states[-_PARSER_LAYERS:]
        # In GPT-2 and T5, the last layer's states are far smaller than those below it.
        layers = nn.functional.layer_norm(torch.stack(top), self.root.shape)
        return torch.tensordot(self.mix[: len(top)].softmax(dim=0), layers, dims=1)

    def forward(self, states: Tensor, allowed: Tensor) -> Tensor:
        heads = torch.cat([self.root.expand(len(states), 1, -1), states], dim=1)
        is_head = nn.functional.pad(allowed, (1, 0), value=True)[:, None, :, None]
        arcs = self.arcs(states, heads).masked_fill(~is_head, -torch.inf)
        # So the pair's cross-entropy is that of the head, plus that of the relation given the head.
        return (arcs + self.relations(states, heads).log_softmax(dim=-1)).flatten(2)

    def targets(self, item: Item, row: Encoded) -> Sequence[float]:
        targets = []
        for relation, _, head in item.gold[: len(row.slots)]:
            number = self._numbers.get(relation.casefold())
            if number is None or head > len(row.slots):
                targets.append(IGNORE)
            else:
                targets.append(head * len(self.classes) + number)
        return targets

    def choose(self, row: Encoded, logits: Tensor) -> tuple[float, Sequence[float]]:
        pairs = logits.unflatten(1, (-1, len(self.classes)))[:, : len(row.slots) + 1]
        heads = torch.tensor(best_tree(pairs.logsumexp(dim=-1).numpy()))
        relations = pairs[torch.arange(len(heads)), heads].argmax(dim=-1)
        return 0, (heads * len(self.classes) + relations).tolist()

    def answer(self, item: Item, row: Encoded, chosen: Sequence[Any]) -> Answer:
        pairs = enumerate((divmod(number, len(self.classes)) for number in chosen), start=1)
        facts: list[Fact] = [(self.classes[n], word, head) for word, (head, n) in pairs]
        return Answer(facts, output=" ".join(f"{head}:{relation}" for relation, _, head in facts))

    def best_answer(self, item: Item, row: Encoded) -> Answer:
        return Answer([fact for fact in item.gold if max(fact[1:]) <= len(row.slots)])


_OWN_HEADS = {"number": NumberHead, "span": SpanHead, "tree": TreeHead}


class Classifier(nn.Module):
    """A model with a head for each part. An encoder-decoder's decoder is left unused."""

    def __init__(self, backbone: Any, parts: list[Part]) -> None:
        super().__init__()
        self.backbone, width = backbone, backbone.config.hidden_size
        self.family = family_of(backbone.config)
        if (reader := self.family.reader(backbone)) is not backbone:
            backbone.requires_grad_(False)
            reader.requires_grad_(True)
        if labelled := {n: part for n, part in enumerate(parts) if part.structure.has_classes}:
            self.head = LabelHead(width, labelled)
        self.head_names = ["head" if n in labelled else f"head{n}" for n in range(len(parts))]
        for n, part in enumerate(parts):
            if n not in labelled:
                self.add_module(f"head{n}", _OWN_HEADS[str(part.structure.head)](width, part))

    def head_of(self, part: int) -> Head:
        return getattr(self, self.head_names[part])

    @property
    def heads(self) -> dict[str, Head]:
        return {name: head for name, head in self.named_children() if isinstance(head, Head)}

    def gradient_checkpointing_enable(self, options: dict[str, Any]) -> None:
        self.backbone.gradient_checkpointing_enable(options)

    def forward(
        self, part: Tensor, pool: Tensor, allowed: Tensor, use_cache: bool = False, **inputs: Any
    ) -> SimpleNamespace:
        """All rows go to the head of `part`, and `pool` weighs the tokens for each slot."""
        head = self.head_of(int(part))
        states = head.read(self.family.reader(self.backbone), inputs)
        return SimpleNamespace(logits=head(pool @ states, allowed))
