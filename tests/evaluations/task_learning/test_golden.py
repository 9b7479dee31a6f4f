"""Golden tests of whether tasks are learnt."""

from golden import Golden, digest, ids_of
from helpers import MIXED, STORE, run_stages, write_study

golden = Golden(__file__)


def test_the_examples_and_their_losses():
    keys = {"corpus": {"held_out": 0.1}, "objectives": {"l2t": {"tasks": ["typo", "half"]}}}
    plan = run_stages(write_study(arms={"l2t": MIXED}, task_learning={"examples": 4}, **keys))
    ids = ids_of(plan, "task_examples")
    golden.check("task_examples", [STORE.summary(*ids), digest(ids, "examples.json")])
    golden.check("task_learning", STORE.summary(plan.runs[0].score("task_learning")))
