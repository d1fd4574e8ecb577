import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgibbs as jg
from jgibbs.theory import (
    bayes_error,
    logistic_two_stage,
    proportional,
    proportional_gibbs,
    proportional_regression,
)
from tests.helpers import reference

pytestmark = pytest.mark.usefixtures("x64")

ROWS = list(reference("proportional").itertuples())
BASE = {"n": 100, "lam": 4, "sigma": 1, "d": 100, "nu": 0.1, "norm": 1.5}
RISKS = ("gen_error", "risk", "error_rate")


def at(**changes):
    return proportional(**BASE | changes)


def risks(fit):
    return jnp.stack([getattr(fit, name) for name in RISKS])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: str(row.Index))
def test_reference_values(row):
    sizes = {"n": row.n, "lam": row.lam, "sigma": 1, "d": row.d, "norm": row.norm}
    fit = proportional(**sizes, nu=row.nu, threshold=row.threshold, rounds=row.rounds)
    for name in (*RISKS, "keep_rate"):
        assert getattr(fit, name) == pytest.approx(getattr(row, f"{name}_theory"), rel=0.005)
    assert bayes_error(**sizes) == pytest.approx(row.bayes_error, rel=1e-5)


def assert_gradients_match(function, point, step, mode=jax.jacfwd):
    slopes = mode(function)(point)
    for slope, move in zip(slopes.T, step * np.eye(len(point)), strict=True):
        central = (function(point + move) - function(point - move)) / (2 * step)
        np.testing.assert_allclose(slope, central, rtol=0.02)


@pytest.mark.slow
def test_gradients_match_central_differences():
    def function(v):
        return risks(at(threshold=v[:3], nu=v[3], eta=v[4]))

    assert_gradients_match(function, np.array([2.0, 1.5, 0.5, 0.1, 3.0]), 1e-3)


@pytest.mark.slow
def test_reverse_gradients_pass_through_a_kink():
    def function(v):
        return risks(at(threshold=v[0], nu=v[1], eta=v[2], loss="hinge"))

    # A longer step would carry nodes across the kink, or change the solver's number of steps.
    assert_gradients_match(function, np.array([0.5, 0.1, 3.0]), 1e-7, jax.jacrev)


@pytest.mark.parametrize("changes", [{"lam": 0}, {"eta": 0}, {"threshold": np.inf}])
def test_rounds_that_add_no_row_repeat_the_teacher(changes):
    np.testing.assert_allclose(risks(at(rounds=3, **changes)), risks(at(rounds=0)), rtol=1e-3)


def test_a_round_that_keeps_no_row_starts_afresh():
    np.testing.assert_allclose(risks(at(threshold=[np.inf, 1])), risks(at(threshold=1)), rtol=0.01)


def test_rounds_on_fresh_rows_stay_where_they_have_settled():
    settled, late = (at(rounds=rounds, pool="fresh") for rounds in (8, 20))
    np.testing.assert_allclose(risks(late), risks(settled), rtol=0.02)


@pytest.mark.parametrize("nu", [0, 1e-9])
def test_a_regression_that_only_copies_its_teacher_keeps_its_risk(nu):
    first, last = (
        proportional_regression(100, 2, 0.5, 50, nu, rounds=r, eta=np.inf) for r in (0, 9)
    )
    assert last.risk == pytest.approx(float(first.risk), rel=1e-6)


def test_the_features_units_do_not_matter():
    scaled = at(sigma=1e6, norm=1.5e6, nu=0.1e12, threshold=1)
    np.testing.assert_allclose(risks(scaled), risks(at(threshold=1)), rtol=1e-8)


@pytest.mark.slow
def test_both_precisions_work_in_one_process():
    double = risks(at(threshold=1))
    with jax.enable_x64(False):
        jax.jit(lambda t: at(threshold=t).risk)(1.0)
        np.testing.assert_allclose(risks(at(threshold=1)), double, rtol=1e-3)


