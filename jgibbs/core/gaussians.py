"""A population made of Gaussians, on which a linear score has an exact risk."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array, Float

from jgibbs.core.model import Model
from jgibbs.core.objective import Features, Scalar, Weights


class Gaussians(eqx.Module):
    """Labeled Gaussians with the covariance σ² · root · rootᵀ.

    Attributes:
        shares: for each Gaussian, the share of all rows that come from it with each label.
        root: one for all, or one for each Gaussian. None stands for the identity.
        noisy: the number of leading features that vary. Any other is an intercept.
        clean: Gaussian k has only the label k.
    """

    means: Float[Array, "gaussians features"]
    labels: Float[Array, " classes"]
    shares: Float[Array, "gaussians classes"]
    sigma: Scalar
    root: Float[Array, "*gaussians noisy noisy"] | None
    noisy: int = eqx.field(static=True)
    clean: bool = eqx.field(default=True, static=True)

    def relabeled(self, transitions: Float[Array, "classes classes"]) -> "Gaussians":
        """After a row's label j becomes k with chance `transitions[j, k]`."""
        return dataclasses.replace(self, shares=self.shares @ transitions, clean=False)

    def loss(self, model: Model, w: Weights) -> Scalar | None:
        """E model.loss(w, X, Y), if the model offers one of three ways to it."""
        spherical = self.root is None and self.noisy == self.means.shape[1]
        if spherical and hasattr(model, "gaussian_loss"):
            return self._mean(lambda mean, _, y: model.gaussian_loss(w, mean, self.sigma, y))
        if hasattr(model, "normal_score_loss"):
            return self._mean(
                lambda mean, variance, y: model.normal_score_loss(w @ mean, variance, y),
                self._variance_along(w),
            )
        if hasattr(model, "moment_loss"):
            trace = self.noisy if self.root is None else (self.root**2).sum((-2, -1))
            return self._mean(
                lambda mean, total, y: model.moment_loss(w, mean, total, y), self.sigma**2 * trace
            )
        return None

    def error(self, model: Model, w: Weights) -> Scalar | None:
        """The chance that a row is misclassified, if that can be had without sampling."""
        spherical = self.root is None and self.noisy == self.means.shape[1]
        if spherical and hasattr(model, "gaussian_error"):
            return self._mean(lambda mean, _, y: model.gaussian_error(w, mean, self.sigma, y))
        if not model.linear_score or len(self.labels) > 2:
            return None
        direction = jax.grad(model.score, 1)(w, self.means[0])
        variance = jnp.maximum(self._variance_along(direction), jnp.finfo(w.dtype).tiny)
        return self._mean(
            lambda mean, spread, y: erfc(y * (direction @ mean) / spread) / 2,
            jnp.sqrt(2 * variance),
        )

    def _variance_along(self, direction: Features) -> Float[Array, "*gaussians"]:
        varying = self.sigma * direction[: self.noisy]
        projected = varying if self.root is None else varying @ self.root
        return jnp.vecdot(projected, projected)

    def _mean(
        self,
        function: Callable[..., Scalar | None],
        spread: Float[Array, "*gaussians"] | float = 0.0,
    ) -> Scalar | None:
        """Of a function of a row's Gaussian's mean, that Gaussian's `spread`, and its label."""
        axis, arguments = 0 if jnp.ndim(spread) else None, (self.means, spread, self.labels)
        if self.clean:  # each Gaussian has one label, so the other pairs weigh nothing
            values, shares = jax.vmap(function, (0, axis, 0))(*arguments), jnp.diag(self.shares)
        else:
            each_label = jax.vmap(function, (None, None, 0))
            values, shares = jax.vmap(each_label, (0, axis, None))(*arguments), self.shares
        return None if values is None else jnp.vdot(shares, values)
