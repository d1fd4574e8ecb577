"""Ridge-logistic regression."""

from jaxtyping import Array

from jgibbs.compiler.elementary import softplus
from jgibbs.models.base import LinearModel


class Logistic(LinearModel):
    """The loss log(1 + exp(−y w·x)) + (ν/2)‖w‖²."""

    name = "logistic"
    convex = linear_odd = rotation_invariant = True

    def score_loss(self, score: Array, y: Array) -> Array:
        return softplus(-y * score)
