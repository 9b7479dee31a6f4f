"""Counts the items of a test set that occur in the pre-training documents."""

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.contamination import Search
from l2tlab.evaluations.finetuning.labelled.items import read_items
from l2tlab.evaluations.finetuning.labelled.overlap import is_mostly_in, letters, sentences_of

_SHORTEST = 25  # in bytes. A shorter sentence, such as "Thank you", occurs in any corpus.


def search_items(job: Job, store: Store) -> Search:
    """Compare letters alone, since a labelled set splits words and drops marks in its own way."""
    items = read_items(store.input_folder(job, "labelled"))
    each = (sentences_of(item, job.settings.task, apart=True) for item in items)
    kept = ([text for text in texts if len(text.encode()) >= _SHORTEST] for texts in each)
    long = [texts for texts in kept if texts]

    def count(found: set[str]) -> Summary:
        return {"items": len(long), "found": sum(is_mostly_in(found, texts) for texts in long)}

    return Search([text for texts in long for text in texts], count, letters)
