"""Tuning one experiment: sweep or descend, pick among the ends, and score the pick afresh.

One threshold is found by sweeps. One for each class or round descends from the best single one.
A descent's ends are compared as hard rules, along with the starts and eight thresholds across the
range, since the relaxation can hide a shallow minimum. One of those wins if it is clearly better.
"""

import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jgibbs.compiler.precision import precision
from jgibbs.errors import UntrustedError
from jgibbs.formulas import NoFormula
from jgibbs.progress import Progress, Stage
from jgibbs.simulation import Experiment
from jgibbs.store import Store
from jgibbs.tuning.descent import Relaxed, RelaxedDescent, Run, refuse_inert
from jgibbs.tuning.domain import Domain, as_cutoff, is_cutoff, lowest_threshold
from jgibbs.tuning.formula import FormulaScorer
from jgibbs.tuning.goal import Goal
from jgibbs.tuning.interval import USUAL_PROBES, find_intervals
from jgibbs.tuning.options import Budget, SearchOptions
from jgibbs.tuning.result import EVERY_ROW, NO_ROW, ONE_THRESHOLD, START, Trace, Tuned
from jgibbs.tuning.schedule import AdaptiveSteps, FixedSteps, Schedule
from jgibbs.tuning.scoring import TUNED, Scorer, Scores, independent_seeds, ridge_trials
from jgibbs.tuning.space import REACH, Point, Settings, Space
from jgibbs.tuning.sweeps import COARSE_RISES, FINER_POINTS, best_rise, highest_allowed, sweep_sizes

_HIGH_START = 2.0  # times the median row's log-odds. Far above it there is no gradient
_FIRST_RISES = (0, 1, 2)
_NEWTON_STEPS = 4
_FINE, _ROUGH = 1e-4, 0.02  # how closely a formula is minimised, as the answer and as a start
_REPORTED_RULES = 7
_WARM_SHARE = 4  # a cell with a finished neighbour spends this many times less


class CellPlan(NamedTuple):
    """What a cell's search takes from the grid around it.

    Attributes:
        pool: the unlabeled rows that it is padded to, so that several λ share their programs.
        neighbour: the id of the cell whose answer it starts from.
    """

    pool: int
    neighbour: str | None = None


