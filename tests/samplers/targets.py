"""Small posteriors with known answers, and a way to sample many copies of one."""

import equinox as eqx
import jax
import jax.numpy as jnp

import jgibbs as jg
from jgibbs.core import GaussianPrior
from jgibbs.simulation.gibbs import draw_posterior, find_mode
from tests.helpers import rows_at


def squared_loss_with_prior():
    """exp(−4 (w − 1)²) N(w; 0, 1), whose mean is 8/9 and variance 1/9."""
    return jg.Gibbs(jg.Risk.of(jg.Term(jg.MeanEstimation(), rows_at(1.0))), 4.0, GaussianPrior(1.0))


@eqx.filter_jit
def sample_copies(sampler, target, copies, parameters=1):
    mode = find_mode(target, jnp.zeros(parameters))
    keys = jax.random.split(jax.random.key(0), copies)
    return jax.lax.map(
        lambda key: draw_posterior(key, sampler, target, mode), keys, batch_size=min(copies, 64)
    )


def expectations(posteriors, function):
    """Each copy's posterior mean of a function."""
    return eqx.filter_jit(jax.vmap(lambda posterior: posterior.expect(function)))(posteriors)
