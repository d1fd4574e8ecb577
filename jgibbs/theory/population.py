"""Populations as weighted rows, and the minimisers and moments of a loss over them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Scalar

from jgibbs.theory.numerics import (
    Abstain,
    arrays_for,
    gauss_legendre,
    normal_density,
    root,
    solve_linear,
    while_loop,
)

Vector = Float[Array, " d"]
Matrix = Float[Array, "d d"]
Loss = Callable[[Vector, Vector, Scalar], Scalar]

_NODES = 64
_REACH = 9.0


class Rows(NamedTuple):
    """A measure on (x, y). Its weights need not add up to 1."""

    x: Float[Array, "rows d"]
    y: Float[Array, " rows"]
    weight: Float[Array, " rows"]


class Derivatives(NamedTuple):
    """A loss at some weights: its integral over some rows, each row's gradient, and the Hessian."""

    risk: Scalar
    gradients: Float[Array, "rows d"]
    hessian: Matrix


Differentiate = Callable[[Rows, Vector], Derivatives]


def differentiate(loss: Loss, rows: Rows, w: Vector) -> Derivatives:
    def total(w: Vector) -> Scalar:
        return rows.weight @ jax.vmap(loss, (None, 0, 0))(w, rows.x, rows.y)

    gradients = jax.vmap(jax.grad(loss), (None, 0, 0))(w, rows.x, rows.y)
    return Derivatives(total(w), gradients, jax.hessian(total)(w))


class Labeling(NamedTuple):
    """What one teacher does to the population."""

    # Every row, with y = keep·ŷ.
    pseudo: Rows
    # For y = ±1, the density of rows on the surface y·score = T.
    boundary: Rows


class Population(NamedTuple):
    labeled: Rows
    label_with: Callable[[Vector], Labeling]
    # How many exchangeable directions each coordinate stands for.
    multiplicity: Vector

    def trace(self, matrix: Matrix) -> Scalar:
        return self.multiplicity @ matrix.diagonal()


class Fit(NamedTuple):
    """The two stages with infinitely many rows, and the measures that the student sees."""

    teacher: Vector
    student: Vector
    pseudo: Rows
    boundary: Rows
    training: Rows


def fit(at: Differentiate, population: Population, lam: Scalar, abstain: Abstain) -> Fit:
    xp, labeled = arrays_for(lam), population.labeled
    teacher = _minimise(at, labeled, xp.zeros_like(labeled.x[0]))
    pseudo, boundary = population.label_with(teacher)
    if abstain == "drop":
        pseudo = pseudo._replace(weight=pseudo.weight * abs(pseudo.y))
    training = Rows(
        xp.concatenate([labeled.x, pseudo.x]),
        xp.concatenate([labeled.y, pseudo.y]),
        xp.concatenate([labeled.weight, lam * pseudo.weight]) / (1 + lam),
    )
    return Fit(teacher, _minimise(at, training, teacher), pseudo, boundary, training)


def second_moment(rows: Rows, a: Float[Array, "rows d"], b: Float[Array, "rows d"]) -> Matrix:
    return (rows.weight * a.T) @ b


def covariance(rows: Rows, a: Float[Array, "rows d"], b: Float[Array, "rows d"]) -> Matrix:
    """Missing weight counts as rows where a = b = 0, which is what a dropped row contributes."""
    return second_moment(rows, a, b) - (rows.weight @ a)[:, None] * (rows.weight @ b)


class _Iterate(NamedTuple):
    w: Vector
    step: Vector
    damping: Scalar
    residual: Scalar
    tries: Array


def _minimise(at: Differentiate, rows: Rows, start: Vector) -> Vector:
    """Newton's method, halving any step that fails to shrink the gradient. NaN if it stalls."""
    xp = arrays_for(start)
    one = xp.ones((), start.dtype)

    def converged(now: _Iterate) -> Array:
        small = now.step @ now.step <= np.finfo(start.dtype).eps * (1 + now.w @ now.w)
        return small & xp.isfinite(now.residual)

    def advance(now: _Iterate) -> _Iterate:
        w = now.w - now.damping * now.step
        _, gradients, hessian = at(rows, w)
        slope = rows.weight @ gradients
        accepted = _Iterate(w, solve_linear(hessian, slope), one, slope @ slope, now.tries + 1)
        rejected = now._replace(damping=now.damping / 2, tries=now.tries + 1)
        better = accepted.residual < now.residual
        return jax.tree.map(lambda a, b: xp.where(better, a, b), accepted, rejected)

    def search(_: Callable[[Vector], Vector], start: Vector) -> Vector:
        first = _Iterate(start, xp.zeros_like(start), one, np.inf * one, xp.asarray(0))
        last = while_loop(lambda now: (now.tries < 60) & ~converged(now), advance, first)
        return xp.where(converged(last), last.w - last.step, np.nan)

    return root(lambda w: rows.weight @ at(rows, w).gradients, start, search)


def mixture(
    norm: Scalar, sigma: Scalar, d: Scalar, class_prior: Scalar, threshold: Scalar
) -> Population:
    """The mixture X | Y ~ N(Yμ, σ²I) as a few hundred weighted rows in a plane, whatever d is.

    For a loss that sees x only through w·x and is invariant under rotation, every minimiser lies
    along μ. The first coordinate is that direction, and the second stands for each of the other
    d − 1. Gradients are linear and Hessians quadratic in it, so the two nodes ±σ are exact.
    """
    xp = arrays_for(norm)
    signs = xp.array([-1, 1], norm.dtype)
    centres, priors = signs * norm, xp.stack([1 - class_prior, class_prior])

    def in_plane(along: Array, y: Array, weight: Array) -> Rows:
        along, y, weight, across = xp.broadcast_arrays(
            along[..., None], y[..., None], weight[..., None] / 2, sigma * signs
        )
        return Rows(xp.stack([along.ravel(), across.ravel()], -1), y.ravel(), weight.ravel())

    def panels(cuts: Float[Array, " cuts"], y: Float[Array, "#2 #panels"]) -> Rows:
        """Integrate each class between the cuts, so that no panel holds a change of label."""
        edges = xp.clip((cuts - centres[:, None]) / sigma, -_REACH, _REACH)
        edges = xp.pad(edges, ((0, 0), (1, 1)), constant_values=(-_REACH, _REACH))
        z, dz = gauss_legendre(edges[:, :-1], edges[:, 1:], _NODES)
        weight = priors[:, None, None] * normal_density(z) * dz
        return in_plane(centres[:, None, None] + sigma * z, y[..., None], weight)

    def label_with(teacher: Vector) -> Labeling:
        length, side = xp.abs(teacher[0]), xp.sign(teacher[0])
        # No row lies beyond this cap, and it keeps T = ∞ finite.
        margin = xp.minimum(threshold, (norm + 40 * sigma) * length) / length
        # The cut at 0 puts nodes where a steep loss bends.
        cuts = margin * xp.array([-1, 0, 1], norm.dtype)
        pseudo = panels(cuts, side * xp.array([[-1, 0, 0, 1]], norm.dtype))
        density = normal_density((margin * signs[:, None] - centres) / sigma) @ priors / sigma
        return Labeling(pseudo, in_plane(margin * signs, side * signs, density / length))

    labeled = panels(xp.zeros(1, norm.dtype), signs[:, None])
    return Population(labeled, label_with, xp.stack([xp.ones_like(d), d - 1]))
