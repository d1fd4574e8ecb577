"""The proportional limit with any means and covariances, fresh rows and η = ∞."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgibbs as jg
from benchmarks.formula_map import GENERAL_SHAPES, random_experiments
from jgibbs.formulas import as_function, predict
from jgibbs.theory import proportional, proportional_mixture
from tests.helpers import reference
from tests.mixtures import experiment_of

RISKS = ("gen_error", "risk", "error_rate")
ROWS = reference("mixtures")
UNEQUAL = experiment_of(ROWS.iloc[1])


@pytest.mark.parametrize("index", range(4))
def test_reference_values(index):
    row = ROWS.iloc[index]
    found = predict(experiment_of(row))
    assert found.name == "proportional" and {"risk", "error_rate"} <= found.values.keys()
    for name in found.values.keys() & RISKS:
        assert found.values[name] == pytest.approx(row[f"{name}_theory"], rel=0.005)


def test_a_few_directions_that_carry_the_variance_are_too_few_for_a_limit():
    spiked = np.diag(np.r_[100, 100, np.full(98, 0.01)])
    found = predict(experiment_of(ROWS.iloc[2]).set(covariance=[spiked, 2 * spiked]))
    assert "gen_error" not in found.values and "varies too much" in found.note


@pytest.mark.parametrize("kinds", [(), (2,)], ids=["shared", "each"])
def test_spherical_classes_in_a_subspace_are_an_instance(kinds, x64):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 30))).Q
    mean, covariance = 3 * axes[:, 0], np.broadcast_to(4 * axes @ axes.T, (*kinds, 40, 40))
    options = {"threshold": [1, 0.5], "class_prior": 0.3, "intercept": True, "flip": 0.1}
    options |= {"unlabeled_prior": 0.6, "teacher_loss": "squared"}
    general = proportional_mixture(60, 3, [-mean, mean], covariance, 0.4, **options)
    np.testing.assert_allclose(general, proportional(60, 3, 2, 30, 0.4, norm=3, **options), 0.005)


@pytest.mark.slow
def test_gradients_match_central_differences(x64):
    names, point = ("threshold", "nu", "sigma"), np.array([0.8, 0.1, 1.0])
    formula = as_function(UNEQUAL.set(pool="fresh"), *names)

    @jax.jit
    def function(v):
        values = formula(**dict(zip(names, v, strict=True)))
        return jnp.stack([values["risk"], values["error_rate"]])

    central = [(function(point + h) - function(point - h)) / 2e-3 for h in 1e-3 * np.eye(3)]
    np.testing.assert_allclose(jax.jacrev(function)(point).T, central, rtol=0.02)


@pytest.mark.slow
def test_a_threshold_is_tuned_on_the_formula_alone():
    tuned = jg.tune(UNEQUAL, "threshold", objective="error_rate", formula="only", progress=False)
    grid = [predict(UNEQUAL.set(threshold=t)).values["error_rate"] for t in (0, 0.5, 1, 1.5, 2)]
    assert predict(UNEQUAL.set(**tuned.settings)).values["error_rate"] <= min(grid) + 1e-4


@pytest.mark.parametrize(
    ("means", "covariance", "message"),
    [(np.ones(3), np.eye(3), "means must"), (np.ones((2, 3)), np.eye(2), "covariance must")],
)
def test_bad_shapes(means, covariance, message):
    with pytest.raises(jg.InputError, match=message):
        proportional_mixture(100, 4, means, covariance, 0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "index"), [(0, 58), (1, 44)])
def test_the_risk_after_fast_gains_on_a_poor_teacher_is_withheld(seed, index):
    # The limit is 33% and 8% too low, as the trials with the poorest teachers lag behind.
    found = predict(random_experiments(seed, GENERAL_SHAPES)[index])
    assert not {"risk", "excess_risk", "gen_error"} & found.values.keys()
