"""What the built-in models share: a ridge, a linear score, and the cross-entropy."""

import abc
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from jgibbs.core import Features, Model, Scalar, Setting, Weights, is_traced, setting

_QUADRATURE_NODES = 48
_QUADRATURE_REACH = 7.0  # standard deviations


class RidgeModel(Model):
    """A model with (ν/2)‖w‖² in every row's loss.

    Attributes:
        nu: the ridge ν.
    """

    nu: Setting = setting(0.01, low=0)

    def penalty(self, w: Weights) -> Scalar:
        return self.nu / 2 * (w @ w)

    @property
    def unpenalised(self) -> bool:
        return not is_traced(self.nu) and bool(self.nu == 0)


class LinearModel(RidgeModel):
    """A two-class ridge model whose loss depends on the score w·x. Write `score_loss`.

    It gets a fast Newton step, and its risk on a Gaussian mixture by quadrature.
    """

    linear_score = True
    _sealed: ClassVar[tuple[str, ...]] = ("loss", "score")

    @abc.abstractmethod
    def score_loss(self, score: Array, y: Array) -> Array:
        """The loss as an elementwise function of the score and the label."""

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return self.score_loss(w @ x, y)

    def gaussian_loss(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar:
        centre, spread = score_law(w, mean, sigma)
        nodes, weights = _normal_rule(*jax.lax.stop_gradient((centre, spread)))
        return weights @ self.score_loss(centre + spread * nodes, y)

    def gaussian_error(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar:
        return linear_gaussian_error(w, mean, sigma, y)


def linear_gaussian_error(w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar:
    centre, spread = score_law(w, mean, sigma)
    return ndtr(-y * centre / spread)


@jax.custom_jvp
def softplus(z: Array) -> Array:
    """log(1 + eᶻ), whose derivatives cost one sigmoid and no logarithm."""
    # XLA does not vectorise log1p(u). It is 2 artanh(s) with s ≤ 1/3, a quick series.
    u = jnp.exp(-jnp.abs(z))
    s = u / (2 + u)
    powers = np.arange(31 if u.dtype == jnp.float64 else 13, 0, -2)
    return jnp.maximum(z, 0) + s * jnp.polyval((2 / powers).astype(u.dtype), s * s)


softplus.defjvps(lambda tangent, _, z: tangent * jax.nn.sigmoid(z))


def cross_entropy(score: Float[Array, "*classes"], y: Scalar) -> Scalar:
    """The log loss of a two-class score, or of one logit for each class."""
    if score.ndim == 0:
        return softplus(-y * score)
    return jax.nn.logsumexp(score) - jnp.where(jnp.arange(len(score)) == y, score, 0).sum()


def score_law(w: Weights, mean: Features, sigma: Scalar) -> tuple[Scalar, Scalar]:
    return w @ mean, sigma * jnp.sqrt(w @ w + jnp.finfo(w.dtype).tiny ** 0.5)


def _normal_rule(centre: Scalar, spread: Scalar) -> tuple[Array, Array]:
    """Standard normal nodes and weights for E f(centre + spread·Z), where f bends near 0.

    Gauss-Hermite converges slowly once the spread dwarfs the bend. The trapezoid rule in t,
    with score = π sinh t, packs its nodes there and stays accurate at any spread.
    """
    # Rounding would merge the nodes of a score that hardly varies.
    spread = jnp.maximum(spread, 1e-2 * (1 + jnp.abs(centre)))
    ends = jnp.arcsinh((centre + np.array([-1, 1]) * _QUADRATURE_REACH * spread) / math.pi)
    growth = jnp.exp(jnp.linspace(ends[0], ends[1], _QUADRATURE_NODES))
    nodes = (math.pi * (growth - 1 / growth) / 2 - centre) / spread
    weights = (growth + 1 / growth) * jnp.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
