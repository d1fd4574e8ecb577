"""Learners on one block: train every trial, and reduce each statistic's measures."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jgibbs.compiler.tracing import largest_divisor, map_in_lanes
from jgibbs.core import REAL, Diagnostics, Status, Weights
from jgibbs.errors import InputError
from jgibbs.simulation.block import Block
from jgibbs.simulation.outcome import Cell, Outcome
from jgibbs.simulation.population import Optimum
from jgibbs.simulation.statistics import Context, Selection, Statistic
from jgibbs.simulation.statistics.pooling import Values
from jgibbs.simulation.world import World

_ROUNDS_AT_ONCE = 32


class BlockValues(eqx.Module):
    """A cell on one block. The mappings are by statistic, and hold those that apply.

    Attributes:
        values: one for each trial, or one for the block.
        own_status: each trial's status in the work that only this statistic rests on.
        chances: see `Statistic.chances`.
        no_gradient: why a statistic cannot be differentiated, for those that cannot.
    """

    values: dict[str, Array]
    status: Int[Array, " trials"]
    own_status: dict[str, Int[Array, " trials"]]
    chances: dict[str, Array]
    diagnostics: Diagnostics | None
    no_gradient: tuple[tuple[str, str], ...] = eqx.field(static=True)

    def flat(self) -> Values:
        """One cell's block, in the form that is stored and pooled."""
        statuses = {"": self.status} | self.own_status
        diagnostics = {} if self.diagnostics is None else self.diagnostics._asdict()
        return (
            {name: value.mean() for name, value in self.values.items()}
            | {f"{name}:status": value.astype(jnp.int8) for name, value in statuses.items()}
            | {f"{name}:chances": value for name, value in self.chances.items()}
            | {f":{name}": value.astype(jnp.float32) for name, value in diagnostics.items()}
        )


def evaluate_cell(
    cell: Cell, world: World, optimum: Optimum | None, block: Block, wanted: Selection, lanes: int
) -> BlockValues:
    """One cell on all the rows of one block."""
    found = evaluate_cells(
        jax.tree.map(lambda leaf: leaf[None] if eqx.is_array(leaf) else leaf, cell),
        *(world, optimum, block, wanted),
        width=block.unlabeled.y.shape[-1],
        lanes=lanes,
        map_cells=functools.partial(map_in_lanes, lanes=1),
    )
    return jax.tree.map(lambda leaf: leaf[0], found)


