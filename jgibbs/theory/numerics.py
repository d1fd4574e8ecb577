"""Casting, checks of arguments, quadrature and root finding that the formulas share.

The two limits take seconds to compile and a few hundredths of a second to solve. So their equations
are written for either NumPy or JAX, and `arrays_for` picks JAX only for values that are traced.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import ArrayLike, Float
from threadpoolctl import ThreadpoolController

from jgibbs.compiler.tracing import is_traced
from jgibbs.errors import InputError

Abstain = Literal["drop", "zero"]
Pool = Literal["same", "fresh"]

# Either NumPy's or JAX's.
Array: TypeAlias = Any
Scalar: TypeAlias = Any

T = TypeVar("T")
Vector = Float[Array, " unknowns"]

_MOST_STEPS = 150

_blas, _blas_lock = functools.cache(ThreadpoolController), threading.RLock()
_legendre = functools.cache(np.polynomial.legendre.leggauss)


def arrays_for(*values: Any) -> Any:
    """NumPy for concrete values, on which JAX would compile each operation."""
    return jnp if is_traced(values) else np


@contextlib.contextmanager
def in_numpy() -> Iterator[None]:
    """Failure is a NaN, as in JAX. BLAS gets one thread, as more only spin on products so small."""
    with _blas_lock, _blas().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


def floats(*values: Any) -> list[Array]:
    """Each as an array: in NumPy's float64, or in JAX's present precision if it is traced."""
    return [arrays_for(value).asarray(value, float) for value in values]


def as_floats(*values: ArrayLike) -> tuple[Array, ...]:
    """Cast to one floating dtype, the caller's, so that 5 and 5.0 share a compiled program."""
    dtype = jnp.result_type(float, *values)
    return tuple(jnp.asarray(value, dtype) for value in values)


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_abstain(abstain: str) -> None:
    check_choice("abstain", abstain, get_args(Abstain))


def gauss_legendre(
    low: Float[Array, "*batch"], high: Float[Array, "*batch"], size: int
) -> tuple[Float[Array, "*batch size"], Float[Array, "*batch size"]]:
    """Nodes and weights for each interval [low, high], along a new last axis."""
    nodes, weights = (a.astype(low.dtype) for a in _legendre(size))
    half = (high - low)[..., None] / 2
    return low[..., None] + half * (nodes + 1), half * weights


def normal_grid(size: int = 321) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule for a standard normal. It copes with a bend far narrower than 1."""
    z = np.linspace(-8, 8, size)
    weights = np.exp(-(z**2) / 2)
    return z, weights / weights.sum()


def safe_root(variances: Array) -> Array:
    """With a finite derivative at a variance of 0."""
    xp = arrays_for(variances)
    return xp.where(variances > 0, xp.sqrt(xp.where(variances > 0, variances, 1)), 0)


def normal_density(z: Array) -> Array:
    return arrays_for(z).exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def special_for(*values: Any) -> Any:
    """The special functions that go with `arrays_for`."""
    return jax.scipy.special if is_traced(values) else scipy.special


def solve_linear(matrix: Array, right: Array) -> Array:
    """It is not finite for a singular matrix, as in JAX."""
    try:
        return arrays_for(matrix, right).linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.nan * right


def while_loop(go_on: Callable[[T], Any], advance: Callable[[T], T], state: T) -> T:
    if is_traced(state):
        return jax.lax.while_loop(go_on, advance, state)
    while go_on(state):
        state = advance(state)
    return state


def root(
    residual: Callable[[Vector], Vector],
    start: Vector,
    search: Callable[[Callable[[Vector], Vector], Vector], Vector],
) -> Vector:
    """`search(residual, start)`, with the implicit derivative of a root."""
    if not is_traced(start):
        return search(residual, start)
    return jax.lax.custom_root(
        residual, start, search, lambda linear, b: jnp.linalg.solve(jax.jacfwd(linear)(b), b)
    )


class _Iterate(NamedTuple):
    x: Vector
    # The step that led to x, and the residual before it.
    step: Vector
    miss: Vector
    jacobian: Float[Array, "unknowns unknowns"]
    error: Scalar
    steps: Array


def fixed_point(
    update: Callable[[Vector], Vector], start: Vector, units: Callable[[Vector], Vector]
) -> Vector:
    """The x with update(x) = x, or NaN. `units` gives the size of a large change in each entry.

    Each step is an implicit Euler step along x′ = update(x) − x, which is longer the smaller the
    residual. So it follows the damped iteration from afar, and ends as Broyden's method.
    """
    xp = arrays_for(start)
    tolerance, identity = np.finfo(start.dtype).eps ** 0.5, np.eye(len(start))

    def search(residual: Callable[[Vector], Vector], start: Vector) -> Vector:
        def advance(at: _Iterate) -> _Iterate:
            miss, unit = residual(at.x), units(at.x)
            size, moved = abs(miss / unit).max(), at.step / unit
            unforeseen = miss - at.miss - at.jacobian @ at.step
            along = moved / unit / xp.where(at.steps > 0, moved @ moved, 1)
            jacobian = at.jacobian + xp.outer(unforeseen, along)
            step = solve_linear(xp.minimum(size, 1) * identity - jacobian, miss)
            length = abs(step / unit).max()
            step /= xp.maximum(length, 1)
            error = xp.maximum(size, length)
            return _Iterate(at.x + step, step, miss, jacobian, error, at.steps + 1)

        zero, unknown = xp.zeros_like(start), xp.asarray(np.inf, float)
        first = _Iterate(start, zero, zero, xp.asarray(-identity), unknown, xp.asarray(0))
        last = while_loop(
            lambda at: (at.steps < _MOST_STEPS) & (at.error > tolerance), advance, first
        )
        return xp.where(last.error <= tolerance, last.x, np.nan)

    return root(lambda x: update(x) - x, start, search)
