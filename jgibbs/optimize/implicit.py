"""Choosing a solver, saying why it failed, and differentiating its answer implicitly."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool

from jgibbs.core import Fit, Objective, Status, Weights, first_failure, status_unless
from jgibbs.core.transforms import any_lane, freeze, refuse_gradient
from jgibbs.optimize.lbfgs import lbfgs
from jgibbs.optimize.newton import newton, solve

_KINKED = (
    "the minimiser of a loss with kinks has no implicit gradient. "
    "Relax the loss: use a smooth one, such as the logistic, sigmoid or squared loss"
)


def minimise(objective: Objective, start: Weights) -> Fit:
    """The minimiser nearest downhill from `start`, differentiable in the objective's leaves."""
    closed_form = objective.minimiser()
    if closed_form is not None:
        found = jnp.isfinite(closed_form).all()
        computable = jax.lax.cond(
            any_lane(~found), lambda: jnp.isfinite(freeze(objective)(freeze(start))), lambda: True
        )
        failure = jnp.where(computable, Status.NO_MINIMISER, Status.LOSS_NOT_FINITE)
        return Fit(closed_form, jnp.where(found, Status.OK, failure).astype(jnp.int32))
    frozen, start = freeze((objective, start))
    if _suits_newton(objective, len(start)):
        w, converged, finite = newton(frozen, start)
        suspect = ~converged
    else:
        w, converged, finite = lbfgs(frozen, start)
        suspect = jnp.array(True)  # a loss that has underflowed to 0 looks converged
    runs_away = jax.lax.cond(any_lane(suspect), lambda: _runs_away(frozen, w), lambda: False)
    status = first_failure(
        status_unless(finite, Status.LOSS_NOT_FINITE),
        status_unless(~(suspect & runs_away), Status.NO_MINIMISER),
        status_unless(converged, Status.NOT_CONVERGED),
    )
    return Fit(_implicit(objective, w), status)


def _suits_newton(objective: Objective, parameters: int) -> bool:
    limit = 2048 if objective.has("quadratic") else 100 if objective.has("linear_score") else 32
    return objective.has("smooth") and parameters <= limit


def _runs_away(objective: Objective, w: Weights) -> Bool[Array, ""]:
    """Whether the objective is no higher far out along `w`, which any ridge would prevent."""
    near, far = jax.vmap(objective)(jnp.stack([w, 1000 * w]))
    return (jnp.abs(w).max() > 1e-3) & ~(far > near)


@eqx.filter_custom_jvp
def _implicit(objective: Objective, w: Weights) -> Weights:
    """`w`, with the derivative that follows from the gradient being zero there."""
    return w


@_implicit.def_jvp
def _implicit_jvp(primals: tuple, tangents: tuple) -> tuple[Weights, Weights]:
    objective, w = primals[0], _implicit(*primals)  # so that second derivatives see it move too

    def gradient(objective: Objective) -> Weights:
        value = jax.grad(objective)(w)
        return value if objective.has("smooth") else refuse_gradient(value, _KINKED)

    _, push = eqx.filter_jvp(gradient, (objective,), tangents[:1])
    if push is None:  # the setting only adds a constant
        return w, jnp.zeros_like(w)
    if not objective.has("convex"):
        return w, -jnp.linalg.solve(objective.derivatives(w)[1], push)
    if _suits_newton(objective, len(w)):
        return w, -solve(objective.derivatives(w)[1], push)
    _, curvature = jax.linearize(jax.grad(objective), w)
    # `cg` alone cannot be transposed, as it makes its first guess from the right-hand side.
    return w, -jax.lax.custom_linear_solve(
        curvature, push, lambda *system: cg(*system, tol=1e-6)[0], symmetric=True
    )
