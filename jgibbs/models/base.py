"""What the built-in models share: a ridge, a linear score, and the cross-entropy."""

import abc
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jgibbs.compiler.elementary import softplus
from jgibbs.compiler.linalg import dot, sums
from jgibbs.compiler.tracing import is_traced
from jgibbs.core import Features, Hessian, Model, Rows, Scalar, Setting, Weights, setting

_QUADRATURE_GRID = np.linspace(0, 1, 48)
_QUADRATURE_REACH = 7.0  # standard deviations
# Up to here, products that are written out and so fuse with the loss are the fastest.
_FEW_FEATURES = 4
_ROWS_AT_ONCE = 8192


class RidgeModel(Model):
    """A model with (ν/2)‖w‖² in every row's loss.

    Attributes:
        nu: the ridge ν.
    """

    nu: Setting = setting(0.01, low=0)

    def penalty(self, w: Weights) -> Scalar:
        return self.nu / 2 * dot(w, w)

    @property
    def least_curvature(self) -> Setting:
        return self.nu if type(self).penalty is RidgeModel.penalty else 0.0

    @property
    def unpenalised(self) -> bool:
        return not is_traced(self.nu) and bool(self.nu == 0)


class LinearModel(RidgeModel):
    """A two-class ridge model whose loss depends on the score w·x. Write `score_loss`.

    It gets a fast Newton step, and its risk on a Gaussian mixture by quadrature.
    """

    _sealed: ClassVar[tuple[str, ...]] = ("loss", "score")
    has_score_loss = True

    @abc.abstractmethod
    def score_loss(self, score: Array, y: Array) -> Array:
        """The loss as an elementwise function of the score and the label."""

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return self.score_loss(w @ x, y)

    def normal_score_loss(self, mean: Scalar, variance: Scalar, y: Scalar) -> Scalar:
        """E score_loss(score, y) for a normal score."""
        spread = score_spread(variance)
        nodes, weights = _normal_rule(*jax.lax.stop_gradient((mean, spread)))
        return dot(weights, self.score_loss(mean + spread * nodes, y)) / weights.sum()

    def scores(self, w: Weights, x: Float[Array, "features rows"]) -> Float[Array, " rows"]:
        return w @ x

    def total_loss(self, w: Weights, rows: Rows) -> Scalar:
        return self.total_score_loss(w @ rows.x, rows)

    def loss_derivatives(self, w: Weights, rows: Rows) -> tuple[Weights, Hessian]:
        x, slopes = rows.x, jax.grad(lambda scores: self.total_score_loss(scores, rows))
        scores = sum(w[:, None] * x) if len(x) <= _FEW_FEATURES else w @ x
        slope, curvature = jax.jvp(slopes, (scores,), (jnp.ones_like(scores),))
        if len(x) > _FEW_FEATURES:
            return x @ slope, weighted_gram(x, curvature)
        pairs = [(i, j) for i in range(len(x)) for j in range(i + 1)]
        found = sums([row * slope for row in x] + [x[i] * curvature * x[j] for i, j in pairs])
        entry = dict(zip(pairs, found[len(x) :], strict=True))
        hessian = [[entry[max(i, j), min(i, j)] for j in range(len(x))] for i in range(len(x))]
        return jnp.stack(found[: len(x)]), jnp.array(hessian)

    def total_score_loss(self, scores: Float[Array, " rows"], rows: Rows) -> Scalar:
        return dot(rows.weight, self.score_loss(scores, rows.y))


def weighted_gram(x: Float[Array, "features rows"], weight: Float[Array, " rows"]) -> Hessian:
    """Σ weight × x xᵀ over the rows."""
    slices = len(weight) // _ROWS_AT_ONCE
    if slices < 2:
        return (x * weight) @ x.T

    # In slices, as XLA's product would map fresh memory for a copy of `x` on every call.
    def gram(start: Array | int, size: int) -> Hessian:
        part, scale = (jax.lax.dynamic_slice_in_dim(a, start, size, -1) for a in (x, weight))
        return (part * scale) @ part.T

    rest = gram(slices * _ROWS_AT_ONCE, len(weight) % _ROWS_AT_ONCE)
    return jax.lax.fori_loop(
        0, slices, lambda i, h: h + gram(i * _ROWS_AT_ONCE, _ROWS_AT_ONCE), rest
    )


def cross_entropy(score: Float[Array, "*classes"], y: Scalar) -> Scalar:
    """The log loss of a two-class score, or of one logit for each class."""
    if score.ndim == 0:
        return softplus(-y * score)
    return jax.nn.logsumexp(score) - jnp.where(jnp.arange(len(score)) == y, score, 0).sum()


def score_spread(variance: Scalar) -> Scalar:
    """The standard deviation, kept above 0 so that it has a derivative."""
    return jnp.sqrt(variance + jnp.finfo(variance.dtype).tiny ** 0.5)


def _normal_rule(centre: Scalar, spread: Scalar) -> tuple[Array, Array]:
    """Standard normal nodes and relative weights for E f(centre + spread·Z), where f bends near 0.

    Gauss-Hermite converges slowly once the spread dwarfs the bend. The trapezoid rule in t,
    with score = π sinh t, packs its nodes there and stays accurate at any spread.
    """
    # Rounding would merge the nodes of a score that hardly varies.
    spread = jnp.maximum(spread, 1e-2 * (1 + jnp.abs(centre)))
    reach = (centre + np.array([-1, 1]) * _QUADRATURE_REACH * spread) / math.pi
    # arcsinh and linspace, written out as they compile several times sooner.
    low, high = jnp.sign(reach) * jnp.log(jnp.abs(reach) + jnp.sqrt(reach**2 + 1))
    growth = jnp.exp(low + (high - low) * jnp.asarray(_QUADRATURE_GRID, low.dtype))
    nodes = (math.pi * (growth - 1 / growth) / 2 - centre) / spread
    return nodes, (growth + 1 / growth) * jnp.exp(-(nodes**2) / 2)
