"""Estimating the mean of class +1, the paper's exactly solvable example."""

import jax.numpy as jnp

from jgibbs.core import Features, Model, Risk, Scalar, Weights
from jgibbs.models.base import linear_gaussian_error


class MeanEstimation(Model):
    """The loss ‖w − yx‖². It classifies by the sign of w·x."""

    convex = quadratic = linear_odd = True
    _sealed = ("loss", "score", "penalty")

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return jnp.sum((w - y * x) ** 2)

    def minimiser(self, risk: Risk) -> Weights:
        total = sum(
            term.scale * (term.rows.x @ jnp.atleast_2d(term.rows.weight * term.rows.y).sum(axis=0))
            for term in risk.terms
        )
        return jnp.divide(total, sum(term.scale * term.mass for term in risk.terms))

    def gaussian_loss(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar:
        return self.loss(w, mean, y) + len(w) * sigma**2

    def gaussian_error(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar:
        return linear_gaussian_error(w, mean, sigma, y)
