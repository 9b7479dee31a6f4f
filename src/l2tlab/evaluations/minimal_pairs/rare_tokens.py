"""Finds the tokens of test sentences that training hardly showed, as capitals are to speech."""

from collections import Counter

import numpy as np
from tokenizers import Tokenizer

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.shards import texts_read_by, up_to
from l2tlab.data.tokenizer import TOKENIZER_FILE, load_vocabulary
from l2tlab.evaluations.minimal_pairs.pairs import pairs_of

_COUNTED_BYTES, _RARE = 30_000_000, 1e-6  # a token is rare at one in a million, or less
_SHOWN = 8


def find_rare_tokens(job: Job, store: Store) -> Summary:
    folder, pairs = store.input_folder(job, "tokenizer"), pairs_of(job, store)
    vocabulary = load_vocabulary(folder)
    texts = up_to(_COUNTED_BYTES, texts_read_by(job, store))
    trained = np.concatenate([np.zeros(0, np.uint32), *(vocabulary.encoder(t).ids for t in texts)])
    is_rare = np.bincount(trained, minlength=vocabulary.size) <= _RARE * len(trained)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
    affected, counts = 0, Counter[int]()
    for pair in pairs:
        ids = tokenizer.encode(f" {pair.good} {pair.bad}", add_special_tokens=False).ids
        rare = sorted({id for id in ids if is_rare[id]})
        affected += bool(rare)
        counts.update(rare)
    commonest = [
        tokenizer.decode([id], False).strip() or " " for id, _ in counts.most_common(_SHOWN)
    ]
    return {"pairs": len(pairs), "affected": affected, "tokens": commonest}
