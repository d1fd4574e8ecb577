"""L-BFGS for smooth, convex objectives, with one gradient for each step and no line search.

On a convex function any two points give a valid curvature pair. So a step that overshoots is
refused but remembered, and the pair that it leaves shortens the next one.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgibbs.compiler.linalg import dot
from jgibbs.compiler.tracing import any_lane, in_each_lane, select
from jgibbs.core import Objective, Scalar, Weights
from jgibbs.optimize.search import NEARLY, PATIENCE, TOLERANCE, Point, Search, is_flat

_MEMORY = 4
_SHORT = 128


class _Memory(NamedTuple):
    """The last steps s and the gradient's changes y, in a ring.

    A pair is stored as one iteration ends, and absorbed as the next begins. XLA then writes it
    in place and keeps the writing out of the products, which halves their time.

    Attributes:
        change: the newest y.
        inverse: of the matrix of s_i·y_j for i no newer than j (Byrd, Nocedal and Schnabel, 1994).
        scale: the inverse curvature that is assumed outside their span.
        diagonal: see `is_flat`. A pair shows y_j² / s·y.
    """

    steps: Float[Array, "memory parameters"]
    changes: Float[Array, "memory parameters"]
    change: Weights
    curvatures: Float[Array, " memory"]
    inverse: Float[Array, "memory memory"]
    scale: Scalar
    diagonal: Weights

    def store(self, count: Array, step: Weights, change: Weights) -> "_Memory":
        step, change = (jnp.where(jnp.isfinite(vector), vector, 0) for vector in (step, change))
        put = functools.partial(jax.lax.dynamic_update_index_in_dim, index=count % _MEMORY, axis=0)
        return self._replace(
            steps=put(self.steps, step), changes=put(self.changes, change), change=change
        )

    def absorb(self, count: Array) -> "_Memory":
        """Take in the pair that was stored at this count."""
        new = jnp.arange(_MEMORY) == count % _MEMORY
        overlaps = _products(self.steps, self.change)
        curvature, squares = dot(new, overlaps), dot(new, _products(self.changes, self.change))
        valid = (curvature > 0) & (curvature < jnp.inf) & (squares < jnp.inf)
        inverse = jnp.where(new | new[:, None], 0, self.inverse)
        weight = 1 / curvature
        column = jnp.where(valid, weight * (new - _matvec(inverse, overlaps)), 0)
        return self._replace(
            curvatures=jnp.where(new, jnp.where(valid, curvature, 0), self.curvatures),
            inverse=jnp.where(new, column[:, None], inverse),
            scale=jnp.where(valid, curvature / squares, self.scale),
            diagonal=jnp.maximum(self.diagonal, jnp.where(valid, weight * self.change**2, 0)),
        )

    def solve(self, gradient: Weights) -> Weights:
        """The two-loop recursion, with each loop as one product."""
        first = _matvec(self.inverse, _products(self.steps, gradient))
        middle = self.scale * (gradient - _matvec(self.changes.T, first))
        second = _matvec(self.inverse.T, self.curvatures * first - _products(self.changes, middle))
        return middle + _matvec(self.steps.T, second)


class _State(NamedTuple):
    """One fit's search. In a batch it keeps iterating after it has converged, until all have.

    Attributes:
        converged_earlier: it had converged before the latest iteration began.
        final_step: the step that it would have ended with alone, so that the batch changes nothing.
    """

    best: Point
    memory: _Memory
    damping: Scalar
    stalls: Int[Array, ""]
    converged: Bool[Array, ""]
    converged_earlier: Bool[Array, ""]
    final_step: Weights


def lbfgs(objective: Objective, start: Weights, max_steps: int) -> Search:
    eps, ridge = float(jnp.finfo(start.dtype).eps), objective.least_curvature

    def advance(carry: tuple[Array, _State]) -> tuple[Array, _State]:
        count, (best, memory, damping, stalls, done, done_earlier, final_step) = carry
        memory = memory.absorb(count - 1)
        step = damping * memory.solve(best.gradient)
        final_step, done_earlier = jnp.where(done_earlier, final_step, step), done
        w = best.w - step
        # The last iteration is only for that step, so that the recursion is compiled once.
        point = jax.lax.cond(
            any_lane(~done), lambda: Point(w, *jax.value_and_grad(objective)(w)), lambda: best
        )
        memory = memory.store(count, step, best.gradient - point.gradient)
        gain, rounding = best.value - point.value, 8 * eps * jnp.abs(point.value)
        accepted = (gain >= 1e-4 * dot(step, best.gradient) - rounding) & (rounding < jnp.inf)
        best = select(accepted & ~done, point, best)
        squares, slope = dot(best.w, best.w), dot(best.gradient, best.gradient)
        # Every length is a ratio of the objective's own numbers, so units do not matter.
        guess = jnp.minimum(jnp.abs(best.value) / slope, _or_inf(squares / jnp.abs(best.value)) / 2)
        guess = jnp.where((guess > 0) & (guess < jnp.inf), guess, 1)
        memory = memory._replace(scale=jnp.where(count == 0, guess, memory.scale))
        damping = jnp.where(accepted, jnp.minimum(1, 4 * damping), damping / 2)
        flat = gain <= TOLERANCE * jnp.abs(best.value)
        flat &= is_flat(best, memory.diagonal, TOLERANCE, ridge)
        stalls = jnp.where(done, stalls, jnp.where(gain > rounding, 0, stalls + 1))
        done |= accepted & (flat | (slope == 0)) | (stalls > PATIENCE)
        return count + 1, _State(best, memory, damping, stalls, done, done_earlier, final_step)

    def searching(carry: tuple[Array, _State]) -> Bool[Array, ""]:
        # Fits that are done keep iterating, which spares vmap a select over the whole memory.
        return (carry[0] <= max_steps) & any_lane(~carry[1].converged_earlier)

    zero, vectors = jnp.zeros_like(start), jnp.zeros((_MEMORY, len(start)), start.dtype)
    one, square = jnp.ones((), start.dtype), jnp.zeros((_MEMORY, _MEMORY), start.dtype)
    memory = _Memory(vectors, vectors, zero, square[0], square, one, zero)
    no = jnp.array(False)
    first = _State(Point(start, jnp.inf * one, zero), memory, one, jnp.int32(0), no, no, zero)
    _, (best, memory, _, stalls, _, done, final_step) = jax.lax.while_loop(
        searching, advance, (jnp.int32(0), in_each_lane(first, start))
    )
    finite = jnp.isfinite(best.value)
    sure = done & (stalls <= PATIENCE) & (dot(best.gradient, best.gradient) > 0)
    near = is_flat(best, memory.diagonal, NEARLY)
    # The last step is taken unchecked, and shrinks the error a few times more.
    return Search(jnp.where(sure, best.w - final_step, best.w), done & finite & near, finite, ~sure)


def _products(matrix: Array, vector: Array) -> Array:
    """XLA vectorises a true product, which repays the call only on long vectors."""
    return matrix @ vector if len(vector) > _SHORT else _matvec(matrix, vector)


def _matvec(matrix: Array, vector: Array) -> Array:
    """Written out it fuses, where vmap would make many tiny products."""
    return (matrix * vector).sum(axis=-1)


def _or_inf(size: Scalar) -> Scalar:
    return jnp.where(size > 0, size, jnp.inf)
