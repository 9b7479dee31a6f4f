"""`l2tlab compare` and `l2tlab.compare`, on a table from anywhere."""

import io
from pathlib import Path

import pandas as pd
import pytest

from l2tlab import compare
from l2tlab.core.errors import UserError
from l2tlab.statistics.any_table import compare_table

TABLE = """arm,seed,evaluation,subset,metric,value
raw,0,blimp,overall,accuracy,0.61
raw,1,blimp,overall,accuracy,0.63
raw,2,blimp,overall,accuracy,0.62
new,0,blimp,overall,accuracy,0.71
new,1,blimp,overall,accuracy,0.735
new,2,blimp,overall,accuracy,0.715
"""


def compared(l2tlab, text, *options, fails=False):
    Path("table.csv").write_text(text, newline="")
    return l2tlab("compare", "table.csv", "--baseline", "raw", *options, fails=fails)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace("arm,seed", "Arm, SEED").replace("raw,2", "Raw ,2"),
        TABLE.replace("0.61", "6.1e-1").replace("0.71\n", "71%\n"),
        TABLE.replace(",0,", ",a,").replace(",1,", ",b,").replace(",2,", ",c,"),
    ],
)
def test_a_table_compares_the_same_however_it_was_saved(l2tlab, text):
    expected = compared(l2tlab, TABLE)
    (row,) = pd.read_csv(io.StringIO(expected)).itertuples()
    assert (row.verdict, row.difference) == ("better", pytest.approx(0.1))
    assert compared(l2tlab, text) == expected


def test_a_metric_can_be_declared_better_when_lower(l2tlab):
    assert ",worse," in compared(l2tlab, TABLE.replace("accuracy", "cost"), "--lower", "cost")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.63", "high", "line 3: the value 'high' is no finite number"),
        ("0.63", "", "line 3: the value is empty"),
        ("raw,1", "raw,0", "line 3: this arm, seed, evaluation, subset and metric have a value"),
        ("raw,1", "raw,", "line 3: the seed is empty"),
        ("raw", "row", "Did you mean 'row'?"),
        ("metric", "measure", "no column 'metric'"),
    ],
)
def test_a_faulty_table_is_named_with_its_line(l2tlab, old, new, message):
    assert message in compared(l2tlab, TABLE.replace(old, new), fails=True)


def scores():
    return pd.read_csv(io.StringIO(TABLE))


@pytest.mark.parametrize("column", ["floor", "level", "design", "control", "tokens"])
@pytest.mark.parametrize("empty", [None, pd.NA, float("nan")])
def test_an_empty_column_is_as_good_as_none(column, empty):
    pd.testing.assert_frame_equal(
        compare(scores().assign(**{column: empty}), "raw"), compare(scores(), "raw")
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"tokens": [9, 9, 9, 9, 9, 5]}, {}, "one run of 'new' ends at 5 tokens and another at 9"),
        ({"control": [False] * 3 + [True] * 3}, {}, "unknown control 'False'"),
        ({"evaluation": [*"aaabbb"]}, {}, "no arm has an evaluation, subset and metric in common"),
        ({"floor": "chance"}, {}, "row 0: the floor is no number"),
        ({}, {"arms": ["raw"]}, "no arm to compare"),
        ({"value": [61, 63, 62, 71, 74, 72]}, {"margin": "1%"}, "is no share from 0 to 1"),
        ({}, {"margin": 1}, "write 1%"),
    ],
)
def test_a_table_that_would_mislead_is_refused(columns, options, message):
    with pytest.raises(UserError, match=message):
        compare(scores().assign(**columns), "raw", **options)


def test_an_arm_that_trained_for_longer_is_pointed_out():
    with pytest.warns(UserWarning, match="more or fewer tokens than raw: new"):
        compare(scores().assign(tokens=[5, 5, 5, 9, 9, 9]), "raw")


def test_a_score_that_lacks_a_seed_of_its_arm_is_pointed_out():
    rows = [(arm, seed, "blimp", 0.6 + seed / 99) for arm in ("raw", "l2t") for seed in range(3)]
    table = pd.DataFrame(rows, columns=["arm", "seed", "evaluation", "value"])
    table.loc[0, "evaluation"] = "blimp."
    with pytest.warns(UserWarning, match="raw has 2 on 'blimp overall accuracy'"):
        compare_table(table.assign(subset="overall", metric="accuracy"), "raw")
