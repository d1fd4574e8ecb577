"""Softmax regression."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.compiler.elementary import softplus
from jgibbs.compiler.linalg import dot, transposed
from jgibbs.core import Features, Rows, Scalar, Weights
from jgibbs.models.base import RidgeModel, cross_entropy


class Softmax(RidgeModel):
    """The cross-entropy of softmax(Wx), plus (ν/2)‖W‖².

    With two classes its minimiser predicts as `Logistic(nu / 2)` does.
    """

    name = "softmax"
    convex = many_classes = linear_odd = rotation_invariant = True

    @property
    def linear_score(self) -> bool:
        return type(self).score is Softmax.score

    @property
    def has_score_loss(self) -> bool:
        return self.linear_score and type(self).loss is Softmax.loss

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        return jnp.zeros(classes * features)

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        logits = w.reshape(-1, len(x)) @ x
        return logits[1] - logits[0] if len(logits) == 2 else logits

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return cross_entropy(self.score(w, x), y)

    def scores(self, w: Weights, x: Float[Array, "features rows"]) -> Float[Array, "*classes rows"]:
        if not self.linear_score:
            return super().scores(w, x)
        w = w.reshape(-1, len(x))
        return (w[1] - w[0]) @ x if len(w) == 2 else _product(w, x)

    def total_loss(self, w: Weights, rows: Rows) -> Scalar:
        if not self.has_score_loss:
            return super().total_loss(w, rows)
        return self.total_score_loss(self.scores(w, rows.x), rows)

    def total_score_loss(self, scores: Float[Array, "*classes rows"], rows: Rows) -> Scalar:
        if scores.ndim == 1:
            return dot(rows.weight, softplus(-rows.y * scores))
        # One log-sum-exp serves all of a row's labels, and rows stay on the last axis.
        weight = jnp.atleast_2d(rows.weight)
        labeled = jnp.arange(len(scores), dtype=scores.dtype)[:, None, None] == rows.y
        targets = jnp.where(labeled, weight, 0).sum(axis=1)
        shifted = scores - jax.lax.stop_gradient(scores.max(axis=0))
        return dot(weight.sum(axis=0), _softmax(shifted)[1]) - dot(targets, shifted)


@jax.custom_jvp
def _softmax(logits: Float[Array, "classes rows"]) -> tuple[Array, Array]:
    """The probabilities and the log of their normaliser, from which every derivative follows."""
    powers = jnp.exp(logits)
    total = powers.sum(axis=0)
    return powers * (1 / total), jnp.log(total)


@_softmax.defjvp
def _softmax_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    p, normaliser = _softmax(*primals)
    mean = (p * tangents[0]).sum(axis=0)
    return (p, normaliser), (p * (tangents[0] - mean), mean)


@eqx.filter_custom_jvp
def _product(w: Array, x: Array) -> Array:
    """w @ x. Its gradient reads a transposed copy of x."""
    return w @ x


@_product.def_jvp
@jax.default_matmul_precision("highest")  # it is traced later, outside the caller's setting
def _product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (w, x), (w_tangent, x_tangent) = primals, tangents
    terms = [] if x_tangent is None else [w @ x_tangent]
    if w_tangent is not None:
        terms.append(jnp.inner(w_tangent, transposed(x)))
    return w @ x, functools.reduce(jnp.add, terms)
