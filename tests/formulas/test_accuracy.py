"""A value is shown only where it is right, and is not withheld without need."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgibbs as jg
from benchmarks.formula_map import (
    FAMILIES,
    GENERAL_SHAPES,
    Shape,
    compare,
    draw,
    random_experiments,
)
from jgibbs.formulas import predict
from tests.helpers import assert_agrees

INTERCEPT = jg.Experiment(
    jg.GaussianMixture(mu=0.02, d=50, sigma=0.1, intercept=True),
    jg.Logistic(nu=0.01),
    jg.PseudoLabel(rounds=3),
    n=50,
    lam=4,
)


def assert_accurate(experiments, trials, *, least_shown, max_se, gen_error_rtol=None):
    table = compare(experiments, trials, gen_error_rtol)
    assert table.experiment.nunique() >= least_shown
    # An exact formula also gives values that are all but 0, which no simulation pins down.
    limits = table[table.formula != "exact"]
    assert limits.se.max() < max_se and limits.se.median() < 0.01
    wrong = table[~(table.error <= 0.06 + 2 * table.se)]
    assert wrong.empty, wrong


@pytest.mark.slow
def test_a_few_random_experiments():
    shape = Shape(jg.Logistic, d=40, n=40, m=20, rounds=2, intercept=True)
    experiments = [draw(shape, np.random.default_rng(seed)) for seed in range(6)]
    assert_accurate(experiments, trials=1024, least_shown=3, max_se=0.04)


@pytest.mark.slow
def test_a_hundred_random_experiments():
    assert_accurate(random_experiments(seed=0), trials=1024, least_shown=75, max_se=0.03)


@pytest.mark.slow
def test_sixty_random_experiments_with_any_classes_fresh_rows_or_infinite_eta():
    experiments = random_experiments(seed=2, shapes=GENERAL_SHAPES)
    assert_accurate(experiments, trials=512, least_shown=40, max_se=0.06)


@pytest.mark.slow
def test_random_experiments_in_the_other_families():
    picks = {"changed": 1, "teacher": 1, "small": 2, "regression": 2}
    shapes = [FAMILIES[name][index] for name, index in picks.items()]
    experiments = random_experiments(seed=3, shapes=shapes, each=8)
    assert_accurate(experiments, trials=1024, least_shown=16, max_se=0.04, gen_error_rtol=0.03)


@pytest.mark.slow
def test_the_intercepts_variation_is_corrected_for():
    experiment = INTERCEPT.set(model=jg.Squared(nu=0.1), d=24, norm=1, sigma=1, n=200, rounds=0)
    found = predict(experiment)
    result = jg.sweep(experiment, trials=4096, progress=False)
    mean, se = float(result["gen_error"]), float(result["gen_error_se"])
    value = found.values["gen_error"]
    assert_agrees(mean, se, np.clip(mean, 0.98 * value, 1.02 * value), max_se=0.006 * mean)
    assert abs(value - mean) < abs(value - found.corrections["gen_error"] - mean)


def test_few_features_or_few_labels_have_a_formula_where_the_fit_is_steady():
    steady = jg.Experiment(
        jg.GaussianMixture(d=3), jg.Logistic(0.1), jg.PseudoLabel(rounds=3), n=200
    )
    assert "error_rate" in predict(steady).values and not predict(steady.set(n=8)).values
    assert "error_rate" in predict(steady.set(n=8, d=100, rounds=1)).values


def test_an_intercept_beside_small_features_has_no_formula():
    # The limit gives an error rate of 0.095, and a simulation 0.295.
    found = predict(INTERCEPT)
    assert found.values == {} and "varies too much" in found.note


def test_an_intercept_beside_large_features_has_one_at_any_d():
    large = INTERCEPT.set(norm=14, sigma=10, nu=10, d=30)
    assert {"gen_error", "risk", "error_rate"} <= predict(large).values.keys()


@pytest.mark.parametrize("norm", [1, 1.5, 2, 2.5])
def test_a_few_rows_of_great_weight_have_no_excess_risk(norm):
    data, method = jg.GaussianMixture(norm=norm, d=20), jg.PseudoLabel(threshold=4)
    experiment = jg.Experiment(data, jg.Logistic(nu=0.03), method, n=40, lam=0.1, eta=10)
    assert "excess_risk" not in predict(experiment).values


@settings(max_examples=6)
@given(d=st.sampled_from([3, 30]), power=st.floats(-6, 6), threshold=st.floats(0, 3))
def test_what_is_shown_does_not_depend_on_the_features_units(d, power, threshold):
    def in_units(unit):
        data = jg.GaussianMixture(norm=1.5 * unit, d=d, sigma=unit)
        model, method = jg.Logistic(nu=0.1 * unit**2), jg.PseudoLabel(threshold=threshold)
        return predict(jg.Experiment(data, model, method, n=100, lam=4)).values

    assert in_units(10**power) == pytest.approx(in_units(1), rel=1e-4)
