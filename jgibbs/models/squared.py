"""Least-squares classification."""

import jax.numpy as jnp
from jaxtyping import Array

from jgibbs.core import Features, Risk, Scalar, Weights
from jgibbs.models.base import LinearModel
from jgibbs.optimize.newton import solve


class Squared(LinearModel):
    """The loss (1 − y w·x)²/4 + (ν/2)‖w‖², whose minimiser solves one linear system."""

    convex = quadratic = linear_odd = True
    _sealed = ("loss", "score", "score_loss", "penalty")

    def score_loss(self, score: Array, y: Array) -> Array:
        return (1 - y * score) ** 2 / 4

    def minimiser(self, risk: Risk) -> Weights:
        gradient, hessian = risk.derivatives(jnp.zeros_like(risk.terms[0].rows.x[:, 0]))
        w = -solve(hessian, gradient)
        # At a minimum the two sides are equal. Down an endless slope only the jitter stopped w.
        return jnp.where(2 * (w @ hessian @ w) >= -(w @ gradient), w, jnp.nan)

    def gaussian_loss(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar:
        return self.loss(w, mean, y) + sigma**2 * (w @ w) / 4
