"""The options of `l2tlab score`. This loads nothing heavy, so that help appears at once."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class Convention(StrEnum):
    harness = "harness"
    plain = "plain"
    context = "context"


class Pll(StrEnum):
    original = "original"
    within_word = "within_word"


class First(StrEnum):
    good = "good"
    bad = "bad"


def score(
    model: Annotated[str, Argument(help="A folder, or a name on the Hugging Face hub.")],
    pairs: Annotated[list[str], Argument(help="JSONL, CSV or TSV files, `blimp` or `zorro`.")],
    convention: Annotated[
        Convention,
        Option(
            case_sensitive=False,
            help="`harness` adds a leading space, as lm-eval does, and `context` a sentence.",
        ),
    ] = Convention.harness,
    pll: Annotated[
        Pll, Option(case_sensitive=False, help="A masked model's pseudo-log-likelihood.")
    ] = Pll.original,
    limit: Annotated[int | None, Option(min=1, help="Pairs per paradigm.")] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print one JSON object per line.")] = False,
    context: Annotated[
        list[str] | None, Option(help="Text to draw contexts from. By default, the other pairs.")
    ] = None,
    language: Annotated[str, Option(help="The language of that text.")] = "en",
    good_column: Annotated[str, Option(help="The column of the grammatical sentence.")] = "",
    bad_column: Annotated[str, Option(help="The column of the ungrammatical sentence.")] = "",
    paradigm_column: Annotated[str, Option(help="The column that groups the pairs.")] = "",
    first: Annotated[
        First | None,
        Option(case_sensitive=False, help="Which sentence comes first, in a file with no header."),
    ] = None,
) -> None:
    """Score a model on minimal pairs."""
    from l2tlab.evaluations.minimal_pairs import any_model

    named = {"good": good_column, "bad": bad_column, "paradigm": paradigm_column}
    columns = {f"{part}_column": name.strip().lower() for part, name in named.items()}
    columns["first"] = first.value if first else ""
    items = any_model.read_named_pairs(pairs, limit, columns, pll.value)
    contexts = any_model.contexts_for(items, convention.value, context or [], language)
    any_model.show_scores(model, items, convention.value, pll.value, contexts, jsonl)


COMMAND = score
