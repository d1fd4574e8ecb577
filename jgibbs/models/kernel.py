"""A linear model on a basis of Gaussian bumps."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from jgibbs.core import Features, Hessian, Model, Rows, Scalar, Setting, Weights, setting
from jgibbs.core.part import delegated
from jgibbs.errors import InputError
from jgibbs.kernels import MAX_CENTRES, gaussian_kernel, median_distance, pick_centres
from jgibbs.models.base import LinearModel
from jgibbs.models.squared import Squared


class GaussianKernel(Model):
    """The score Σ w_b exp(−‖x − centre_b‖²/(2 width²)), under a linear model's loss and ridge.

    The centres are fixed, so that the weights mean the same in every trial. `GaussianKernel.on`
    picks them from some rows.

    Attributes:
        centres: one row for each basis function.
        width: the kernels' standard deviation, in the features' units. For centres that are picked
            from rows, the default is their median distance.
        head: the loss and the ridge. The default, `Squared()`, has a closed-form minimiser.
    """

    centres: Float[np.ndarray, "centres features"]
    width: Setting = setting(1.0, low=0, strict=True)
    head: LinearModel = eqx.field(default_factory=Squared)

    convex = delegated("head", "convex")
    smooth = delegated("head", "smooth")
    quadratic = delegated("head", "quadratic")
    bounded = delegated("head", "bounded")
    regression = delegated("head", "regression")
    symmetric = delegated("head", "symmetric")
    linear_odd = delegated("head", "linear_odd")
    unpenalised = delegated("head", "unpenalised")
    least_curvature = delegated("head", "least_curvature")
    linear_in_weights = has_score_loss = True
    _sealed = ("loss", "score", "penalty")

    def __check_init__(self) -> None:
        if not eqx.is_inexact_array(self.centres) or self.centres.ndim != 2:
            raise InputError("centres must be an array of floats, of shape (centres, features)")
        if not isinstance(self.head, LinearModel):
            raise InputError(f"head must be a linear model, such as Squared(), not {self.head!r}")

    @staticmethod
    def on(
        x: ArrayLike,
        head: LinearModel | None = None,
        *,
        max_centres: int = MAX_CENTRES,
        seed: int = 0,
    ) -> "GaussianKernel":
        """Centres on at most `max_centres` of the rows `x`, as wide as their median distance."""
        centres = pick_centres(np.asarray(x, np.float64), max_centres, seed)
        return GaussianKernel(centres, median_distance(centres), head or Squared())

    def basis(self, x: Features) -> Float[Array, " centres"]:
        return gaussian_kernel(jnp.asarray(x), self.centres, self.width)

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        if features != self.centres.shape[1]:
            raise InputError(
                f"the centres have {self.centres.shape[1]} features, but the data have "
                f"{features}. For a Table, take the centres from its x"
            )
        return jnp.zeros(len(self.centres))

    def score(self, w: Weights, x: Features) -> Scalar:
        return w @ self.basis(x)

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return self.head.score_loss(self.score(w, x), y)

    def penalty(self, w: Weights) -> Scalar:
        return self.head.penalty(w)

    def total_score_loss(self, scores: Float[Array, " rows"], rows: Rows) -> Scalar:
        return self.head.total_score_loss(scores, rows)

    def loss_derivatives(self, w: Weights, rows: Rows) -> tuple[Weights, Hessian]:
        on_basis = dataclasses.replace(rows, x=jax.vmap(self.basis, 1, 1)(rows.x))
        return self.head.loss_derivatives(w, on_basis)
