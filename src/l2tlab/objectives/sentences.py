"""These tasks insert or reorder whole sentences."""

from random import Random
from typing import Annotated, Literal

from l2tlab.core.errors import Skip
from l2tlab.core.values import AnyCase
from l2tlab.objectives.exercise import Chunk, Exercise

Answer = Annotated[Literal["intruder", "original", "both"], AnyCase]


def deletion(chunk: Chunk, rng: Random, *, answer: Answer = "intruder") -> Exercise:
    """Find the sentence that has been inserted from another document.

    `answer`: This says what the model must write: the inserted sentence (`intruder`), or the text
    without it (`original`). With `both`, each example asks for one of the two at random.
    Example: `original`
    """
    if len(chunk.sentences) < 2:  # of two unrelated sentences, either could be the intruder
        raise Skip("fewer than 2 sentences")
    intruder = next(chunk.foreign_sentences(rng), None)
    if intruder is None:
        raise Skip("no other document offers a sentence")
    gap = rng.randrange(len(chunk.sentences) + 1)
    between = chunk.language.sentence_gap
    if gap < len(chunk.sentences):
        shown = chunk.with_sentences({gap: intruder + between + chunk.sentences[gap]})
    else:
        shown = chunk.text + between + intruder
    form = rng.choice(["intruder", "original"]) if answer == "both" else answer
    target = intruder if form == "intruder" else chunk.text
    return Exercise(shown, target, f"deletion.{form}", needs_instruction=answer == "both")


def reordering(chunk: Chunk, rng: Random) -> Exercise:
    if len(chunk.document.sentences) < 3:
        raise Skip("fewer than 3 sentences")
    if len(set(chunk.sentences)) < 2:
        raise Skip("the chunk has one distinct sentence")
    order = list(chunk.sentences)
    while order == chunk.sentences:
        rng.shuffle(order)
    return Exercise(chunk.with_sentences(dict(enumerate(order))), chunk.text)
