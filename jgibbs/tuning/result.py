"""What tuning found, for one experiment or each cell of a grid, and what that means."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jgibbs.compiler.programs import one_run
from jgibbs.progress import Progress
from jgibbs.runner.settings import describe
from jgibbs.simulation import Experiment
from jgibbs.tuning.descent import Run
from jgibbs.tuning.domain import is_cutoff, is_rule
from jgibbs.tuning.interval import FLAT, INSIDE, USUAL_PROBES, Interval, find_intervals
from jgibbs.tuning.options import USUAL_TRIALS, Budget
from jgibbs.tuning.scoring import SUPERVISED, TUNED, Scorer, Scores
from jgibbs.tuning.space import Bounds, Point, Settings, Space
from jgibbs.tuning.sweeps import squashed, unsquashed
from jgibbs.uncertainty import MIN_TRIALS

START, EVERY_ROW, NO_ROW, ONE_THRESHOLD = "start", "every row", "no row", "one threshold"

_PROFILE_POINTS, _PROFILE_STEPS = 15, 8
_PROFILE_RISE = 3.0  # times the median row's log-odds, which few rows reach
_SAME_KEEP_RATE = 0.02


class Trace(NamedTuple):
    """What a result keeps of its search, to draw it and to score more rules.

    Attributes:
        chosen: the run that led to the point.
        intervals: if the search found them.
        scorer: on the random numbers of the result's scores.
    """

    point: Point
    space: Space
    bounds: dict[str, Bounds]
    runs: list[Run]
    chosen: Run
    intervals: dict[str, Interval] | None
    scorer: Scorer
    budget: Budget
    shows_progress: bool


@dataclasses.dataclass(frozen=True, repr=False)
class Tuned:
    """The result of `tune`.

    Attributes:
        settings: each tuned setting's value.
        experiment: the experiment with those values, and nothing relaxed.
        scores: the rules `tuned`, `start`, `every row`, `no row` and `supervised`, paired on
            fresh random numbers. The last three keep the other tuned settings, but `supervised`
            has its best ridge, which is chosen on other data sets. Thresholds for each class or
            round also have `one threshold`.
        formula: the name of the formula that gave the start or the whole answer, if one did.
        best_single: the value that `one threshold` has for every class and round, or None.
    """

    settings: Settings
    experiment: Experiment
    scores: Scores
    formula: str
    best_single: float | None
    _trace: Trace

    @property
    def objective(self) -> str:
        """The objective's name among the scores."""
        return self.scores.goal.name

    @property
    def is_one_number(self) -> bool:
        return len(self._trace.point) == 1

    @functools.cached_property
    def intervals(self) -> dict[str, Interval]:
        """A 95% interval for each best setting. For several numbers, first use simulates them."""
        if self._trace.intervals is not None:
            return self._trace.intervals
        trials = USUAL_PROBES * len(self._trace.point) * self._trace.budget.trials
        with self._scoring(trials) as scorer:
            search = self._trace.space, self._trace.bounds, self._trace.point
            return find_intervals(self.experiment, *search, scorer, self.scores)

    @property
    def shows_intervals(self) -> bool:
        """Whether they are printed and stored. Costly ones are only once they were asked for."""
        is_found = self._trace.intervals is not None or "intervals" in vars(self)
        return is_found or USUAL_PROBES * len(self._trace.point) <= self._trace.budget.probes

    @property
    def numbers(self) -> dict[str, tuple[float, Interval]]:
        """Each tuned number with its interval, under a name such as `eta` or `threshold[1]`."""
        return {
            name + str(list(index)) * bool(index): (
                np.asarray(self.settings[name]).item(*index),
                Interval(*(np.asarray(part).item(*index) for part in interval)),
            )
            for name, interval in self.intervals.items()
            for index in np.ndindex(np.shape(interval.low))
        }

    @property
    def paths(self) -> list[list[Settings]]:
        """For each start, the settings at every step. Sweeps and formulas take one step."""
        return [
            [self._trace.space.settings(point) for point in run.path] for run in self._trace.runs
        ]

    @property
    def best_extreme(self) -> str | None:
        """`every row` or `no row`, if that scores as well as the tuned rule or is nearly it."""
        for rule in self._unbeaten_extremes()[:1]:
            alike = abs(self.scores.gap(TUNED, rule, "keep_rate").mean) < _SAME_KEEP_RATE
            is_no_worse = self.scores.gap(TUNED, rule, self.objective).mean >= 0
            if alike or is_no_worse or not self.scores.trials:
                return rule
        return None

    @property
    def verdict(self) -> str:
        """The result in plain words."""
        name, sentences = self.objective, []
        if self.best_extreme:
            sentences.append(f"Keeping {self.best_extreme} is best for the {name}.")
        elif unbeaten := self._unbeaten_extremes():
            sentences.append(
                f"In {self.scores.trials:,} trials, keeping {unbeaten[0]} is not clearly worse."
            )
        elif self._trace.chosen.falling.any() and np.array_equal(
            self._trace.point, self._trace.chosen.end
        ):
            sentences.append(f"The {name} was still falling at the end, so more steps may help.")
        for setting, (_, interval) in self.numbers.items() if self.is_one_number else ():
            if interval.where == FLAT:
                sentences.append(f"The {name} is flat in {setting}: neither end is clearly worse.")
            elif interval.where != INSIDE:
                sentences.append(
                    f"The best {setting} is at or near the {interval.where} of its range."
                )
        if self.best_single is not None:
            sentences.append(self._against_single(self.best_single))
        start = functools.partial(self.scores.compare, TUNED, START)
        sentences.append(f"The tuned {name} is {start(name)} at the start.")
        if name != "risk" and "risk" in self.scores.statistics:
            sentences.append(f"Its risk is {start('risk')} at the start.")
        return " ".join(sentences + self.scores.against_supervised(TUNED))

    @functools.cached_property
    def profile(self) -> pd.DataFrame:
        """The hard rule's scores over one tuned number's range, or else along the chosen path.

        They are simulated on first use. The standard errors are those of the paired difference
        from the tuned rule. Where fits are costly that difference comes from fewer trials, and is
        added to the tuned rule's score.
        """
        space, (points, index) = self._trace.space, self._profile_points()
        rules = {str(i): self.experiment.set(**space.settings(p)) for i, p in enumerate(points)}
        budget = self._trace.budget
        trials = max(budget.first_look // 2, MIN_TRIALS // 2)
        trials = budget.trials if budget.first_look == USUAL_TRIALS else min(trials, budget.trials)
        with self._scoring((len(rules) + 1) * trials) as scorer:
            scores = scorer(rules | {TUNED: self.experiment}, trials)
        frame = scores.to_frame()
        frame.update(scores.to_frame(against=TUNED).filter(regex="_se$"))
        for name in set(scores.statistics) - {scores.goal.floored}:  # which must stay a share
            frame[name] += np.nan_to_num(self.scores.of(TUNED, name).mean - frame[name][TUNED])
        return frame.drop(TUNED).set_index(index)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON: each tuned setting under its name, and the scores."""

        def plain(frame: pd.DataFrame) -> dict:
            return frame.astype(object).where(np.isfinite(frame), None).to_dict("index")

        values = {name: describe(value) for name, value in self.settings.items()}
        if not self.shows_intervals:
            values |= {f"{name}_{field}": None for name in values for field in Interval._fields}
        for name, interval in self.intervals.items() if self.shows_intervals else ():
            values |= {
                f"{name}_{field}": describe(np.asarray(part).tolist())
                for field, part in interval._asdict().items()
            }
        return values | {
            "formula": self.formula or None,
            "objective": self.objective,
            "min_keep_rate": describe(self.scores.goal.floor),
            "verdict": self.verdict,
            "best_extreme": self.best_extreme,
            "best_single": self.best_single,
            "trials": self.scores.trials,
            "scores": plain(self.scores.to_frame()),
            "minus_tuned": plain(self.scores.to_frame(against=TUNED).drop(TUNED)),
            "supervised_nu": self.scores.ridges,
            "failures": self.scores.failures,
            "starts": [
                describe(self._trace.space.settings(run.path[0])) for run in self._trace.runs
            ],
            "experiment": describe(self.experiment),
        }

    @property
    def headline(self) -> str:
        """The tuned settings on one line."""
        return ", ".join(f"{name} = {_brief(value)}" for name, value in self.settings.items())

    @property
    def interval_lines(self) -> list[str]:
        """Each interval in words. A formula alone has no Monte Carlo error, and so gives none."""
        if not self.shows_intervals:
            rules = USUAL_PROBES * len(self._trace.point)
            return [f"Intervals need about {rules} more rules. Pass --intervals (intervals=True)."]
        return [
            f"The best {name} is from {in_digits(low)} to {in_digits(high)}, with 95% confidence"
            + ("." if where == INSIDE else f" ({where}).")
            for name, (_, (low, high, where)) in self.numbers.items()
            if self.scores.trials
        ]

    def __repr__(self) -> str:
        summary = self.scores.summary(self.objective)
        return "\n".join([self.headline, *self.interval_lines, summary, self.verdict])

    def _against_single(self, value: float) -> str:
        name, (setting,) = self.objective, self.settings
        single = f"the best single {setting.removeprefix('method.')}, {in_digits(value, 4)}"
        if self.scores.of(ONE_THRESHOLD, "keep_rate").mean == 0:
            single += ", which keeps no row"
        if not self.scores.beats(TUNED, ONE_THRESHOLD, name):
            return f"Separate thresholds do not clearly beat {single}."
        gain = self.scores.compare(TUNED, ONE_THRESHOLD, name)
        return f"With separate thresholds the {name} is {gain} with {single}."

    def _profile_points(self) -> tuple[np.ndarray, pd.Index]:
        space, path = self._trace.space, self._trace.chosen.path
        if not self.is_one_number:
            steps = np.unique(np.linspace(0, len(path) - 1, _PROFILE_STEPS).round().astype(int))
            return path[steps], pd.Index(steps, name="step")
        (name,), ((low,), (high,)) = space.names, space.limits
        visited = np.concatenate([run.path for run in self._trace.runs])
        if is_cutoff(name):
            # A rule that keeps no row lies far beyond all that changes, and is left off the scale.
            top = min(high - low, visited[visited < high].max(initial=low) - low + 0.5)
            top = max(top, min(high - low, _PROFILE_RISE))
            even = np.linspace(0, 1, _PROFILE_POINTS)
            points = low + (even * top + unsquashed(even * squashed(top))) / 2  # most are low
        else:
            ends = np.clip([visited.min() - 1, visited.max() + 0.5], low, high)
            points = np.linspace(ends[0], ends[1], _PROFILE_POINTS)
        values = [np.ravel(space.settings(point)[name])[0] for point in points[:, None]]
        return points[:, None], pd.Index(values, name=name)

    def _unbeaten_extremes(self) -> list[str]:
        if not any(map(is_rule, self.settings)):
            return []
        return [
            rule
            for rule in self.scores.ranking()
            if rule in (EVERY_ROW, NO_ROW) and not self.scores.beats(TUNED, rule, self.objective)
        ]

    @contextlib.contextmanager
    def _scoring(self, trials: int) -> Iterator[Scorer]:
        """For about this many further trials, on the random numbers of `scores`."""
        with Progress("trials", self._trace.shows_progress) as progress, one_run():
            progress.start(trials)
            yield dataclasses.replace(self._trace.scorer, progress=progress)


@dataclasses.dataclass(frozen=True, repr=False)
class TunedCurve:
    """The result of `tune` with `axes`.

    Attributes:
        axes: each axis's labels.
        cells: each cell's result in row-major order, or None if it failed.
        failures: why, for each cell that did.
    """

    axes: dict[str, list]
    cells: list[Tuned | None]
    failures: list[str]

    @property
    def objective(self) -> str:
        return next(filter(None, self.cells)).objective

    @property
    def tuned_columns(self) -> list[str]:
        """A name for each tuned number: `threshold`, or `threshold[0]`, `threshold[1]`, …"""
        cells = filter(None, self.cells)
        return list(dict.fromkeys(name for cell in cells for name in cell.numbers))

    def to_frame(self) -> pd.DataFrame:
        """One row for each cell, as in `result.csv`."""
        rows = [place | (_columns(cell) if cell else {}) for place, cell in self._places()]
        return pd.DataFrame(rows).assign(failure=self.failures)

    def to_dataset(self) -> xr.Dataset:
        """The columns of `to_frame` over the axes, as in a sweep's result."""
        frame, shape = self.to_frame(), [len(labels) for labels in self.axes.values()]
        columns = frame.drop(columns=list(self.axes)).items()
        dims = tuple(self.axes)
        return xr.Dataset({k: (dims, v.to_numpy().reshape(shape)) for k, v in columns}, self.axes)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. Each of `cells` has its place `at`, and what a `Tuned` has."""
        cells = [
            {"at": describe(place), "failure": failure} | (cell.to_dict() if cell else {})
            for (place, cell), failure in zip(self._places(), self.failures, strict=True)
        ]
        return {"axes": describe(self.axes), "objective": self.objective, "cells": cells}

    def __repr__(self) -> str:
        suffixes = ("", "_low", "_high", "_where")
        columns = [name + suffix for name in self.tuned_columns for suffix in suffixes]
        columns = [*self.axes, *columns, self.objective, f"{self.objective}_se"]
        return self.to_frame()[columns].to_string(
            index=False, float_format=lambda x: in_digits(x, 4)
        )

    def _places(self) -> list[tuple[dict[str, Any], Tuned | None]]:
        labels = itertools.product(*self.axes.values())
        places = [dict(zip(self.axes, place, strict=True)) for place in labels]
        return list(zip(places, self.cells, strict=True))


def in_digits(value: float, digits: int = 3) -> str:
    """With one more for each leading nine, so that a high confidence does not read as 1."""
    nines = int(-math.log10(1 - value)) - 1 if 0.99 < value < 1 else 0
    return f"{value:.{digits + nines}g}"


def _columns(tuned: Tuned) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, (value, interval) in tuned.numbers.items():
        columns[name] = value
        columns |= {f"{name}_{field}": item for field, item in interval._asdict().items()}
    scores = tuned.scores
    for name in scores.shown(tuned.objective):
        columns[name], columns[f"{name}_se"] = scores.of(TUNED, name)
    gaps = [(tuned.objective, rule) for rule in (ONE_THRESHOLD, EVERY_ROW, SUPERVISED)]
    for name, rule in [*gaps, ("error_rate", SUPERVISED)]:
        if rule in scores.rules and name in scores.dataset:
            column = f"{name}_minus_{rule.replace(' ', '_')}"
            columns[column], columns[f"{column}_se"] = scores.gap(TUNED, rule, name)
    if tuned.objective in scores.ridges:
        columns["supervised_nu"] = scores.ridges[tuned.objective]
    return columns | {"trials": scores.trials, "formula": tuned.formula}


def _brief(value: Any) -> str:
    if isinstance(value, float | np.ndarray):
        digits: Any = {"all": functools.partial(in_digits, digits=4)}
        return np.array2string(np.asarray(value), separator=", ", formatter=digits)
    return f"a tuned {type(value).__name__}"
