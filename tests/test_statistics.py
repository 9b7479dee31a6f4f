import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from l2tlab.analysis import statistics
from l2tlab.analysis.comparisons import acceleration, compare
from l2tlab.analysis.results import COLUMNS
from l2tlab.analysis.verdict import verdict, winners


def table(scores, metric="accuracy", evaluation="test"):
    """From {arm: {seed: curve}} to the rows of results.csv."""
    rows = [
        (arm, seed, 100 * n, evaluation, "overall", "overall", metric, value)
        for arm, by_seed in scores.items()
        for seed, curve in by_seed.items()
        for n, value in enumerate(np.atleast_1d(curve), start=1)
    ]
    columns = ["arm", "seed", "tokens", "evaluation", "subset", "level", "metric", "value"]
    return pd.DataFrame(rows, columns=columns).reindex(columns=COLUMNS)


def against_raw(scores, planned=()):
    arms = [arm for arm in [*scores, *planned] if arm != "raw"]
    return compare(table(scores), dict.fromkeys(arms, "raw"), ["test"])


RAW = {0: 0.50, 1: 0.60, 2: 0.70, 3: 0.55}
A = {3: 0.58, 0: 0.52, 2: 0.735, 1: 0.625}
B = {0: 0.52, 1: 0.59, 2: 0.71, 9: 0.99}


def test_comparisons_pair_by_seed_and_match_scipy():
    a, b = against_raw({"raw": RAW, "a": A, "b": B}).itertuples()
    for row, arm, seeds in [(a, A, range(4)), (b, B, range(3))]:
        test = stats.ttest_rel([arm[seed] for seed in seeds], [RAW[seed] for seed in seeds])
        assert row.seeds == len(seeds)
        assert (row.p, row.low, row.high) == pytest.approx(
            (test.pvalue, *test.confidence_interval())
        )
    assert (a.p_adjusted, b.p_adjusted) == pytest.approx((2 * a.p, b.p))


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).random(40).round(2) ** 3
    assert statistics.holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_an_unfinished_arm_still_counts_in_the_correction():
    (row,) = against_raw({"raw": RAW, "a": A}, planned=["b", "c"]).itertuples()
    assert row.p_adjusted == pytest.approx(3 * row.p)


def test_one_seed_or_seeds_that_agree_by_chance_name_no_winner():
    one = against_raw({"raw": {0: 0.5}, "a": {0: 0.9}})
    assert winners(one).empty and one[["low", "high", "p_adjusted"]].isna().all(axis=None)
    assert "seed variance is unknown" in verdict(one, True)[0]
    assert winners(against_raw({"raw": {0: 0.5, 1: 0.6}, "a": {0: 0.51, 1: 0.61}})).empty


def test_lower_held_out_loss_is_better():
    results = table({"raw": A, "a": RAW}, "bits_per_byte", "held_out")
    assert verdict(compare(results, {"a": "raw"}, []), True)[1].startswith("a is better than raw")


@pytest.mark.parametrize(
    ("arms", "seeds", "studies"),
    [
        (1, 3, 300),
        (8, 3, 300),
        *(pytest.param(*size, 2000, marks=pytest.mark.long) for size in [(1, 2), (4, 5), (14, 3)]),
    ],
)
def test_null_studies_name_a_winner_one_time_in_twenty(arms, seeds, studies, monkeypatch):
    monkeypatch.setattr(statistics, "seeds_needed", lambda *_: 2)  # slow, and not in the decision
    rng, named = np.random.default_rng(arms), 0
    for _ in range(studies):
        # A seed helps or harms all arms, each run has noise of its own, and scores are coarse.
        scores = 0.6 + rng.normal(0, 0.01, seeds) + rng.normal(0, 0.01, (arms + 1, seeds))
        by_arm = zip(["raw", *map(str, range(arms))], scores.round(3), strict=True)
        comparisons = against_raw({arm: dict(enumerate(row)) for arm, row in by_arm})
        named += "larger than seed noise" in verdict(comparisons, True)[0]
    print(f"a winner in {named / studies:.1%} of studies")
    assert 0 < named <= stats.binom.ppf(0.99, studies, 0.05)


