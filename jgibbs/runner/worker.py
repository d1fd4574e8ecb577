"""Running one chunk of blocks on one device."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jgibbs.core import BLOCK_SIZE, Data, Model, Sizes
from jgibbs.core.compiling import outermost_jit, precision
from jgibbs.core.transforms import map_in_lanes
from jgibbs.errors import InputError
from jgibbs.runner.plan import Group, Plan
from jgibbs.simulation.block import Block, draw_block, pick_block
from jgibbs.simulation.cell import BlockValues, Cell, evaluate_cell
from jgibbs.simulation.population import Optimum, control_variates, population_optimum
from jgibbs.simulation.statistics import Selection

Values = dict[str, np.ndarray]
"""Raw values by name, each of shape (cells, blocks, ...). What does not apply is NaN."""

NO_TRIAL = -1
"""The status of the places that a block of fewer than 16 trials leaves empty."""


class Worker:
    """A plan with its arrays on one device."""

    def __init__(self, plan: Plan, device: Any = None) -> None:
        self._plan, self._device = plan, device
        self._placed: dict[Any, Any] = {}

    def __reduce__(self) -> tuple:
        return Worker, (self._plan,)  # device arrays stay behind

    def run(self, blocks: range) -> Values:
        """The blocks' values, in smaller batches if the device runs out of memory."""
        while True:
            plan = self._plan
            try:
                with precision(plan.dtype), jax.default_device(self._device):
                    starts = blocks[:: plan.chunk]
                    return concatenate([self._chunk(plan, start) for start in starts], len(blocks))
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                self._plan = _halved(plan, error)

    def _chunk(self, plan: Plan, start: int) -> Values:
        indices = np.arange(start, start + plan.chunk, dtype=np.uint32)
        outputs = []
        for number, group in enumerate(plan.groups):
            data, model, optimum, calls = self._place(plan, number, group)
            lanes = plan.lanes(group, 0)
            blocks, controls = _draw(
                np.uint32(plan.seed), indices, data, model, optimum, group.sizes, lanes
            )
            for rows, width, cells in calls:
                values = _evaluate(
                    cells, data, optimum, blocks, width, plan.lanes(group, width), plan.wanted
                )
                outputs.append((rows, values, controls))
            # Waiting here frees this group's rows before the next group's are drawn.
            jax.block_until_ready(values)
        return _gather(plan, jax.device_get(outputs))

    def _place(self, plan: Plan, number: int, group: Group) -> tuple:
        """Copy a group's arrays to the device, once."""
        key = number, plan.cells_at_once
        if key not in self._placed:
            data, model = self._put(group.data), self._put(group.model)
            calls = []
            for width, rows, cells in group.programs:
                size = min(len(cells), plan.cells_at_once)
                for first in range(0, len(cells), size):
                    batch = cells[first : first + size]
                    # A short last batch is filled up, so that it needs no program of its own.
                    stacked = jax.tree.map(_stack, *batch, *batch[-1:] * (size - len(batch)))
                    calls.append((rows[first : first + size], width, self._put(stacked)))
            self._placed[key] = data, model, _optimum(data, model), calls
        return self._placed[key]

    def _put(self, tree: Any) -> Any:
        def put(leaf: Any) -> Any:
            if not eqx.is_array(leaf):
                return leaf
            if id(leaf) not in self._placed:  # groups share a table
                cast = np.asarray(leaf, self._plan.dtype if eqx.is_inexact_array(leaf) else None)
                self._placed[id(leaf)] = leaf, jax.device_put(cast, self._device)
            return self._placed[id(leaf)][1]

        return jax.tree.map(put, tree)


def concatenate(pieces: list[Values], blocks: int) -> Values:
    return {
        name: np.concatenate([p[name] for p in pieces], axis=1)[:, :blocks] for name in pieces[0]
    }


def _stack(*leaves: Any) -> Any:
    return np.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]


def _halved(plan: Plan, error: Exception) -> Plan:
    if plan.cells_at_once > 1:
        widest = max(len(program.cells) for group in plan.groups for program in group.programs)
        return dataclasses.replace(plan, cells_at_once=max(1, min(widest, plan.cells_at_once) // 2))
    if plan.chunk > 1:
        return dataclasses.replace(plan, chunk=plan.chunk // 2)
    if plan.wide:
        return dataclasses.replace(plan, wide=False)
    raise InputError("the device has no memory for one block. Lower lam, n or d") from error


_jit = functools.partial(outermost_jit, one_core=True)
_optimum = _jit(population_optimum)


@_jit
def _draw(
    seed: Int[Array, ""],
    indices: Int[Array, " blocks"],
    data: Data,
    model: Model,
    optimum: Optimum | None,
    sizes: Sizes,
    lanes: int,
) -> tuple[Block, Array | None]:
    def one(index: Array) -> tuple[Block, Array | None]:
        block = draw_block(
            jax.random.fold_in(jax.random.key(seed), index), data, model, sizes, lanes
        )
        if optimum is None or not model.smooth:
            return block, None
        return block, control_variates(model, block.labeled.rows, optimum)

    return map_in_lanes(one, indices, lanes // BLOCK_SIZE)


@_jit
def _evaluate(
    cells: Cell,
    data: Data,
    optimum: Optimum | None,
    blocks: Block,
    width: int,
    lanes: int,
    wanted: Selection,
) -> BlockValues:
    arrays, static = eqx.partition(cells, eqx.is_array)

    def one_cell(arrays: Cell) -> BlockValues:
        def one_block(number: Array) -> BlockValues:
            cell, block = eqx.combine(arrays, static), pick_block(blocks, number)
            return evaluate_cell(
                cell, data, optimum, block, width=width, lanes=lanes, wanted=wanted
            )

        return map_in_lanes(one_block, jnp.arange(len(blocks.status)), lanes // BLOCK_SIZE)

    values = map_in_lanes(one_cell, arrays, len(cells.pool))
    return values._replace(status=values.status.astype(jnp.int8))


def _gather(plan: Plan, outputs: list) -> Values:
    shape = (plan.rows, plan.chunk)
    gathered: Values = {"status": np.full((*shape, BLOCK_SIZE), NO_TRIAL, np.int8)}

    def put(name: str, rows: list[int], values: np.ndarray, *inner: int) -> None:
        if name not in gathered:
            dtype = np.float32 if inner == (BLOCK_SIZE,) else np.float64
            gathered[name] = np.full((*shape, *inner), np.nan, dtype)
        place: Any = (rows, slice(None), *map(slice, values.shape[2:]))
        gathered[name][place] = values[: len(rows)]

    for rows, (statistics, status, diagnostics), controls in outputs:
        put("status", rows, status)
        for name, values in statistics.items():
            put(name, rows, values)
        for name, values in ({} if diagnostics is None else diagnostics._asdict()).items():
            put(name, rows, values, BLOCK_SIZE)
        if controls is not None:
            put("controls", rows, controls[None], controls.shape[-1])
    return gathered
