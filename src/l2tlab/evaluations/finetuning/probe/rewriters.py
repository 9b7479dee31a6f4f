"""The two sources of paraphrases: WordNet for words, and a seq2seq model for phrases."""

from importlib.resources.abc import Traversable
from pathlib import Path
from random import Random
from typing import Any

import torch
from transformers import GenerationConfig

from l2tlab.core.errors import UserError
from l2tlab.evaluations.finetuning.probe.constituents import letters
from l2tlab.evaluations.finetuning.probe.schema import WORDNET_FILES
from l2tlab.models.families import family_of, load_model
from l2tlab.models.inference import inferring
from l2tlab.models.loading import load_tokenizer

_UNIVERSAL_TAGS = {"noun": "NOUN", "verb": "VERB", "adjective": "ADJ"}
_BEAMS, _SCORE_MARGIN = 5, 1.0  # any beam that scores this close to the best may be chosen


class Synonyms:
    def __init__(self, folder: Traversable) -> None:
        self._synonyms: dict[tuple[str, str], set[str]] = {}
        for category, name in WORDNET_FILES.items():
            for line in (folder / name).read_text("utf-8-sig").splitlines():
                if line[:1].isdigit():  # the rest is the licence
                    _, _, _, count, *rest = line.split()
                    # An adjective may end with a mark of its position, as in `galore(ip)`.
                    words = {word.partition("(")[0] for word in rest[: 2 * int(count, 16) : 2]}
                    for word in words:
                        self._synonyms.setdefault((category, word.lower()), set()).update(words)

    def draw(self, word: str, category: str, tag: str, rng: Random) -> str | None:
        """Draw a one-word synonym from any sense of the word, and inflect it in the same way."""
        from lemminflect import getInflection, getLemma

        lemma = next(iter(getLemma(word.lower(), _UNIVERSAL_TAGS[category])), word.lower())
        others = sorted(w for w in self._synonyms.get((category, lemma), ()) if "_" not in w)
        forms = [form for w in others if w.lower() != lemma for form in getInflection(w, tag)[:1]]
        if not (forms := [form for form in forms if form.lower() != word.lower()]):
            return None
        form = rng.choice(forms)
        return str(form[0].upper() + form[1:] if word[0].isupper() else form)


class Paraphraser:
    def __init__(self, steps: list[tuple[Path, str]], device: torch.device) -> None:
        self._steps = []
        for source, prompt in steps:
            model = load_model(source).to(device).eval()
            if family_of(model.config).continues_text:
                raise UserError(f"a '{model.config.model_type}' is no sequence-to-sequence model")
            # A hub model's own settings, such as a ban on repeats, would change the outputs.
            kept = ("eos_token_id", "pad_token_id", "decoder_start_token_id")
            ids = {key: getattr(model.generation_config, key) for key in kept}
            model.generation_config = GenerationConfig(**ids)
            self._steps.append((model, load_tokenizer(source), prompt))

    def rewrite(self, before: str, phrase: str) -> str | None:
        """Force the last model to repeat the text `before` the phrase, and return what follows."""
        from rapidfuzz.distance import Levenshtein

        text = before + phrase
        for step in self._steps[:-1]:
            text = _beam_search(*step, text, forced="")[0][0]
        outputs = _beam_search(*self._steps[-1], text, forced=before.strip())
        near = [o.rstrip(" .!?") for o, score in outputs if score >= outputs[0][1] - _SCORE_MARGIN]
        return max(
            (output for output in near if letters(output) not in ("", letters(phrase))),
            key=lambda output: Levenshtein.distance(output.lower().split(), phrase.lower().split()),
            default=None,
        )


def _beam_search(
    model: Any, tokenizer: Any, prompt: str, text: str, forced: str
) -> list[tuple[str, float]]:
    """Return the outputs that follow the `forced` start, with their scores, the best first."""
    given = tokenizer(prompt.replace("{text}", text), return_tensors="pt").to(model.device)
    start = [model.generation_config.decoder_start_token_id]
    start += tokenizer(text_target=forced, add_special_tokens=False)["input_ids"] if forced else []
    with inferring(model):
        found = model.generate(
            input_ids=given["input_ids"],
            decoder_input_ids=torch.tensor([start], device=model.device),
            max_new_tokens=8 + 3 * len(text.split()),
            num_beams=_BEAMS,
            num_return_sequences=_BEAMS,
            return_dict_in_generate=True,
            output_scores=True,
            # With a cache, FSMT reads the last token of a forced start alone.
            use_cache=model.config.model_type != "fsmt",
        )
    outputs = tokenizer.batch_decode(found.sequences[:, len(start) :], skip_special_tokens=True)
    return list(zip(map(str.strip, outputs), found.sequences_scores.tolist(), strict=True))
