import pytest
from helpers import ENCODER, MLM, PAIRS, RAW, write_study

from l2tlab.core.errors import UserError
from l2tlab.study.graph import plan_at


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": {"a": MLM}}, "`mlm` needs an encoder"),
        ({"model": ENCODER, "arms": {"a": RAW}}, "needs an encoder objective"),
        ({"model": ENCODER, "arms": {"a": {"mix": {"mlm": 1, "raw": 1}}}}, "is the whole mix"),
        (
            {"model": ENCODER, "arms": {"a": {"mix": {"last_char": 1}}}, "evaluate": PAIRS},
            "cannot take",
        ),
        (
            {"model": ENCODER, "arms": {"a": MLM}, "benchmarks": {"b": {"tasks": "piqa"}}},
            "writes no text",
        ),
        ({"arms": {"a": MLM}, "objectives": {"mlm": {"masked": 0.95}}}, "add up to more than 1"),
        ({"arms": {"a": {"weights": "shuffled"}}}, "need `start_from`"),
    ],
)
def test_what_cannot_work_is_refused_when_the_study_is_checked(changes, message):
    with pytest.raises(UserError, match=message):
        plan_at(write_study(**changes))
