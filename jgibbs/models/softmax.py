"""Softmax regression."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import Features, Scalar, Weights
from jgibbs.models.base import RidgeModel, cross_entropy


class Softmax(RidgeModel):
    """The cross-entropy of softmax(Wx), plus (ν/2)‖W‖².

    With two classes its minimiser predicts as `Logistic(nu / 2)` does.
    """

    convex = many_classes = linear_odd = True

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        return jnp.zeros(classes * features)

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        logits = w.reshape(-1, len(x)) @ x
        return logits[1] - logits[0] if len(logits) == 2 else logits

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return cross_entropy(self.score(w, x), y)
