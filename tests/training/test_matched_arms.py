"""Arms that differ in their objective alone read alike, and as much."""

import pytest
from helpers import RAW, STORE, as_bytes, final_weights, run_stages, write_file, write_study

import l2tlab

SAME = 'def same(chunk, rng):\n    """Repeat the text."""\n    return chunk.text\n'


def streams(plan, arm):
    return STORE.summary(plan.runs_by_arm[arm][0].model)["streams"]


def test_budgets_and_shares_count_real_tokens():
    arms = {"raw": RAW, "tasks": {"mix": {"raw": 1, "masked_char": 3}}}
    arms["padded"] = arms["tasks"] | {"train": {"count_padding": True}}
    plan = run_stages(write_study(arms=arms, train={"tokens": 25_600, "max_passes": 20}))
    read = {arm: sum(one["tokens"] for one in streams(plan, arm).values()) for arm in arms}
    assert [read["raw"], read["tasks"]] == pytest.approx([25_600] * 2, rel=0.015)
    assert read["padded"] < 0.93 * 25_600
    assert streams(plan, "tasks")["raw"]["tokens"] == pytest.approx(25_600 / 4, rel=0.03)


def unchanged(shares, **keys):
    write_file("same.py", SAME)
    arms = {f"same-{n}": {"mix": {"raw": 100 - n, "same": n}} for n in shares}
    own = {"objectives": {"same": {"file": "same.py"}}, "baseline": "raw"}
    return write_study(arms={"raw": RAW} | arms, **own, **keys)


def test_an_objective_that_changes_nothing_trains_the_model_of_raw_text():
    plan = run_stages(unchanged([100]))
    raw, same = (as_bytes(final_weights(STORE.folder(run.model))) for run in plan.runs)
    assert raw == same


@pytest.mark.long
def test_an_objective_that_changes_nothing_is_equivalent_at_any_share():
    """Every key but the question is a default, and the margin is a hundredth of a bit per byte."""
    study = unchanged([1, 50, 100])
    write_file(
        study,
        """
        study: test
        corpus: {grammar: {documents: 3000}, held_out: 5%}
        tokenizer: {train: {vocab_size: 600}}
        model: {config: {hidden_size: 32, intermediate_size: 96}}
        train: {tokens: 200k}
        objectives: {same: {file: same.py}}
        seeds: [0, 1, 2, 3, 4, 5, 6]
        baseline: raw
        arms:
          raw: {mix: {raw: 1}}
          same-1: {mix: {raw: 99, same: 1}}
          same-50: {mix: {raw: 50, same: 50}}
          same-100: {mix: {same: 1}}
        statistics: {margin: 0.01}
        """,
    )
    run_stages(study)
    found = l2tlab.load(study).comparisons.query("family == 'verdict'")
    print(found[["arm", "baseline_mean", "difference", "low", "high", "p_equivalent"]])
    assert list(found["verdict"]) == ["equivalent"] * 3
