"""YAML that would be read as something else."""

import pytest
from helpers import write_file

from l2tlab.core.errors import UserError
from l2tlab.core.yaml_source import read_source


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study: a\nseeds: [025]", "line 2: seeds.0: YAML reads 025 as 21"),
        ("max_minutes: 12:00", "YAML reads 12:00 as 720"),
        ("arms: {010: {}}", "YAML reads 010 as 8"),
        (f"a: &a {'x' * 9000}\nb: &b [{'*a, ' * 99}]\nc: [{'*b, ' * 99}]", "2,000,000 characters"),
    ],
    ids=["octal", "minutes", "key", "aliases"],
)
def test_yaml_that_means_something_else_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        read_source(write_file("a.yaml", text))


def test_a_leading_zero_that_changes_nothing_is_read():
    assert read_source(write_file("a.yaml", "a: [07, 0, '025', 0.5]")).data == {
        "a": [7, 0, "025", 0.5]
    }
