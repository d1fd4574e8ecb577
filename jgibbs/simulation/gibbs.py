"""Posteriors and log Λ from any sampler, with the right gradients attached.

A sampler that autodiff cannot enter runs frozen. Its draws are then reweighted by the live
density, which changes no value and gives d E f = E ∂f + Cov(f, ∂ log density).
"""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import (
    Draws,
    Fit,
    Gibbs,
    LogPartition,
    Posterior,
    Sampler,
    Status,
    Weights,
    first_failure,
    status_unless,
)
from jgibbs.core.transforms import freeze, gradient_only
from jgibbs.errors import InputError
from jgibbs.optimize import minimise
from jgibbs.samplers.default import default_log_partition


def find_mode(target: Gibbs, start: Weights) -> Fit:
    """Where a sampler starts. It needs to be near a peak, but not on it."""
    bowl = target.has("convex") and target.has("smooth")
    w, status = minimise(target if bowl else freeze(target), start)
    return Fit(w, status if bowl else jnp.where(status == Status.NOT_CONVERGED, 0, status))


def draw_posterior(key: PRNGKeyArray, sampler: Sampler, target: Gibbs, mode: Fit) -> Posterior:
    sampler.check(target, len(mode.w))
    inputs = (sampler, target, mode.w)
    sampler, seen_target, start = inputs if sampler.differentiable else freeze(inputs)
    posterior = sampler.sample(key, seen_target, start)
    _check_shape(sampler, posterior, len(mode.w))
    finite = status_unless(jnp.isfinite(posterior.draws).all(), Status.DRAWS_NOT_FINITE)
    status = first_failure(mode.status, posterior.status, finite)
    posterior = dataclasses.replace(posterior, status=status)
    if sampler.differentiable:
        return posterior
    # The draws ride on the mode, which leaves the covariance only what the mode cannot explain.
    # That keeps the gradient's noise from growing with α.
    draws = posterior.draws + (mode.w - jax.lax.stop_gradient(mode.w))
    weights, score = posterior.probabilities, _score(target, draws)
    bessel = len(draws) / max(1, len(draws) - 1) if posterior.weights is None else 1
    weights = weights * (1 + bessel * (score - weights @ score))
    return dataclasses.replace(posterior, draws=draws, weights=weights)


def log_partition(
    key: PRNGKeyArray, sampler: Sampler, target: Gibbs, mode: Weights
) -> LogPartition:
    inputs = (sampler, target, mode)
    sampler, frozen_target, frozen_mode = inputs if sampler.differentiable else freeze(inputs)
    estimate = sampler.log_partition(key, frozen_target, frozen_mode)
    if estimate is not None and sampler.differentiable:
        return estimate
    if estimate is None:
        estimate = default_log_partition(key, *freeze((target, mode)))

    def expected_log_density(live: Gibbs) -> Array:
        """Its gradient is that of log Λ."""
        frozen = sampler.sample(key, *freeze((live, frozen_mode)))
        return freeze(frozen).expect(live.log_density)

    return estimate._replace(value=estimate.value + gradient_only(expected_log_density, target))


def _score(target: Gibbs, draws: Draws) -> Float[Array, " draws"]:
    return gradient_only(lambda live: jax.vmap(live[0].log_density)(live[1]), (target, draws))


def _check_shape(sampler: Sampler, posterior: Posterior, parameters: int) -> None:
    name = type(sampler).__name__
    if not isinstance(posterior, Posterior):
        raise InputError(f"the sampler {name} must return a jgibbs.Posterior")
    shape = jnp.shape(posterior.draws)
    if shape[1:] != (parameters,) or jnp.shape(posterior.probabilities) != shape[:1]:
        raise InputError(
            f"the sampler {name} must return draws of shape (draws, {parameters}), with one "
            f"weight for each, not {shape}"
        )
