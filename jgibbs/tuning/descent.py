"""Stochastic gradient descent on the relaxed simulation, with fresh data sets at every step."""

import functools
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jgibbs.compiler.digest import array_digest
from jgibbs.compiler.programs import bounded_jit, outermost_jit
from jgibbs.core import Scalar, Status
from jgibbs.core.status import DOUBTFUL
from jgibbs.errors import InputError, UntrustedError
from jgibbs.progress import Progress
from jgibbs.runner.settings import describe
from jgibbs.simulation import Experiment
from jgibbs.simulation.estimate import run_blocks
from jgibbs.simulation.statistics.pooling import count_statuses, is_trusted
from jgibbs.store import Store, digest
from jgibbs.tuning.domain import is_cutoff
from jgibbs.tuning.goal import Goal
from jgibbs.tuning.schedule import Epoch, Schedule, Steps
from jgibbs.tuning.scoring import padded
from jgibbs.tuning.space import Point, Space

_BARRIER = 0.05  # the keep rate's distance from its floor within which the floor pushes back
_ROUNDING = 1e-12  # a gradient below this share of the objective is no effect
_LARGEST_STEP = 30.0  # in coordinates, where 1 is already a large change
_ACTIVE_SHARE = 1 / 3  # of the averaged steps on a bound, from which that bound is active
_FAR = 4.0  # in coordinates from the start, beyond which a falling objective is unbounded


class Relaxed(eqx.Module):
    """The smooth stand-in for the hard rule's objective.

    Attributes:
        label_scale: the size of the teacher's log-odds, or None if there are no labels to relax.
        rows: how many of the experiment's unlabeled rows are used. The rest are padding.
    """

    experiment: Experiment
    space: Space
    goal: Goal
    label_scale: np.ndarray | None
    rows: np.ndarray | None
    blocks: int = eqx.field(static=True)

    @staticmethod
    def of(
        experiment: Experiment,
        space: Space,
        goal: Goal,
        label_scale: np.ndarray | None,
        batch: int,
        pool: int,
    ) -> "Relaxed":
        """Padded to `pool` unlabeled rows, it has one program for every λ."""
        rows = np.asarray(experiment.m, np.int32) if pool else None
        experiment = padded(experiment, pool) if pool else experiment
        blocks = math.ceil(batch / experiment.block_size)
        return Relaxed(experiment, space, goal, label_scale, rows, blocks)

    def __call__(
        self, point: Array, seed: Array, step: Array, softness: Scalar
    ) -> tuple[Float[Array, " outputs"], Int[Array, " statuses"]]:
        """The objective, followed by the keep rate if that has a floor."""
        settings, goal = self.space.traced(point), self.goal
        if self.label_scale is not None:
            settings["softness"] = softness * self.label_scale
        settings["error_softness"] = softness
        key = jax.random.fold_in(jax.random.key(seed), step)
        experiment = self.experiment.set(**settings)
        pooled = run_blocks(experiment, key, self.blocks, goal.selection(), self.rows)
        means = {name: value.mean() for name, value in pooled.unchecked.items()}
        outputs = [goal(means)] if goal.floor is None else [goal(means), means[goal.floored]]
        return jnp.stack(outputs), count_statuses(pooled.status)


class Run(NamedTuple):
    """One descent.

    Attributes:
        path: the start, and the point after each step.
        end: the mean of the path's last part.
        active_bound: the bound on which a coordinate often lay in that part, or NaN. A mean of
            noisy steps never quite lands there.
        keep_slope: the keep rate's gradient there, if it has a floor.
        falling: the coordinates along which more steps would clearly have gained.
        inert: the settings that had no effect at any step.
    """

    path: Float[np.ndarray, "steps coordinates"]
    end: Point
    active_bound: Point
    keep_slope: Point
    falling: np.ndarray
    inert: set[str]

    @staticmethod
    def straight(start: Point, end: Point) -> "Run":
        """Where a search that takes no steps of ours began and ended."""
        zero = np.zeros_like(end)
        return Run(np.array([start, end]), end, zero + np.nan, zero, zero > 0, set())


