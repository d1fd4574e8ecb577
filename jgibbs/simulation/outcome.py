"""One trained trial, as a statistic sees it. Only what a statistic reads is computed."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.compiler.tracing import in_memory
from jgibbs.core import (
    Model,
    Path,
    Pools,
    Posterior,
    Prepared,
    Rows,
    Scalar,
    Setting,
    Sizes,
    Status,
    Term,
    Trial,
    Weights,
    class_labels,
    first_failure,
    log_odds,
    status_unless,
)
from jgibbs.simulation.block import Block, draw_block
from jgibbs.simulation.experiment import Experiment
from jgibbs.simulation.gibbs import log_partition
from jgibbs.simulation.learner import Labeled, Learner, Trained
from jgibbs.simulation.population import PopulationRisk
from jgibbs.simulation.world import World

T = TypeVar("T")
_FEW_FEATURES = 16
_SHARED_BY_ROUNDS = ("supervised", "test", "_pools", "_trial", "_path")


class Cell(eqx.Module):
    """What tells one cell of a sweep from the others on the same block.

    Attributes:
        pool: how many of the block's unlabeled rows a round uses. The rest weigh nothing.
        m: the number that enter its risk, which is 0 where the pool only measures the labeler.
        rounds: the rounds to measure, if it stands for several cells that differ only in those.
    """

    learner: Learner
    pool: Setting
    m: Setting
    error_softness: Setting = None
    rounds: Setting = None

    @staticmethod
    def of(experiment: Experiment) -> "Cell":
        learner = experiment.learner
        pool = experiment.sizes.unlabeled // learner.method.pools
        m = min(pool, experiment.m)
        return Cell(learner, np.int32(pool), np.int32(m), experiment.error_softness)


class Information(NamedTuple):
    """Theorem 1's two terms over α, which stay finite as α → ∞.

    Attributes:
        divergence: KL(P(W | S, Û) ‖ P(W | S′, Û)), with S′ the next trial's labeled set.
        gap: log Λ(S, Û) − log Λ(S′, Û).
        labeled_weight: the weight of L(w, S) in the risk, or None if the theorem does not hold.
    """

    divergence: Scalar
    gap: Scalar
    labeled_weight: Scalar | None
    status: Int[Array, ""]


@dataclasses.dataclass
class Outcome:
    """A learner on one trial of a block.

    Attributes:
        width: the static number of unlabeled rows, of which the cell uses the first.
        offset: how far from the supervised fit the search for the minimiser starts.
        round: the number of the round whose student it is. By default the last.
    """

    cell: Cell
    world: World
    block: Block
    index: Array
    width: int
    offset: Weights | float = 0.0
    round: Array | None = None

    @staticmethod
    def alone(cell: Cell, world: World, sizes: Sizes, seed: Array, trial: Array) -> "Outcome":
        """The trial with this number in a sweep with this seed, whose blocks have these sizes."""
        number, index = jnp.divmod(trial, world.block_size(sizes))
        key, learner = jax.random.key(seed), cell.learner
        block = draw_block(key, number, world, learner.model, learner.solver, sizes, lanes=1)
        return Outcome(cell, world, block, index.astype(jnp.int32), sizes.unlabeled)

    def rounds(self) -> Callable[[Array], "Outcome"]:
        """From a round's number to its outcome. They all share one run."""
        shared = {name: getattr(self, name) for name in _SHARED_BY_ROUNDS}

        def at(number: Array) -> Outcome:
            outcome = dataclasses.replace(self, round=number)
            vars(outcome).update(shared)
            return outcome

        return at

    @property
    def rounds_are_trained(self) -> bool:
        """Whether their one run has left no student to train."""
        return self._path(None).student is not None

    @property
    def model(self) -> Model:
        return self.cell.learner.model

    @property
    def classes(self) -> int:
        return self.cell.learner.classes

    @property
    def labeled(self) -> Rows:
        """S, as it was observed."""
        return self.supervised.rows

    @property
    def unlabeled(self) -> Rows:
        """U, without its labels. Of fresh pools, it is the round's own."""
        return self._pool[0]

    @property
    def true_labels(self) -> Float[Array, " rows"]:
        """The hidden labels of U. An outlier's matches no class."""
        return self._pool[1]

    @property
    def prepared(self) -> Prepared:
        """Û."""
        return self.trained.prepared

    @property
    def posterior(self) -> Posterior:
        return self.trained.posterior

    @cached_property
    def test(self) -> Rows:
        """Rows of the test population that did not train this trial, weighted to give a mean."""
        return self.held_out(
            self.block.labeled_for_others if self.block.test is None else self.block.test
        )

    def expect(self, function: Callable[[Weights], Array]) -> Array:
        """The mean of a function of the weights over the learner's draws."""
        return self.posterior.as_random().expect(function)

    def log_odds(self, w: Weights) -> Float[Array, "classes rows"]:
        """Of each class against the rest, on the test rows. Their sigmoids are probabilities."""
        return log_odds(self.model.scores(w, self.test.x))

    def mistakes(self, w: Weights) -> Float[Array, " rows"]:
        """The 0-1 loss of each test row, or a sigmoid in its place under `error_softness`."""
        scores, y = self.model.scores(w, self.test.x), self.test.y
        margins = y * scores
        if scores.ndim == 2:
            own = class_labels(len(scores))[:, None] == y
            margins = (own * scores).sum(axis=0) - jnp.where(own, -jnp.inf, scores).max(axis=0)
        if self.cell.error_softness is None:
            return (1 - jnp.sign(margins)) / 2  # a tie is half a mistake
        # Like the count, it ignores the scores' scale.
        size = jnp.sqrt(self.test.weight @ margins**2 + jnp.finfo(margins.dtype).tiny ** 0.5)
        return jax.nn.sigmoid(-margins / (self.cell.error_softness * size))

    @cached_property
    def train_risk(self) -> Scalar:
        """L(W, S)."""
        return self.posterior.expect(Term(self.model, self.labeled))

    @cached_property
    def test_risk(self) -> Scalar:
        """The risk on the test rows."""
        return self.posterior.expect(Term(self.model, self.test))

    @cached_property
    def risk(self) -> Scalar:
        """L_P(W): exact if the source knows it, and otherwise `test_risk`."""
        return self.test_risk if self.population is None else self.posterior.expect(self.population)

    @cached_property
    def population(self) -> PopulationRisk | None:
        return PopulationRisk.of_test_rows(self.world, self.model, self.supervised.start)

    @cached_property
    def labeled_population(self) -> PopulationRisk | None:
        if self.world.labeled.is_plain:
            return None if self.world.data.as_gaussians is None else self.population
        return PopulationRisk.of_labeled_rows(self.world, self.model, self.supervised.start)

    @cached_property
    def information(self) -> Information:
        learner, (prepared, risk, mode, posterior) = self.cell.learner, self.trained
        swapped = self.supervised_of(self.index + 1)
        other_risk = learner.risk(swapped.rows, prepared)
        other_mode = learner.mode(other_risk, mode.w if other_risk.shape.convex else swapped.start)
        if learner.alpha is None:
            gap, status = other_risk(other_mode.w) - risk(mode.w), other_mode.status
        else:
            # Both estimates take the same key, so that most of their error cancels.
            key = jax.random.fold_in(self.block.key, 0)
            targets = learner.target(risk), learner.target(other_risk)
            sampler = learner.sampler_for(targets[0], len(mode.w))
            own = log_partition(key, sampler, targets[0], mode.w)
            other = log_partition(key, sampler, targets[1], other_mode.w)
            gap = (own.value - other.value) / learner.alpha
            status = first_failure(other_mode.status, own.status, other.status)
        rise = posterior.expect(lambda w: other_risk(w) - risk(w))
        return Information(rise - gap, gap, learner.labeled_weight(self.labeled, prepared), status)

    @cached_property
    def key(self) -> PRNGKeyArray:
        return jax.random.fold_in(self.block.key, self.index + 1)

    @cached_property
    def supervised(self) -> Labeled:
        return self._slice(lambda: jax.tree.map(lambda leaf: leaf[self.index], self.block.labeled))

    @cached_property
    def trained(self) -> Trained:
        start = self.supervised.start + self.offset
        return self.cell.learner.train(self.key, self._trial, start, self._path(self.round))

    @cached_property
    def status(self) -> Int[Array, ""]:
        finite = status_unless(jnp.isfinite(self.train_risk + self.risk), Status.LOSS_NOT_FINITE)
        return first_failure(self.block.status[self.index], self.posterior.status, finite)

    def supervised_of(self, index: Array) -> Labeled:
        """Another trial's labeled set and fit. The last trial is followed by the first."""
        return jax.tree.map(lambda leaf: leaf[index % len(leaf)], self.block.labeled)

    def trial(self, labeled: Labeled) -> Trial:
        """What the method sees of this trial's other rows, beside a given labeled set."""
        return self.cell.learner.trial(
            labeled,
            self._pools.rows,
            other=jax.tree.map(lambda leaf: leaf[self.index], self.block.other),
            class_shares=self.world.data.class_shares,
            true_labels=self._pools.truth,
            has_intercept=self.world.data.has_intercept,
        )

    def held_out(self, sets: Rows) -> Rows:
        """A set of rows for each trial, as one set in which this trial's weigh nothing."""
        trials, features, rows = sets.x.shape
        others = jnp.arange(trials * rows) // rows != self.index
        weight = others * sets.weight.ravel() / (trials - 1)
        # The same for every trial, so XLA moves it out of their loop, as it would not a transpose.
        x = in_memory(lambda: sets.x.swapaxes(0, 1).reshape(features, -1), self.block.status[0])
        return Rows(x, sets.y.ravel(), weight, padded=False)

    @cached_property
    def _trial(self) -> Trial:
        return self.trial(self.supervised)

    @cached_property
    def _path(self) -> Path:
        return self.cell.learner.unroll(self.key, self._trial)

    @cached_property
    def _pools(self) -> Pools:
        x, y = self._slice(lambda: self.block.unlabeled.of_trial(self.index, self.width))
        number = self.cell.learner.method.pools
        rows = number * self.cell.pool
        weight = (jnp.arange(len(y)) < rows) / jnp.maximum(rows, 1).astype(x.dtype)
        return Pools(Rows(x, jnp.zeros_like(y), weight, padded=False), y, number, self.cell.pool)

    @cached_property
    def _pool(self) -> tuple[Rows, Array]:
        return self._pools.at((self._pools.number if self.round is None else self.round) - 1)

    def _slice(self, take: Callable[[], T]) -> T:
        is_wide = self.world.data.feature_count > _FEW_FEATURES
        return in_memory(take, self.index) if is_wide else take()
