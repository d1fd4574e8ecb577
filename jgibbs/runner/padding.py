"""How many rows of weight 0 a cell gets, so that it shares a compiled program with others.

Costs are in `step_cost` for one trial. Compiling a program costs about 2²⁰ in each of 1,024 trials.
"""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jgibbs.compiler.digest import holds_foreign_code
from jgibbs.core import Sizes
from jgibbs.errors import InputError
from jgibbs.optimize.implicit import step_cost
from jgibbs.simulation import Experiment
from jgibbs.simulation.lanes import count_parameters
from jgibbs.simulation.learner import CONVEX_PASSES
from jgibbs.simulation.span import in_own_span, uses_span
from jgibbs.simulation.statistics import Selection
from jgibbs.simulation.world import World

# The most that padding may cost, by what it saves. A long run pays it in every trial.
_FOR_ALL_PROGRAMS = 2**19  # of a size that the sweep has
_FOR_ONE_PROGRAM = 2**17
_FOR_A_LATER_SWEEP = 2**14  # in one cell, as that sweep may never come
_UNNOTICED = 2**11
_USUAL_ROOM = 64
# Renard's preferred numbers, which most round sizes are. From 100 on, there are ten to a decade.
_SMALL_ROOMS, _ROOMS = (16, 25, 40, 64), (100, 125, 160, 200, 250, 320, 400, 500, 640, 800)


class Layout(NamedTuple):
    """The rows of a block, as a program sees them."""

    world: World
    sizes: Sizes
    parameters: int

    @staticmethod
    def of(cells: Sequence[Experiment], wanted: Selection, room: int | None = None) -> "Layout":
        """For cells that share their rows, with `room` for that many labeled ones or for n."""
        first, world = cells[0], cells[0].world
        real = _largest(cell.sizes for cell in cells)
        sizes = real if room is None else _largest(cell.sizes_with_room(room) for cell in cells)
        if uses_span(first, wanted):
            world = in_own_span(world, real, sizes)
        if room is not None:
            world = World(world.data, world.labeled, world.unlabeled, np.int32(first.n))
        return Layout(world, sizes, count_parameters(world.data, first.learner.model))


def rooms(by_n: dict[int, list[Experiment]], wanted: Selection) -> dict[int, int | None]:
    """The labeled rows that each n is padded to, or None where it cannot be.

    The experiments differ in no part that draws rows or fits the teacher.
    """
    found: dict[int, int | None] = {}
    larger = None
    for n, cells in sorted(by_n.items(), reverse=True):
        if not _may_pad(cells, wanted):
            found[n] = None
            continue
        # A later sweep may have any number of cells, so those offers go by the costliest alone.
        offers: list[tuple[int | None, Callable, int]] = [
            (larger, np.sum, _FOR_ALL_PROGRAMS),
            (_preferred(max(n, _USUAL_ROOM)), np.max, _UNNOTICED),
            (_preferred(n), np.max, _FOR_A_LATER_SWEEP),
        ]
        taken = (
            room
            for room, total, most in offers
            if room and total(_waste(cells, wanted, room)) <= most
        )
        found[n] = larger = next(taken, n)
    return found


def widths(cells: Sequence[Experiment], layout: Layout) -> list[int]:
    """The unlabeled rows that each cell is padded to. It is always worth doubling its rows."""
    n, efforts = layout.sizes.labeled, collections.Counter[int]()
    pools = [cell.sizes_with_room(n).unlabeled for cell in cells]
    for pool, cell in zip(pools, cells, strict=True):
        efforts[pool] += _effort(cell)
    found, width, wasted = {}, max(efforts), 0
    for pool in sorted(efforts, reverse=True):
        wasted += efforts[pool] * step_cost(width - pool, layout.parameters)
        if n + width > 2 * (n + pool) and wasted > _FOR_ONE_PROGRAM:
            width, wasted = pool, 0
        found[pool] = width
    return [found[pool] for pool in pools]


def _may_pad(cells: Sequence[Experiment], wanted: Selection) -> bool:
    """A user's own part may count S's rows, and not weigh them. A model is only shown rows."""
    world, methods = cells[0].world, [cell.method for cell in cells]
    known = not holds_foreign_code((world, methods, wanted.parts))
    return known and world.allows_padding and all(method.allows_padding for method in methods)


def _waste(cells: Sequence[Experiment], wanted: Selection, room: int) -> np.ndarray | float:
    """What padding costs each cell. It is infinite if a table's blocks would shrink."""
    if room == cells[0].n:
        return 0
    real, padded = Layout.of(cells, wanted), Layout.of(cells, wanted, room)
    try:
        if padded.world.block_size(padded.sizes) != real.world.block_size(real.sizes):
            return np.inf
        for cell in cells:
            cell.method.check_sizes(room, cell.sizes_with_room(room).unlabeled)
    except InputError:
        return np.inf

    def cost(layout: Layout) -> np.ndarray:
        rows = [sum(cell.sizes_with_room(layout.sizes.labeled)) for cell in cells]
        return np.array([step_cost(count, layout.parameters) for count in rows])

    return (cost(padded) - cost(real)) * [_effort(cell) for cell in cells]


def _preferred(n: int) -> int:
    series = (step * 10**power for power in itertools.count() for step in _ROOMS)
    return next(room for room in itertools.chain(_SMALL_ROOMS, series) if room >= n)


def _effort(cell: Experiment) -> int:
    """Its work on a row, against that of one convex fit."""
    return max(1, cell.learner.passes // CONVEX_PASSES)


def _largest(sizes: Iterator[Sizes]) -> Sizes:
    return Sizes(*map(max, zip(*sizes, strict=True)))
