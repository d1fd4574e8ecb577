"""The `_theory` columns of sweeps, against the simulation beside them."""

import numpy as np
import pytest

import jgibbs as jg
from jgibbs.runner.formulas import formula_for
from tests.helpers import assert_agrees

MIXTURE = jg.GaussianMixture(mean=[0.9, -0.3, 0.4], sigma=1.3, class_prior=0.25)
MEAN = jg.Experiment(MIXTURE, jg.MeanEstimation(), n=4, lam=2.5, alpha=3.0)
LOGISTIC = jg.Experiment(MIXTURE, jg.Logistic(nu=0.05), n=1000, lam=2)


def assert_columns_agree(result, names, slack=0.0):
    for name in names:
        mean, se, formula = (result[name + suffix].values for suffix in ("", "_se", "_theory"))
        nearest = np.clip(mean, formula - slack * abs(formula), formula + slack * abs(formula))
        assert_agrees(mean, se, nearest, max_se=0.015 * abs(formula))


@pytest.mark.parametrize("abstain", ["drop", pytest.param("zero", marks=pytest.mark.slow)])
def test_mean_estimation_at_finite_alpha(abstain):
    axes = {"alpha": [0.5, 20], "threshold": [0, 1.5], "sigma": [0.8, 1.3]}
    result = jg.sweep(MEAN.set(abstain=abstain), axes, trials=2**14)
    names = [name.removesuffix("_theory") for name in result if name.endswith("_theory")]
    assert len(names) == 10 and (result["theory"] == "exact").all()
    assert_columns_agree(result, names)


@pytest.mark.parametrize("abstain", ["drop", pytest.param("zero", marks=pytest.mark.slow)])
def test_logistic_regression_with_unequal_classes(abstain):
    axes = {"threshold": [0, 1], "sigma": [0.8, 1.3]}
    result = jg.sweep(LOGISTIC.set(abstain=abstain), axes, trials=2048)
    assert (result["theory"] == "large-n limit").all()
    assert_columns_agree(result, ["gen_error", "excess_risk"], slack=0.03)
    assert_columns_agree(result, ["risk", "train_risk", "keep_rate"], slack=0.005)


@pytest.mark.slow
def test_the_two_stage_limit_at_4000_rows():
    experiment = jg.Experiment(jg.GaussianMixture(mu=0.7, d=2), jg.Logistic(nu=0.01), n=4000)
    result = jg.sweep(experiment, {"lam": [1, 10], "threshold": [0, 1]}, trials=2048)
    assert_columns_agree(result, ["gen_error", "excess_risk"], slack=0.03)


@pytest.mark.slow
def test_the_supervised_baselines():
    methods = {"n": jg.Supervised(), "n + m": jg.PseudoLabel(labeler=jg.TrueLabels())}
    result = jg.sweep(LOGISTIC, {"method": methods}, trials=8192, statistics="excess_risk")
    assert_columns_agree(result, ["gen_error", "excess_risk"], slack=0.03)


def test_true_labels_are_supervised_learning_on_every_row():
    values = formula_for(MEAN.set(labeler=jg.TrueLabels())).values
    assert values["gen_error"] == pytest.approx(2 * 1.3**2 * 3 / 14)
    assert "skl" not in values


def test_confidence_is_a_threshold():
    by_threshold = formula_for(MEAN.set(threshold=np.log(4))).values
    assert formula_for(MEAN.set(confidence=0.8)).values == pytest.approx(by_threshold)


@pytest.mark.parametrize(
    "experiment",
    [
        MEAN.set(eta=1.0),
        MEAN.set(prior_scale=1.0),
        MEAN.set(rounds=2),
        MEAN.set(teacher="gibbs"),
        MEAN.set(softness=0.1),
        MEAN.set(threshold=[0, 1]),
        MEAN.set(labeler=jg.SoftLabels()),
        MEAN.set(labeler=jg.TrueLabels(), threshold=1),
        MEAN.set(method=jg.EntropyMin()),
        LOGISTIC.set(alpha=10.0),
        LOGISTIC.set(model=jg.Sigmoid()),
    ],
)
def test_no_formula_is_given_outside_its_assumptions(experiment):
    formula = formula_for(experiment)
    assert (formula.values, formula.kind) == ({}, "")
