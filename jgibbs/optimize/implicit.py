"""Choosing a solver, saying why it failed, and differentiating its answer implicitly."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool

from jgibbs.compiler.precision import cast
from jgibbs.compiler.rerun import rerun_where
from jgibbs.compiler.tracing import any_lane
from jgibbs.core import Fit, Objective, Status, Weights, first_failure, status_unless
from jgibbs.core.gradients import freeze, refuse_gradient
from jgibbs.optimize.conjugate import conjugate_gradients
from jgibbs.optimize.lbfgs import lbfgs
from jgibbs.optimize.line_search import line_search
from jgibbs.optimize.newton import newton, solve
from jgibbs.optimize.search import Search

# The most parameters for which each of these is worth its cost.
MAX_NEWTON = 32
_MAX_HESSIAN = 128
_MAX_QUADRATIC = 2048
_FEW_STEPS, _QUICK_STEPS, _MANY_STEPS = 40, 1000, 5000
_LEAST_MIXED = 2**15  # for a cheaper step, float32 does not repay compiling a second loop
_MOST_JOINED = 2**19  # for a costlier step, a second call costs less than a copy of the rows
_KINKED = (
    "the minimiser of a loss with kinks has no implicit gradient. "
    "Relax the loss: use a smooth one, such as the logistic, sigmoid or squared loss"
)


def minimise(objective: Objective, start: Weights, max_hessian: int = _MAX_HESSIAN) -> Fit:
    """The minimiser nearest downhill from `start`, differentiable in the objective's leaves.

    Up to `max_hessian` parameters, Newton's method finishes what L-BFGS is slow to.
    """
    closed_form = objective.minimiser()
    if closed_form is None and objective.shape.quadratic and len(start) <= _MAX_QUADRATIC:
        closed_form = _solve_quadratic(objective, jnp.zeros_like(start))
    if closed_form is not None:
        found = jnp.isfinite(closed_form).all()
        computable = jax.lax.cond(
            any_lane(~found), lambda: jnp.isfinite(freeze(objective)(freeze(start))), lambda: True
        )
        failure = jnp.where(computable, Status.NO_MINIMISER, Status.LOSS_NOT_FINITE)
        return Fit(closed_form, jnp.where(found, Status.OK, failure).astype(jnp.int32))
    frozen, start = freeze((objective, start))
    search = _search(frozen, start, max_hessian)
    unbounded, at_zero = jax.lax.cond(
        any_lane(jnp.asarray(search.suspect)),
        lambda: _inspect(frozen, search),
        lambda: (False, False),
    )
    status = first_failure(
        status_unless(search.finite, Status.LOSS_NOT_FINITE),
        status_unless(~(search.suspect & unbounded), Status.NO_MINIMISER),
        status_unless(search.converged | at_zero, Status.NOT_CONVERGED),
    )
    return Fit(_implicit(objective, search.w), status)


def minimise_quickly(objective: Objective, start: Weights) -> Fit:
    """`minimise` with its early steps in float32, and no fallback or diagnosis.

    It is quicker to compile and to run. Where it says `NOT_CONVERGED`, ask `minimise`.
    """
    shape, is_narrow = objective.shape, len(start) <= MAX_NEWTON
    has_closed_form = shape.quadratic or jax.eval_shape(objective.minimiser) is not None
    if has_closed_form or not (objective.has_scores and shape.is_smooth_and_convex):
        return minimise(objective, start)
    rows = sum(
        scores.shape[-1] for scores in jax.tree.leaves(jax.eval_shape(objective.scores, start))
    )
    is_joined = not is_narrow and step_cost(rows, len(start)) <= _MOST_JOINED
    frozen, start = freeze((objective.joined() if is_joined else objective, start))
    is_mixed = start.dtype == jnp.float64 and step_cost(rows, len(start)) >= _LEAST_MIXED
    rough = cast(frozen, jnp.float32) if is_mixed else None
    if is_narrow:
        search = newton(frozen, start, rough=rough)
    else:
        search = conjugate_gradients(frozen, start, _QUICK_STEPS, rough)
    status = status_unless(~jnp.asarray(search.suspect), Status.NOT_CONVERGED)
    return Fit(_implicit(objective, search.w), status)


def step_cost(rows: int, parameters: int) -> int:
    """In products of a weight and a feature. A row's loss costs about four."""
    return rows * (parameters + 4)


def _search(objective: Objective, start: Weights, max_hessian: int) -> Search:
    shape, parameters = objective.shape, len(start)
    if shape.smooth and parameters <= MAX_NEWTON:
        return newton(objective, start)
    if not shape.is_smooth_and_convex:
        return line_search(objective, start)
    by_gradients = conjugate_gradients if objective.has_scores else lbfgs
    if parameters > max_hessian:
        return by_gradients(objective, start, _MANY_STEPS)
    # Gradients alone are quickest, unless the problem is badly conditioned.
    first = by_gradients(objective, start, _FEW_STEPS)
    first = first._replace(decrement=jnp.full((), jnp.inf, start.dtype))
    return rerun_where(
        jnp.asarray(first.suspect),
        lambda: newton(objective, first.w)._replace(finite=first.finite),
        first,
    )


def _solve_quadratic(objective: Objective, origin: Weights) -> Weights:
    """Its minimiser, or NaN if it has none."""
    gradient, hessian = objective.derivatives(origin)
    w = -solve(hessian, gradient)
    # At a minimum the two sides are equal. Down an endless slope only the jitter stopped w.
    return jnp.where(2 * (w @ hessian @ w) >= -(w @ gradient), w, jnp.nan)


def _inspect(objective: Objective, search: Search) -> tuple[Bool[Array, ""], Bool[Array, ""]]:
    """Whether the objective is unbounded or flat far out, and whether it is least at about 0."""
    origin, near, far = jax.vmap(objective)(jnp.outer(jnp.array([0, 1, 1000]), search.w))
    # It fell from 0 to w and is no higher far beyond, which any ridge would prevent.
    unbounded = ~(near >= origin - 1e-3 * jnp.abs(origin)) & ~(far > near)
    # A minimiser at 0 has no size to measure a step against, so there the value decides.
    return unbounded, search.decrement < (16 * jnp.finfo(near.dtype).eps) ** 2 * jnp.abs(near)


@eqx.filter_custom_jvp
def _implicit(objective: Objective, w: Weights) -> Weights:
    """`w`, with the derivative that follows from the gradient being zero there."""
    return w


@_implicit.def_jvp
@jax.default_matmul_precision("highest")  # it is traced later, outside the caller's setting
def _implicit_jvp(primals: tuple, tangents: tuple) -> tuple[Weights, Weights]:
    objective, w = primals[0], _implicit(*primals)  # so that second derivatives see it move too

    def gradient(objective: Objective) -> Weights:
        value = jax.grad(objective)(w)
        return value if objective.shape.smooth else refuse_gradient(value, _KINKED)

    _, gradient_change = eqx.filter_jvp(gradient, (objective,), tangents[:1])
    if gradient_change is None:  # the setting only adds a constant
        return w, jnp.zeros_like(w)
    if not objective.shape.convex:
        return w, -jnp.linalg.solve(objective.derivatives(w)[1], gradient_change)
    if len(w) <= _MAX_HESSIAN:
        return w, -solve(objective.derivatives(w)[1], gradient_change)
    _, curvature = jax.linearize(jax.grad(objective), w)
    # `cg` alone cannot be transposed, as it makes its first guess from the right-hand side.
    return w, -jax.lax.custom_linear_solve(
        curvature, gradient_change, lambda *system: cg(*system, tol=1e-6)[0], symmetric=True
    )
