"""An objective of your own. Try: l2tlab preview backwards TEXT_FILE --study study.yaml"""

from random import Random

from l2tlab.objectives import Chunk, Exercise, Skip


def backwards(chunk: Chunk, rng: Random, *, shortest: int = 4) -> Exercise:
    """One sentence is written backwards. Write the passage as it was."""
    candidates = [n for n, text in enumerate(chunk.sentences) if len(text.split()) >= shortest]
    if not candidates:
        raise Skip("every sentence is too short")  # counted in the report
    chosen = rng.choice(candidates)  # take every random choice from `rng`
    turned = " ".join(reversed(chunk.sentences[chosen].split()))
    return Exercise(input=chunk.with_sentences({chosen: turned}), target=chunk.text)
