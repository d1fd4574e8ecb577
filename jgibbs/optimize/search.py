"""What every solver returns, and when those that use only gradients may stop."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool

from jgibbs.compiler.linalg import dot
from jgibbs.core import Scalar, Weights

TOLERANCE = 3e-5
NEARLY = 100 * TOLERANCE  # rounding can stop a search this short. A stall further off is a failure
PATIENCE = 50  # steps with no gain beyond rounding


class Point(NamedTuple):
    w: Weights
    value: Scalar
    gradient: Weights


class Search(NamedTuple):
    """Where a solver stopped.

    Attributes:
        converged: it met its test.
        finite: the objective was finite at the start.
        suspect: it may be far down an endless slope, which a loss that underflows can hide.
        decrement: twice the gain that one more step would bring, if the solver knows it.
    """

    w: Weights
    converged: ArrayLike
    finite: ArrayLike
    suspect: ArrayLike
    decrement: ArrayLike = float("inf")


def is_flat(
    point: Point, diagonal: Weights, tolerance: float, least_curvature: Any = 0.0
) -> Bool[Array, ""]:
    """Whether a convex objective has at most about this share of its value left to gain.

    By convexity, ‖gradient‖ times the distance to go bounds that. But beside a feature in far
    larger units, or a large offset, the weights stay tiny for a while, and ‖w‖ says nothing of
    that distance. So each weight is tested by the most of the Hessian's `diagonal` that any step
    has shown, and all of them by the loose but certain bound that a ridge gives.
    """
    w, value, gradient = point
    level, squares = jnp.abs(value), dot(gradient, gradient)
    diagonal = jnp.maximum(diagonal, least_curvature)
    unsettled = jnp.where(gradient**2 <= TOLERANCE * level * diagonal, 0, jnp.ones_like(w)).sum()
    is_bounded = (least_curvature <= 0) | (squares <= 20 * tolerance * least_curvature * level)
    left = jnp.sqrt(squares) * jnp.sqrt(dot(w, w))
    return (left <= tolerance * level) & (unsettled == 0) & is_bounded
