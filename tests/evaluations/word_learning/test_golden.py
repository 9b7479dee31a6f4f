"""A golden test of when words are learnt."""

from golden import Golden
from helpers import STORE, run_stages, write_study

golden = Golden(__file__)


def test_the_words_and_their_correlations():
    train = {"tokens": 15_360, "checkpoints": 6, "checkpoint_spacing": "log"}
    study = write_study(corpus={"held_out": 0.1}, train=train, word_learning={"occurrences": 8})
    summary = STORE.summary(run_stages(study).runs[0].score("word_learning"))
    counts = [count for count, _ in summary["words"]]
    golden.check("word_learning", summary | {"words": counts}, absolute=1e-3)
