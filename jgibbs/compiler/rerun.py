"""Work that only a few lanes of a vmap need, done for those alone.

Under vmap a branch runs for every lane, so one trial's second try would cost a whole batch's.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jgibbs.compiler.tracing import map_in_lanes

T = TypeVar("T")
_Mapped = tuple[tuple[bool, ...], ...]  # for each vmap from the outermost, which inputs it maps

_FEW_LANES = 64  # rerunning all of these costs less than compiling a second form


def rerun_where(
    needed: Bool[Array, ""], function: Callable[[], T], current: T, *, often: bool = False
) -> T:
    """`function()` if it is needed, and otherwise `current`. It has no reverse-mode gradient.

    Under any vmaps, the lanes that need it are gathered into narrow batches. With `often`, it
    is compiled for the whole batch, which runs when most lanes need it or the batch is small.
    """
    # What the function reads becomes its inputs, so that each lane's can be gathered.
    converted, rest = eqx.partition(eqx.filter_closure_convert(function), eqx.is_array)
    inputs, structure = jax.tree.flatten(converted)

    @jax.jit  # so that its batched forms are traced once
    def run(*inputs: Array) -> T:
        return eqx.combine(jax.tree.unflatten(structure, inputs), rest)()

    return _across((), run, often)(needed, current, *inputs)


def rerun_width(batch: int) -> int:
    """How many of a batch's items to run again at a time."""
    return max(1, batch // 16)


def _across(mapped: _Mapped, run: Callable[..., T], often: bool) -> Callable[..., T]:
    """`rerun_where` on a flag and a value that have an axis for each of these vmaps."""

    @jax.custom_batching.custom_vmap
    def rerun(needed: Array, current: T, *inputs: Any) -> T:
        if not mapped:
            return jax.lax.cond(needed, lambda: run(*inputs), lambda: current)
        whole, gathered = (
            functools.partial(way, mapped, run, needed, current, inputs)
            for way in (_whole_batch, _gathered)
        )
        if not often:
            return gathered()
        if needed.size <= _FEW_LANES:
            return jax.lax.cond(needed.any(), whole, lambda: current)
        return jax.lax.cond(2 * needed.sum() > needed.size, whole, gathered)

    @rerun.def_vmap
    def rule(size: int, batched: list, needed: Array, current: T, *inputs: Any) -> tuple:
        def for_each_lane(is_batched: bool, leaf: Array) -> Array:
            return leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape))

        needed, current = jax.tree.map(for_each_lane, batched[:2], [needed, current])
        found = _across((tuple(batched[2:]), *mapped), run, often)(needed, current, *inputs)
        return found, jax.tree.map(lambda _: True, found)

    return rerun


def _whole_batch(
    mapped: _Mapped, run: Callable[..., T], needed: Array, current: T, inputs: tuple
) -> T:
    for size, flags in zip(needed.shape[::-1], mapped[::-1], strict=True):
        run = jax.vmap(run, tuple(0 if flag else None for flag in flags), axis_size=size)

    def chosen(new: Array, old: Array) -> Array:
        return jnp.where(jnp.expand_dims(needed, range(needed.ndim, old.ndim)), new, old)

    return jax.tree.map(chosen, run(*inputs), current)


def _gathered(
    mapped: _Mapped, run: Callable[..., T], needed: Array, current: T, inputs: tuple
) -> T:
    width = rerun_width(needed.size)

    def run_lane(lane: tuple[Array, ...]) -> T:
        # An input that some vmap shares has no axis for it, and is never copied to every lane.
        own = (
            [place for place, flag in zip(lane, flags, strict=True) if flag]
            for flags in zip(*mapped, strict=True)
        )
        return run(*(x[tuple(at)] if at else x for x, at in zip(inputs, own, strict=True)))

    def run_some(carry: tuple[Array, T]) -> tuple[Array, T]:
        waiting, found = carry
        is_waiting, places = jax.lax.top_k(waiting.ravel().astype(jnp.float32), width)
        # A batch that is not full repeats its first lane.
        lanes = jnp.unravel_index(jnp.where(is_waiting > 0, places, places[0]), waiting.shape)
        new = map_in_lanes(run_lane, lanes, width)
        found = jax.tree.map(lambda old, part: old.at[lanes].set(part), found, new)
        return waiting.at[lanes].set(False), found

    return jax.lax.while_loop(lambda carry: carry[0].any(), run_some, (needed, current))[1]
