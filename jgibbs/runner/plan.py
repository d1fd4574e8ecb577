"""Which cells share data and programs, how wide the batches are, and whether it all fits."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from jgibbs.compiler.programs import current_run
from jgibbs.core import BLOCK_SIZE, Model, Sizes, Solver
from jgibbs.errors import InputError
from jgibbs.optimize.implicit import MAX_NEWTON
from jgibbs.runner.hardware import Hardware, host_memory
from jgibbs.runner.padding import Layout, rooms, widths
from jgibbs.samplers import Annealed
from jgibbs.samplers.chain import DRAWS_FOR_STATISTICS
from jgibbs.simulation import Experiment, Learner
from jgibbs.simulation.estimate import count_blocks
from jgibbs.simulation.lanes import cpu_lanes, power_of_two
from jgibbs.simulation.outcome import Cell
from jgibbs.simulation.span import uses_span
from jgibbs.simulation.statistics import Selection
from jgibbs.simulation.world import World

_MOST_PROGRAMS = 16  # in a group, so that none is dropped from memory while the group runs
_CHUNKS_FOR_A_DEVICE = 4  # so that a long run saves its work along the way
_LEAST_WIDE_CHUNK = 64
_CPU_CELLS = 4
_SIDE_BY_SIDE = 8  # cells that share a CPU's products
_CPU_CHUNK_NUMBERS = 2**17  # enough work to hide the cost of a call
_MOST_CHUNK_BYTES = 2**23  # larger buffers are mapped afresh on every call
_COPIES = 4  # of a trial's rows, alive at once while it is drawn or fitted
_SOLVER_VECTORS = 32  # of weights, in the memory of L-BFGS
_CHAIN_DRAWS = 1024  # held at once, with their random numbers
_SMALL_ARRAY = 1024
_RESULT_BYTES = 600  # for each cell and block, with the copies made on the way to a Dataset


class Program(NamedTuple):
    """Cells that one compiled function serves, since they differ only in their leaves.

    Attributes:
        rows: those of each cell in turn. A cell has one for each of its `rounds`.
    """

    width: int
    rows: list[int]
    cells: list[Cell]

    @property
    def rows_by_cell(self) -> list[list[int]]:
        return np.reshape(self.rows, (len(self.cells), -1)).tolist()


class Group(NamedTuple):
    """Cells that share their rows and their teacher. Its programs see the `padded` rows."""

    world: World
    model: Model
    solver: Solver
    sizes: Sizes
    block_size: int
    features: int
    padded: Layout
    programs: list[Program]

    @property
    def parameters(self) -> int:
        return self.padded.parameters

    @property
    def rows(self) -> list[int]:
        return [row for program in self.programs for row in program.rows]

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
        wide: vectorise everything in a call, as an accelerator wants.
        largest_chunk: a cap on the blocks in one unit of work.
        run: the name by which workers join the caller's `one_run`.
    """

    groups: list[Group]
    row_of: list[int]
    seed: int
    dtype: str
    wanted: Selection
    hardware: Hardware
    blocks: int
    wide: bool
    largest_chunk: int = 2**20
    run: str = dataclasses.field(default_factory=current_run)

    @property
    def rows(self) -> int:
        return max(self.row_of) + 1

    def place(self, index: int) -> tuple[Group, Program]:
        """Where the experiment at this position of the request runs."""
        row = self.row_of[index]
        return next((g, p) for g in self.groups for p in g.programs if row in p.rows)

    @property
    def workers(self) -> int:
        """As many as the hardware has, and as fit in its memory side by side."""
        if not self.hardware.is_cpu:
            return self.hardware.workers
        most = max(self.chunk(group, 1) * sum(self.bytes(group)) for group in self.groups)
        return min(self.hardware.workers, max(1, self.hardware.memory // (2 * most)))

    def bytes(self, group: Group) -> tuple[int, int]:
        """The memory that one block needs for its rows, and for each cell that runs on it."""
        itemsize = np.dtype(self.dtype).itemsize
        return itemsize * _shared_numbers(group), itemsize * _cell_numbers(group, self.hardware)

    def gradient_bytes(self, trials: int) -> int:
        """The memory for one cell's gradient, whose backward pass holds all its trials at once."""
        return trials * np.dtype(self.dtype).itemsize * max(map(_trial_numbers, self.groups))

    def chunk(self, group: Group, blocks: int) -> int:
        """The blocks in one unit of work, when there are this many to run."""
        if self.hardware.is_cpu:
            return min(self.largest_chunk, _cpu_chunk(group, np.dtype(self.dtype).itemsize))
        each = -(-blocks // self.hardware.workers)
        each = max(each // _CHUNKS_FOR_A_DEVICE, min(each, _LEAST_WIDE_CHUNK))
        fits = self.hardware.memory // 3 // sum(self.bytes(group))
        return min(self.largest_chunk, power_of_two(min(fits, 2 * each - 1)))

    def cells_at_once(self, group: Group, chunk: int) -> int:
        if self.hardware.is_cpu:
            return _SIDE_BY_SIDE if self.vectorises_cells(group) else _CPU_CELLS
        shared, each = self.bytes(group)
        return max(1, (self.hardware.memory // 3 // chunk - shared) // each)

    def vectorises_cells(self, group: Group) -> bool:
        """Whether the cells of a call run side by side. Otherwise they take turns on each trial."""
        return not self.hardware.is_cpu or _gains_from_shared_products(group)

    def lanes(self, group: Group, width: int, chunk: int) -> int:
        return (
            chunk * BLOCK_SIZE if self.wide else group.cpu_lanes(group.padded.sizes.labeled + width)
        )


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
    families: dict[Hashable, dict[int, dict[int, Experiment]]] = {}
    row_of = []
    for experiment in experiments:
        # A tree's hash leaves out its static fields, so those that are often swept go in again.
        row = rows.setdefault(identity((experiment, experiment.n, experiment.lam)), len(rows))
        family = families.setdefault(_family(experiment, wanted), {})
        family.setdefault(experiment.n, {})[row] = experiment
        row_of.append(row)
    groups = []
    for family in families.values():
        room = rooms({n: list(cells.values()) for n, cells in family.items()}, wanted)
        groups += [group for n in family for group in _groups(family[n], wanted, room[n])]
    blocks = max(count_blocks(trials, group.block_size) for group in groups)
    check_result_size(len(rows), blocks)
    plan = Plan(groups, row_of, seed, dtype, wanted, hardware, blocks, not hardware.is_cpu)
    largest = max(groups, key=lambda group: sum(plan.bytes(group)))
    if (needed := sum(plan.bytes(largest))) > hardware.memory:
        raise InputError(
            f"one block of trials needs about {_gigabytes(needed)}, and only "
            f"{_gigabytes(hardware.memory)} is free. Lower lam, n or d, which give a trial "
            f"{sum(largest.sizes):,} rows of {largest.features:,} features, or the model's "
            f"{largest.parameters:,} weights (hidden or centres), or use float32"
        )
    return plan


def rows_and_teacher(experiment: Experiment, wanted: Selection) -> Hashable:
    """Equal for the experiments that can share a block."""
    return _family(experiment, wanted), experiment.n


def _family(experiment: Experiment, wanted: Selection) -> Hashable:
    # In their own span, the unlabeled rows depend on whether others come before them.
    span = bool(experiment.sizes.other) if uses_span(experiment, wanted) else None
    return identity((experiment.world, experiment.learner.model, experiment.solver)), span


def check_result_size(rows: int, blocks: int) -> None:
    needed, free = rows * blocks * _RESULT_BYTES, host_memory()
    if needed > free:
        raise InputError(
            f"{rows:,} cells of {blocks:,} blocks need about {_gigabytes(needed)} for their block "
            f"values, and only {_gigabytes(free)} is free. Lower trials, or the number of cells"
        )


def identity(tree: Any) -> Hashable:
    """Equal only for trees that compute the same. Large arrays and functions go by identity."""

    def key(leaf: Any) -> Hashable:
        if not eqx.is_array(leaf):
            return leaf
        return id(leaf) if leaf.size > _SMALL_ARRAY else (leaf.shape, leaf.dtype, leaf.tobytes())

    leaves, structure = jax.tree.flatten(tree)
    return structure, *map(key, leaves)


def _groups(experiments: dict[int, Experiment], wanted: Selection, room: int | None) -> list[Group]:
    cells = list(experiments.values())
    real, padded = Layout.of(cells, wanted), Layout.of(cells, wanted, room)
    width_of = dict(zip(experiments, widths(cells, padded), strict=True))
    programs: dict[tuple, Program] = {}
    for rows, cell in _runs(experiments):
        width = width_of[rows[-1]]
        leaves, structure = jax.tree.flatten(cell)
        shapes = tuple(leaf.shape if hasattr(leaf, "shape") else leaf for leaf in leaves)
        program = programs.setdefault((width, structure, shapes), Program(width, [], []))
        program.rows.extend(rows)
        program.cells.append(cell)
    found, model = list(programs.values()), cells[0].learner.model
    shared = real.world.block_size(real.sizes), padded.world.data.feature_count, padded
    return [
        Group(
            real.world, model, cells[0].solver, real.sizes, *shared, found[k : k + _MOST_PROGRAMS]
        )
        for k in range(0, len(found), _MOST_PROGRAMS)
    ]


def _runs(experiments: dict[int, Experiment]) -> Iterator[tuple[list[int], Cell]]:
    """Cells that differ only in their number of rounds are one run, as long as the longest."""
    cells = {row: Cell.of(experiment) for row, experiment in experiments.items()}
    lengths = {row: cell.learner.method.round_count for row, cell in cells.items()}
    varied, runs = len({*lengths.values()} - {0}) > 1, dict[Hashable, list[int]]()
    for row, cell in cells.items():
        key: Hashable = row
        if varied and (method := cell.learner.method).shares_run:
            key = identity(eqx.tree_at(lambda c: c.learner.method, cell, method.replace(rounds=1)))
        runs.setdefault(key, []).append(row)
    for rows in runs.values():
        rows.sort(key=lengths.__getitem__)
        saved = np.array([lengths[row] for row in rows], np.int32) if rows[1:] else None
        yield rows, dataclasses.replace(cells[rows[-1]], rounds=saved)


def _shared_numbers(group: Group) -> int:
    return _COPIES * group.block_size * sum(group.padded.sizes) * (group.features + 1)


def _cell_numbers(group: Group, hardware: Hardware) -> int:
    """The working memory of one cell on one block."""
    lanes = group.cpu_lanes(sum(group.padded.sizes)) if hardware.is_cpu else BLOCK_SIZE
    cells = _SIDE_BY_SIDE if hardware.is_cpu and _gains_from_shared_products(group) else 1
    return cells * min(lanes, group.block_size) * _trial_numbers(group)


def _trial_numbers(group: Group) -> int:
    rows, classes = sum(group.padded.sizes), group.world.data.classes
    numbers = _COPIES * rows * (group.features + classes) + _SOLVER_VECTORS * group.parameters
    numbers += max(learner.method.working_numbers(rows) for learner in group.learners)
    if not group.model.linear_score:  # a hidden layer or a basis has values for every row
        hidden = group.parameters // (1 if group.model.convex else group.features)
        numbers += _COPIES * hidden * (rows + group.block_size * group.padded.sizes.labeled)
    if any(learner.alpha is not None for learner in group.learners):
        evaluated = (
            DRAWS_FOR_STATISTICS * classes * (rows + group.block_size * group.padded.sizes.labeled)
        )
        numbers += evaluated + _CHAIN_DRAWS * group.parameters
        numbers += _COPIES * max(map(_particles, group.learners)) * (rows + group.parameters)
        numbers += _COPIES * group.parameters**2 if group.model.convex else 0
    return numbers


def _particles(learner: Learner) -> int:
    """Of annealed sampling, which scores every row with all of them at once."""
    if isinstance(learner.sampler, Annealed):
        return learner.sampler.draws
    return 0 if learner.alpha is None or learner.is_smooth_and_convex else Annealed().draws


def _cpu_chunk(group: Group, itemsize: int) -> int:
    """It does not depend on the number of trials, so a longer run repeats a shorter one exactly."""
    rows = sum(group.padded.sizes)
    if group.runs_chains or group.solver.start_matters:
        return max(1, min(4, group.cpu_lanes(rows) // BLOCK_SIZE))
    numbers = BLOCK_SIZE * rows * group.parameters
    # The calls for the cells with the fewest rows are short, however large the block is.
    few = min(4, _MOST_CHUNK_BYTES // (itemsize * numbers))
    return power_of_two(max(few, min(32, _CPU_CHUNK_NUMBERS // numbers)))


def _gains_from_shared_products(group: Group) -> bool:
    """Whether one product of the rows with several cells' weights beats one product for each.

    It does for a single linear score on rows that stay in the cache, where calls cost the most.
    """
    rows, learners = sum(group.padded.sizes), group.learners
    one_score = group.model.linear_score and group.parameters == group.features
    plain = all(each.alpha is None and each.is_smooth_and_convex for each in learners)
    by_gradients = group.parameters > MAX_NEWTON and not group.model.quadratic
    return (
        one_score
        and plain
        and not group.solver.start_matters
        and by_gradients
        and rows * group.features <= _CPU_CHUNK_NUMBERS
    )


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
