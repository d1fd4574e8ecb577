"""Priors, and the Gibbs posterior as an unnormalised density."""

import abc
import math
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import ArrayLike

from jgibbs.core.objective import Hessian, Objective, Scalar, Shape, Weights, autodiff_derivatives
from jgibbs.core.part import Part, Setting, setting
from jgibbs.core.risk import Risk
from jgibbs.errors import InputError


class Prior(Part):
    """A prior on the weights.

    Attributes:
        convex: minus the log density is convex, that is, the prior is log-concave.
        smooth: the log density has a continuous second derivative.
        quadratic: the prior is Gaussian.
    """

    convex: ClassVar[bool] = False
    smooth: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False

    @abc.abstractmethod
    def log_density(self, w: Weights) -> Scalar:
        """log π(w). A missing constant shifts log Λ, and changes no statistic."""


class GaussianPrior(Prior):
    """N(0, prior_scale² I)."""

    prior_scale: Setting = setting(low=0, strict=True)

    convex = smooth = quadratic = True

    def log_density(self, w: Weights) -> Scalar:
        normaliser = len(w) * jnp.log(math.sqrt(2 * math.pi) * self.prior_scale)
        return -(w @ w) / (2 * self.prior_scale**2) - normaliser


class Gibbs(Objective):
    """The density π(w) exp(−α risk(w)). α multiplies the risk and never the prior.

    As an objective it is −log density / α, whose minimiser is the mode.
    """

    risk: Risk
    alpha: Setting
    prior: Prior | None = None

    def log_density(self, w: Weights) -> Scalar:
        return self._log_prior(w) - self.alpha * self.risk(w)

    def precision(self, w: Weights) -> Hessian:
        """The Hessian of −log density."""
        return self.alpha * self.derivatives(w)[1]

    def __call__(self, w: Weights) -> Scalar:
        return self.risk(w) - self._log_prior(w) / self.alpha

    @property
    def shape(self) -> Shape:
        return self.risk.shape if self.prior is None else self.risk.shape + Shape.of(self.prior)

    @property
    def least_curvature(self) -> ArrayLike:
        return self.risk.least_curvature

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        gradient, hessian = self.risk.derivatives(w)
        if self.prior is None:
            return gradient, hessian
        prior_gradient, prior_hessian = autodiff_derivatives(self._log_prior, w)
        return gradient - prior_gradient / self.alpha, hessian - prior_hessian / self.alpha

    def minimiser(self) -> Weights | None:
        return self.risk.minimiser() if self.prior is None else None

    @property
    def has_scores(self) -> bool:
        return self.risk.has_scores

    def scores(self, w: Weights) -> list:
        return self.risk.scores(w)

    def given_scores(self, w: Weights, scores: list) -> Scalar:
        return self.risk.given_scores(w, scores) - self._log_prior(w) / self.alpha

    def _log_prior(self, w: Weights) -> Scalar:
        if self.prior is None:
            return jnp.zeros((), w.dtype)
        value = self.prior.log_density(w)
        if jnp.shape(value) != ():
            raise InputError(
                f"the prior {type(self.prior).__name__} must return one number, "
                f"not an array of shape {jnp.shape(value)}"
            )
        return value