class RelaxedDescent:
    """One descent from one start. One compiled program serves every step and start.

    It is deterministic, so it resumes by starting again and reading each step's gradient from the
    store. No optimizer's state has to be kept.
    """

    def __init__(
        self, relaxed: Relaxed, schedule: Schedule, seed: int, store: Store, progress: Progress
    ) -> None:
        arrays, static = eqx.partition(relaxed, eqx.is_array)
        self.relaxed: Relaxed = eqx.combine(jax.device_put(arrays), static)
        self._schedule, self._seed, self._store, self._progress = schedule, seed, store, progress
        self._space, self._limits = relaxed.space, relaxed.space.limits
        self._trials = relaxed.blocks * relaxed.experiment.block_size
        self._inert, self._counts = set(self._space.names), np.zeros(len(Status), int)
        self._path: list[Point] = []
        self._keep_slopes: list[Point] = []
        self._batches = 0

    def run(self, start: Point) -> Run:
        self._path.append(start)
        self._state = self._schedule.optimizer.init(jnp.asarray(start))
        self._subject = _digest(self.relaxed, start, self._where(1.0))
        finished: list[Steps] = []
        while not self._is_flat and (epoch := self._schedule.after(finished)):
            finished.append(self._take(epoch))
        self._check_trials(finished=True)

        last, (low, high) = finished[-1], self._limits
        end = last.points.mean(axis=0)
        self._check_unbounded(start, end, last.falling)
        often = [np.mean(last.points == bound, axis=0) > _ACTIVE_SHARE for bound in (low, high)]
        active = np.select(often, [low, high], np.nan)
        keep_slope = np.mean(self._keep_slopes[-len(last.points) :], axis=0)
        falling = last.falling & (not last.is_settled)
        return Run(np.array(self._path), end, active, keep_slope, falling, self._inert)

    @property
    def _is_flat(self) -> bool:
        """Whether no setting has any effect, which more steps would not change."""
        has_floor = self.relaxed.goal.floor is not None
        return len(self._path) > 2 and self._inert == set(self._space.names) and not has_floor

    def _take(self, epoch: Epoch) -> Steps:
        steps = [self._step(epoch, width) for width in epoch.widths if not self._is_flat]
        points, values, gradients = map(np.array, zip(*steps[-epoch.averaged :], strict=True))
        blocked = np.any(points == np.where(gradients.mean(axis=0) > 0, *self._limits), axis=0)
        return Steps(epoch, points, values, gradients * ~blocked, epoch.batches * self._trials)

    def _step(self, epoch: Epoch, width: float) -> tuple[Point, float, Point]:
        """Where it ends, and the objective and its gradient where it began."""
        point, where = self._path[-1], self._where(width)
        batches = [self._batch(width) for _ in range(epoch.batches)]
        values, slopes = (np.mean(part, axis=0) for part in zip(*batches, strict=True))
        if not (np.isfinite(values).all() and np.isfinite(slopes).all()):
            raise self._diverged(point, "the objective or its gradient is not finite")
        has_effect = np.abs(slopes[0]) > _ROUNDING * np.abs(values[0])
        self._inert -= {name for name, part in self._space.slices.items() if has_effect[part].any()}

        gradient = self._projected(values, slopes)
        update, self._state = _update(
            self._schedule.optimizer, self._state, self.relaxed, point, where, values[0], gradient
        )
        if not np.all(np.abs(update := np.asarray(update)) < _LARGEST_STEP):
            raise self._diverged(point, "the optimizer took a huge step. Lower its learning rate")
        self._path.append(np.clip(point + update / 2**epoch.level, *self._limits))
        self._keep_slopes.append(slopes[-1])
        return self._path[-1], values[0], gradient

    def _batch(self, width: float) -> tuple[np.ndarray, np.ndarray]:
        """The outputs of `Relaxed` and their gradients, on data sets that are new."""
        point, store = self._path[-1], self._store
        simulate = functools.partial(_plain_slopes, self.relaxed, point, self._where(width))
        question = [self._subject, self._seed, self._batches, float(width), point.tolist()]
        is_timed = self._batches > 0 and store.answer(question) is None  # the first may compile
        values, slopes, counts = map(np.array, store.recall(question, simulate))
        self._batches += 1
        self._counts += counts
        self._check_trials(finished=False)
        self._progress.advance(self._trials, is_timed)
        return values, slopes

    def _where(self, width: float) -> tuple:
        return np.uint32(self._seed), np.uint32(self._batches), np.asarray(width)

    def _projected(self, values: np.ndarray, slope: np.ndarray) -> Point:
        """The gradient, projected so that a step raises a keep rate that is below its floor.

        Only directions enter, so it needs no penalty weight in the objective's units.
        """
        floor, gradient, keep = self.relaxed.goal.floor, slope[0], slope[-1]
        if floor is None or not np.linalg.norm(keep) > 0:
            return gradient
        uphill = keep / np.linalg.norm(keep)
        needed = np.linalg.norm(gradient) * min(1, (floor - values[1]) / _BARRIER)
        return gradient - max(0, needed + gradient @ uphill) * uphill

    def _check_trials(self, finished: bool) -> None:
        """A few chains fail a diagnostic by chance, so those are judged over the whole run."""
        counts = self._counts
        failed = [status for status in Status if status and counts[status]]
        if failed and (failed[0] not in DOUBTFUL or (finished and not is_trusted(counts))):
            reason = self.relaxed.experiment.explain(failed[0])
            raise self._diverged(self._path[-1], f"in {counts[failed[0]]} trials, {reason}")

    def _check_unbounded(self, start: Point, end: Point, falling: np.ndarray) -> None:
        space, (low, high) = self._space, self._limits
        open_ended = np.isinf(np.where(end > start, high, low))
        for index in np.flatnonzero(falling & open_ended & (np.abs(end - start) > _FAR)):
            if (name := space.name_at(int(index))) != "gate":  # its weights grow to sharpen it
                way = "grows" if end[index] > start[index] else "shrinks"
                cause = (
                    f"the objective keeps falling as {name} {way}. "
                    "Give it bounds, a start further that way, or more steps"
                )
                raise self._diverged(end, cause)

    def _diverged(self, point: Point, cause: str) -> UntrustedError:
        settings = self._space.settings(point).items()
        at = "".join(f", {name} = {v:.3g}" for name, v in settings if isinstance(v, float))
        return UntrustedError(f"tuning diverged (step {len(self._path)}{at}): {cause}")


