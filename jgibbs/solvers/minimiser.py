"""Training to a minimum."""

from jaxtyping import PRNGKeyArray

from jgibbs.core import Fit, Model, Objective, Solver, Weights
from jgibbs.optimize import minimise, minimise_quickly


class Minimiser(Solver):
    """The risk's minimum, by the method that suits its shape. Its gradient is implicit."""

    name = "minimiser"
    start_matters = False
    differentiable = rotation_invariant = True

    def solve(self, key: PRNGKeyArray, risk: Objective, start: Weights) -> Fit:
        return minimise(risk, start)

    def first_attempt(self, model: Model) -> Solver:
        # With no ridge a minimiser is often absent, which only the whole solver can tell.
        is_regular = model.has_score_loss and model.convex and model.smooth
        is_regular &= not (model.quadratic or model.unpenalised)
        return _Quick() if is_regular and type(self) is Minimiser else self


class _Quick(Solver):
    """Most sweeps never need the minimiser's fallbacks, and so need not wait to compile them."""

    start_matters = False
    differentiable = True

    def solve(self, key: PRNGKeyArray, risk: Objective, start: Weights) -> Fit:
        return minimise_quickly(risk, start)
