"""Loops, vmaps and branches, traced in the forms that XLA runs fast."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

T = TypeVar("T")


def is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def select(condition: Bool[Array, ""], if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@jax.custom_batching.custom_vmap
def any_lane(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether the flag is set in any lane of the enclosing vmaps.

    A loop that tests this keeps its counters unbatched, which spares a select on every step.
    """
    return flag


@any_lane.def_vmap
def _any_lane_rule(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return any_lane(flag.any()), False


def in_each_lane(tree: T, own: Array) -> T:
    """A loop's first state, batched wherever `own` is. vmap then retraces the loop less often."""
    return select(jnp.isnan(own.ravel()[0]), tree, tree)


def in_memory(make: Callable[[], T], unknown: Array) -> T:
    """`make()`, kept apart from what reads it. `unknown` is any traced whole number.

    On a CPU, XLA would fuse a slice into a matrix-vector product, which then runs eight times
    slower. It removes optimisation barriers before it fuses, but cannot see through a branch.
    """
    if jax.default_backend() != "cpu":
        return make()
    always = any_lane(jax.lax.population_count(unknown) < 100)  # which XLA does not know
    make = jax.jit(make, inline=True)  # so that it is traced once
    blank = make.eval_shape()  # type: ignore[attr-defined]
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
