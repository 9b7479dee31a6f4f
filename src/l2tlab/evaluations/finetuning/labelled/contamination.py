"""Which items of a test set occur in the training documents."""

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.contamination import found_in_corpus
from l2tlab.evaluations.finetuning.labelled.items import read_items
from l2tlab.evaluations.finetuning.labelled.overlap import is_mostly_in, letters, sentences_of

_LETTERS = 25  # in bytes. A shorter sentence, such as "Thank you", stands in any corpus.


def search_items(job: Job, store: Store) -> Summary:
    """A labelled set splits words and drops marks in its own way, so only letters are compared."""
    items = read_items(store.input_folder(job, "labelled"))
    each = (sentences_of(item, job.settings.task, apart=True) for item in items)
    long = [kept for texts in each if (kept := [t for t in texts if len(t.encode()) >= _LETTERS])]
    found = found_in_corpus([text for texts in long for text in texts], job, store, letters)
    return {"items": len(long), "found": sum(is_mostly_in(found, texts) for texts in long)}
