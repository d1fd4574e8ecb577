import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgibbs.studies import Claim


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (Claim("", 1, 1.039, 0.01), "holds"),
        (Claim("", 1, 1.041, 0.01), "fails"),
        (Claim("", -1, -0.959, 0.01), "fails"),
        (Claim("", 1, 1.023, 0.001, slack=0.02), "holds"),
        (Claim("", 1, 1.025, 0.001, slack=0.02), "fails"),
        (Claim("", 1, 1, 0.013), "too noisy"),
        (Claim("", 1, 1, 0.01, slack=0.02), "too noisy"),
        (Claim("", 1, 1 + 1e-12, 0), "holds"),
        (Claim("", 1, 1 + 1e-8, 0), "fails"),
        (Claim("", 1, 0.5, 0.01, "≤"), "holds"),
        (Claim("", 1, 0.5, 0.01, "≥"), "fails"),
        (Claim("", 1, 1.5, 0.01, "≤"), "fails"),
        (Claim("", 0, 1.5, 0.01, "≥"), "holds"),
        (Claim("", 1, 1.5, 0.5, "≤"), "too noisy"),
        (Claim("", math.nan, 1, 0.01), "fails"),
        (Claim("", 1, math.nan, 0.01, "≤"), "fails"),
        (Claim("", 1, 1, math.nan), "fails"),
    ],
)
def test_verdicts(claim, verdict):
    assert claim.verdict == verdict


def test_the_z_score():
    assert Claim("", 1, 0.5, 0.25).z == -2
    assert math.isnan(Claim("", 1, 1, 0).z)


@given(st.floats(0.8, 1.2), st.floats(0, 0.05), st.floats(0, 0.05), st.sampled_from([0.899, 1.106]))
def test_no_simulation_accepts_two_formulas_a_tenth_apart(simulation, se, slack, factor):
    claim = Claim("", 1, simulation, se, slack=slack)
    assert {claim.verdict, claim._replace(formula=factor).verdict} != {"holds"}
