"""Supervised learning as a baseline: at the cell's own ridge, or at its best one.

Every kept pseudo-label brings its own ridge. So a gain over supervised learning at the same ν may
be no more than what a larger ν gives for free.
"""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray

from jgibbs.core import (
    Method,
    Model,
    Prepared,
    Risk,
    Rows,
    Scalar,
    Setting,
    Solver,
    Term,
    Trial,
    setting,
)
from jgibbs.methods import Supervised
from jgibbs.models import RidgeModel
from jgibbs.runner.driver import Runner
from jgibbs.runner.plan import identity
from jgibbs.runner.result import SUFFIXES
from jgibbs.simulation import Experiment, paths
from jgibbs.simulation.statistics import Selection, select_statistics
from jgibbs.uncertainty import MIN_TRIALS

# The ridges that are tried are the cell's own times 2 to these powers, four at a time.
_COARSE_STEP = 3
_FIRST_POWERS = range(-3, 19, _COARSE_STEP)
_POWERS = range(-15, 31)
_RIDGE_IF_ZERO = 0.01
_SAME_LOSS = 1e-4  # as a share of the loss, which levels off as the ridge grows or shrinks


class LabeledOnly(Method):
    """Supervised learning on the first rows of S, under a ridge of its own.

    It is scored by the experiment's model, so its risk compares with that of any other method.
    One program serves every size and ridge.
    """

    labels: Setting = setting(1, low=1)
    ridge: Setting = setting(None, low=0)

    uses_unlabeled = uses_eta = False
    rotation_invariant = True

    @property
    def convex(self) -> bool:
        return True

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return Prepared(trial.unlabeled)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        if (place := _ridge_of(model)) is not None:
            model = paths.replaced(model, {place.path: self.ridge})
        weight = (jnp.arange(len(labeled.y)) < self.labels) / self.labels
        return Risk.of(Term(model, dataclasses.replace(labeled, weight=weight)))


def same_ridge_twin(cell: Experiment, has_lam_zero: bool) -> Experiment:
    """Supervised learning with all the cell's other settings."""
    # At λ = 0 it is a cell that the grid has anyway, or one whose warm rounds share a run.
    at_zero = has_lam_zero or cell.solver.warm_start
    if cell.method.splits and at_zero and cell.method.round_count:
        return cell.replace(lam=0)
    return cell.replace(method=Supervised(), solver=_as_long(cell), lam=0, eta=None)


def has_ridge(experiment: Experiment) -> bool:
    return _ridge_of(experiment.model) is not None


def labeled_only(cell: Experiment, labels: int, n: int, power: int | None = None) -> Experiment:
    """The cell's learner on the first of n labeled rows, with its ridge times 2 to a power."""
    ridge = None if (place := _ridge_of(cell.model)) is None else float(place.value)
    if power is not None:
        ridge = (ridge or _RIDGE_IF_ZERO) * 2.0**power
    return cell.replace(
        method=LabeledOnly(labels, ridge), solver=_as_long(cell), n=n, lam=0, eta=None
    )


