"""Tuning on a formula, where one holds."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import optimize

from jgibbs.formulas import Formula, NoFormula, predict, predict_each
from jgibbs.methods import Supervised
from jgibbs.simulation import Experiment
from jgibbs.tuning.goal import Goal
from jgibbs.tuning.scoring import Scorer
from jgibbs.tuning.space import REACH, Point, Space

_NUDGE = 0.01
_FIRST_STEP = 0.25
_EVALUATIONS = 60  # for each coordinate


@dataclasses.dataclass(frozen=True, kw_only=True)
class FormulaScorer(Scorer):
    """Scores from a formula: two equal blocks, so that every standard error is 0."""

    formula: Formula

    @staticmethod
    def of(goal: Goal, experiment: Experiment, space: Space, start: Point) -> "FormulaScorer":
        """Raises `NoFormula` unless one holds around the start."""
        # A formula may hold only at the start itself, as for η = m/n or equal class thresholds.
        low, high = space.limits
        nudge = _NUDGE * np.linspace(1, 2, len(start))
        nearby = np.where(start + nudge < high, start + nudge, np.maximum(start - nudge, low))
        found = predict(experiment.set(**space.settings(nearby)), goal.needs)
        if found.formula is None or not found.values.keys() >= set(goal.reads):
            raise NoFormula(found.note or f"no formula gives {' and '.join(goal.needs)} here")
        return FormulaScorer(goal, 0, 0, "float64", formula=found.formula)

    def minimise(
        self, experiment: Experiment, space: Space, starts: list[Point], tolerance: float
    ) -> Point:
        """From the best of the starts.

        It takes no gradient. So nothing is compiled for it, and every point is checked against
        the formula's range of validity.
        """
        goal = self.goal

        @functools.cache
        def values(*point: float) -> tuple[float, float]:
            scores = self({"": experiment.set(**space.settings(np.array(point)))})
            objective, floor = scores.of("", goal.name).mean, goal.floor
            # A keep rate that the formula withholds is a small one.
            spare = 0 if floor is None else np.nan_to_num(scores.of("", goal.floored).mean) - floor
            return (objective if np.isfinite(objective) else np.inf), float(spare)

        def rank(point: Point) -> tuple[float, float]:
            objective, spare = values(*point)
            return max(0, -spare - 1e-6), objective

        start, (low, high) = min(starts, key=rank), space.limits
        box = np.where(np.isinf([low, high]), [start - REACH, start + REACH], [low, high])
        floor = optimize.NonlinearConstraint(lambda point: values(*point)[1], 0, np.inf)
        found = optimize.minimize(
            lambda point: values(*point)[0],
            start,
            method="COBYQA",
            bounds=box.T,
            constraints=[] if goal.floor is None else floor,
            options={
                "initial_tr_radius": _FIRST_STEP,
                "final_tr_radius": tolerance,
                "maxfev": _EVALUATIONS * len(start),
            },
        )
        return min(start, np.clip(found.x, *box), key=rank)

    def _tabulate(self, cells: Sequence[Experiment], trials: int | None = None) -> xr.Dataset:
        names = list(self.goal.reported.by_name)
        found = predict_each(cells, names, [self.formula])
        columns: dict[str, Any] = {
            "trials": ("cell", [0] * len(cells)),
            "failure": ("cell", [one.note or "the formula gives none" for one in found]),
        }
        for name in names:
            if name in self.goal.needs or any(name in one.values for one in found):
                values = np.array([one.values.get(name, np.nan) for one in found])
                columns[name], columns[f"{name}_se"] = ("cell", values), ("cell", 0 * values)
                columns[f"{name}_blocks"] = ("cell", "block"), np.column_stack([values, values])
        return xr.Dataset(columns)

    def _without_unlabeled(self, learner: Experiment) -> Experiment:
        return learner.replace(method=Supervised(), eta=None)

    def _at_best_ridge(
        self, learner: Experiment, same_ridge: xr.Dataset, cells: Sequence[Experiment]
    ) -> xr.Dataset:
        # The risk includes the penalty, so a formula's risks at two ridges do not compare.
        reason = "only a simulation can score it at its best ridge"
        return xr.Dataset({"failure": ("cell", [reason])})
