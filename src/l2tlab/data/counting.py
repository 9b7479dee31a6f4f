"""Counts a corpus's words and tokens, for a budget that is given in words or in epochs."""

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.shards import training_texts, up_to
from l2tlab.data.stages import CountSettings
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.objectives.language import load_language

_SAMPLE_BYTES = 200_000_000  # a larger corpus is counted on a random sample of this size


def count_tokens(job: Job[CountSettings], store: Store) -> Summary:
    encode = load_vocabulary(store.input_folder(job, "tokenizer")).encoder
    language = load_language(job.local["language"])
    size = words = tokens = 0
    for text in up_to(_SAMPLE_BYTES, training_texts(store.input_folder(job, "shards"))):
        size += len(text.encode())
        words += len(language.words(text))
        tokens += 1 + len(encode(text).ids)  # the start token opens each document
    scale = store.summary(job.input("shards"))["training_bytes"] / size
    return {"words": round(words * scale), "tokens": round(tokens * scale)}
