"""Write the grammar's corpus, its minimal pairs, or sentences with gold tags."""

import json
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.grammar.english import GRAMMAR_PARADIGMS, English, Word, render
from l2tlab.data.stages import GrammarSettings

_TAGGED_DOCUMENTS = {"train": 200, "dev": 20, "test": 40}


def minimal_pairs(per_paradigm: int) -> Iterator[dict[str, str]]:
    for paradigm, phenomenon in GRAMMAR_PARADIGMS.items():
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


def tagged_documents(split: str) -> Iterator[str]:
    """Yield documents in the CoNLL-U format, none of which is a document of the corpus."""
    for number in range(_TAGGED_DOCUMENTS[split]):
        paragraphs = English(Random(f"{split} {number}")).document()
        yield "# newdoc\n" + "".join(as_conllu(words) for p in paragraphs for words in p)


def write_grammar(job: Job[GrammarSettings], store: Store) -> Summary:
    folder = store.folder(job.id) / "files"
    folder.mkdir()
    if split := job.settings.tagged:
        (folder / "tags.conllu").write_text("".join(tagged_documents(split)), encoding="utf-8")
        return {"documents": _TAGGED_DOCUMENTS[split]}
    with (folder / "grammar.jsonl").open("w", encoding="utf-8") as file:
        if job.settings.pairs:
            file.writelines(json.dumps(p) + "\n" for p in minimal_pairs(job.settings.pairs))
            return {"pairs": job.settings.pairs * len(GRAMMAR_PARADIGMS)}
        for number in range(job.settings.documents):
            paragraphs = English(Random(f"document {number}")).document()
            text = "\n\n".join(" ".join(map(render, sentences)) for sentences in paragraphs)
            file.write(json.dumps({"text": text}) + "\n")
    return {"documents": job.settings.documents}
