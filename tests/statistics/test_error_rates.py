"""How often the statistics are wrong, in simulated studies and on published runs."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import l2tlab

STUDIES = 2000
NOISY = {"equal noise": [], "a noisy arm": [1], "a noisy baseline": [0]}
QUICK = [
    (3, 4, "a noisy baseline", True),
    (2, 4, "a noisy arm", False),
    (3, 1, "equal noise", True),
]
DESIGNS = [
    pytest.param(*design, marks=[pytest.mark.long] * (design not in QUICK))
    for design in itertools.product([2, 3, 5], [1, 4, 14], NOISY, [False, True])
]
# Each of the many designs is held to 5%, so a correct method fails one of them 5% of the time.
MOST_ERRORS = stats.binom.ppf(1 - 0.05 / len(DESIGNS), STUDIES, 0.05)


def verdicts(effects, seeds, noise="equal noise", shared=True, studies=STUDIES, **options):
    """Of each study and arm. Arm 0 is the baseline, and each study is a subset of the table."""
    arms = 1 + len(effects)
    rng = np.random.default_rng([arms, seeds, list(NOISY).index(noise), shared])
    scores = rng.normal(size=(studies, arms, seeds))
    scores[:, NOISY[noise]] *= 3
    scores += shared * rng.normal(0, 2, (studies, 1, seeds)) + np.array([0, *effects])[:, None]
    cells = pd.MultiIndex.from_product(map(range, scores.shape), names=["subset", "arm", "seed"])
    results = pd.DataFrame({"value": scores.ravel()}, cells).reset_index()
    results = results.assign(evaluation="test", metric="score")
    found = l2tlab.compare(results, "0", directions={"score": True}, **options)
    return found.pivot(index="subset", columns="arm", values="verdict")


@pytest.mark.parametrize(("seeds", "arms", "noise", "shared"), DESIGNS)
def test_null_studies_name_a_winner_at_most_one_time_in_twenty(seeds, arms, noise, shared):
    named = verdicts([0] * arms, seeds, noise, shared).isin(["better", "worse"]).any(axis=1)
    print(f"a winner in {named.mean():.2%} of studies")
    assert len(named) == STUDIES and named.sum() <= MOST_ERRORS


@pytest.mark.parametrize(("seeds", "arms", "noise", "shared"), DESIGNS)
def test_an_effect_of_the_margins_size_is_seldom_called_equivalent(seeds, arms, noise, shared):
    # The hardest case: every arm lies just on one end of a margin that is wide for the noise.
    effects = [50 * (-1) ** arm for arm in range(arms)]
    named = (verdicts(effects, seeds, noise, shared, margin=50) == "equivalent").any(axis=1)
    print(f"a false equivalent in {named.mean():.2%} of studies")
    assert len(named) == STUDIES and named.sum() <= MOST_ERRORS


def test_arms_that_are_the_same_are_called_equivalent():
    assert (verdicts([0] * 4, 3, studies=100, margin=20) == "equivalent").all(axis=None)


@pytest.mark.parametrize("studies", [400, pytest.param(STUDIES, marks=pytest.mark.long)])
def test_pooling_finds_one_effect_among_fourteen_arms(studies):
    effects = [4 * np.sqrt(2), *[0] * 13]  # in standard deviations of the paired difference
    found = {
        variance: (verdicts(effects, 3, studies=studies, variance=variance)["1"] == "better").mean()
        for variance in ("pooled", "paired")
    }
    print(found)
    assert found["pooled"] >= 0.85 and found["paired"] < 0.25


def test_three_seeds_decide_some_of_the_paradigms_that_filtering_harms(data):
    """Patil et al. (2024) removed one construction at a time from the training text."""
    runs = pd.read_csv(data / "fict/transformer.csv.gz")
    targets = pd.read_csv(data / "fict/filter_targets.csv")
    targeted = set(zip(targets["corpus"], targets["blimp_benchmark"], strict=True))
    runs = runs[runs["subset"].isin(targets["blimp_benchmark"])]
    decided = []
    for seeds in itertools.combinations(runs["seed"].unique(), 3):
        found = l2tlab.compare(runs[runs["seed"].isin(seeds)], "full")
        found = found[found["verdict"].isin(["better", "worse"])]
        decided.append(len(targeted & set(zip(found["arm"], found["subset"], strict=True))))
    print(f"{np.mean(decided):.1f} of {len(targeted)} are decided")
    assert len(targeted) == 31 and np.mean(decided) >= 6
