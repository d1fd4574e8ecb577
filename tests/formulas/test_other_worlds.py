"""The proportional limit with changed unlabeled rows, another teacher, or a real-valued target."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgibbs as jg
from jgibbs import theory
from jgibbs.formulas import as_function, predict
from tests.helpers import assert_agrees, reference

D = 64
PLAIN = jg.Experiment(
    jg.GaussianMixture(norm=1.5, d=D, intercept=True),
    jg.Squared(nu=0.3),
    jg.PseudoLabel(threshold=0.2, rounds=2),
    n=96,
    lam=3,
)
CHANGES = {"unlabeled_shift": 0.1, "unlabeled_prior": 0.95, "outliers": 0.5}
REGRESSION = jg.Experiment(
    jg.LinearRegression(d=50, sigma=0.5),
    jg.LeastSquares(nu=0.2),
    jg.PseudoLabel(labeler=jg.NoisyLabels(0.3), rounds=2),
    n=60,
    lam=2,
)
# The setting to tune, and a grid of its values.
TUNED = {
    "changed": (PLAIN.set(**CHANGES), "threshold", [0, 0.2, 0.4, 0.6]),
    "teacher": (PLAIN.set(teacher_model=jg.Logistic(nu=0.3)), "threshold", [0, 0.2, 0.4, 0.6]),
    "regression": (REGRESSION.set(eta=1), "eta", [0.03, 0.1, 0.3, 1, 3]),
}


def assert_near_simulation(experiment, names, trials):
    found = predict(experiment).values
    result = jg.sweep(experiment, trials=trials, statistics=names, progress=False)
    for name in names:
        mean, se, value = float(result[name]), float(result[f"{name}_se"]), found[name]
        assert_agrees(mean, se, np.clip(mean, 0.98 * value, 1.02 * value), max_se=0.015 * value)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_each_change_moves_the_formula_as_it_moves_the_simulation(name):
    changed = PLAIN.set(**{name: CHANGES[name]})
    assert predict(changed).values["error_rate"] > 1.06 * predict(PLAIN).values["error_rate"]
    assert_near_simulation(changed, ["risk", "error_rate", "keep_rate"], trials=256)


@pytest.mark.slow
@pytest.mark.parametrize("teacher", [jg.Logistic(nu=3), jg.MeanEstimation()], ids=str)
def test_another_teacher_agrees_with_simulation(teacher):
    taught = PLAIN.set(teacher_model=teacher, rounds=1, threshold=0.4)
    assert_near_simulation(taught, ["train_risk", "error_rate", "keep_rate"], trials=512)


def test_round_0_is_the_teacher_under_its_own_model():
    teacher = jg.Logistic(nu=1)
    own = predict(PLAIN.set(model=teacher, method=jg.Supervised())).values
    assert predict(PLAIN.set(teacher_model=teacher, rounds=0)).values == own


def test_a_teacher_like_its_student_changes_nothing():
    assert predict(PLAIN.set(teacher_model=PLAIN.model)).values == predict(PLAIN).values


@pytest.mark.parametrize("covariance", [None, [np.eye(D), 2 * np.eye(D)]], ids=["shared", "each"])
def test_slight_changes_are_near_none(covariance):
    plain = PLAIN.set(covariance=covariance, rounds=1)
    slight = plain.set(unlabeled_shift=1e-6, unlabeled_prior=0.5 + 1e-6, outliers=1e-6)
    for name in ("risk", "error_rate", "keep_rate"):
        assert predict(slight).values[name] == pytest.approx(predict(plain).values[name], rel=1e-3)


@settings(max_examples=3)
@given(seed=st.integers(0, 100), sign=st.sampled_from([-1, 1]))
def test_a_shift_in_any_direction_is_that_of_the_general_formula(seed, sign):
    mean, shift = np.full(D, sign * 0.2), 0.05 + np.random.default_rng(seed).normal(0, 0.05, D)
    experiment = PLAIN.set(mu=mean[0], class_prior=0.3, unlabeled_shift=shift, outliers=0.2)
    general = theory.proportional_mixture(
        *(96, 3, [-mean, mean], np.eye(D), 0.3, [0.2, 0.2], "drop", 0.3),
        loss="squared",
        intercept=True,
        unlabeled_shift=shift,
        outliers=0.2,
    )
    found = predict(experiment)
    limit = found.values["error_rate"] - found.corrections["error_rate"]
    assert limit == pytest.approx(float(general.error_rate), rel=2e-3)


def test_ridge_regression_matches_its_simulated_reference():
    rows = reference("recipes").query("source == 'regression' and nu > 0")
    data = jg.LinearRegression(d=4, sigma=0.8)
    for row in rows.itertuples():
        method = jg.PseudoLabel(rounds=row.rounds)
        found = predict(jg.Experiment(data, jg.LeastSquares(nu=row.nu), method, n=30, lam=6))
        assert found.values["risk"] == pytest.approx(row.risk, rel=0.01)
        assert found.values["gen_error"] == pytest.approx(row.gen_error, rel=0.04)
    assert len(rows) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{}, {"pool": "fresh", "eta": np.inf, "teacher_model": jg.LeastSquares(nu=1)}]
)
def test_ridge_regression_agrees_with_simulation(changes):
    assert_near_simulation(REGRESSION.set(**changes), ["gen_error", "excess_risk"], trials=1024)


@pytest.mark.slow
def test_a_shrunken_fit_with_few_features_is_corrected():
    experiment = REGRESSION.set(d=3, n=100, sigma=0.1, nu=3, rounds=0)
    found = predict(experiment)
    assert found.corrections["excess_risk"] > 0.15 * found.values["excess_risk"]
    assert_near_simulation(experiment, ["gen_error", "excess_risk"], trials=2**14)


@pytest.mark.parametrize("pool", ["same", "fresh"])
def test_without_a_ridge_the_limit_is_that_of_the_exact_formula(pool, x64):
    options = {"rounds": 4, "target_noise": 0.5}
    limit = theory.proportional_regression(3e6, 2, 0.8, 1e6, 0, eta=np.inf, pool=pool, **options)
    np.testing.assert_allclose(limit[:4], theory.collapse(3e6, 6e6, 0.8, 1e6, **options), rtol=1e-4)


@pytest.mark.parametrize("world", TUNED)
def test_a_setting_is_tuned_on_the_formula_alone(world):
    experiment, name, grid = TUNED[world]
    experiment = experiment.set(rounds=1)
    tuned = jg.tune(experiment, name, formula="only", progress=False)
    risks = [predict(experiment.set(**{name: value})).values["risk"] for value in grid]
    assert predict(experiment.set(**tuned.settings)).values["risk"] <= min(risks) + 1e-4
    assert min(risks) < max(risks) - 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "point"),
    [
        (PLAIN.set(teacher_model=jg.Logistic()), CHANGES | {"teacher_model.nu": 0.5}),
        (REGRESSION, {"nu": 0.2, "target_noise": 0.3, "sigma": 0.5, "eta": 2.0}),
    ],
    ids=["classes", "regression"],
)
def test_gradients_match_central_differences(experiment, point, x64):
    experiment, start = experiment.set(**point), np.array(list(point.values()))
    formula = as_function(experiment, *point)

    def risk(v):
        return formula(**dict(zip(point, v, strict=True)))["risk"]

    value, slopes = jax.jit(jax.value_and_grad(risk))(jnp.asarray(start))
    central = [(risk(start + h) - risk(start - h)) / 2e-3 for h in 1e-3 * np.eye(len(start))]
    assert value == pytest.approx(predict(experiment).values["risk"], rel=1e-6)
    np.testing.assert_allclose(slopes, central, rtol=0.02)
