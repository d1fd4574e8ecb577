"""Which cells share data and programs, how wide the batches are, and whether it all fits."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from jgibbs.core import BLOCK_SIZE, Data, Model, Sizes
from jgibbs.errors import InputError
from jgibbs.runner.hardware import Hardware, host_memory
from jgibbs.samplers.chain import DRAWS_FOR_STATISTICS
from jgibbs.simulation import Experiment, Learner
from jgibbs.simulation.cell import Cell
from jgibbs.simulation.estimate import count_blocks
from jgibbs.simulation.lanes import count_features, count_parameters, cpu_lanes, power_of_two
from jgibbs.simulation.statistics import Selection

_FREE_PADDING = 1024  # up to this many numbers a trial, padding costs less than compiling
_CPU_CHUNK_NUMBERS = 2**17  # enough work to hide the cost of a call
_MOST_CHUNK_BYTES = 2**24  # larger buffers are mapped afresh on every call
_COPIES = 4  # of a trial's rows, alive at once while it is drawn or fitted
_SOLVER_VECTORS = 32  # of weights, in the memory of L-BFGS
_CHAIN_DRAWS = 1024  # held at once, with their random numbers
_SMALL_ARRAY = 1024
_RESULT_BYTES = 600  # for each cell and block, with the copies made on the way to a Dataset


class Program(NamedTuple):
    """Cells that one compiled function serves, since they differ only in their leaves."""

    width: int
    rows: list[int]
    cells: list[Cell]


class Group(NamedTuple):
    """Cells that share their rows and their teacher."""

    data: Data
    model: Model
    sizes: Sizes
    features: int
    parameters: int
    programs: list[Program]

    @property
    def block_size(self) -> int:
        return self.data.block_size(self.sizes)

    @property
    def learners(self) -> list[Learner]:
        return [program.cells[0].learner for program in self.programs]

    @property
    def runs_chains(self) -> bool:
        return any(learner.runs_chains for learner in self.learners)

    def cpu_lanes(self, rows: int) -> int:
        return cpu_lanes(rows, self.parameters, *self.learners)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A sweep's work, ready to send to a worker.

    Attributes:
        row_of: each requested cell's row in the block values. Equal cells share one.
        blocks: the number of blocks that gives every cell its trials.
        chunk: the blocks in one unit of work.
        cells_at_once: the cells in one call.
        wide: vectorise everything in a call, as an accelerator wants.
    """

    groups: list[Group]
    row_of: list[int]
    seed: int
    dtype: str
    wanted: Selection
    blocks: int
    chunk: int
    cells_at_once: int
    wide: bool
    workers: int

    @property
    def rows(self) -> int:
        return max(self.row_of) + 1

    def lanes(self, group: Group, width: int) -> int:
        if self.wide:
            return self.chunk * BLOCK_SIZE
        return group.cpu_lanes(group.sizes.labeled + width)


