"""Running one chunk of blocks on one device."""

import dataclasses
import functools
import sys
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jgibbs.compiler.options import RUN_ONCE
from jgibbs.compiler.precision import device_put, precision
from jgibbs.compiler.programs import one_run, outermost_jit
from jgibbs.compiler.rerun import rerun_width
from jgibbs.compiler.tracing import map_first, map_in_lanes
from jgibbs.core import BLOCK_SIZE, Model, Sizes, Solver, Status
from jgibbs.errors import InputError
from jgibbs.runner.plan import Plan
from jgibbs.simulation.block import Block, draw_block, pick_block
from jgibbs.simulation.cell import BlockValues, evaluate_cells
from jgibbs.simulation.outcome import Cell
from jgibbs.simulation.population import Optimum, control_variates, population_optimum
from jgibbs.simulation.statistics import Selection
from jgibbs.simulation.statistics.pooling import Values
from jgibbs.simulation.world import World

_PLACED_GROUPS = 4


class Task(NamedTuple):
    """Some cells of one group, on a run of blocks."""

    group: int
    rows: frozenset[int]
    blocks: range


class Report(NamedTuple):
    """What some cells of one program gave.

    Attributes:
        records: of shape (rows, blocks), with a field for each of the `Values` and `:block`.
    """

    rows: list[int]
    records: np.ndarray