@dataclasses.dataclass
class Search:
    """The search for one experiment's best settings.

    Attributes:
        progress: that of the whole run, to which it adds its `expected_trials`.
        needs_intervals: find them now, whatever they cost.
        shows_progress: in what the result simulates later.
    """

    domain: Domain
    goal: Goal
    options: SearchOptions
    plan: CellPlan
    budget: Budget
    store: Store
    progress: Progress
    needs_intervals: bool
    shows_progress: bool

    def __post_init__(self) -> None:
        self.experiment, options = self.domain.experiment, self.options
        self.descends = options.descends(self.domain)
        self.descent_seed, *seeds = independent_seeds(options.seed, 3)
        shared = options.dtype, self.plan.pool, self.store
        self.validation, self.test = (
            Scorer(self.goal, self.budget.trials, seed, *shared) for seed in seeds
        )
        self.single: Point | None = None  # the best single threshold, once sweeps have found it
        self._rules: dict[bytes, Experiment] = {}

    @property
    def expected_trials(self) -> int:
        """About how many data sets it will simulate."""
        return sum(self._expected.values())

    def run(self, neighbour: Settings | None) -> Tuned:
        """`neighbour` is the answer to a like problem, from which a short search may do."""
        with Stage(self.progress, self.expected_trials) as self.stage:
            self.stage.start(self.expected_trials)
            self._prepare()
            self.stage.advance(0, timed=False)  # that was mostly compiling
            return self._search(None if neighbour is None else self.space.point(neighbour))

    def _prepare(self) -> None:
        """Check that the experiment can be scored, and find its coordinates."""
        if self.options.formula == "only":
            self.validation = self.test = self._formula_scorer(self.domain.space(1.0))
        # Planning a call is most of a small problem's time, so this one also serves the median.
        rises = _FIRST_RISES if self.domain.has_confidence else ()
        first = self.validation({START: self.experiment} | _risen(self.experiment, rises), trials=1)
        self.goal.check_applies(first.statistics)
        first.require(START)
        self.scale = _median_rise(self.experiment, self.validation, first) if rises else 1.0
        self.space = self.domain.space(self.scale)
        self.starts = [self.space.point(start) for start in self.domain.starts]

    def _search(self, neighbour: Point | None) -> Tuned:
        if isinstance(self.validation, FormulaScorer):
            return self._on_formula(self.validation)
        if self._sweeps:
            with self._counting("sweep"):
                self.single = self._best_single(neighbour)
            if not self.descends:
                return self._report(self.single, [Run.straight(self.starts[0], self.single)])
        with self._counting("descent"):
            found = None
            if neighbour is not None:
                with contextlib.suppress(UntrustedError):  # a full search may yet succeed
                    found = self._from_neighbour(neighbour)
            found = found or self._from_scratch()
        return self._report(*found)

    def _on_formula(self, scorer: FormulaScorer) -> Tuned:
        starts = self._candidates(self.starts[0])
        point = scorer.minimise(self.experiment, self.space, starts, _FINE)
        scorer({TUNED: self._at(point)}).ranking()  # raises below the floor
        return self._report(point, [Run.straight(self.starts[0], point)])

    def _best_single(self, neighbour: Point | None) -> Point:
        """With one value for every threshold."""
        (low, high), (optimum, formula) = self.space.limits, self._formula_optimum
        if formula == "exact" and len(low) == 1 and self.goal.floor is None:
            return optimum[0]

        def score(rises: Iterable[float], trials: int) -> Scores:
            rules = {f"candidate {i + 1}": self._at(low + rise) for i, rise in enumerate(rises)}
            return self.validation(rules, trials)

        highest = high[0] - low[0]
        if self.goal.floor is not None:
            highest = highest_allowed(score, highest, self.budget.trials)
        points = [self.starts[0], *optimum, *([] if neighbour is None else [neighbour])]
        guesses = [np.median(point - low) for point in points]
        return np.minimum(low + best_rise(score, highest, guesses, self._sweep_sizes), high)

    def _from_scratch(self) -> tuple[Point, list[Run], Run]:
        starts, (optimum, _) = list(self.starts), self._formula_optimum
        is_warm = False
        if not self.domain.has_own_starts:
            high = self._raised(starts[0], _HIGH_START)
            if optimum and np.all((optimum[0] <= high)[self._cutoffs]):
                starts = optimum.copy()
            if self.single is not None:
                has_gradient = np.all(self.single <= high)
                starts, is_warm = [self.single if has_gradient else self._raised(high, 1)], True
            elif self._cutoffs.any():
                starts += [high]  # the risk can have a minimum at a low threshold, and one up here
        runs = self._descend(starts, self._schedule(self.options.softness, is_warm))
        refuse_inert(runs, self.goal)
        if self.domain.has_labels and not self._cutoffs.any() and not self._improves(runs):
            # Widely relaxed labels can lead to a plateau that hard ones would not favour.
            last = self.options.softness[1]
            runs += self._descend(starts[:1], self._schedule((last, last), is_warm))
        others = [(point, run) for run in runs for point in optimum + self._candidates(run.end)]
        point, run = self._choose(runs, others)
        return point, runs, run

    def _improves(self, runs: list[Run]) -> bool:
        """Whether some run's end is clearly better than the first start."""
        ends = {f"end {number}": self._at(run.end) for number, run in enumerate(runs)}
        scores = self.validation(ends | {START: self._at(runs[0].path[0])})
        return any(scores.beats(end, START, self.goal.name) for end in ends)

    def _from_neighbour(self, neighbour: Point) -> tuple[Point, list[Run], Run] | None:
        """None if a short descent was not enough."""
        preferred = [neighbour, *self._formula_optimum[0]]
        points = preferred + self._candidates(neighbour)
        start = points[self._best(points, len(preferred))]
        schedule = self._schedule(self.options.softness, is_warm=True, is_short=True)
        (run,) = self._descend([start], schedule)
        point, _ = self._choose([run], [(start, run)])
        if run.falling.any() and np.array_equal(point, run.end):
            return None
        return point, [run], run

    @cached_property
    def _formula_optimum(self) -> tuple[list[Point], str]:
        """A formula's best point, if there is one to start from, and that formula's name."""
        if self.options.formula == "never" or self.domain.has_own_starts:
            return [], ""
        try:
            scorer = self._formula_scorer(self.space)
        except NoFormula:
            return [], ""
        starts, tolerance = self._candidates(self.starts[0]), _ROUGH if self.descends else _FINE
        point = scorer.minimise(self.experiment, self.space, starts, tolerance)
        is_unbounded = np.any(np.abs(point - self.starts[0])[~self._cutoffs] > REACH / 2)
        return ([], "") if is_unbounded else ([point], scorer.formula.name)

    def _formula_scorer(self, space: Space) -> FormulaScorer:
        start = space.point(self.domain.starts[0])
        return FormulaScorer.of(self.goal, self.experiment, space, start)

    def _schedule(
        self, softness: tuple[float, float], is_warm: bool, is_short: bool = False
    ) -> Schedule:
        options, batches = self.options, self._batches(is_short)
        if options.fixed_steps:
            return FixedSteps(batches, softness, is_warm, options.optimizer)
        return AdaptiveSteps(batches, softness, is_warm, may_grow=options.batch is None)

    def _batches(self, is_short: bool) -> int:
        batches = self.options.fixed_steps or self.budget.batches
        return max(min(batches, 10), batches // _WARM_SHARE) if is_short else batches

    def _descend(self, starts: list[Point], schedule: Schedule) -> list[Run]:
        scale = np.asarray(self.scale) if self.experiment.has("softness") else None
        sizes = self.budget.batch, self.plan.pool
        relaxed = Relaxed.of(self.experiment, self.space, self.goal, scale, *sizes)
        descent = relaxed, schedule, self.descent_seed, self.store, self.part
        with precision(self.options.dtype):
            return [RelaxedDescent(*descent).run(start) for start in starts]

    def _report(self, point: Point, runs: list[Run], chosen: Run | None = None) -> Tuned:
        tuned, space, bounds = self._at(point), self.space, self.domain.bounds
        rules, single = {TUNED: tuned, START: self.experiment}, None
        if self.single is not None and len(point) > 1:
            rules[ONE_THRESHOLD] = self._at(self.single)
            single = np.ravel(space.settings(self.single)[space.names[0]])[0].item()
        if self.domain.has_confidence:
            rules[EVERY_ROW] = _with_threshold(tuned, lowest_threshold(tuned))
            rules[NO_ROW] = _with_threshold(tuned, math.inf)
        with self._counting("report"):
            scores = self.test.with_supervised(rules, like=TUNED)
        scores.require(TUNED)
        intervals = None
        if self.needs_intervals:
            with self._counting("intervals"):
                intervals = find_intervals(tuned, space, bounds, point, self.test, scores)
        # The result outlives this run's hold on its folder, so it must not write there.
        scorer = dataclasses.replace(self.test, store=Store(), progress=None)
        if isinstance(self.test, FormulaScorer):
            formula = self.test.formula.name
        else:
            _, formula = self._formula_optimum
        found = point, space, bounds, runs, chosen or runs[0], intervals
        trace = Trace(*found, scorer, self.budget, self.shows_progress)
        return Tuned(space.settings(point), tuned, scores, formula, single, trace)

    def _at(self, point: Point) -> Experiment:
        """Checking an experiment takes as long as a thousand small trials, so each is made once."""
        if (key := point.tobytes()) not in self._rules:
            self._rules[key] = self.experiment.set(**self.space.settings(point))
        return self._rules[key]

    @property
    def _sweeps(self) -> bool:
        return self.domain.is_threshold and (self.domain.size > 1 or not self.descends)

    @property
    def _sweep_sizes(self) -> list[int]:
        budget, share = self.budget, _WARM_SHARE if self.plan.neighbour else 1
        return sweep_sizes(budget.first_look, max(budget.trials, budget.sweep // share))

    @cached_property
    def _expected(self) -> dict[str, int]:
        """The trials of each part of the search."""
        domain, budget, is_short = self.domain, self.budget, self.plan.neighbour is not None
        first, *finer = self._sweep_sizes
        sweep = len(COARSE_RISES) * first + FINER_POINTS * sum(finer)
        has_fixed = any(map(is_cutoff, domain.bounds)) and not self._sweeps
        runs = 1 if is_short else len(domain.starts) + (has_fixed and not domain.has_own_starts)
        choice = (3 + has_fixed * len(COARSE_RISES)) * budget.trials
        descent = runs * (self._batches(is_short) * budget.batch + choice)
        return {
            "sweep": self._sweeps * sweep,
            "descent": self.descends * descent,
            "report": _REPORTED_RULES * budget.trials + ridge_trials(self.experiment),
            "intervals": self.needs_intervals * USUAL_PROBES * domain.size * budget.trials,
        }

    @contextlib.contextmanager
    def _counting(self, name: str) -> Iterator[None]:
        """A part fills its own share of the count, however early or late it ends."""
        with Stage(self.stage, self._expected[name]) as self.part:
            self.part.start(self._expected[name])
            self.validation = dataclasses.replace(self.validation, progress=self.part)
            self.test = dataclasses.replace(self.test, progress=self.part)
            yield

    @cached_property
    def _cutoffs(self) -> np.ndarray:
        return np.array([is_cutoff(self.space.name_at(i)) for i in range(len(self.starts[0]))])

    def _raised(self, point: Point, rise: float) -> Point:
        """With every threshold this far above the one that keeps all rows."""
        settings = self.space.settings(point)
        threshold = lowest_threshold(self.experiment) + rise * self.scale
        for name in filter(is_cutoff, self.space.names):
            settings[name] = np.full_like(settings[name], as_cutoff(name, threshold))
        return np.where(self._cutoffs, self.space.point(settings), point)

    def _candidates(self, point: Point) -> list[Point]:
        """The starts, and a few fixed thresholds, as the relaxation can hide a shallow minimum."""
        if self.single is not None:  # which is the best of those
            return [*self.starts, self.single]
        low, high = self.space.limits
        rises = COARSE_RISES if self._cutoffs.any() else ()
        fixed = [np.minimum(np.where(self._cutoffs, low, 0) + rise, high) for rise in rises]
        return self.starts + [np.where(self._cutoffs, level, point) for level in fixed]

    def _choose(self, runs: list[Run], others: list[tuple[Point, Run]]) -> tuple[Point, Run]:
        """The best of the runs' ends, unless one of the other points is clearly better."""
        ends = []
        for run in runs:
            end, bound = self._made_feasible(run), run.active_bound
            ends += [(end, run), (np.where(np.isnan(bound), end, bound), run)]
        ends += [] if self.single is None else [(self.single, runs[0])]
        # A run that only slid onto a bound found no minimum, so any better point replaces it.
        on_bound = [
            index
            for index, (_, run) in enumerate(ends)
            if self._cutoffs.any() and np.isfinite(run.active_bound[self._cutoffs]).all()
        ]
        found = ends + others
        return found[self._best([point for point, _ in found], len(ends), on_bound)]

    def _best(self, points: list[Point], preferred: int, on_bound: Collection[int] = ()) -> int:
        """The best hard rule among the first few points, unless another is clearly better."""
        scores = self.validation({f"candidate {i + 1}": self._at(p) for i, p in enumerate(points)})
        rules = scores.rules
        ranking = [rules.index(rule) for rule in scores.ranking()]
        best = ranking[0]
        first = next((index for index in ranking if index < preferred), best)
        is_beaten = first in on_bound or scores.beats(rules[best], rules[first], self.goal.name)
        return best if is_beaten else first

    def _made_feasible(self, run: Run) -> Point:
        """A descent ends about on the floor. Newton's steps put the hard rule clearly above it."""
        point, slope = run.end, run.keep_slope
        for _ in range(_NEWTON_STEPS if self.goal.floor is not None and slope @ slope > 0 else 0):
            scores = self.validation({TUNED: self._at(point)})
            if not (shortfall := -scores.spare(TUNED)) > 0:
                break
            aim = shortfall + scores.of(TUNED, self.goal.floored).se / 2
            step = np.clip(aim * slope / (slope @ slope), -1, 1)
            point = np.clip(point + step, *self.space.limits)
        return point


def _median_rise(experiment: Experiment, scorer: Scorer, known: Scores) -> float:
    """How far a threshold has to rise to reject half the rows. It sets every scale."""

    def kept(rise: float) -> float:
        rule = _rise_name(rise)
        scores = known if rule in known.rules else scorer(_risen(experiment, [rise]), trials=1)
        scores.require(rule)
        # A formula withholds a keep rate that is small.
        rates = scores.blocks.get(scorer.goal.floored, np.zeros(len(scores.rules)))
        return float(np.nan_to_num(rates[scores.rules.index(rule)].mean()))

    half, rise, rate = kept(0) / 2, 1.0, kept(1)
    factor = 2.0 if rate > half else 0.5
    for _ in range(40 if half > 0 else 0):
        next_rate = kept(rise * factor)
        if (next_rate > half) != (rate > half):
            return rise * factor ** ((half - rate) / (next_rate - rate))
        rise, rate = rise * factor, next_rate
    return 1.0  # the threshold changes nothing, which the search will find and say


def _risen(experiment: Experiment, rises: Iterable[float]) -> dict[str, Experiment]:
    """Rules whose thresholds are these log-odds above the one that keeps every row."""
    lowest = lowest_threshold(experiment)
    return {_rise_name(rise): _with_threshold(experiment, lowest + rise) for rise in rises}


def _rise_name(rise: float) -> str:
    return f"{EVERY_ROW} + {rise:g}"


def _with_threshold(experiment: Experiment, threshold: float) -> Experiment:
    """In the shape of the threshold that it has, so that the two share a program."""
    value = np.full(np.shape(experiment.get("method.threshold")), threshold)
    return experiment.set(**{"method.threshold": value, "method.gate": None})