def make_plan(
    experiments: Sequence[Experiment],
    hardware: Hardware,
    *,
    trials: int,
    seed: int,
    dtype: str,
    wanted: Selection,
) -> Plan:
    rows: dict[Hashable, int] = {}
    members: dict[Hashable, dict[int, Experiment]] = {}
    row_of = []
    for experiment in experiments:
        # A tree's hash leaves out its static fields, so those that are often swept go in again.
        row = rows.setdefault(_key((experiment, experiment.n, experiment.lam)), len(rows))
        shared = _key((experiment.data, experiment.model, experiment.n))
        members.setdefault(shared, {})[row] = experiment
        row_of.append(row)
    groups = [_group(group) for group in members.values()]
    blocks = max(count_blocks(trials, group.block_size) for group in groups)
    check_result_size(len(rows), blocks)

    itemsize = np.dtype(dtype).itemsize
    shared_bytes = itemsize * max(_shared_numbers(group) for group in groups)
    cell_bytes = itemsize * max(_cell_numbers(group, hardware) for group in groups)
    block_bytes = shared_bytes + cell_bytes
    if block_bytes > hardware.memory:
        raise InputError(
            f"one block of trials needs about {_gigabytes(block_bytes)}, and only "
            f"{_gigabytes(hardware.memory)} is free. Lower lam, n or d, or use float32"
        )
    if hardware.is_cpu:
        chunk, cells_at_once = min(_cpu_chunk(group, itemsize) for group in groups), 1
        workers = min(hardware.workers, max(1, hardware.memory // (2 * chunk * block_bytes)))
    else:
        budget, workers = hardware.memory // 3, hardware.workers
        chunk = min(
            power_of_two(budget // block_bytes), power_of_two(2 * -(-blocks // workers) - 1)
        )
        cells_at_once = max(1, (budget // chunk - shared_bytes) // cell_bytes)
    wide = not hardware.is_cpu
    return Plan(groups, row_of, seed, dtype, wanted, blocks, chunk, cells_at_once, wide, workers)


def check_result_size(rows: int, blocks: int) -> None:
    needed, free = rows * blocks * _RESULT_BYTES, host_memory()
    if needed > free:
        raise InputError(
            f"{rows:,} cells of {blocks:,} blocks need about {_gigabytes(needed)} for their block "
            f"values, and only {_gigabytes(free)} is free. Lower trials, or the number of cells"
        )


def _key(tree: Any) -> Hashable:
    """Equal only for trees that compute the same. Large arrays and functions go by identity."""

    def key(leaf: Any) -> Hashable:
        if not eqx.is_array(leaf):
            return leaf
        return id(leaf) if leaf.size > _SMALL_ARRAY else (leaf.shape, leaf.dtype, leaf.tobytes())

    leaves, structure = jax.tree.flatten(tree)
    return structure, *map(key, leaves)


def _group(experiments: dict[int, Experiment]) -> Group:
    first = next(iter(experiments.values()))
    sizes = Sizes(*map(max, zip(*(e.sizes for e in experiments.values()), strict=True)))
    features = count_features(first.data)
    # Cells are padded to share a program, but never to more than twice their rows.
    widths: dict[int, int] = {}
    width = sizes.unlabeled
    for pool in sorted({e.sizes.unlabeled for e in experiments.values()}, reverse=True):
        padded = first.n + width
        if padded > 2 * (first.n + pool) and padded * features > _FREE_PADDING:
            width = pool
        widths[pool] = width
    programs: dict[tuple, Program] = {}
    for row, experiment in experiments.items():
        cell, width = Cell.of(experiment), widths[experiment.sizes.unlabeled]
        leaves, structure = jax.tree.flatten(cell)
        shapes = tuple(leaf.shape if hasattr(leaf, "shape") else leaf for leaf in leaves)
        program = programs.setdefault((width, structure, shapes), Program(width, [], []))
        program.rows.append(row)
        program.cells.append(cell)
    parameters = count_parameters(first.data, first.model)
    return Group(first.data, first.model, sizes, features, parameters, list(programs.values()))


def _shared_numbers(group: Group) -> int:
    return _COPIES * group.block_size * sum(group.sizes) * (group.features + 1)


def _cell_numbers(group: Group, hardware: Hardware) -> int:
    """The working memory of one cell on one block."""
    rows, classes = sum(group.sizes), group.data.classes
    numbers = _COPIES * rows * (group.features + classes) + _SOLVER_VECTORS * group.parameters
    if any(learner.alpha is not None for learner in group.learners):
        evaluated = DRAWS_FOR_STATISTICS * classes * (rows + group.block_size * group.sizes.labeled)
        numbers += evaluated + _CHAIN_DRAWS * group.parameters
        numbers += _COPIES * group.parameters**2 if group.model.convex else 0
    lanes = group.cpu_lanes(rows) if hardware.is_cpu else BLOCK_SIZE
    return numbers * min(lanes, group.block_size)


def _cpu_chunk(group: Group, itemsize: int) -> int:
    """It does not depend on the number of trials, so a longer run repeats a shorter one exactly."""
    rows = sum(group.sizes)
    if group.runs_chains:
        return max(1, min(4, group.cpu_lanes(rows) // BLOCK_SIZE))
    numbers = BLOCK_SIZE * rows * group.parameters
    # The calls for the cells with the fewest rows are short, however large the block is.
    few = min(4, _MOST_CHUNK_BYTES // (itemsize * numbers))
    return power_of_two(max(few, min(32, _CPU_CHUNK_NUMBERS // numbers)))


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
