"""The `_theory` columns of sweeps, against the simulation beside them."""

import numpy as np
import pytest

import jgibbs as jg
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


@pytest.mark.slow
@pytest.mark.parametrize("abstain", ["drop", "zero"])
def test_logistic_regression_with_unequal_classes(abstain):
    axes = {"threshold": [0, 1], "sigma": [0.8, 1.3]}
    result = jg.sweep(LOGISTIC.set(abstain=abstain), axes, trials=2048)
    assert (result["theory"] == "large-n limit").all()
    assert_columns_agree(result, ["gen_error"], slack=0.03)
    # Under "zero" one student is nearly unbiased, so the omitted term withholds its excess risk.
    cells = result.stack(cell=list(axes)).dropna("cell", subset=["excess_risk_theory"])
    assert cells.sizes["cell"] == (4 if abstain == "drop" else 3)
    assert_columns_agree(cells, ["excess_risk"], slack=0.03)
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


@pytest.mark.slow
@pytest.mark.parametrize("model", [jg.Logistic(nu=0.1), jg.Squared(nu=0.1)], ids=str)
def test_the_proportional_limit_at_200_rows_and_features(model):
    data = jg.GaussianMixture(mu=1.5 / 200**0.5, d=200)
    experiment = jg.Experiment(data, model, jg.PseudoLabel(threshold=0.5, rounds=2), n=200, lam=2)
    result = jg.sweep(experiment, trials=768)
    assert result["theory"] == "proportional"
    for name in ("gen_error", "risk", "train_risk", "excess_risk", "error_rate", "keep_rate"):
        assert result[f"{name}_se"] < 0.007 * result[name]
        np.testing.assert_allclose(result[f"{name}_theory"], result[name], rtol=0.02)


@pytest.mark.slow
def test_a_sweep_with_as_many_features_as_labels():
    experiment = jg.Experiment(
        jg.GaussianMixture(mu=0.15, d=100), jg.Logistic(nu=0.1), n=100, lam=4
    )
    result = jg.sweep(experiment, trials=512)
    assert (result["theory"], result["theory_note"]) == ("proportional", "")
    assert result["gen_error_theory"] == pytest.approx(0.131, abs=0.001)
    assert result["bayes_error"] == pytest.approx(0.0771, abs=1e-4)
    assert_columns_agree(result, ["gen_error", "risk", "error_rate"])


def test_a_cell_where_no_formula_holds_says_why():
    result = jg.sweep(LOGISTIC.set(threshold=0), {"sigma": [1.3, 30]}, trials=32)
    assert result["gen_error_theory"].isnull().values.tolist() == [False, True]
    assert "varies too much" in result["theory_note"].values[1]


@pytest.mark.slow
def test_flipped_labels_and_unequal_classes_at_large_d():
    data = jg.GaussianMixture(norm=1.2, d=60, class_prior=0.25, intercept=True)
    experiment = jg.Experiment(
        data, jg.Logistic(nu=0.1), jg.PseudoLabel(threshold=0.5), n=60, lam=2
    )
    result = jg.sweep(experiment, {"flip": [0, 0.05]}, trials=2048)
    assert (result["theory"] == "proportional").all()
    assert_columns_agree(result, ["gen_error", "risk", "error_rate", "keep_rate"], slack=0.03)
    assert_columns_agree(result.sel(flip=0.05), ["shift_gap"], slack=0.03)


@pytest.mark.slow
def test_a_loss_with_kinks_at_large_d():
    data = jg.GaussianMixture(norm=1.5, d=40)
    experiment = jg.Experiment(data, jg.DoubleHinge(nu=0.2), jg.PseudoLabel(threshold=0.5), n=40)
    result = jg.sweep(experiment, trials=512)
    # A sweep withholds these values until d is larger, as it cannot tell that they are so close.
    limit = jg.theory.proportional(
        40, 1, 1, 40, 0.2, 0.5, norm=1.5, loss=lambda margin: experiment.model.score_loss(margin, 1)
    )
    names = ["gen_error", "risk", "error_rate", "keep_rate"]
    result = result.assign({f"{name}_theory": float(getattr(limit, name)) for name in names})
    assert_columns_agree(result, names, slack=0.02)
    assert {"risk", "error_rate"} <= jg.formulas.predict(experiment.set(n=100, d=100)).values.keys()
