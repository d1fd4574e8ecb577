"""Quadrature over the teacher of mean estimation, W₀ ~ N(μ, spread² I), in polar coordinates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from jgibbs.theory._numerics import gauss_legendre

_RADII = 112
_ANGLES = 40


class Teachers(NamedTuple):
    """Teachers by their length and their angle to μ, with weights that add up to 1."""

    radius: Float[Array, "radii 1"]
    angle: Float[Array, "radii angles"]
    weight: Float[Array, "radii angles"]
    squared_error: Float[Array, "radii angles"]


def teachers(norm: Scalar, spread: Scalar, d: Scalar, focus: Scalar) -> Teachers:
    """Integrate the density r^(d−1) sin^(d−2)θ exp(−‖w − μ‖²/(2 spread²)).

    The nodes follow its bulk, so their number depends on no setting, and crowd near the radius
    `focus`. They are held fixed under differentiation: derivatives pass through the weights.
    """
    fixed_norm, fixed_spread, d, focus = jax.lax.stop_gradient((norm, spread, d, focus))
    radius, radial_weight = _radii(fixed_norm, fixed_spread, d, focus)
    angle, angular_weight = _angles(radius * fixed_norm / fixed_spread**2, d)
    radius = radius[:, None]

    squared_error = (radius - norm) ** 2 + 4 * radius * norm * jnp.sin(angle / 2) ** 2
    log_sphere = jnp.where(d > 2, (d - 2) * jnp.log(jnp.sin(angle)), 0)
    log_density = (d - 1) * jnp.log(radius) + log_sphere - squared_error / (2 * spread**2)
    log_weight = log_density + jnp.log(radial_weight[:, None] * angular_weight)
    return Teachers(radius, angle, jax.nn.softmax(log_weight, axis=None), squared_error)


def _radii(norm: Scalar, spread: Scalar, d: Scalar, focus: Scalar) -> tuple[Array, Array]:
    centre = jnp.sqrt(norm**2 + (d - 1) * spread**2)
    low, high = jnp.maximum(centre - 8 * spread, 0), centre + 8 * spread
    focus = jnp.clip(focus, low, high)
    # With r = focus + width·sinh(v), the spacing grows with the distance from the focus.
    width = jnp.maximum(0.1 * focus, 1e-3 * spread)
    first, last = jnp.arcsinh((jnp.stack([low, high]) - focus) / width)
    v, weight = gauss_legendre(first, last, _RADII)
    return focus + width * jnp.sinh(v), width * jnp.cosh(v) * weight


def _angles(concentration: Float[Array, " radii"], d: Scalar) -> tuple[Array, Array]:
    """At a given radius the direction is von Mises-Fisher: cover its mode generously."""
    power = jnp.maximum(d - 2, 0)
    curvature = jnp.hypot(power, 2 * concentration)
    mode = jnp.arctan2(jnp.sqrt(2 * power * (power + curvature)), 2 * concentration)
    # In few dimensions the tail is longer than the curvature suggests.
    reach = (7 + 13 / jnp.sqrt(d)) / jnp.sqrt(curvature)
    low, high = jnp.maximum(mode - reach, 0), jnp.minimum(mode + reach, jnp.pi)
    angle, weight = gauss_legendre(low, high, _ANGLES)
    # On a line the teacher points along μ or against it.
    along_or_against = jnp.pi * (jnp.arange(_ANGLES, dtype=d.dtype) % 2)
    return jnp.where(d == 1, along_or_against, angle), jnp.where(d == 1, 1, weight)
