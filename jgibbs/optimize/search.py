"""What every solver returns."""

from typing import NamedTuple

from jaxtyping import ArrayLike

from jgibbs.core import Scalar, Weights


class Point(NamedTuple):
    w: Weights
    value: Scalar
    gradient: Weights


class Search(NamedTuple):
    """Where a solver stopped.

    Attributes:
        converged: it met its test.
        finite: the objective was finite at the start.
        suspect: it may be far down an endless slope, which a loss that underflows can hide.
        decrement: twice the gain that one more step would bring, if the solver knows it.
    """

    w: Weights
    converged: ArrayLike
    finite: ArrayLike
    suspect: ArrayLike
    decrement: ArrayLike = float("inf")
