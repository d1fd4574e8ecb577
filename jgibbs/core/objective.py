"""Functions of the weights to minimise, and what is known of their shape."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

Weights = Float[Array, " parameters"]
Features = Float[Array, " features"]
Scalar = Float[Array, ""]
Hessian = Float[Array, "parameters parameters"]


@dataclasses.dataclass(frozen=True)
class Shape:
    """What is known of a function of the weights. The shape of a sum is the sum of the shapes.

    Attributes:
        convex: it has one minimum, and a log-concave posterior.
        smooth: it has a continuous second derivative.
        quadratic: its posterior is Gaussian.
    """

    convex: bool = False
    smooth: bool = False
    quadratic: bool = False

    @staticmethod
    def of(part: Any) -> "Shape":
        """What a model or a prior declares."""
        return Shape(part.convex, part.smooth, part.quadratic)

    def __add__(self, other: "Shape") -> "Shape":
        return Shape(
            self.convex and other.convex,
            self.smooth and other.smooth,
            self.quadratic and other.quadratic,
        )

    @property
    def is_smooth_and_convex(self) -> bool:
        return self.smooth and self.convex


class Objective(eqx.Module):
    """A function of the weights, such as a risk or one of its terms. Write `__call__`."""

    @abc.abstractmethod
    def __call__(self, w: Weights) -> Scalar: ...

    @property
    def shape(self) -> Shape:
        return Shape()

    @property
    def least_curvature(self) -> ArrayLike:
        """If it is convex, a lower bound on its Hessian's eigenvalues."""
        return 0.0

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        """The gradient and the Hessian."""
        return autodiff_derivatives(self, w)

    def minibatch(self, key: PRNGKeyArray, size: int) -> Self:
        """An unbiased stand-in that reads about `size` rows, or itself if it has none."""
        return self

    def minimiser(self) -> Weights | None:
        """The minimiser, if it has a closed form."""
        return None

    def joined(self) -> "Objective":
        """The same function with its rows copied into one array, where that saves calls."""
        return self

    @property
    def has_scores(self) -> bool:
        """Whether it reads its rows only through `scores`, which a solver can then keep."""
        return False

    def scores(self, w: Weights) -> PyTree:
        """A linear function of the weights."""
        raise NotImplementedError

    def given_scores(self, w: Weights, scores: PyTree) -> Scalar:
        """Its value, if these are `scores(w)`."""
        raise NotImplementedError


def autodiff_derivatives(
    function: Callable[[Weights], Scalar], w: Weights
) -> tuple[Weights, Hessian]:
    """The gradient and the Hessian from one pass of forward over reverse mode."""

    def gradient_twice(w: Weights) -> tuple[Weights, Weights]:
        gradient = jax.grad(function)(w)
        return gradient, gradient

    hessian, gradient = jax.jacfwd(gradient_twice, has_aux=True)(w)
    return gradient, hessian
