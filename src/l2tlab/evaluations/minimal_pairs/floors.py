"""Floors: how well word counts of the training text do on a set of minimal pairs.

Chance is not 50%, since the two sentences of a pair differ in their words, and some words are more
frequent than others. A model that does no better than a count has shown no grammar.
"""

import itertools
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.contamination import Search
from l2tlab.data.shards import texts_read_by, up_to
from l2tlab.data.words import plain_words
from l2tlab.evaluations.minimal_pairs.derived import are_unseen
from l2tlab.evaluations.minimal_pairs.pairs import METRICS, pairs_of, subset_scores
from l2tlab.evaluations.minimal_pairs.schema import FloorSettings

_START = "."  # a sentence follows the end of another
_DISCOUNT = 0.75
_MARKS = {".", "!", "?"}


class WordCounts:
    """A unigram model with add-one smoothing, and a bigram model with interpolated Kneser-Ney."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.words: Counter[str] = Counter()
        followers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            words = list(map(sys.intern, plain_words(text)))
            self.words.update(words)
            for first, second in itertools.pairwise([_START, *words]):
                followers[first][second] += 1
        self.size = self.words.total()
        self._followers = {first: (after, after.total()) for first, after in followers.items()}
        self._predecessors = Counter(itertools.chain.from_iterable(followers.values()))
        self._bigrams = self._predecessors.total()
        self._vocabulary = len(self.words) + 1  # all unseen words count as one

    def unigram(self, words: list[str]) -> float:
        """Give the log-probability of a sentence."""
        total = self.size + self._vocabulary
        return math.fsum(math.log((self.words[word] + 1) / total) for word in words)

    def bigram(self, words: list[str]) -> float:
        steps = itertools.pairwise([_START, *words])
        return math.fsum(math.log(self.probability(*step)) for step in steps)

    def probability(self, first: str, second: str) -> float:
        anywhere = (self._predecessors[second] + 1) / (self._bigrams + self._vocabulary)
        if first not in self._followers:
            return anywhere
        after, total = self._followers[first]
        return (max(0, after[second] - _DISCOUNT) + _DISCOUNT * len(after) * anywhere) / total


def count_floors(job: Job[FloorSettings], store: Store) -> Summary:
    pairs = pairs_of(job, store)
    pairs = list(itertools.compress(pairs, are_unseen(pairs, job, store)))
    texts = up_to(job.settings.max_bytes, texts_read_by(job, store))
    counts = WordCounts(texts)
    sentences = [(plain_words(pair.good), plain_words(pair.bad)) for pair in pairs]
    floors = []
    for counted, score in (("unigram", counts.unigram), ("bigram", counts.bigram)):
        logps = [(score(good), score(bad)) for good, bad in sentences]
        for metric in METRICS:
            floors += [row | {"counted": counted} for row in subset_scores(pairs, logps, metric)]
    seen = [[w in counts.words for w in good + bad if w not in _MARKS] for good, bad in sentences]
    return {
        "counted_words": counts.size,
        "words_covered": sum(map(sum, seen)) / max(1, sum(map(len, seen))),
        "pairs_covered": sum(map(all, seen)) / len(pairs),
        "floors": floors,
    }


def search_pairs(job: Job, store: Store) -> Search:
    """Count the pairs that occur in the training text, and so could be known by heart."""
    pairs = pairs_of(job, store)

    def count(found: set[str]) -> Summary:
        seen = [pair.good for pair in pairs if pair.good in found]
        bad = sum(pair.bad in found for pair in pairs)
        return {"items": len(pairs), "found": len(seen), "bad_found": bad, "examples": seen[:5]}

    return Search([text for pair in pairs for text in (pair.good, pair.bad)], count)
