"""The printed Corollaries 1 and 2, to set beside a logistic experiment."""

import math
from typing import Any

import numpy as np

from jgibbs import theory
from jgibbs.core.compiling import outermost_jit, precision
from jgibbs.simulation import Experiment


def printed_corollaries(experiment: Experiment) -> dict[str, float]:
    """Their `gen_error` and `excess_risk`, for a mixture that was given by `mu` and `d`."""
    n, lam, sigma, d, nu, mu = map(experiment.get, ("n", "lam", "sigma", "d", "nu", "mu"))
    with precision("float64"):
        gen_error, excess = _corollaries(np.array([n, lam, sigma, d, nu, mu * math.sqrt(d)]))
    return {"gen_error": float(gen_error), "excess_risk": float(excess.excess_risk)}


@outermost_jit
def _corollaries(settings: Any) -> tuple[Any, theory.PrintedExcess]:
    return theory.printed_corollary_1(*settings), theory.printed_corollary_2(*settings)
