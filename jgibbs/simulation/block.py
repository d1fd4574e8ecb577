"""A block of trials: the one unit of randomness, error bars, parallel work and checkpoints."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.compiler.tracing import map_in_lanes
from jgibbs.core import Model, Rows, Sample, Sizes, Solver, Status, status_unless, target_of
from jgibbs.simulation.learner import Labeled
from jgibbs.simulation.world import World


class Unlabeled(NamedTuple):
    """Each trial's unlabeled rows, and their hidden labels. A block's trials start at `first`."""

    x: Float[Array, "trials features rows"]
    y: Float[Array, "trials rows"]
    first: Int[Array, ""]

    def of_trial(self, index: Array | int, width: int) -> tuple[Array, Array]:
        """Its first `width` rows."""

        def take(values: Array) -> Array:
            start = (self.first + index, *[0] * (values.ndim - 1))
            sizes = (1, *values.shape[1:-1], max(1, width))
            return jax.lax.dynamic_slice(values, jnp.asarray(start, jnp.int32), sizes)[0]

        return take(self.x), take(self.y)


class Block(NamedTuple):
    """The rows and supervised fits that a sweep's cells share. The first axis is the trial.

    Attributes:
        shared: the labeled rows as other trials are tested on them, or None if as they are.
        test: rows of the test population, or None if the labeled rows are such.
        log_chance: see `Drawn`.
    """

    key: PRNGKeyArray
    labeled: Labeled
    other: Labeled | None
    unlabeled: Unlabeled
    shared: Rows | None
    test: Rows | None
    status: Int[Array, " trials"]
    log_chance: Float[Array, " trials"] | None

    @property
    def labeled_for_others(self) -> Rows:
        return self.labeled.rows if self.shared is None else self.shared


def draw_block(
    key: PRNGKeyArray,
    index: Array,
    world: World,
    model: Model,
    solver: Solver,
    sizes: Sizes,
    lanes: int,
) -> Block:
    """The block with this index, among those of a run's key."""
    data_key, labeled_key, other_key, training_key = jax.random.split(
        jax.random.fold_in(key, index), 4
    )
    data = world.data
    labeled, unlabeled, other, test, log_chance = world.draw(data_key, sizes)

    def fit(key: PRNGKeyArray, sample: Sample) -> Labeled:
        def one(trial: tuple) -> tuple:
            return Labeled.of(trial[0], model, trial[1], data.classes, solver)[1:]

        rows = world.as_rows(sample)
        keys = jax.random.split(key, len(rows.y))
        return Labeled(rows, *map_in_lanes(one, (keys, rows), lanes))

    def for_others(sample: Sample) -> Rows:
        x = data.as_test_rows(jax.random.fold_in(labeled_key, 2**31), sample[0])
        return world.as_rows((x, sample[1]))

    x, y = unlabeled
    if sizes.unlabeled == 0:  # one row of padding, since reductions refuse an empty axis
        x, y = labeled[0][:, :1], labeled[1][:, :1]
    valid = target_of(data.classes).is_valid(labeled[1]).all(axis=1)
    if not (data._always_finite and world.labeled.is_plain and world.unlabeled.is_plain):
        valid &= jnp.isfinite(sum(part.sum(axis=(1, 2)) for part in (labeled[0], x, other[0])))
    return Block(
        training_key,
        fit(labeled_key, labeled),
        fit(other_key, other) if sizes.other else None,
        Unlabeled(x.swapaxes(1, 2), y, jnp.int32(0)),
        for_others(labeled) if data.overrides("as_test_rows") else None,
        None if test is None else for_others(test),
        status_unless(valid, Status.DATA_NOT_FINITE),
        log_chance,
    )


def pick_block(blocks: Block, number: Array) -> Block:
    """One of several stacked blocks. Its unlabeled rows stay where they are, as a copy is slow."""
    x, y, _ = blocks.unlabeled
    unlabeled = Unlabeled(jax.lax.collapse(x, 0, 2), jax.lax.collapse(y, 0, 2), number * x.shape[1])
    block = jax.tree.map(lambda leaf: leaf[number], blocks._replace(unlabeled=None))  # type: ignore[arg-type]
    return block._replace(unlabeled=unlabeled)