def test_it_meets_the_two_stage_expansion_where_both_hold():
    arguments = (100_000, 3, 1, 200, 0.05, 1.0, "drop", 1.2)
    large_d, large_n = proportional(*arguments), logistic_two_stage(*arguments)
    for name in ("gen_error", "risk", "excess_risk", "keep_rate"):
        assert getattr(large_d, name) == pytest.approx(float(getattr(large_n, name)), rel=0.01)


@pytest.mark.parametrize(
    "changes", [{"nu": 0}, {"threshold": -1}, {"sigma": 0}, {"eta": -1}, {"flip": 2}]
)
def test_no_number_is_returned_without_a_fixed_point(changes):
    *values, converged = at(**changes)  # 100 rows in 100 dimensions are separable
    assert not converged and np.isnan(values).all()


def test_no_ridge_is_needed_where_the_rows_are_not_separable():
    assert at(nu=0, n=2000).risk == pytest.approx(float(at(nu=1e-7, n=2000).risk), rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"threshold": [1, 2], "rounds": 3}, "3 rounds need as many thresholds"),
        ({"threshold": [[1], [2]]}, "a number or a vector"),
        ({"rounds": 1.5}, "whole number"),
        ({"rounds": 10**9}, "at most 31 rounds"),
        ({"loss": "ramp"}, "logistic, squared, hinge"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(jg.InputError, match=message):
        at(**changes)


@pytest.mark.slow
def test_the_gibbs_posterior_cools_to_the_minimiser():
    cold, warm = (proportional_gibbs(**BASE, threshold=1, alpha=a) for a in (np.inf, 1e5))
    np.testing.assert_allclose(risks(cold), risks(at(threshold=1)), rtol=1e-3)
    assert np.isnan(cold.skl) and warm.gen_from_skl == pytest.approx(float(cold.gen_from_skl), 2e-3)


@pytest.mark.slow
def test_each_direction_of_a_cold_posterior_holds_the_same_training_risk():
    cold, warm = (proportional_gibbs(**BASE, rounds=0, alpha=a) for a in (np.inf, 1e4))
    assert warm.train_risk - cold.train_risk == pytest.approx(100 / (2 * 1e4), rel=0.02)


def test_pseudo_labels_that_ignore_the_labeled_rows_leave_no_partition_gap():
    fit = proportional_gibbs(**BASE, threshold=np.inf, alpha=300)
    assert abs(fit.gen_from_partition) < 0.005 * fit.gen_error


@pytest.mark.slow
def test_gradients_through_the_gibbs_posterior():
    def function(v):
        fit = proportional_gibbs(**BASE | {"nu": v[0]}, threshold=v[1], alpha=v[2] * 1000)
        return jnp.stack([fit.risk, fit.skl, fit.log_partition_gap])

    assert_gradients_match(function, np.array([0.1, 1.5, 0.5]), 1e-3, jax.jacrev)


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


@settings(max_examples=12)
@given(
    n=powers_of_ten(1, 4),
    lam=powers_of_ten(-1, 1.5),
    nu=powers_of_ten(-3, 1),
    norm=st.floats(0.3, 3),
    threshold=st.lists(st.floats(0, 5), min_size=1, max_size=3),
)
def test_no_learner_beats_the_bayes_limit(n, lam, nu, norm, threshold):
    fit = proportional(n, lam, 1, 100, nu, threshold, norm=norm)
    floor, with_all_labels = (
        bayes_error(*rows, 1, 100, norm) for rows in [(n, lam), (n + lam * n, 0)]
    )
    assert fit.converged and fit.excess_risk > 0
    assert with_all_labels <= floor <= 1.001 * fit.error_rate


def test_the_bayes_limit_is_differentiable():
    def function(v):
        return bayes_error(*v)[None]

    assert_gradients_match(function, np.array([20, 4, 1.1, 100, 1.5]), 1e-4)
    assert bayes_error(10, 1, 1, 10, norm=0) == 0.5
