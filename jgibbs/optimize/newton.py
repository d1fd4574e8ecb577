"""Damped Newton's method, for objectives whose Hessian is affordable."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Int

from jgibbs.compiler.linalg import eigh
from jgibbs.compiler.precision import cast
from jgibbs.compiler.tracing import in_each_lane, select
from jgibbs.core import Hessian, Objective, Scalar, Weights
from jgibbs.optimize.search import Search

MAX_EVALUATIONS = 200
_ROUGH_TOLERANCE, _ROUGH_STEPS = 2e-2, 20  # after which one step in float64 is usually enough
_FEW_PARAMETERS = 3  # up to here, calling LAPACK costs more than the arithmetic
_MOST_BATCHED = 32  # on a batch of larger matrices, jaxlib's LAPACK calls can deadlock


class _State(NamedTuple):
    w: Weights
    step: Weights
    damping: Scalar
    merit: Scalar
    decrement: Scalar
    converged: Bool[Array, ""]


def newton(objective: Objective, start: Weights, rough: Objective | None = None) -> Search:
    """`rough` is the objective in float32, on which it takes its first steps."""
    if rough is not None:
        found = _newton(rough, start.astype(jnp.float32), _ROUGH_TOLERANCE, _ROUGH_STEPS)
        start = jnp.where(found.converged, found.w, start)
    # The last step is taken unchecked, and about squares the error.
    tolerance = 3e-4 if start.dtype == jnp.float64 else 2e-3
    return _newton(objective, start, tolerance, MAX_EVALUATIONS)


def _newton(objective: Objective, start: Weights, tolerance: float, max_evaluations: int) -> Search:
    convex = objective.shape.convex
    eps = float(jnp.finfo(start.dtype).eps)
    direction = solve if convex else _solve_downhill
    if len(start) > _MOST_BATCHED and jax.default_backend() == "cpu":
        direction = jax.custom_batching.sequential_vmap(direction)

    def advance(carry: tuple[Int[Array, ""], _State]) -> tuple[Int[Array, ""], _State]:
        evaluations, state = carry
        w = state.w - state.damping * state.step
        gradient, hessian = cast(objective.derivatives(w), w.dtype)
        # A convex fit is damped on the gradient's norm, as that costs no logarithms.
        merit = gradient @ gradient if convex else objective(w)
        step = direction(hessian, gradient)
        # The step is measured in the Hessian's norm, so the features' units do not matter.
        decrement = gradient @ step
        converged = decrement <= tolerance**2 * jnp.abs(w @ hessian @ w)
        accepted = _State(w, step, jnp.minimum(1, 4 * state.damping), merit, decrement, converged)
        rejected = state._replace(damping=state.damping / 4)
        slack = 0 if convex else 4 * eps * jnp.abs(merit)
        improved = (merit < state.merit + slack) & jnp.isfinite(step).all()
        return evaluations + 1, select(improved, accepted, rejected)

    one = jnp.ones((), start.dtype)
    state = _State(
        start, jnp.zeros_like(start), one, jnp.inf * one, jnp.inf * one, jnp.array(False)
    )
    _, state = jax.lax.while_loop(
        lambda carry: ~carry[1].converged & (carry[0] < max_evaluations),
        advance,
        in_each_lane((jnp.array(0), state), start),
    )
    w = jnp.where(state.converged, state.w - state.step, state.w)
    finite = jnp.isfinite(state.merit)
    return Search(w, state.converged, finite, ~state.converged, state.decrement)


def solve(hessian: Hessian, vector: Weights) -> Weights:
    """H⁻¹v for a positive semi-definite H. A little jitter gets past collinear features."""
    info = jnp.finfo(vector.dtype)
    jitter = 4 * len(vector) * info.eps * jnp.diag(hessian) + info.tiny**0.75
    if len(vector) <= _FEW_PARAMETERS:
        return _eliminate(hessian + jnp.diag(jitter), vector)
    return cho_solve((jnp.linalg.cholesky(hessian + jnp.diag(jitter)), True), vector)


def _eliminate(matrix: Hessian, vector: Weights) -> Weights:
    """Gaussian elimination written out. Like Cholesky's, it gives NaN unless H is positive."""
    pivot = jnp.where(matrix[0, 0] > 0, matrix[0, 0], jnp.nan)
    row, column, first = matrix[0, 1:] / pivot, matrix[1:, 0], vector[:1] / pivot
    if len(vector) == 1:
        return first
    rest = _eliminate(matrix[1:, 1:] - jnp.outer(column, row), vector[1:] - column * first)
    return jnp.append(first - functools.reduce(jnp.add, list(row * rest)), rest)


def _solve_downhill(hessian: Hessian, gradient: Weights) -> Weights:
    """Newton's step with negative curvature flipped, so that it leads away from saddles."""
    values, vectors = eigh(hessian)
    info = jnp.finfo(gradient.dtype)
    floor = 16 * info.eps * jnp.abs(values).max() + info.tiny**0.75
    return vectors @ (gradient @ vectors / jnp.maximum(jnp.abs(values), floor))