@dataclasses.dataclass
class RidgeSearch:
    """The best ridge for one learner, chosen on other trials than the runner's.

    Attributes:
        learner: gives the experiment whose ridge is its own times 2 to a power.
        beside: as in `Runner.score`.
    """

    runner: Runner
    learner: Callable[[int], Experiment]
    wanted: Selection
    beside: Sequence[Experiment] = ()

    def __post_init__(self) -> None:
        seed = int(np.random.SeedSequence([self.runner.seed, 1]).generate_state(1)[0])
        self._chooser = dataclasses.replace(self.runner, seed=seed, trials=MIN_TRIALS)
        self._losses: dict[int, xr.Dataset] = {}

    def best_power(self, loss: str, near: int | None = None) -> int | None:
        """The power with the least loss, or None if there is no ridge or none gives a number.

        Without a power to start `near`, the whole range is scanned, since it can hold plateaus.
        """
        if not has_ridge(self.learner(0)):
            return None
        powers = list(_FIRST_POWERS if near is None else range(near - 2, near + 2))
        while True:
            self._try([p for p in powers if p in _POWERS and p not in self._losses])
            losses = {p: self.loss_at(p, loss) for p in self._losses}
            if not (losses := {p: value for p, value in losses.items() if math.isfinite(value)}):
                return None
            least = min(losses.values())
            ties = [p for p, value in losses.items() if value <= least + _SAME_LOSS * abs(least)]
            best = min(ties, key=lambda power: abs(power - (near or 0)))
            if not (powers := self._around(best, _COARSE_STEP if near is None else 1)):
                return best

    def loss_at(self, power: int, loss: str) -> float:
        """On the trials that choose, for a power that the search has tried."""
        return float(self._losses[power][loss])

    def _around(self, best: int, step: int) -> list[int]:
        """The powers to try next: further out if the best is at an end, and else beside it."""
        outwards = (best == max(self._losses)) - (best == min(self._losses))
        # Four coarse steps would reach ridges so weak that every fit runs to its last iteration.
        further = [best + outwards * step * k for k in range(1, 5 if step == 1 else 2)]
        for powers in (further, range(best - step + 1, best + step)):
            if new := [p for p in powers if p in _POWERS and p not in self._losses]:
                return new
        return []

    def _try(self, powers: list[int]) -> None:
        if powers:
            learners = [self.learner(power) for power in powers]
            scores = self._chooser.score(learners, self.wanted, beside=self.beside)
            self._losses |= {power: scores.isel(cell=k) for k, power in enumerate(powers)}


def best_supervised(
    runner: Runner,
    cells: Sequence[Experiment],
    wanted: Selection,
    same_ridge: xr.Dataset,
    beside: Sequence[Experiment] = (),
) -> xr.Dataset:
    """For each cell, supervised learning at its best ridge, paired with the runner's scores.

    Args:
        same_ridge: the scores of each cell's `same_ridge_twin`, which stand for a model that has
            no ridge.
        beside: as in `Runner.score`.

    Returns:
        Along `cell`, the three variables of each statistic that `has_baseline`, and the ridge
        behind it as `NAME_nu`.
    """
    parts = [part for part in wanted.parts if part.has_baseline and part.name in same_ridge]
    best = same_ridge[[part.name + suffix for part in parts for suffix in SUFFIXES]].copy(deep=True)
    families: dict[Hashable, list[int]] = {}
    for index, cell in enumerate(cells):
        if has_ridge(cell):
            families.setdefault(learner_identity(cell), []).append(index)
    for members in families.values():
        paired = [*{cells[index].sizes: cells[index] for index in members}.values(), *beside]
        found = _at_best_ridge(runner, paired, select_statistics(parts), best.sizes["block"])
        for name, values in found.items():
            if name not in best:
                best[name] = "cell", np.full(len(cells), np.nan)
            best[name].values[members] = values
    return best


def learner_identity(cell: Experiment) -> Hashable:
    """Equal for the cells that have one supervised baseline."""
    parts = cell.world, cell.model, _as_long(cell), cell.learner.prior, cell.sampler
    return identity((*parts, cell.n, cell.alpha))


def _as_long(cell: Experiment) -> Solver:
    """A baseline gets as many steps as the cell's warm rounds take together."""
    return cell.solver.in_one_go(1 + cell.method.round_count)


def _at_best_ridge(
    runner: Runner, cells: list[Experiment], wanted: Selection, blocks: int
) -> dict[str, Any]:
    cell, n = cells[0], cells[0].n
    search = RidgeSearch(runner, partial(labeled_only, cell, n, n), wanted, cells)
    chosen = {part.name: search.best_power(part.name) for part in wanted.parts if part.is_loss}
    powers = list(dict.fromkeys(chosen.values()))
    learners = [labeled_only(cell, n, n, power) for power in powers]
    scores = runner.score(learners, wanted, beside=cells, blocks=blocks)
    columns: dict[str, Any] = {}
    for name in [name for name in sorted(wanted.named) if name in scores]:
        index = powers.index(chosen.get(name, chosen["risk"]))
        columns |= {name + suffix: scores[name + suffix].values[index] for suffix in SUFFIXES}
        columns[f"{name}_nu"] = learners[index].get("ridge")
    return columns


def _ridge_of(model: Model) -> paths.Place | None:
    """A user's own model may have another setting of that name."""
    places = [place for place in paths.places(model) if isinstance(place.holder, RidgeModel)]
    return next((place for place in places if place.field.name == "nu"), None)
