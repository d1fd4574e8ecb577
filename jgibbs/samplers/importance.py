"""log Λ of a log-concave posterior, by importance sampling from a heavy-tailed Laplace fit."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp, ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import (
    Draws,
    Gibbs,
    LogPartition,
    Scalar,
    Status,
    Weights,
    first_failure,
    status_unless,
)
from jgibbs.samplers.whitening import whiten

POINTS = 512
MIN_EFFECTIVE_POINTS = 16  # log Λ is biased by about −1/(2 × the effective number)
_DEGREES_OF_FREEDOM = 4
_POINTS_AT_ONCE = 64


def importance_log_partition(key: PRNGKeyArray, target: Gibbs, mode: Weights) -> LogPartition:
    whitening = whiten(target, mode)
    z = student_points(key, POINTS, len(mode))
    log_weights = log_densities(target, whitening.to_weights(z)) - jax.vmap(student_log_density)(z)
    even = effective_count(log_weights) >= MIN_EFFECTIVE_POINTS
    return LogPartition(
        logsumexp(log_weights) - math.log(POINTS) + whitening.log_volume,
        first_failure(whitening.status, status_unless(even, Status.UNEVEN_WEIGHTS)),
    )


def log_densities(target: Gibbs, points: Draws) -> Float[Array, " draws"]:
    """In batches, so that memory does not grow as points × rows."""
    return jax.lax.map(target.log_density, points, batch_size=_POINTS_AT_ONCE)


def effective_count(log_weights: Float[Array, " draws"]) -> Scalar:
    weights = jnp.exp(log_weights - log_weights.max())
    return weights.sum() ** 2 / (weights @ weights)


def student_points(key: PRNGKeyArray, points: int, parameters: int) -> Draws:
    """Draws of a spherical Student t, spread evenly by a randomly shifted Sobol sequence."""
    from scipy.stats import qmc  # here, as the import takes half a second

    radial = _DEGREES_OF_FREEDOM // 2
    sobol = qmc.Sobol(parameters + radial, scramble=False).random_base2(
        math.ceil(math.log2(points))
    )
    digits = (sobol[:points] * 2**23).astype(np.uint32)
    shift = jax.random.bits(key, (parameters + radial,), jnp.uint32) >> 9
    uniform = ((digits ^ shift).astype(float) + 0.5) / 2**23
    chi_square = -2 * jnp.log(uniform[:, parameters:]).sum(axis=1, keepdims=True)
    return ndtri(uniform[:, :parameters]) * jnp.sqrt(_DEGREES_OF_FREEDOM / chi_square)


def student_log_density(z: Weights) -> Scalar:
    freedom, parameters = _DEGREES_OF_FREEDOM, len(z)
    power = (freedom + parameters) / 2
    normaliser = (
        math.lgamma(power) - math.lgamma(freedom / 2) - parameters / 2 * math.log(freedom * math.pi)
    )
    return normaliser - power * jnp.log1p(z @ z / freedom)
