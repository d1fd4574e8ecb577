"""The solver interface: from a risk and initial weights to a fit."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, PRNGKeyArray

from jgibbs.core.gradients import refuse_gradients
from jgibbs.core.model import Model
from jgibbs.core.objective import Objective, Weights
from jgibbs.core.part import Part
from jgibbs.core.sampler import Fit
from jgibbs.core.status import Status, first_failure, status_unless
from jgibbs.errors import InputError


class Checkpoint(NamedTuple):
    """A fit, with the solver's state from which training can go on."""

    w: Weights
    status: ArrayLike
    state: Any = None


class Solver(Part):
    """A way to train at α = ∞. Only `solve` has to be written.

    Attributes:
        name: its name on the command line and on a sweep's `solver` axis.
        start_matters: it may stop short of a minimum. So it starts from the model's initial
            weights, and Theorem 1 does not hold for it.
        differentiable: autodiff through `solve` is right. If not, a gradient raises an error.
        warm_start: each student goes on from its teacher.
    """

    name: ClassVar[str] = "custom"
    start_matters: ClassVar[bool] = True
    differentiable: ClassVar[bool] = False
    warm_start = False  # not a ClassVar, which would fix its place among a subclass's fields

    @abc.abstractmethod
    def solve(self, key: PRNGKeyArray, risk: Objective, start: Weights) -> Fit:
        """Weights at which `risk(w)` is low."""

    def init(self, start: Weights) -> Any:
        """The state that a warm start hands from round to round, such as a momentum."""
        return None

    def resume(self, key: PRNGKeyArray, risk: Objective, start: Weights, state: Any) -> Checkpoint:
        """`solve`, for a solver that has a state."""
        fit = self.solve(key, risk, start)
        if not isinstance(fit, Fit) or jnp.shape(fit.w) != start.shape:
            raise InputError(
                f"the solver {type(self).__name__} must return a jgibbs.Fit, with weights of the "
                f"shape {start.shape}"
            )
        return Checkpoint(*fit, state)

    def first_attempt(self, model: Model) -> "Solver":
        """A quicker one for a sweep to try first. What it leaves `NOT_CONVERGED` is run again."""
        return self

    def in_one_go(self, fits: int) -> Self:
        """The solver that trains as long from the start as this one does over so many fits."""
        return self

    def rows_a_step(self, rows: int) -> int:
        """How many of a trial's rows it reads at a time."""
        return rows

    def advice(self) -> str:
        """What to change if it diverges."""
        return "Take smaller steps"


def key_for_solver(key: PRNGKeyArray) -> PRNGKeyArray:
    """One that is apart from any key that a method or a model splits off."""
    return jax.random.fold_in(key, 2**31 - 1)


def run_solver(
    solver: Solver, key: PRNGKeyArray, risk: Objective, start: Weights, state: Any
) -> Checkpoint:
    if not solver.differentiable:
        solver, risk, start = refuse_gradients(
            (solver, risk, start),
            f"the solver {type(solver).__name__} is not marked differentiable. If autodiff "
            "through its solve is right, set differentiable = True",
        )
    w, status, state = solver.resume(key, risk, start, state)
    finite = status_unless(jnp.isfinite(w).all(), Status.DIVERGED)
    return Checkpoint(w, first_failure(status, finite), state)
