"""The terms that a risk sums: losses on rows, differences between rows, and penalties."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.core.model import Model
from jgibbs.core.objective import Hessian, Objective, Scalar, Shape, Weights, autodiff_derivatives
from jgibbs.core.part import Setting
from jgibbs.core.rows import Rows


class Term(Objective):
    """scale × Σ weight × (loss + penalty). A row of weight 0 has no effect."""

    model: Model
    rows: Rows
    scale: Setting
    # Held here, so that the loops of solvers and samplers do not compute it on every step.
    mass: Scalar

    def __init__(self, model: Model, rows: Rows, scale: Setting = 1.0) -> None:
        self.model, self.rows, self.scale = model, rows.without_padding(), scale
        self.mass = rows.weight.sum()

    @property
    def shape(self) -> Shape:
        """That of the loss. Negative weights may undo its convexity; see `Risk.of`."""
        return Shape.of(self.model)

    @property
    def least_curvature(self) -> Scalar:
        return self.scale * self.mass * self.model.least_curvature

    @property
    def has_scores(self) -> bool:
        return self.model.has_score_loss

    def __call__(self, w: Weights) -> Scalar:
        return self._total(self.model.total_loss, w, w)

    def scores(self, w: Weights) -> Array:
        return self.model.scores(w, self.rows.x)

    def given_scores(self, w: Weights, scores: Array) -> Scalar:
        return self._total(self.model.total_score_loss, scores, w)

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        loss = self.model.loss_derivatives(w, self.rows)
        if self.rows.padded:
            loss = jax.tree.map(lambda x: jnp.where(self.rows.present.any(), x, 0), loss)
        penalty = autodiff_derivatives(self.model.penalty, w)
        return jax.tree.map(lambda a, b: self.scale * (a + self.mass * b), loss, penalty)

    def minibatch(self, key: PRNGKeyArray, size: int) -> "Term":
        rows = self.rows
        if rows.x.shape[1] <= size:
            return self
        index, factor = _draw_by_mass(key, jnp.abs(jnp.atleast_2d(rows.weight)).sum(axis=0), size)
        weight = rows.weight[..., index] * factor
        batch = Rows(rows.x[:, index], rows.y[..., index], weight, padded=rows.padded)
        return Term(self.model, batch, self.scale)

    def _total(self, total_loss: Callable[[Array, Rows], Scalar], at: Array, w: Weights) -> Scalar:
        if self.rows.padded:
            # With no row present, none can stand in for the padding, so the loss is cut off.
            occupied = self.rows.present.any()
            seen = jnp.where(occupied, at, jax.lax.stop_gradient(at))
            loss = jnp.where(occupied, total_loss(seen, self.rows), 0)
        else:
            loss = total_loss(at, self.rows)
        return self.scale * (loss + self.mass * self.model.penalty(w))


class Pairwise(Objective):
    """Σ weight × ‖score(first) − score(second)‖² over pairs of rows. No weight may be negative.

    Attributes:
        x: the rows' features.
        pairs: the positions in `x` of each pair's two rows.
    """

    model: Model
    x: Float[Array, "features rows"]
    pairs: Int[Array, "2 pairs"]
    weight: Float[Array, " pairs"]

    @property
    def shape(self) -> Shape:
        linear = self.model.linear_in_weights
        return Shape(linear, linear or self.model.smooth, linear)

    @property
    def has_scores(self) -> bool:
        return self.model.has_score_loss

    def __call__(self, w: Weights) -> Scalar:
        return self.given_scores(w, self.scores(w))

    def scores(self, w: Weights) -> Array:
        return self.model.scores(w, self.x)

    def given_scores(self, w: Weights, scores: Array) -> Scalar:
        return (self.weight * (scores[..., self.pairs[0]] - scores[..., self.pairs[1]]) ** 2).sum()

    def minibatch(self, key: PRNGKeyArray, size: int) -> "Pairwise":
        if self.x.shape[1] <= 2 * size:
            return self
        index, factor = _draw_by_mass(key, self.weight, size)
        x, pairs = self.x[:, self.pairs[:, index].ravel()], jnp.arange(2 * size).reshape(2, -1)
        return Pairwise(self.model, x, pairs, self.weight[index] * factor)


class Penalty(Objective):
    """scale × function(w, *arguments), for any function.

    Attributes:
        arguments: the arrays that the function reads. It must not close over traced values.
        known: the function's shape. By default nothing is known of it.
    """

    function: Callable[..., Scalar]
    arguments: tuple = ()
    scale: Setting = 1.0
    known: Shape = eqx.field(default=Shape(), static=True)

    @property
    def shape(self) -> Shape:
        return self.known

    def __call__(self, w: Weights) -> Scalar:
        return self.scale * self.function(w, *self.arguments)


def _draw_by_mass(key: PRNGKeyArray, mass: Array, size: int) -> tuple[Array, Array]:
    """Positions drawn in proportion to their mass, and the factors that keep a sum unbiased.

    If no more than `size` have any mass, each is taken once, as it would be with no padding.
    """
    # The chances are held fixed, so that a gradient reaches the mass through the rows' weights.
    mass = jax.lax.stop_gradient(mass)
    takes_all = (mass > 0).sum() <= size
    mass = jnp.where(takes_all, mass > 0, mass)
    cumulative, strata = jnp.cumsum(mass), jnp.arange(1, size + 1, dtype=mass.dtype)
    total = cumulative[-1]
    # One draw from each of `size` strata, each in (0, 1] so that none lands on padding.
    drawn = (strata - jax.random.uniform(key, dtype=mass.dtype)) / size * total
    positions = jnp.where(takes_all, jnp.minimum(strata, total), drawn)
    index = jnp.searchsorted(cumulative, positions, method="scan_unrolled")
    factor = total / (size * jnp.where(mass[index] > 0, mass[index], 1))
    return index, jnp.where(takes_all, strata <= total, factor)