def evaluate_cells(
    cells: Cell,
    world: World,
    optimum: Optimum | None,
    block: Block,
    wanted: Selection,
    *,
    width: int,
    lanes: int,
    map_cells: Callable[[Callable, Any], Any],
) -> BlockValues:
    """Stacked cells on one block. The result's arrays are stacked alike, with a cell's `rounds`
    one after another if it has several.

    The loop over cells is the inner one, so that what they share of a trial is computed once.

    Args:
        width: the static number of unlabeled rows.
        lanes: the number of trials to vectorise.
        map_cells: maps their training over the first axis, like `jax.lax.map`.
    """
    trials, (arrays, static) = len(block.status), eqx.partition(cells, eqx.is_array)
    lanes, no_gradient = largest_divisor(trials, lanes), {}

    def measure(outcome: Outcome) -> tuple[Weights, tuple]:
        measures, own_status = measure_trial(outcome, wanted)
        no_gradient.update({k: wanted.by_name[k].why_no_gradient(outcome) for k in measures})
        report = measures, outcome.status, own_status, outcome.posterior.diagnostics
        return _next_offset(outcome), report

    def measure_rounds(outcome: Outcome) -> tuple[Weights, tuple]:
        if outcome.cell.rounds is None:
            return measure(outcome)
        at = outcome.rounds()
        # Side by side, linear students read the rows once. Solvers are too large for that.
        solves = any(s.fits_again for s in wanted.parts if s.name not in wanted.if_cheap)
        is_light = outcome.model.linear_score and outcome.rounds_are_trained and not solves
        offsets, reports = map_in_lanes(
            lambda number: measure(at(number)),
            outcome.cell.rounds,
            _ROUNDS_AT_ONCE if is_light else 1,
        )
        return offsets.mean(axis=0), reports

    def train(indices: Int[Array, " lanes"], own: tuple[Cell, Weights]) -> tuple[Weights, tuple]:
        cell, offset = eqx.combine(own[0], static), own[1]
        offsets, reports = map_in_lanes(
            lambda index: measure_rounds(Outcome(cell, world, block, index, width, offset)),
            indices,
            lanes,
        )
        seen = (indices[-1] + 1).astype(offset.dtype)
        running_mean = offset + (offsets.sum(axis=0) - lanes * offset) / seen
        return jax.lax.stop_gradient(running_mean), reports

    def conclude(own: tuple[Cell, tuple]) -> BlockValues:
        measures, status, own_status, diagnostics = own[1]
        context = Context(eqx.combine(own[0], static), world, block, optimum, {})
        values, chances = _reduce(wanted, measures, context)
        return BlockValues(
            values,
            status,
            {name: s for name, s in own_status.items() if name in values},
            chances,
            diagnostics,
            tuple((name, why) for name, why in no_gradient.items() if why and name in values),
        )

    start = block.labeled.start[0]
    _, reports = jax.lax.scan(
        lambda offsets, indices: map_cells(functools.partial(train, indices), (arrays, offsets)),
        jnp.zeros((len(arrays.pool), len(start)), start.dtype),
        jnp.arange(trials).reshape(-1, lanes),
    )
    by_cell = jax.tree.map(lambda leaf: jax.lax.collapse(leaf.swapaxes(0, 1), 1, 3), reports)
    if arrays.rounds is not None:
        by_cell = jax.tree.map(lambda leaf: jax.lax.collapse(leaf.swapaxes(1, 2), 0, 2), by_cell)
        saved = arrays.rounds.shape[1]
        arrays = jax.tree.map(lambda leaf: jnp.repeat(leaf, saved, axis=0), arrays)
    return map_in_lanes(conclude, (arrays, by_cell), len(arrays.pool))


def measure_trial(outcome: Outcome, wanted: Selection) -> tuple[dict[str, Any], dict[str, Any]]:
    """The measure of each statistic that applies, and the status of those that have their own."""
    measures, statuses = {}, {}
    for name, statistic in wanted.by_name.items():
        if statistic.needs_classes and outcome.classes == REAL:
            continue
        if name in wanted.if_cheap and not statistic.is_cheap(outcome):
            continue
        if (found := statistic.measure(outcome)) is not None:
            measures[name] = found
            if (status := statistic.status(outcome)) is not None:
                statuses[name] = status
    return measures, statuses


def _next_offset(outcome: Outcome) -> Weights:
    """Later trials start as far from their supervised fits as earlier ones ended.

    That is safe only where the start cannot matter: otherwise this trial would leak into theirs.
    """
    learner, trained = outcome.cell.learner, outcome.trained
    one_end = learner.target(trained.risk).shape.convex and not learner.solver.start_matters
    usable = one_end & (outcome.status == Status.OK)
    return jnp.where(usable, trained.mode.w - outcome.supervised.start, 0)


def _reduce(wanted: Selection, measures: dict[str, Any], context: Context) -> tuple[dict, dict]:
    values: dict[str, Array] = {}
    chances: dict[str, Array] = {}
    context, statistics = context._replace(values=values), wanted.by_name

    def reduce(statistic: Statistic) -> None:
        name = statistic.name
        if name not in measures:
            return
        own = measures.pop(name)
        for needed in statistic.needs:
            reduce(statistics[needed.name])
        if any(needed.name not in values for needed in statistic.needs):
            return
        if (value := statistic.reduce(own, context)) is None:
            return
        if getattr(value, "shape", None) not in ((), (context.trials,)):
            raise InputError(f"the statistic {type(statistic).__name__} must return one number")
        values[name] = jnp.asarray(value, float)
        if (count := statistic.chances(own, context)) is not None:
            chances[name] = jnp.asarray(count, float)

    for statistic in wanted.parts:
        reduce(statistic)
    return values, chances
