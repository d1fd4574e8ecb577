"""Losses with kinks. Quadrature is poor across a kink, so their Gaussian risks are exact."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array

from jgibbs.core import Scalar
from jgibbs.models.base import LinearModel, score_spread


class _Piecewise(LinearModel):
    """A loss that is Σ linear·(knot − m)₊ + square·(knot − m)₊² in the margin m = y w·x."""

    hinges: ClassVar[tuple[tuple[float, float, float], ...]]  # knot, linear, square
    smooth = False
    _sealed = ("loss", "score", "score_loss")

    def normal_score_loss(self, mean: Scalar, variance: Scalar, y: Scalar) -> Scalar:
        spread = score_spread(variance)
        knot, linear, square = jnp.asarray(np.transpose(self.hinges), spread.dtype)
        gap = knot - y * mean
        z = jnp.clip(gap / spread, -40, 40)
        first = gap * norm.cdf(z) + spread * norm.pdf(z)
        return linear @ first + square @ (gap * first + spread**2 * norm.cdf(z))


class Ramp(_Piecewise):
    """The loss clip(1 − m, 0, 2)/2 + (ν/2)‖w‖², with the margin m = y w·x."""

    name = "ramp"
    hinges = ((1, 0.5, 0), (-1, -0.5, 0))
    bounded = symmetric = rotation_invariant = True

    def score_loss(self, score: Array, y: Array) -> Array:
        return jnp.clip(1 - y * score, 0, 2) / 2


class DoubleHinge(_Piecewise):
    """The loss max(−m, 0, (1 − m)/2) + (ν/2)‖w‖², with the margin m = y w·x."""

    name = "double-hinge"
    hinges = ((1, 0.5, 0), (-1, 0.5, 0))
    convex = linear_odd = rotation_invariant = True

    def score_loss(self, score: Array, y: Array) -> Array:
        # Both labels share the kinks of the first part, so a negative weight cancels them exactly.
        return (jnp.maximum(jnp.abs(y * score), 1) - y * score) / 2


class TruncatedSquared(_Piecewise):
    """The loss (1 − clip(m, 0, 1))²/4 + (ν/2)‖w‖², with the margin m = y w·x."""

    name = "truncated-squared"
    hinges = ((1, 0, 0.25), (0, -0.5, -0.25))
    bounded = rotation_invariant = True

    def score_loss(self, score: Array, y: Array) -> Array:
        return (1 - jnp.clip(y * score, 0, 1)) ** 2 / 4
