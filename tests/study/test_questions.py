import pytest
from helpers import MIXED, RAW, TWO_ARMS, needs, write_study

from l2tlab.study.graph import plan_at
from l2tlab.study.questions import designs_of, questions_of

AGREEMENT = ["subject_verb_agreement", "determiner_noun_agreement"]
MEAN = {"evaluation": "grammar", "subsets": AGREEMENT, "name": "agreement"}


def test_a_sweep_of_the_rate_is_no_question_and_shares_no_noise():
    arms = TWO_ARMS["arms"] | {"fast": RAW | {"train": {"learning_rate": 0.1}}}
    arms |= {"long": MIXED | {"train": {"tokens": 5120}}}
    plan = plan_at(write_study(**TWO_ARMS | {"arms": arms}))
    assert set(questions_of(plan).arms) == {"l2t", "long"}
    designs = designs_of(plan)
    assert designs["raw"] == designs["l2t"] and len(set(designs.values())) == 3


@pytest.mark.parametrize(
    ("statistics", "message"),
    [
        ({"margin": 2}, "For 2 point(s), write 2%"),
        ({"margin": "2%", "endpoints": ["grammar", "held_out"]}, "held_out is no share"),
        ({"endpoints": ["grammar", "grammar/overall"]}, "listed twice"),
        (
            {
                "endpoints": [
                    MEAN,
                    MEAN | {"evaluation": "grammar:preference", "subsets": ["questions", "tense"]},
                ]
            },
            "both named 'agreement'",
        ),
    ],
)
def test_a_question_that_could_be_misread_is_refused(l2tlab, statistics, message):
    needs("held_out")
    study = write_study(**TWO_ARMS, corpus={"held_out": 0.05}, statistics=statistics)
    assert message in l2tlab("plan", study, fails=True)
