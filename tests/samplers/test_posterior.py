import arviz
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

import jgibbs as jg
from jgibbs.samplers.chain import Chain, Segment
from tests.experiments import LOGISTIC, MEAN
from tests.samplers.targets import sample_copies, squared_loss_with_prior


class Cliff(jg.Prior):
    """A Gaussian, which past an edge in the first weight drops faster than a path can follow."""

    edge: float = jg.setting(100.0)

    convex = smooth = True

    def log_density(self, w):
        return -w @ w / 8 - 1e6 * jnp.maximum(w[0] - self.edge, 0) ** 2


GIBBS = LOGISTIC.set(alpha=10.0, prior=Cliff())


def for_arviz(tree):
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


@pytest.mark.slow
def test_arviz_opens_one_data_sets_posterior():
    draws = jg.posterior(GIBBS.set(alpha=1e4), seed=1, groups=True)["posterior"].to_dataset()
    assert draws["w"].shape == (4, 512, 2)
    assert list(draws.coords["parameter"]) == [0, 1]
    assert arviz.rhat(draws)["w"].max() < 1.02
    assert arviz.ess(draws)["w"].min() > 1000
    np.testing.assert_allclose(draws["w"].mean(["chain", "draw"]), draws.attrs["mode"], atol=0.005)


def test_a_minimiser_has_no_draws():
    with pytest.raises(jg.InputError, match="finite alpha"):
        jg.posterior(LOGISTIC)


def test_the_samplers_own_draws_are_used_unless_others_are_asked_for():
    experiment = MEAN.set(alpha=10.0, sampler=jg.Gaussian(draws=6), lam=0)
    assert jg.posterior(experiment).sizes["draw"] == 6
    draws = jg.posterior(experiment, draws=10)
    assert draws.sizes["draw"] == 10 and np.isfinite(arviz.rhat(draws)["w"]).all()


@pytest.mark.parametrize(
    "sampler", [None, pytest.param(jg.NUTS(draws=512), marks=pytest.mark.slow)]
)
def test_arviz_finds_its_groups(sampler):
    tree = jg.posterior(GIBBS.set(sampler=sampler), groups=True)
    assert tree["log_likelihood"]["y"].shape == (4, 512, 10)
    # A momentum of two weights has an exponential energy, with mean and deviation 1.
    kinetic = (tree["sample_stats"]["energy"] + tree["sample_stats"]["lp"]).values
    assert kinetic.min() > 0
    assert abs(kinetic.mean() - 1) < 4 / np.sqrt(kinetic.size / 2)
    data = for_arviz(tree)
    assert not data.sample_stats["diverging"].any()
    assert arviz.loo(data, pointwise=True).pareto_k.max() < 0.7
    arviz.plot_rank(data, backend="matplotlib")
    arviz.plot_energy(data, backend="matplotlib")


def test_arviz_is_told_of_divergent_steps():
    tree = jg.posterior(GIBBS.set(prior=Cliff(3.5)), groups=True)
    diverging, draws = for_arviz(tree).sample_stats["diverging"], tree["posterior"]
    assert diverging.dtype == bool and diverging.any()
    np.testing.assert_array_equal(diverging.sum("draw"), draws.attrs["divergences"])


class DivergesOnce(Chain):
    """Independent draws, which flag their first step and fail their first attempt."""

    def advance(self, key, space, z, attempt):
        draws = jax.random.normal(key, (self.draws, len(z)), z.dtype) * (attempt > 0)
        one, first = jnp.ones((), z.dtype), jnp.arange(self.draws) == 0
        return Segment(draws, jax.vmap(space.energy)(draws), one, one, diverging=first)


def test_thinning_hides_no_divergent_step(x64):
    found = sample_copies(DivergesOnce(), squared_loss_with_prior(), 1)
    assert np.flatnonzero(found.diverging).tolist() == [0, 128]


def test_a_chain_that_has_not_mixed_runs_again_without_the_others():
    segments = []

    class SticksAtFirst(Chain):
        """Independent draws. Where the mode is above 0, the first attempt does not move."""

        def advance(self, key, space, z, attempt):
            mode = space.to_weights(0 * z)[0]
            jax.debug.callback(lambda mode: segments.append(int(mode)), mode)
            draws = jax.random.normal(key, (self.draws, 1)) * ((attempt > 0) | (mode <= 0))
            return Segment(draws, draws[:, 0], jnp.ones(()), jnp.zeros(()))

    def sample(key, mode):
        return SticksAtFirst().sample(key, squared_loss_with_prior(), mode[None]).status

    keys, modes = jax.random.split(jax.random.key(0), 128), jnp.arange(-126.0, 2.0)
    assert not jax.jit(jax.vmap(sample))(keys, modes).any()
    jax.effects_barrier()
    assert sorted(segments[:128]) == modes.tolist() and set(segments[128:]) == {1}


@pytest.mark.slow
def test_dividing_by_a_rows_likelihood_leaves_that_row_out():
    """Each of 5 rows adds 2α/5 to a mean's precision, so 4 of them leave a variance of 1/16."""
    tree = jg.posterior(MEAN.set(alpha=10.0, lam=0, sigma=0.1), draws=2**14, groups=True)
    assert list(tree["sample_stats"].data_vars) == ["lp"]
    w = tree["posterior"]["w"].values.reshape(-1, 2)
    ratios = -tree["log_likelihood"]["y"].values[..., 0].ravel()
    weights = np.exp(ratios - logsumexp(ratios))
    np.testing.assert_allclose(w.var(axis=0), 1 / 20, rtol=0.03)
    np.testing.assert_allclose(weights @ (w - weights @ w) ** 2, 1 / 16, rtol=0.05)
