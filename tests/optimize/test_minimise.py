import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import jgibbs as jg
from jgibbs.core import Status
from jgibbs.optimize import minimise, minimise_quickly

pytestmark = pytest.mark.usefixtures("x64")


@eqx.filter_jit
def fit(model, x, y):
    return minimise(jg.Risk.of(jg.Term(model, jg.Rows.uniform(x, y))), jnp.zeros(x.shape[1]))


def sample(features, shift):
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], 200)
    return shift * y[:, None] + rng.normal(size=(200, features)), y


@pytest.mark.parametrize(("features", "scale"), [(3, 1.0), (3, 1e4), (40, 1.0), (150, 1.0)])
def test_the_minimiser_is_scikit_learns(features, scale):
    x, y = sample(features, 0.3)
    peer = LogisticRegression(C=0.1, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    expected = peer.fit(scale * x, y).coef_[0]
    w, status = fit(jg.Logistic(nu=0.05), scale * x, y)
    assert status == Status.OK
    assert np.linalg.norm(w - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("features", [3, 150])
def test_separable_rows_have_no_minimiser_without_a_ridge(features):
    assert fit(jg.Logistic(nu=0.0), *sample(features, 5.0)).status == Status.NO_MINIMISER


def test_one_class_still_has_a_minimiser_with_a_ridge():
    x, y = sample(3, 5.0)
    w, status = fit(jg.Logistic(nu=1e-6), np.abs(x), np.abs(y))
    assert status == Status.OK
    assert np.all(np.abs(x) @ w > 0)


@pytest.mark.parametrize("features", [40, 150])
@pytest.mark.parametrize("largest", [None, 1e5])
def test_columns_of_very_different_sizes_give_the_minimiser(features, largest):
    x, y = sample(features, 0.3)
    x *= np.geomspace(1, 1e4, features) if largest is None else [largest] + [1] * (features - 1)
    peer = LogisticRegression(C=0.1, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    w, status = fit(jg.Logistic(nu=0.05), x, y)
    assert status == Status.OK
    np.testing.assert_allclose(x @ w, x @ peer.fit(x, y).coef_[0], atol=0.002)


def test_newtons_method_finishes_only_the_fits_of_a_batch_that_need_it():
    units = set()

    class Watched(jg.Logistic):
        def loss_derivatives(self, w, rows):
            jax.debug.callback(lambda x: units.add(round(np.log10(x))), rows.x[-1].std())
            return super().loss_derivatives(w, rows)

    x, y = sample(40, 0.3)
    batch = np.stack([x, x * np.geomspace(1, 1e4, 40), x])
    w, status = jax.vmap(lambda x: fit(Watched(nu=0.05), x, y))(batch)
    jax.effects_barrier()
    assert units == {4} and not status.any()
    np.testing.assert_allclose(w[1], fit(jg.Logistic(nu=0.05), batch[1], y).w, rtol=1e-3)


class OwnLogistic(jg.RidgeModel):
    """It does not say that it reads its rows through scores, so it is fitted by L-BFGS."""

    convex = True

    def loss(self, w, x, y):
        return jax.nn.softplus(-y * (w @ x))


def distance(w, x, y, nu):
    """To the minimiser, as a share of ‖w‖. It is Newton's step, which is exact nearby."""
    slopes = expit(-y * (x @ w))
    scale = np.linalg.norm(x, axis=0)
    hessian = ((x.T * slopes * (1 - slopes)) @ x / len(y) + nu * np.eye(len(w))) / scale
    step = np.linalg.solve(hessian / scale[:, None], (nu * w - (y * slopes) @ x / len(y)) / scale)
    return np.linalg.norm(step / scale) / np.linalg.norm(w)


BADLY_SCALED = {
    "plain": lambda x: x,
    "one large": lambda x: x * np.r_[1e6, np.ones(x.shape[1] - 1)],
    "all sizes": lambda x: x * np.geomspace(1, 1e4, x.shape[1]),
    "offset": lambda x: x + 1e4,
    "one huge": lambda x: x * np.r_[1e9, np.ones(x.shape[1] - 1)],
}


@eqx.filter_jit
def fit_quickly(model, x, y):
    risk = jg.Risk.of(jg.Term(model, jg.Rows.uniform(x, y)))
    return minimise_quickly(risk, jnp.zeros(x.shape[1]))


@pytest.mark.parametrize("change", BADLY_SCALED.values(), ids=BADLY_SCALED)
@pytest.mark.parametrize(("features", "copies"), [(3, 25), (150, 2)])
def test_mixed_precision_reaches_the_minimiser_whatever_the_units(features, copies, change):
    x, y = sample(features, 0.3)
    x, y = np.tile(change(x), (copies, 1)), np.tile(y, copies)
    assert "f32" in str(jax.make_jaxpr(lambda: fit_quickly(jg.Logistic(nu=0.05), x, y))())
    w, status = fit_quickly(jg.Logistic(nu=0.05), x, y)
    assert status == Status.OK and w.dtype == np.float64
    assert distance(np.asarray(w), x, y, 0.05) < 5e-5


def test_features_that_overflow_float32_are_fitted_in_float64():
    x, y = (np.concatenate([values] * 2) for values in sample(150, 0.3))
    w, status = fit_quickly(jg.Logistic(nu=0.05 * 1e80), 1e40 * x, y)
    assert status == Status.OK
    assert distance(1e40 * np.asarray(w), x, y, 0.05) < 2e-5


@pytest.mark.parametrize("change", BADLY_SCALED.values(), ids=BADLY_SCALED)
def test_a_search_that_ends_far_from_the_minimiser_is_a_failure(change):
    x, y = sample(150, 0.3)
    w, status = fit(OwnLogistic(nu=0.05), change(x), y)
    if status != Status.NOT_CONVERGED or change is BADLY_SCALED["plain"]:
        assert status == Status.OK
        assert distance(np.asarray(w), change(x), y, 0.05) < 1e-3


@pytest.mark.parametrize("features", [3, 40, 150])
def test_a_minimiser_at_zero_is_found(features):
    x, y = sample(features, 0.3)
    x[100:], y[100:] = x[:100], -y[:100]
    w, status = fit(jg.Logistic(nu=0.05), x, y)
    assert status == Status.OK and np.abs(w).max() < 1e-12


def test_a_fit_does_not_depend_on_slower_ones_in_its_batch():
    x, y = sample(150, 0.3)
    together = jax.vmap(lambda x: fit(jg.Logistic(nu=0.05), x, y).w)(np.stack([x, 30 * x]))
    np.testing.assert_allclose(together[0], fit(jg.Logistic(nu=0.05), x, y).w, rtol=0, atol=1e-11)