def test_power_matches_statsmodels():
    solve = TTestPower().solve_power
    assert statistics.detectable(0.02, 8, 0.05) == pytest.approx(
        0.02 * solve(nobs=8, alpha=0.05, power=0.8), rel=1e-3
    )
    needed = solve(effect_size=0.5, alpha=0.01, power=0.8)
    assert statistics.seeds_needed(0.02, 0.01, 0.01) == math.ceil(needed)


def test_acceleration_by_area_and_by_tokens():
    curves = {"raw": [0.5, 0.6, 0.7], "fast": [0.6, 0.8, 0.8], "slow": [0.5, 0.5, 0.6]}
    results = table({arm: {0: curve} for arm, curve in curves.items()})
    baselines = {"fast": "raw", "slow": "raw"}
    areas = compare(results, baselines, ["test"]).query("metric == 'accuracy_auc'")
    assert list(areas["difference"]) == pytest.approx([0.15, -0.075])
    assert list(acceleration(results, baselines)["tokens"]) == pytest.approx(
        [150, np.nan], nan_ok=True
    )


def finetuned(scores, existing=(), continued=(), size=None, sizes=()):
    """`scores` are by arm, pre-training seed and repeat."""
    rows = [
        {"arm": arm, "seed": None if arm in existing else seed, "value": value}
        | {"finetune_seed": 1000 * seed + repeat, "train_size": size, "tokens": 0}
        | {"evaluation": "pos", "subset": "ewt", "level": "test", "metric": "accuracy"}
        for arm, by_seed in scores.items()
        for seed, repeats in enumerate(by_seed)
        for repeat, value in enumerate(repeats)
    ]
    about = {"pos": {"tests": ["ewt"], "arms": list(scores), "sizes": sizes}}
    return compare(pd.DataFrame(rows, columns=COLUMNS), {"a": "raw"}, [], about, continued)


def test_a_curve_that_lacks_a_planned_size_decides_nothing():
    scores = {"a": [[0.9], [0.91], [0.92]], "raw": [[0.5], [0.52], [0.51]]}
    assert len(winners(finetuned(scores, size=10, sizes=[10]))) == 1
    assert finetuned(scores, size=10, sizes=[10, 100]).empty


def test_fine_tuning_seeds_are_not_replicates_of_pre_training():
    rng = np.random.default_rng(0)
    scores = {
        arm: rng.normal(0.8, 0.01, (3, 1)) + rng.normal(0, 0.001, (3, 9)) for arm in ("a", "raw")
    }
    row = next(finetuned(scores).itertuples())
    reference = stats.ttest_rel(scores["a"].mean(axis=1), scores["raw"].mean(axis=1))
    assert (row.seeds, row.finetune_seeds, row.covers) == (3, 27, "pre-training")
    assert row.p_adjusted == pytest.approx(reference.pvalue)


def test_one_pre_trained_model_has_an_interval_but_wins_nothing():
    scores = {"a": [[0.9, 0.91, 0.92]], "raw": [[0.5, 0.52, 0.51]]}
    found = finetuned(scores)
    assert found["low"].item() > 0 and found["p"].item() < 0.001 and winners(found).empty
    assert "cover fine-tuning alone" in " ".join(verdict(found, True))
    by_seed = {arm: np.transpose(values) for arm, values in scores.items()}
    assert winners(finetuned(by_seed, existing=["raw"])).empty
    assert len(winners(finetuned(by_seed, existing=["raw"], continued=["a"]))) == 1


def test_the_spread_within_models_and_its_interval():
    rng = np.random.default_rng(0)
    wide, narrow = (rng.normal(0, 1, (10, 1)) + rng.normal(0, sd, (10, 4)) for sd in (0.3, 0.1))
    assert statistics.within_spread(wide) == pytest.approx(np.sqrt(wide.var(axis=1, ddof=1).mean()))
    intervals = [
        statistics.spread_difference(*(rng.normal(0, sd, (10, 4)) for sd in (0.3, 0.1)))
        for _ in range(100)
    ]
    assert all(low > 0 for low, _ in intervals)
    assert sum(low < 0.2 < high for low, high in intervals) >= 85
    assert np.isnan(statistics.spread_difference(wide[:3], narrow)).all()
