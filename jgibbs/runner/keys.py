"""Digests of all that decides a cell's numbers, whatever grid it is in."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jgibbs.compiler.digest import array_digest, holds_foreign_code
from jgibbs.compiler.precision import precision, to_working_precision
from jgibbs.compiler.programs import outermost_jit
from jgibbs.core import Sizes
from jgibbs.runner.plan import Plan
from jgibbs.runner.settings import describe
from jgibbs.simulation import Experiment
from jgibbs.simulation.block import Unlabeled, draw_block
from jgibbs.simulation.cell import evaluate_cell
from jgibbs.simulation.outcome import Cell
from jgibbs.simulation.span import uses_span
from jgibbs.simulation.statistics import Selection
from jgibbs.simulation.world import World
from jgibbs.store import digest

_LEAST_TRACED_ROWS = 1024


def cell_ids(plan: Plan, experiments: Sequence[Experiment], wanted: Selection) -> list[str]:
    """For the plan's first experiments, measured by these statistics.

    How a table's rows are shared out depends on the largest cell, and follows a slash.
    """
    layouts = {
        row: f"/{group.block_size}+{group.sizes.other}"
        for group in plan.groups
        if not (group.world.data.unlimited and group.world.unlimited)
        for row in group.rows
    }
    ids = experiment_ids(experiments, wanted, plan.dtype)
    return [name + layouts.get(row, "") for name, row in zip(ids, plan.row_of, strict=False)]


def experiment_ids(experiments: Sequence[Experiment], wanted: Selection, dtype: str) -> list[str]:
    """Of each one's settings and statistics, any code of the user's, and how its rows are drawn."""
    # Cells share their tables and covariances, which are slow to digest and slower to write out.
    seen: dict[int, Any] = {}
    for array in _arrays((experiments, wanted)):
        if array.ndim and id(array) not in seen:
            seen[id(array)] = [array.shape, array_digest(array)], array
    measures = describe(wanted.parts), sorted(wanted.if_cheap)
    ids = []
    for cell in experiments:
        settings = describe(cell, seen=seen) | {"lam": float(cell.lam), "held": None}
        code = _users_code(cell, wanted, dtype, seen)
        ids.append(digest([settings, measures, code, uses_span(cell, wanted)]))
    return ids


def _arrays(parts: Any) -> list:
    return [leaf for leaf in jax.tree.leaves(parts) if eqx.is_array(leaf)]


def _users_code(experiment: Experiment, wanted: Selection, dtype: str, seen: dict) -> list:
    """The traced program and its inputs, where jgibbs's own source does not settle them."""
    if not holds_foreign_code((experiment, wanted)):
        return []
    # Few sizes are traced, so that many λ share a trace. None is below what a plan pads to.
    n, pool, other = experiment.sizes
    width = max(_LEAST_TRACED_ROWS, 1 << (2 * (n + pool)).bit_length())
    inputs = Cell.of(experiment), experiment.world, wanted
    with precision(dtype):
        program = _one_block.digest(*inputs, Sizes(n, min(n, pool), other), width)
    return [program, describe(_arrays((experiment, wanted)), seen=seen)]


@outermost_jit
def _one_block(cell: Cell, world: World, wanted: Selection, sizes: Sizes, width: int) -> Any:
    """It is traced and never run, so U is filled up with zeros."""
    cell, world, wanted = to_working_precision((cell, world, wanted))
    model, solver = cell.learner.model, cell.learner.solver
    block = draw_block(jax.random.key(0), jnp.uint32(0), world, model, solver, sizes, lanes=1)
    x, y, first = block.unlabeled
    block = block._replace(unlabeled=Unlabeled(_widened(x, width), _widened(y, width), first))
    return evaluate_cell(cell, world, None, block, wanted, lanes=1).flat()


def _widened(values: jax.Array, width: int) -> jax.Array:
    return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])])
