"""The ratio of unlabeled to labeled rows that minimises the excess risk."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar, ScalarLike

from jgibbs.theory._numerics import as_floats

_POINTS = 17
_ROUNDS = 3


class BestLam(NamedTuple):
    lam: Scalar
    excess_risk: Scalar


def best_lam(excess_risk: Callable[[Scalar], Scalar], max_lam: ScalarLike = 1000.0) -> BestLam:
    """Minimise `excess_risk(lam)` over 0 ≤ λ ≤ `max_lam`, to about four digits of 1 + λ.

    Unlabeled rows trade variance for bias, so the minimum may be inside or at either end. A grid
    in log(1 + λ) closes in on it, and a parabola through the last three values locates it, which
    makes both fields differentiable in whatever the function closes over. For example:

        best_lam(lambda lam: logistic_two_stage(1000, lam, 1, 2, nu=0.01).excess_risk)
    """
    (max_lam,) = as_floats(max_lam)

    def zoom(ends: Float[Array, "2"], _: None) -> tuple[Array, tuple[Array, Array]]:
        grid = jnp.linspace(ends[0], ends[1], _POINTS)
        values = jax.lax.map(excess_risk, jnp.expm1(grid))
        around = jnp.clip(jnp.argmin(values), 1, _POINTS - 2) + jnp.arange(-1, 2)
        return grid[around[::2]], (grid[around], values[around])

    whole = jnp.stack([jnp.zeros_like(max_lam), jnp.log1p(max_lam)])
    _, (grids, values) = jax.lax.scan(zoom, whole, length=_ROUNDS)
    (low, _, high), (left, middle, right) = grids[-1], values[-1]
    slope, bend = (right - left) / 2, left - 2 * middle + right
    vertex = jnp.clip(-slope / jnp.where(bend > 0, bend, 1), -1, 1)
    offset = jnp.where(bend > 0, vertex, -jnp.sign(slope))
    lam = jnp.clip(jnp.expm1(low + (high - low) * (offset + 1) / 2), 0, max_lam)
    return BestLam(lam, middle + slope * offset + bend * offset**2 / 2)
