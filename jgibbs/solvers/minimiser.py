"""Training to a minimum."""

from jaxtyping import PRNGKeyArray

from jgibbs.core import Fit, Objective, Solver, Weights
from jgibbs.optimize import minimise


class Minimiser(Solver):
    """The risk's minimum, by the method that suits its shape. Its gradient is implicit."""

    name = "minimiser"
    start_matters = False
    differentiable = rotation_invariant = True

    def solve(self, key: PRNGKeyArray, risk: Objective, start: Weights) -> Fit:
        return minimise(risk, start)