class Worker:
    """A plan with its arrays on one device."""

    def __init__(self, plan: Plan, device: Any = None) -> None:
        self._plan, self._device = plan, device
        self._most_cells = sys.maxsize
        self._place = functools.lru_cache(_PLACED_GROUPS)(self._place_group)

    def __reduce__(self) -> tuple:
        return Worker, (self._plan,)  # device arrays stay behind

    def run(self, task: Task) -> list[Report]:
        """The task's values, in smaller batches if the device runs out of memory."""
        while True:
            plan = self._plan
            chunk = min(len(task.blocks), plan.largest_chunk)
            at_once = min(self._most_cells, plan.cells_at_once(plan.groups[task.group], chunk))
            try:
                with one_run(plan.run), precision(plan.dtype), jax.default_device(self._device):
                    chunks = [range(start, start + chunk) for start in task.blocks[::chunk]]
                    return [
                        r for c in chunks for r in self._chunk(task._replace(blocks=c), at_once)
                    ]
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                if not self._halve(min(at_once, len(task.rows)), chunk):
                    message = "the device has no memory for one block. Lower lam, n or d"
                    raise InputError(message) from error

    def _chunk(self, task: Task, at_once: int) -> list[Report]:
        """By the solver's first attempt, and by the solver itself on the blocks where it failed."""
        group, indices = self._plan.groups[task.group], np.asarray(task.blocks, np.uint32)
        has_first = group.solver.first_attempt(group.model) is not group.solver
        reports, untaught = self._attempt(task, indices, at_once, has_first)
        if not has_first:
            return reports
        unfinished = [untaught | _has_unconverged(report.records) for report in reports]
        waiting, width = (
            np.flatnonzero(np.vstack(unfinished).any(axis=0)),
            rerun_width(len(indices)),
        )
        for start in range(0, len(waiting), width):
            # A short last batch repeats its blocks, so that it needs no program of its own.
            places = np.resize(waiting[start : start + width], width)
            again = self._attempt(task, indices[places], at_once, False)[0]
            for report, thorough, lacking in zip(reports, again, unfinished, strict=True):
                kept = report.records[:, places]
                report.records[:, places] = np.where(lacking[:, places], thorough.records, kept)
        return reports

    def _attempt(
        self, task: Task, indices: np.ndarray, at_once: int, is_first: bool
    ) -> tuple[list[Report], np.ndarray]:
        """The reports on these blocks, and for each whether a supervised fit did not converge."""
        plan, group, chunk = self._plan, self._plan.groups[task.group], len(indices)
        world, model, solver, wanted, optimum, calls = self._place(
            task.group, task.rows, at_once, is_first
        )
        seed, lanes = np.uint32(plan.seed), plan.lanes(group, 0, chunk)
        blocks, controls = _draw(
            seed, indices, world, model, solver, optimum, group.padded.sizes, lanes
        )
        outputs = []
        for _, count, width, cells in calls:
            turns = None if plan.vectorises_cells(group) else np.int32(count)
            lanes = plan.lanes(group, width, chunk)
            outputs.append(_evaluate(cells, world, optimum, blocks, width, lanes, wanted, turns))
        statuses = [each.fit.status for each in (blocks.labeled, blocks.other) if each is not None]
        outputs, controls, statuses = jax.device_get((outputs, controls, statuses))
        shared = {":block": indices[None]}
        if controls is not None:
            shared[":controls"] = controls[None]
        reports = [
            Report(rows, _records(values | shared, len(rows), chunk))
            for (rows, *_), values in zip(calls, outputs, strict=True)
        ]
        return reports, (np.hstack(statuses) == Status.NOT_CONVERGED).any(axis=1)

    def _place_group(
        self, number: int, wanted_rows: frozenset[int], at_once: int, is_first: bool = False
    ) -> tuple:
        """Copy a group's arrays to the device, once."""
        group = self._plan.groups[number]
        solver = group.solver.first_attempt(group.model) if is_first else group.solver
        put = functools.partial(device_put, dtype=self._plan.dtype, device=self._device)
        calls: list[tuple] = []
        for program in group.programs:
            pairs = zip(program.rows_by_cell, program.cells, strict=True)
            chosen = [pair for pair in pairs if wanted_rows.intersection(pair[0])]
            batches = -(-len(chosen) // at_once)
            even = -(-len(chosen) // max(1, batches))
            size = even if self._plan.vectorises_cells(group) else at_once  # unused turns are free
            for first in range(batches):
                rows, cells = zip(*chosen[first * size : (first + 1) * size], strict=True)
                # A short last batch is filled up, so that it needs no program of its own.
                stacked = jax.tree.map(_stack, *cells, *cells[-1:] * (size - len(cells)))
                if is_first:
                    learner = dataclasses.replace(stacked.learner, solver=solver)
                    stacked = dataclasses.replace(stacked, learner=learner)
                calls.append((sum(rows, []), len(cells), program.width, put(stacked)))
        world, model, solver = put((group.padded.world, group.model, solver))
        world = world.precomputed()
        return world, model, solver, put(self._plan.wanted), _optimum(world, model), calls

    def _halve(self, cells: int, chunk: int) -> bool:
        """Do less in a call, if that can be: fewer cells, then fewer blocks, then fewer trials."""
        if cells > 1:
            self._most_cells = cells // 2
        elif chunk > 1:
            self._plan = dataclasses.replace(self._plan, largest_chunk=chunk // 2)
        elif self._plan.wide:
            self._plan = dataclasses.replace(self._plan, wide=False)
        else:
            return False
        return True


def _records(values: Values, rows: int, blocks: int) -> np.ndarray:
    fields = [(name, value.dtype, value.shape[2:]) for name, value in values.items()]
    records = np.empty((rows, blocks), fields)
    for name, value in values.items():
        records[name] = value[:rows]
    return records


def _has_unconverged(records: np.ndarray) -> np.ndarray:
    statuses = [records[name] for name in records.dtype.names or () if name.endswith(":status")]
    return (np.dstack(statuses) == Status.NOT_CONVERGED).any(axis=2)


def _stack(*leaves: Any) -> Any:
    return np.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]


_jit = functools.partial(outermost_jit, one_core=True)
_optimum = _jit(population_optimum, more_options=RUN_ONCE)


@_jit
def _draw(
    seed: Int[Array, ""],
    indices: Int[Array, " blocks"],
    world: World,
    model: Model,
    solver: Solver,
    optimum: Optimum | None,
    sizes: Sizes,
    lanes: int,
) -> tuple[Block, Array | None]:
    def one(index: Array) -> tuple[Block, Array | None]:
        block = draw_block(jax.random.key(seed), index, world, model, solver, sizes, lanes)
        if optimum is None or not (model.smooth and world.labeled_rows_are_independent):
            return block, None
        return block, control_variates(model, block.labeled.rows, optimum)

    return map_in_lanes(one, indices, lanes // BLOCK_SIZE)


@_jit
def _evaluate(
    cells: Cell,
    world: World,
    optimum: Optimum | None,
    blocks: Block,
    width: int,
    lanes: int,
    wanted: Selection,
    turns: Int[Array, ""] | None,
) -> dict[str, Array]:
    """The first `turns` of the stacked cells, one after another, or else all side by side."""
    if turns is None:
        map_cells = functools.partial(map_in_lanes, lanes=len(cells.pool))
    else:
        map_cells = functools.partial(map_first, count=turns)
    options: dict[str, Any] = {"width": width, "lanes": lanes, "map_cells": map_cells}

    def one_block(number: Array) -> dict[str, Array]:
        found = evaluate_cells(cells, world, optimum, pick_block(blocks, number), wanted, **options)
        return jax.vmap(BlockValues.flat)(found)

    values = map_in_lanes(one_block, jnp.arange(len(blocks.status)), lanes // BLOCK_SIZE)
    return {name: value.swapaxes(0, 1) for name, value in values.items()}
