"""Softmax regression."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.compiler.elementary import exp
from jgibbs.compiler.tracing import in_memory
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

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        return jnp.zeros(classes * features)

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        logits = w.reshape(-1, len(x)) @ x
        return logits[1] - logits[0] if len(logits) == 2 else logits

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return cross_entropy(self.score(w, x), y)

    def scores(self, w: Weights, x: Float[Array, "features rows"]) -> Float[Array, "*classes rows"]:
        return self.score(w, x) if self.linear_score else super().scores(w, x)

    def total_loss(self, w: Weights, rows: Rows) -> Scalar:
        classes = len(w) // len(rows.x)
        if classes == 2 or not self.linear_score or type(self).loss is not Softmax.loss:
            return super().total_loss(w, rows)
        # One log-sum-exp serves all of a row's labels, and rows stay on the last axis.
        logits, weight = _product(w.reshape(classes, -1), rows.x), jnp.atleast_2d(rows.weight)
        labeled = jnp.arange(classes, dtype=w.dtype)[:, None, None] == rows.y
        targets = jnp.where(labeled, weight, 0).sum(axis=1)
        shifted = logits - jax.lax.stop_gradient(logits.max(axis=0))
        normaliser = jnp.log(exp(shifted).sum(axis=0))
        return (weight.sum(axis=0) * normaliser - (targets * shifted).sum(axis=0)).sum()


@eqx.filter_custom_jvp
def _product(w: Array, x: Array) -> Array:
    """w @ x. Its gradient reads a transposed copy of x, which XLA would remake on every step."""
    return w @ x


@_product.def_jvp
@jax.default_matmul_precision("highest")  # it is traced later, outside the caller's setting
def _product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (w, x), (w_tangent, x_tangent) = primals, tangents
    terms = [] if x_tangent is None else [w @ x_tangent]
    if w_tangent is not None:
        terms.append(jnp.inner(w_tangent, in_memory(lambda: x.T, (x[0, 0] > 0).astype(int))))
    return w @ x, functools.reduce(jnp.add, terms)
