"""A linear classifier with a bounded loss."""

import jax
from jaxtyping import Array

from jgibbs.models.base import LinearModel


class Sigmoid(LinearModel):
    """The loss 1 / (1 + exp(y w·x)) + (ν/2)‖w‖², a smooth stand-in for the 0-1 loss.

    With ν = 0 it lies in [0, 1], as the paper's bounds assume, and then needs a prior.
    """

    name = "sigmoid"
    bounded = symmetric = rotation_invariant = True

    def score_loss(self, score: Array, y: Array) -> Array:
        return jax.nn.sigmoid(-y * score)