def refuse_inert(runs: list[Run], goal: Goal) -> None:
    if inert := sorted(set.intersection(*(run.inert for run in runs))):
        advice = ". If no row is kept there, start lower" * is_cutoff(inert[0])
        raise InputError(
            f"{inert[0]} has no effect on the {goal.name} where tuning started{advice}"
        )


def _digest(relaxed: Relaxed, point: Point, where: tuple) -> str:
    """Of all that decides a gradient, apart from the values of the point and of `where`."""
    arrays = [array_digest(leaf) for leaf in jax.tree.leaves(relaxed) if eqx.is_array(leaf)]
    users_code, dtype = _slopes.digest(relaxed, point, where), jnp.result_type(float).name
    return digest([describe(relaxed), arrays, users_code, dtype])


def _plain_slopes(relaxed: Relaxed, point: Point, where: tuple) -> list[list]:
    return [array.tolist() for array in jax.device_get(_slopes(relaxed, point, where))]


@outermost_jit
def _slopes(relaxed: Relaxed, point: Array, where: tuple) -> tuple[Array, Array, Array]:
    values, pull_back, counts = jax.vjp(lambda p: relaxed(p, *where), point, has_aux=True)
    if len(values) == 1:
        return values, pull_back(jnp.ones_like(values))[0][None], counts
    return values, jax.vmap(pull_back)(jnp.eye(len(values)))[0], counts


@bounded_jit
def _update(
    optimizer: optax.GradientTransformation,
    state: optax.OptState,
    relaxed: Relaxed,
    point: Point,
    where: tuple,
    value: Scalar,
    gradient: Point,
) -> tuple[optax.Updates, optax.OptState]:
    """Apart from `_slopes`, so that another optimizer does not compile the simulation again."""
    return optax.with_extra_args_support(optimizer).update(
        gradient,
        state,
        point,
        value=value,
        grad=gradient,
        value_fn=lambda p: relaxed(p, *where)[0][0],
    )
