"""Empirical risks: weighted sums of a loss over rows."""

import abc
import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgibbs.core.model import Model, Scalar, Weights
from jgibbs.core.part import Setting
from jgibbs.core.rows import Rows

Hessian = Float[Array, "parameters parameters"]

# Up to here a matrix-vector product with the rows' outer products beats a matrix product.
_FEW_FEATURES = 4
_ROWS_AT_ONCE = 8192


class Objective(eqx.Module):
    """A function of the weights to minimise, and what is known of its shape."""

    @abc.abstractmethod
    def __call__(self, w: Weights) -> Scalar: ...

    @abc.abstractmethod
    def has(self, capability: str) -> bool:
        """Whether it is `convex`, `smooth`, `quadratic` or has a `linear_score`, as in `Model`."""

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        return autodiff_derivatives(self, w)

    def minimiser(self) -> Weights | None:
        """The minimiser, if it has a closed form."""
        return None


class Term(eqx.Module):
    """scale × Σ weight × (loss + penalty). A row of weight 0 is never read."""

    model: Model
    rows: Rows
    scale: Setting
    # Held here, so that the loops of solvers and samplers do not compute them on every step.
    mass: Scalar
    occupied: Bool[Array, ""]

    def __init__(self, model: Model, rows: Rows, scale: Setting = 1.0) -> None:
        self.model, self.rows, self.scale = model, rows, scale
        self.mass, self.occupied = rows.weight.sum(), rows.last_present >= 0

    def __call__(self, w: Weights) -> Scalar:
        # With no row present, none can stand in for the padding, so the whole term is cut off.
        rows, occupied = self.rows, self.occupied
        losses = self.model.losses(jnp.where(occupied, w, jax.lax.stop_gradient(w)), rows.x, rows.y)
        data = jnp.where(occupied, jnp.vdot(rows.weight, losses), 0)
        return self.scale * (data + self.mass * self.model.penalty(w))

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        if not self.model.linear_score:
            return autodiff_derivatives(self, w)
        x, y, weight = self.rows.x, self.rows.y, self.rows.weight
        slopes = jax.grad(lambda score: jnp.vdot(weight, self.model.score_loss(score, y)))
        slope, curvature = jax.jvp(slopes, (w @ x,), (jnp.ones_like(x[0]),))
        if len(x) <= _FEW_FEATURES:
            hessian = ((x[:, None] * x).reshape(len(x) ** 2, -1) @ curvature).reshape(len(x), -1)
        else:
            hessian = _weighted_gram(x, curvature)
        penalty_slope, penalty_curvature = autodiff_derivatives(self.model.penalty, w)
        return (
            self.scale * (x @ slope + self.mass * penalty_slope),
            self.scale * (hessian + self.mass * penalty_curvature),
        )

    def minibatch(self, key: PRNGKeyArray, size: int) -> "Term":
        """An unbiased stand-in made of `size` rows, drawn in proportion to their weights."""
        rows = self.rows
        if rows.x.shape[1] <= size:
            return self
        mass = jnp.abs(jnp.atleast_2d(rows.weight)).sum(axis=0)
        cumulative = jnp.cumsum(mass)
        # One draw from each of `size` strata, each in (0, 1] so that none lands on padding.
        positions = (jnp.arange(1, size + 1) - jax.random.uniform(key, dtype=mass.dtype)) / size
        index = jnp.searchsorted(cumulative, positions * cumulative[-1], method="scan_unrolled")
        share = cumulative[-1] / (size * jnp.where(mass[index] > 0, mass[index], 1))
        batch = Rows(rows.x[:, index], rows.y[..., index], rows.weight[..., index] * share)
        return Term(self.model, batch, self.scale)


class Risk(Objective):
    """A sum of terms. Build one with `Risk.of`."""

    terms: tuple[Term, ...]
    convex: bool = eqx.field(static=True)

    @staticmethod
    def of(*terms: Term, convex: bool = True) -> "Risk":
        """Pass `convex=False` if negative weights may undo the convexity of the losses."""
        safe = tuple(Term(term.model, term.rows.without_padding(), term.scale) for term in terms)
        return Risk(safe, convex and all(term.model.convex for term in terms))

    def __call__(self, w: Weights) -> Scalar:
        return functools.reduce(jnp.add, [term(w) for term in self.terms])

    def has(self, capability: str) -> bool:
        if capability == "convex":
            return self.convex
        return all(getattr(term.model, capability) for term in self.terms)

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        gradients, hessians = zip(*[term.derivatives(w) for term in self.terms], strict=True)
        return functools.reduce(jnp.add, gradients), functools.reduce(jnp.add, hessians)

    def minimiser(self) -> Weights | None:
        one_loss = len({type(term.model) for term in self.terms}) == 1
        return self.terms[0].model.minimiser(self) if one_loss else None

    def minibatch(self, key: PRNGKeyArray, size: int) -> "Risk":
        """Each term gets a batch of its own, so that their weights stay right."""
        keys = jax.random.split(key, len(self.terms))
        batches = [term.minibatch(key, size) for term, key in zip(self.terms, keys, strict=True)]
        return Risk(tuple(batches), self.convex)


def autodiff_derivatives(
    function: Callable[[Weights], Scalar], w: Weights
) -> tuple[Weights, Hessian]:
    """The gradient and the Hessian from one pass of forward over reverse mode."""

    def gradient_twice(w: Weights) -> tuple[Weights, Weights]:
        gradient = jax.grad(function)(w)
        return gradient, gradient

    hessian, gradient = jax.jacfwd(gradient_twice, has_aux=True)(w)
    return gradient, hessian


def _weighted_gram(x: Float[Array, "features rows"], weight: Float[Array, " rows"]) -> Hessian:
    """In slices, as XLA's product would map fresh memory for a copy of `x` on every call."""
    slices = len(weight) // _ROWS_AT_ONCE

    def gram(start: Array | int, size: int) -> Hessian:
        part, scale = (jax.lax.dynamic_slice_in_dim(a, start, size, -1) for a in (x, weight))
        return (part * scale) @ part.T

    if slices < 2:
        return (x * weight) @ x.T
    rest = gram(slices * _ROWS_AT_ONCE, len(weight) % _ROWS_AT_ONCE)
    return jax.lax.fori_loop(
        0, slices, lambda i, h: h + gram(i * _ROWS_AT_ONCE, _ROWS_AT_ONCE), rest
    )
