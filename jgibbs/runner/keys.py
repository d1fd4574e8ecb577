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
    seen: dict[int, Any] = {}  # cells share their tables, which are slow to digest
    digests: dict[int, str] = {}
    measures = describe(wanted.parts), sorted(wanted.if_cheap)
    ids = []
    for cell in experiments:
        settings = describe(cell, seen=seen) | {"lam": float(cell.lam), "held": None}
        code = _users_code(cell, wanted, dtype, digests)
        ids.append(digest([settings, measures, code, uses_span(cell, wanted)]))
    return ids


def _users_code(
    experiment: Experiment, wanted: Selection, dtype: str, digests: dict[int, str]
) -> list[str]:
    """The traced program and its inputs, where jgibbs's own source does not settle them."""
    if not holds_foreign_code((experiment, wanted)):
        return []
    # Few sizes are traced, so that many λ share a trace. None is below what a plan pads to.
    n, pool, other = experiment.sizes
    width = max(_LEAST_TRACED_ROWS, 1 << (2 * (n + pool)).bit_length())
    inputs = Cell.of(experiment), experiment.world, wanted
    with precision(dtype):
        program = _one_block.digest(*inputs, Sizes(n, min(n, pool), other), width)
    arrays = [leaf for leaf in jax.tree.leaves((experiment, wanted)) if eqx.is_array(leaf)]
    digests.update({id(array): array_digest(array) for array in arrays if id(array) not in digests})
    return [program, *(digests[id(array)] for array in arrays)]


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
