"""Conjugate gradients, for smooth and convex objectives that read the rows through linear scores.

The scores move in step with the weights, so the curvature along a direction costs no pass over the
rows. Each step is then Newton's along its line. That takes fewer steps than L-BFGS, and no memory.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PyTree

from jgibbs.compiler.linalg import dot
from jgibbs.compiler.precision import cast
from jgibbs.compiler.tracing import any_lane, in_each_lane, in_memory, select
from jgibbs.core import Objective, Scalar, Weights
from jgibbs.optimize.search import NEARLY, PATIENCE, TOLERANCE, Point, Search, is_flat

# It starts afresh when successive gradients overlap this much (Powell, 1977). Without that, one
# feature in large units can jam it for thousands of steps.
_RESTART = 0.2
_RETREAT = 0.75  # of a step that overshot
# Two more steps follow the test in float32. The gradient does not fall at every one.
_ROUGH_TOLERANCE, _AFTER_ROUGH = 2 * TOLERANCE, 3 * TOLERANCE


class _State(NamedTuple):
    """One fit's search. In a batch it stands still once it is done, until all are.

    Attributes:
        w: the point to try next, which lies `length` along `direction` from the best so far.
        direction: scaled so that the slope along it is −1, whatever the features' units.
        value: at the best point, as `gradient` is.
        diagonal: see `is_flat`.
    """

    w: Weights
    direction: Weights
    length: Scalar
    value: Scalar
    gradient: Weights
    diagonal: Weights
    stalls: Int[Array, ""]
    done: Bool[Array, ""]


def conjugate_gradients(
    objective: Objective, start: Weights, max_steps: int, rough: Objective | None = None
) -> Search:
    """`rough` is the objective in float32, on which it gets as far as it can first."""
    zero, no, tolerance = jnp.zeros_like(start), jnp.array(False), TOLERANCE
    state = _State(start, zero, zero[0], zero[0] + jnp.inf, zero, zero, jnp.int32(0), no)
    if rough is not None:
        found = _descend(rough, cast(state, jnp.float32), max_steps, _ROUGH_TOLERANCE)
        found = cast(found, start.dtype)._replace(value=state.value, stalls=state.stalls, done=no)
        state, tolerance = select(jnp.isfinite(found.w.sum()), found, state), _AFTER_ROUGH
    state = _descend(objective, state, max_steps, tolerance)
    finite = jnp.isfinite(state.value)
    sure = state.done & (state.stalls <= PATIENCE) & (state.length > 0)
    near = is_flat(Point(state.w, state.value, state.gradient), state.diagonal, NEARLY)
    return Search(state.w, sure | (state.done & finite & near), finite, ~sure)


def _descend(objective: Objective, state: _State, max_steps: int, tolerance: float) -> _State:
    dtype, ridge = state.w.dtype, objective.least_curvature
    scores, pull_back = jax.vjp(objective.scores, state.w)
    derivatives = jax.value_and_grad(lambda point: objective.given_scores(*point).astype(dtype))

    def advance(carry: tuple[Array, _State, PyTree]) -> tuple[Array, _State, PyTree]:
        count, (w, direction, length, best, last, diagonal, stalls, done), scores = carry
        (value, slopes), change_along = jax.linearize(derivatives, (w, scores))
        gradient = slopes[0] + pull_back(slopes[1])[0]
        gain, rounding = best - value, float(jnp.finfo(dtype).eps) ** 0.75 * jnp.abs(value)
        accepted = (gain >= -rounding) & (rounding < jnp.inf) & ~done

        # Hestenes and Stiefel's direction, or else the gradient's.
        squares, along, overlap = (dot(gradient, other) for other in (gradient, direction, last))
        share = (squares - overlap) / (along + 1)
        is_useful = (jnp.abs(overlap) < _RESTART * squares) & (along > -1)
        share = jnp.where(is_useful & (share * along < squares / 2), share, 0)
        slope = squares - share * along
        turns = accepted & (slope > 0)
        kept, added = jnp.where(turns, share / slope, 1), 1 / slope
        direction = in_memory(
            lambda: kept * direction - jnp.where(turns, added * gradient, 0), count
        )

        line = direction, objective.scores(direction)
        curvature = sum(jax.tree.leaves(jax.tree.map(dot, line, change_along(line)[1])))
        # No parabola that stays above 0 is flatter, so a loss's straight tail sends it nowhere far.
        flattest = jnp.where(value != 0, 1 / (2 * jnp.abs(value)), 0)
        ahead = jnp.where(turns, 1 / jnp.maximum(curvature, flattest), 0)
        step = jnp.where(accepted | done, ahead, -_RETREAT * length)

        bend = length * (along + 1)
        shown = jnp.where(accepted & (bend > 0), (gradient - last) ** 2 * (1 / bend), 0)
        diagonal = jnp.maximum(diagonal, shown)
        # A first point has no gain to show. The step after the test is taken unchecked.
        flat = accepted & ((gain <= tolerance * jnp.abs(value)) | (best == jnp.inf))
        flat &= is_flat(Point(w, value, gradient), diagonal, tolerance, ridge)
        stalls = jnp.where(done, stalls, jnp.where(gain > rounding, 0, stalls + 1))
        w, scores = in_memory(
            lambda: jax.tree.map(lambda at, towards: at + step * towards, (w, scores), line), count
        )
        length, best, last = select(accepted, (step, value, gradient), (length + step, best, last))
        done |= flat | (stalls > PATIENCE)
        return count + 1, _State(w, direction, length, best, last, diagonal, stalls, done), scores

    def searching(carry: tuple[Array, _State, PyTree]) -> Bool[Array, ""]:
        return (carry[0] < max_steps) & any_lane(~carry[1].done)

    return jax.lax.while_loop(
        searching, advance, (jnp.int32(0), in_each_lane(state, state.w), scores)
    )[1]
