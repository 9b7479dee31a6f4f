"""Write the grammar's corpus with its gold tags, or its minimal pairs."""

import json
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.corpus.grammar.english import PARADIGMS, English, Word, render

_TAGGED_DOCUMENTS = 500


def minimal_pairs(per_paradigm: int) -> Iterator[dict[str, str]]:
    for paradigm, phenomenon in PARADIGMS.items():
        english = English(Random(f"pairs {paradigm}"))
        seen: set[str] = set()
        while len(seen) < per_paradigm:
            words = english.sentence()
            site = next((n for n, word in enumerate(words) if paradigm in word.wrong), None)
            if site is None or render(words) in seen:
                continue
            seen.add(render(words))
            wrong = replace(words[site], form=words[site].wrong[paradigm])
            yield {
                "good": render(words),
                "bad": render([*words[:site], wrong, *words[site + 1 :]]),
                "paradigm": paradigm,
                "phenomenon": phenomenon,
            }


def as_conllu(words: list[Word]) -> str:
    text = render(words)
    lines = [f"# text = {text}"]
    for n, word in enumerate(words, start=1):
        form = text[: len(word.form)] if n == 1 else word.form
        joined = n < len(words) and words[n].tag == "PUNCT"
        misc = "SpaceAfter=No" if joined else "_"
        lines.append("\t".join([str(n), form, "_", word.tag, *"_____", misc]))
    return "\n".join(lines) + "\n\n"


def write_grammar(job: Job, store: Store) -> dict[str, Any]:
    folder = store.folder(job.id)
    (folder / "files").mkdir()
    with (folder / "files" / "grammar.jsonl").open("w", encoding="utf-8") as file:
        if "pairs" in job.settings:
            file.writelines(json.dumps(p) + "\n" for p in minimal_pairs(job.settings["pairs"]))
            return {"pairs": job.settings["pairs"] * len(PARADIGMS)}
        tagged = []
        for number in range(job.settings["documents"]):
            paragraphs = English(Random(f"document {number}")).document()
            text = "\n\n".join(" ".join(map(render, sentences)) for sentences in paragraphs)
            file.write(json.dumps({"text": text}) + "\n")
            if number < _TAGGED_DOCUMENTS:
                tagged.append("# newdoc\n")
                tagged += [as_conllu(words) for sentences in paragraphs for words in sentences]
    (folder / "tags.conllu").write_text("".join(tagged), encoding="utf-8")
    return {"documents": job.settings["documents"]}
