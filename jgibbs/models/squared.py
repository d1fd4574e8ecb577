"""Least-squares classification."""

from jaxtyping import Array

from jgibbs.core import Scalar
from jgibbs.models.base import LinearModel


class Squared(LinearModel):
    """The loss (1 − y w·x)²/4 + (ν/2)‖w‖², whose minimiser solves one linear system."""

    name = "squared"
    convex = quadratic = linear_odd = rotation_invariant = True
    _sealed = ("loss", "score", "score_loss", "penalty")

    def score_loss(self, score: Array, y: Array) -> Array:
        return (1 - y * score) ** 2 / 4

    def normal_score_loss(self, mean: Scalar, variance: Scalar, y: Scalar) -> Scalar:
        return self.score_loss(mean, y) + variance / 4
