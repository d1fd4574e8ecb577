"""Small JAX transformations that several layers share."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from jgibbs.core.part import is_traced
from jgibbs.errors import InputError

T = TypeVar("T")


def freeze(tree: T) -> T:
    """`stop_gradient` for a tree that may also hold functions and strings."""
    return jax.tree.map(lambda x: jax.lax.stop_gradient(x) if eqx.is_array(x) else x, tree)


def to_working_precision(tree: T) -> T:
    """Cast every floating-point array to the caller's default precision."""
    return jax.tree.map(
        lambda x: jnp.asarray(fresh_view(x), float) if eqx.is_inexact_array(x) else x, tree
    )


def fresh_view(array: Any) -> Any:
    """JAX remembers its conversion of each NumPy object, even after the precision has changed."""
    return array.view() if isinstance(array, np.ndarray) else array


def device_put(tree: T, dtype: str, device: Any = None) -> T:
    """Copy a tree's arrays to a device, with the floating-point ones cast to `dtype`."""

    def put(leaf: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        cast = np.asarray(leaf, dtype if eqx.is_inexact_array(leaf) else None)
        return jax.device_put(fresh_view(cast), device)

    return jax.tree.map(put, tree)


def select(condition: Bool[Array, ""], if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def refuse_gradient(value: PyTree, reason: str) -> PyTree:
    """The identity, which raises where autodiff would silently give a wrong answer."""
    return value


@refuse_gradient.defjvp
def _refuse(reason: str, primals: Any, tangents: Any) -> NoReturn:
    raise InputError(reason)


def refuse_gradients(tree: T, reason: str) -> T:
    """`refuse_gradient` for a tree that may also hold functions and strings."""
    return jax.tree.map(lambda x: refuse_gradient(x, reason) if is_traced(x) else x, tree)


def gradient_only(function: Callable[[Any], Array], argument: PyTree) -> Array:
    """Zeros that have the derivative of `function(argument)`, and are free until it is taken."""

    @eqx.filter_custom_jvp
    def zeros(argument: PyTree) -> Array:
        # Under vmap a value must be batched wherever its derivative is, so it touches every leaf.
        leaves = jax.tree.leaves(eqx.filter(argument, eqx.is_inexact_array))
        blank = jnp.zeros_like(eqx.filter_eval_shape(function, argument))
        return jnp.where(False, sum(leaf.sum() for leaf in leaves), blank)

    @zeros.def_jvp
    @jax.default_matmul_precision("highest")  # it is traced later, outside the caller's setting
    def zeros_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        return zeros(*primals), eqx.filter_jvp(function, primals, tangents)[1]

    return zeros(argument)


@jax.custom_batching.custom_vmap
def any_lane(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether the flag is set in any lane of the enclosing vmaps.

    A loop that tests this keeps its counters unbatched, which spares a select on every step.
    """
    return flag


@any_lane.def_vmap
def _any_lane_rule(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return any_lane(flag.any()), False


def in_memory(make: Callable[[], T], unknown: Array) -> T:
    """`make()`, kept apart from what reads it. `unknown` is any traced whole number.

    On a CPU, XLA would fuse a slice into a matrix-vector product, which then runs eight times
    slower. It removes optimisation barriers before it fuses, but cannot see through a branch.
    """
    if jax.default_backend() != "cpu":
        return make()
    always = any_lane(jax.lax.population_count(unknown) < 100)  # which XLA does not know
    blank = jax.eval_shape(make)
    return jax.lax.cond(always, make, lambda: jax.tree.map(jnp.zeros_like, blank))


def map_in_lanes(function: Callable[[Any], T], inputs: PyTree, lanes: int) -> T:
    """Map over the leading axis, vectorising at most `lanes` items at a time."""
    length = len(jax.tree.leaves(inputs)[0])
    lanes = largest_divisor(length, lanes)  # a remainder would compile the function twice
    if length == 1:
        output = function(jax.tree.map(lambda leaf: leaf[0], inputs))
        return jax.tree.map(lambda leaf: jax.lax.expand_dims(leaf, [0]), output)
    if lanes == 1:
        return jax.lax.map(function, inputs)
    if lanes == length:
        return jax.vmap(function)(inputs)
    return jax.lax.map(function, inputs, batch_size=lanes)


def map_first(function: Callable[[Any], T], inputs: PyTree, count: Array) -> T:
    """Map over the first `count` items, so that one program serves any count. The rest give 0."""
    length = len(jax.tree.leaves(inputs)[0])
    traced_once = jax.jit(function)

    def item(index: Array | int) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[index], inputs)

    def step(index: Array, outputs: T) -> T:
        put = functools.partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
        return jax.tree.map(put, outputs, traced_once(item(index)))

    shapes = traced_once.eval_shape(item(0))
    blank = jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape), leaf.dtype), shapes)
    return jax.lax.fori_loop(0, count, step, blank)


def largest_divisor(number: int, limit: int) -> int:
    return next(k for k in range(max(1, min(number, limit)), 0, -1) if number % k == 0)
