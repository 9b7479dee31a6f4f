"""The stage that scores a model's checkpoints on a set of minimal pairs."""

import csv
import gzip
from pathlib import Path

from l2tlab.core.cells import as_text
from l2tlab.core.job import Job, Summary
from l2tlab.core.pieces import Pieces, results_of_pieces
from l2tlab.core.store import Store
from l2tlab.evaluations.minimal_pairs.contexts import draw_contexts, stored_contexts
from l2tlab.evaluations.minimal_pairs.derived import PAIRS_FILE
from l2tlab.evaluations.minimal_pairs.pairs import LogProbabilities, Pair, pairs_of, subset_scores
from l2tlab.evaluations.minimal_pairs.schema import ScoringSettings
from l2tlab.models.families import load_scorer
from l2tlab.models.loading import for_each_checkpoint
from l2tlab.models.scoring import Sentences, running_text
from l2tlab.statistics.questions import CONTEXT


class PairScorer:
    """Scores one list of pairs with models of any family that share a tokenizer."""

    def __init__(self, pairs: list[Pair], convention: str, pll: str, contexts: list[str]) -> None:
        """With the `context` convention, each pair has one of the `contexts`."""
        texts = [sentence for pair in pairs for sentence in (pair.good, pair.bad)]
        self._sentences = Sentences(texts, convention, pll)
        self._contexts = [context for context in contexts for _ in range(2)]

    def __call__(self, source: str | Path, device: str = "auto") -> tuple[LogProbabilities, str]:
        """Give each pair's log-probabilities, and the name of the convention that was used."""
        scorer, sentences = load_scorer(source, device), self._sentences
        if self._contexts and not sentences.contexts:
            # A pair has no context if the model has no room for it with either sentence.
            sizes = scorer.lengths(list(map(running_text, self._contexts, sentences.texts)))
            fits = [max(sizes[n : n + 2]) <= scorer.context for n in range(0, len(sizes), 2)]
            sentences.contexts = [text * fits[n // 2] for n, text in enumerate(self._contexts)]
        logps = scorer.score_sentences(sentences)
        return list(zip(logps[::2], logps[1::2], strict=True)), scorer.convention(sentences)


def _contexts(job: Job[ScoringSettings], store: Store, pairs: list[Pair]) -> list[str]:
    in_context = job.settings.convention == CONTEXT
    return draw_contexts(pairs, stored_contexts(job, store)) if in_context else []


def score_checkpoints(job: Job[ScoringSettings], store: Store) -> Pieces:
    pairs, settings = pairs_of(job, store), job.settings
    scorer = PairScorer(pairs, settings.convention, settings.pll, _contexts(job, store, pairs))

    def score(tokens: int, folder: Path) -> tuple[int, LogProbabilities, str]:
        return tokens, *scorer(folder, job.resources["device"])

    return for_each_checkpoint(job.input("model"), store, settings.checkpoints, score)


def evaluate_pairs(job: Job[ScoringSettings], store: Store) -> Summary:
    pairs, checkpoints = pairs_of(job, store), results_of_pieces(job, store)
    contexts, scores = _contexts(job, store, pairs), []
    with gzip.open(store.folder(job.id) / PAIRS_FILE, "wt", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        header = ["tokens", "paradigm", "good", "bad", "logp_good", "logp_bad"]
        table.writerow(header + ["context"] * bool(contexts))
        for tokens, logps, _ in checkpoints:
            for n, (pair, both) in enumerate(zip(pairs, logps, strict=True)):
                own = contexts[n : n + 1]
                cells = [tokens, pair.paradigm, pair.good, pair.bad, *both, *own]
                table.writerow(map(as_text, cells))
            scores += [{"tokens": tokens, **row} for row in subset_scores(pairs, logps)]
    _, logps, convention = checkpoints[-1]
    ties = sum(good == bad for good, bad in logps)
    return {"convention": convention, "pairs": len(pairs), "ties": ties, "scores": scores}
