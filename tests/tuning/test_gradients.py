"""Gradients through the simulation, against paired finite differences and the exact formulas."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgibbs as jg
from jgibbs import theory
from jgibbs.core import GaussianPrior
from jgibbs.optimize import minimise
from jgibbs.simulation import simulate
from jgibbs.simulation.gibbs import draw_posterior, find_mode, log_partition
from tests.helpers import assert_agrees

pytestmark = pytest.mark.usefixtures("x64")

KEY = jax.random.key(0)
AT_INFINITY = {"threshold": 0.8, "eta": 1.5, "nu": 0.03, "mu": 0.3, "sigma": 1.0}
AT_FINITE_ALPHA = AT_INFINITY | {"alpha": 20.0, "prior_scale": 1.0}


def logistic(softness=0.3, **settings):
    method = jg.PseudoLabel(threshold=1.0, softness=softness)
    data = jg.GaussianMixture(mu=0.7, d=2)
    return jg.Experiment(data, jg.Logistic(nu=0.1), method, n=10, lam=2, **settings)


def table_experiment(**settings):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 600)
    table = jg.Table(rng.normal(size=(600, 2)) + 0.7 * y[:, None], y)
    return jg.Experiment(table, jg.MeanEstimation(), jg.Supervised(), n=10, **settings)


def slopes_and_differences(experiment, at, trials, statistic="risk", step=0.05):
    """For each setting, block values of the derivative by autodiff and by central differences."""
    point = np.array(list(at.values()))

    def blocks(values):
        changed = experiment.set(**dict(zip(at, values, strict=True)))
        return simulate(changed, KEY, trials, statistic).values[statistic]

    along = jax.jit(lambda values, direction: jax.jvp(blocks, (values,), (direction,)))
    slopes = [along(point, direction)[1] for direction in np.eye(len(point))]
    rises = [along(point + h, h)[0] - along(point - h, h)[0] for h in np.diag(step * point)]
    return np.array(slopes), np.array(rises) / (2 * step * point[:, None])


def assert_gradients_match(at, slopes, differences):
    gradient, gap = jg.Estimate.of(slopes), jg.Estimate.of(slopes - differences)
    for index, name in enumerate(at):
        mean, se = gradient.mean[index], gradient.se[index]
        print(f"{name}: {mean:.4g} ± {se:.2g}, off by {gap.mean[index]:.2g} ± {gap.se[index]:.2g}")
    assert np.all(gradient.se < 0.1 * np.abs(gradient.mean))
    # With no sampler both are exact for each data set, and only the difference's step is left.
    off = np.maximum(0, np.abs(gap.mean) - 1e-6 * np.abs(gradient.mean))
    assert_agrees(off, gap.se, 0, max_se=0.1 * np.abs(gradient.mean))


def test_gradients_through_the_minimiser():
    found = slopes_and_differences(logistic(), AT_INFINITY, 512, step=1e-4)
    assert_gradients_match(AT_INFINITY, *found)


@pytest.mark.parametrize(
    "sampler",
    [
        jg.HMC(draws=64),
        pytest.param(jg.NUTS(draws=64), marks=pytest.mark.slow),
        pytest.param(jg.SGLD(draws=64, batch_size=16), marks=pytest.mark.slow),
        pytest.param(jg.Annealed(draws=64), marks=pytest.mark.slow),
        pytest.param(jg.Laplace(), marks=pytest.mark.slow),
    ],
    ids=lambda sampler: sampler.name,
)
def test_gradients_through_each_sampler(sampler):
    step = 1e-4 if sampler.differentiable else 0.08
    experiment = logistic(alpha=20.0, sampler=sampler)
    found = slopes_and_differences(experiment, AT_FINITE_ALPHA, 512, step=step)
    assert_gradients_match(AT_FINITE_ALPHA, *found)


@pytest.mark.slow
def test_gradients_through_the_exact_gaussian():
    at = {name: value for name, value in AT_FINITE_ALPHA.items() if name != "nu"}
    experiment = logistic(alpha=20.0).set(model=jg.MeanEstimation())
    assert_gradients_match(at, *slopes_and_differences(experiment, at, 8192, step=1e-4))


@pytest.mark.slow
def test_reverse_mode_equals_forward_mode_through_a_chain():
    def skl(values):
        experiment = logistic(alpha=20.0, sampler=jg.HMC(draws=64)).set(**values)
        return jg.estimate(experiment, KEY, 32, "skl")["skl"].mean

    at = {"threshold": 1.0, "alpha": 20.0}
    reverse, forward = jax.jit(jax.grad(skl))(at), jax.jit(jax.jacfwd(skl))(at)
    assert reverse["alpha"] > 0
    assert jax.device_get(reverse) == pytest.approx(jax.device_get(forward), rel=1e-8)


@pytest.mark.slow
def test_gradients_of_a_wide_model():
    """Past 32 parameters the fit is by L-BFGS, and the implicit solve by conjugate gradients."""
    data = jg.GaussianMixture(mean=2 * np.eye(3, 12))
    experiment = jg.Experiment(data, jg.Softmax(), jg.PseudoLabel(softness=0.3), n=20, lam=2)
    at = {"threshold": 1.0, "nu": 0.1}
    slopes, differences = slopes_and_differences(experiment, at, 32, step=0.01)
    np.testing.assert_allclose(slopes, differences, rtol=0.01)


@pytest.mark.parametrize(
    ("n", "d", "trials", "exact"),
    [(10, 10, 2**13, -0.0637694), pytest.param(5, 2, 2**20, 0.0063643, marks=pytest.mark.slow)],
)
def test_the_derivative_approaches_the_hard_rules(n, d, trials, exact):
    method = jg.PseudoLabel(abstain="zero")
    experiment = jg.Experiment(jg.GaussianMixture(d=d), jg.MeanEstimation(), method, n=n, lam=10)

    @jax.jit
    def slope(softness):
        def risk(threshold):
            relaxed = experiment.set(threshold=threshold, softness=softness)
            return simulate(relaxed, KEY, trials, "risk").values["risk"]

        return jg.Estimate.of(jax.jacfwd(risk)(0.5))

    slopes = [slope(softness) for softness in (0.4, 0.2, 0.1, 0.02)]
    print(slopes)
    errors = [abs(mean - exact) for mean, _ in slopes]
    assert errors[0] > 10 * slopes[0].se and errors[-1] < errors[1] / 3 < errors[0]
    assert_agrees(*slopes[-1], exact, max_se=0.1 * abs(exact))


@pytest.mark.slow
def test_the_gradient_through_relaxed_labels_is_the_formulas():
    experiment = jg.Experiment(jg.GaussianMixture(), jg.MeanEstimation(), n=5, lam=4)

    def gen_error(sigma):
        relaxed = experiment.set(sigma=sigma, softness=0.02)
        return simulate(relaxed, KEY, 2**14, "gen_error").values["gen_error"]

    exact = jax.grad(lambda sigma: theory.mean_estimation(5, 20, sigma, 2).gen_error)(1.0)
    assert_agrees(*jg.Estimate.of(jax.jacfwd(gen_error)(1.0)), exact, max_se=0.025 * exact)


def toy_target(alpha, centre=1.0):
    """The loss (w − centre)² under a standard normal prior."""
    rows = jg.Rows.uniform(jnp.full((1, 1), centre), jnp.ones(1))
    return jg.Gibbs(jg.Risk.of(jg.Term(jg.MeanEstimation(), rows)), alpha, GaussianPrior(1.0))


class ExactDraws(jg.Sampler):
    """Independent draws from a Gaussian target, which autodiff is not told it may enter."""

    draws: int = eqx.field(static=True, default=4)

    def sample(self, key, target, mode):
        noise = jax.random.normal(key, (self.draws, 1))
        return jg.Posterior(mode + noise / jnp.sqrt(target.precision(mode)[0]))


def toy_moments(alpha, key, sampler):
    target = toy_target(alpha)
    mode = find_mode(target, jnp.zeros(1))
    square = draw_posterior(key, sampler, target, mode).expect(lambda w: w[0] ** 2)
    return jnp.stack([square, log_partition(key, sampler, target, mode.w).value])


def test_the_covariance_form_is_unbiased_with_four_draws():
    def exact(alpha):
        precision = 1 + 2 * alpha
        square = (2 * alpha / precision) ** 2 + 1 / precision
        return jnp.stack([square, -alpha / precision - jnp.log(precision) / 2])

    slope = jax.vmap(lambda key: jax.jacrev(toy_moments)(0.25, key, ExactDraws()))
    mean, se = jg.Estimate.of(jax.jit(slope)(jax.random.split(KEY, 2**16)).T)
    expected = jax.jit(jax.jacfwd(exact))(0.25)
    assert_agrees(mean, se, expected, max_se=0.04 * np.abs(expected))


def test_a_minimiser_has_right_second_derivatives():
    class Exponential(jg.Model):
        convex = True

        def loss(self, w, x, y):
            return x[0] * jnp.exp(w[0]) - w[0]

    def minimiser(a):  # −log a
        rows = jg.Rows.uniform(jnp.full((1, 1), a), jnp.ones(1))
        return minimise(jg.Risk.of(jg.Term(Exponential(), rows)), jnp.zeros(1)).w[0]

    assert jax.jit(jax.grad(jax.grad(minimiser)))(2.0) == pytest.approx(1 / 4)


def trace_gradient(experiment, name, value, statistic="risk"):
    def mean(value):
        return jg.estimate(experiment.set(**{name: value}), KEY, 32)[statistic].mean

    return jax.eval_shape(jax.grad(mean), value)


@pytest.mark.parametrize(
    ("name", "settings", "remedy"),
    [
        ("threshold", {}, "softness"),
        ("sigma", {}, "softness"),
        ("eta", {"rounds": 2}, "softness"),
        ("class_prior", {"softness": 0.1}, "Sweep"),
        pytest.param("lam", {}, "eta", marks=pytest.mark.filterwarnings("ignore:A JAX array")),
        ("sigma", {"softness": 0.1, "teacher": "gibbs", "teacher_alpha": 5.0}, "average"),
    ],
)
def test_a_gradient_that_would_be_wrong_names_its_remedy(name, settings, remedy):
    experiment = jg.Experiment(jg.GaussianMixture(), jg.MeanEstimation(), n=5).set(**settings)
    with pytest.raises(jg.InputError, match=remedy):
        trace_gradient(experiment, name, 0.5)


@pytest.mark.slow
def test_jax_grad_needs_no_relaxation_for_what_moves_no_label():
    experiment = jg.Experiment(jg.GaussianMixture(), jg.MeanEstimation(), n=5, lam=4)

    def risk(settings):
        return jg.estimate(experiment.set(**settings), KEY, 32)["risk"].mean

    # The posterior's variance adds d / 2α to the risk.
    assert jax.grad(risk)({"alpha": 2.0, "eta": 1.0})["alpha"] == pytest.approx(-1 / 4)


def test_a_single_draw_has_no_covariance():
    with pytest.raises(jg.InputError, match="several random draws"):
        jax.eval_shape(jax.jacrev(lambda alpha: toy_moments(alpha, KEY, ExactDraws(1))), 1.0)


def test_only_the_counted_error_rate_is_refused_on_a_table():
    experiment = table_experiment(alpha=5.0)
    assert trace_gradient(experiment, "alpha", 5.0).shape == ()
    with pytest.raises(jg.InputError, match="error_softness"):
        trace_gradient(experiment, "alpha", 5.0, "error_rate")


@pytest.mark.slow
def test_the_relaxed_error_rate_has_the_counted_ones_slope():
    counted, at = table_experiment(alpha=2.0), {"alpha": 2.0}
    slopes, _ = slopes_and_differences(counted.set(error_softness=0.02), at, 1024, "error_rate")
    low, high = (
        simulate(counted.set(alpha=alpha), KEY, 1024, "error_rate").values["error_rate"]
        for alpha in (1.9, 2.1)
    )
    assert_gradients_match(at, slopes, np.asarray(high - low)[None] / 0.2)
