"""Scoring several experiments as they stand, hard rules and all, on shared random numbers."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logit

from jgibbs.errors import UntrustedError
from jgibbs.methods import Supervised
from jgibbs.methods.teaching import Teaching
from jgibbs.progress import Progress, Stage
from jgibbs.results import statistics_of
from jgibbs.results.view import subtract
from jgibbs.runner.baseline import best_supervised, has_ridge
from jgibbs.runner.driver import Runner
from jgibbs.runner.plan import rows_and_teacher
from jgibbs.runner.result import SUFFIXES
from jgibbs.simulation import Estimate, Experiment
from jgibbs.simulation.outcome import Cell
from jgibbs.simulation.span import with_rows_settled
from jgibbs.store import Store
from jgibbs.tuning.domain import lowest_threshold
from jgibbs.tuning.goal import Goal
from jgibbs.tuning.options import USUAL_TRIALS
from jgibbs.uncertainty import MIN_TRIALS, standard_error

CLEAR = 2.0
"""The standard errors by which one score must pass another to count as different."""

ROUNDING = 1e-9
"""The share of a score within which another is the same."""

TUNED, SUPERVISED = "tuned", "supervised"

_RIDGES, _RIDGES_AT_ONCE = 24, 6  # about as many as the search for the best one tries
_NEGLIGIBLE = 0.05  # of a score's standard error over the usual trials


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """Paired scores of a few named rules.

    Attributes:
        dataset: the variables of a sweep's result, along the one axis `rule`.
        goal: what the rules are compared by.
    """

    dataset: xr.Dataset
    goal: Goal
    _gaps: dict = dataclasses.field(default_factory=dict, init=False)

    @functools.cached_property
    def rules(self) -> list[str]:
        """Their names."""
        return self.dataset["rule"].values.tolist()

    @property
    def statistics(self) -> list[str]:
        """The names of what was scored, the objective first."""
        return sorted(statistics_of(self.dataset), key=lambda name: name != self.goal.name)

    @property
    def blocks(self) -> dict[str, np.ndarray]:
        """Each statistic's values, of shape (rules, blocks). NaN where there is none."""
        return {name: self.dataset[f"{name}_blocks"].values for name in self.statistics}

    @property
    def failures(self) -> dict[str, str]:
        """Why a rule gave no number, for those that failed."""
        reasons = zip(self.rules, self.dataset["failure"].values.tolist(), strict=True)
        return {rule: reason for rule, reason in reasons if reason}

    @property
    def trials(self) -> int:
        """The data sets behind each score, or 0 if a formula gave them."""
        return int(self.dataset["trials"].min())

    @property
    def ridges(self) -> dict[str, float]:
        """The ν behind each score of the rule `supervised`, if the model has a ridge."""
        notes = {name: self.dataset.variables[name].attrs for name in self.statistics}
        return {name: attrs["ridge"] for name, attrs in notes.items() if "ridge" in attrs}

    def of(self, rule: str, statistic: str) -> Estimate:
        """One rule's statistic."""
        return _estimate(self.dataset, statistic, self.rules.index(rule))

    def gap(self, rule: str, against: str, statistic: str) -> Estimate:
        """One rule's statistic less another's, with the paired standard error."""
        if (against, statistic) not in self._gaps:
            self._gaps[against, statistic] = self.less(self, against, [statistic])
        return _estimate(self._gaps[against, statistic], statistic, self.rules.index(rule))

    def less(self, other: "Scores", rule: str, statistics: list[str]) -> xr.Dataset:
        """Every rule's paired differences from a rule of scores on the same random numbers."""
        columns = [name + suffix for name in statistics for suffix in SUFFIXES]
        first, second = (scores.dataset[columns].drop_vars("rule") for scores in (self, other))
        return subtract(first, second.isel(rule=other.rules.index(rule)), statistics)

    def beats(self, rule: str, other: str, statistic: str) -> bool:
        """Whether one rule's statistic is clearly below another's, on paired data."""
        mean, se = self.gap(rule, other, statistic)
        return bool(mean < -CLEAR * se - ROUNDING * abs(self.of(other, statistic).mean))

    def to_frame(self, against: str | None = None) -> pd.DataFrame:
        """`NAME` and `NAME_se` for each rule, or its paired differences from the rule `against`."""
        names = self.statistics
        scores = self.dataset if against is None else self.less(self, against, names)
        columns = {name: scores[name].values for name in _with_errors(names)}
        return pd.DataFrame(columns, pd.Index(self.rules, name="rule"))

    def shown(self, objective: str) -> list[str]:
        """The statistics for a report. A low objective can hide a high loss, or no row kept."""
        names = dict.fromkeys([objective, *self.goal.losses, self.goal.floored])
        return [name for name in names if name in self.dataset]

    def summary(self, objective: str) -> str:
        frame = self.to_frame()[_with_errors(self.shown(objective))]
        return frame.to_string(float_format="{:.4f}".format, index_names=False)

    def __repr__(self) -> str:
        return self.summary(self.goal.name)

    def compare(self, rule: str, other: str, statistic: str) -> str:
        """How one rule's statistic stands to another's, as in `0.25 ± 0.003 lower than`."""
        if not (self.beats(rule, other, statistic) or self.beats(other, rule, statistic)):
            return "not clearly different from that"
        mean, se = self.gap(rule, other, statistic)
        error = f" ± {se:.2g}" if self.trials else ""
        return f"{abs(mean):.3g}{error} {'lower' if mean < 0 else 'higher'} than"

    def against_supervised(self, rule: str) -> list[str]:
        """A sentence for each loss, on how a rule compares with supervised learning."""
        sentences, ridges = [], self.ridges
        for loss in self.goal.losses:
            if loss in self.dataset and math.isfinite(self.gap(rule, SUPERVISED, loss).mean):
                ridge = f" at its best ridge (ν = {ridges[loss]:.3g})" if loss in ridges else ""
                sentences.append(
                    f"Its {loss.replace('_', ' ')} is {self.compare(rule, SUPERVISED, loss)} "
                    f"in supervised learning{ridge}."
                )
        return sentences or ["Supervised learning has no score to compare it with."]

    def require(self, rule: str) -> None:
        if rule in self.failures:
            raise UntrustedError(f"the rule “{rule}” gave no number: {self.failures[rule]}")

    def spare(self, rule: str) -> float:
        """By how much a rule's keep rate is clearly above the floor. It is negative if not."""
        if self.goal.floor is None:
            return 0.0
        mean, se = self.of(rule, self.goal.floored)
        return float(np.fmax(0, mean - CLEAR * se) + 1e-6 - self.goal.floor)

    def ranking(self) -> list[str]:
        """The rules that gave a number and meet the floor, from the lowest objective up."""
        means = dict(zip(self.rules, self.dataset[self.goal.name].values, strict=True))
        scored = [rule for rule, mean in means.items() if np.isfinite(mean)]
        if not scored:
            self.require(self.rules[0])
            raise UntrustedError("the objective is not finite for any rule")
        allowed = [rule for rule in scored if self.spare(rule) >= 0]
        if not allowed:
            most = max(self.of(rule, self.goal.floored).mean for rule in scored)
            raise UntrustedError(
                f"no rule was found that keeps {self.goal.floor:g} of the rows; the most was "
                f"{most:.3g}. Lower min_keep_rate"
            )
        return sorted(allowed, key=means.__getitem__)


@dataclasses.dataclass(frozen=True)
class Scorer:
    """One set of random numbers, on which any experiments can be scored for a goal.

    Attributes:
        pool: the unlabeled rows that every experiment is padded to, if it has fewer.
        progress: it counts the trials of every rule.
    """

    goal: Goal
    trials: int
    seed: int
    dtype: str
    pool: int = 0
    store: Store = dataclasses.field(default_factory=Store)
    progress: Progress | None = None

    def __call__(self, experiments: Mapping[str, Experiment], trials: int | None = None) -> Scores:
        """Another number of `trials` uses the same programs, and at least two blocks."""
        return self._scores(list(experiments), self._tabulate(list(experiments.values()), trials))

    def with_supervised(self, experiments: Mapping[str, Experiment], like: str) -> Scores:
        """With the rule `supervised` too: that rule's learner on its labeled rows alone.

        Every kept pseudo-label brings its own ridge, so only the best ridge is a fair baseline.
        """
        learner, cells = experiments[like], list(experiments.values())
        table = self._tabulate([*cells, self._without_unlabeled(learner)])
        baseline = table.isel(cell=[-1])
        if has_ridge(learner):
            baseline = self._at_best_ridge(learner, baseline, cells)
        for name in statistics_of(table):
            if (statistic := self.goal.reported.by_name[name]).of_labels:
                values = [
                    statistic.if_no_labels,
                    0 * statistic.if_no_labels,
                    statistic.if_no_labels,
                ]
            elif name in baseline:
                values = [baseline[name + suffix].values[0] for suffix in SUFFIXES]
            else:
                values = [math.nan] * len(SUFFIXES)
            for suffix, value in zip(SUFFIXES, values, strict=True):
                table[name + suffix].values[-1] = value
            if f"{name}_nu" in baseline:
                table[name].attrs["ridge"] = baseline[f"{name}_nu"].item()
        table["failure"] = "cell", [*table["failure"].values[:-1], baseline["failure"].item()]
        return self._scores([*experiments, SUPERVISED], table)

    def _tabulate(self, cells: Sequence[Experiment], trials: int | None = None) -> xr.Dataset:
        cells = [_by_threshold(cell) for cell in cells]
        blocks = trials and max(2, math.ceil(trials / cells[0].block_size))
        with Stage(self.progress or Progress(), len(cells) * (trials or self.trials)) as stage:
            runner = Runner(self.trials, self.seed, self.dtype, self.store, progress=stage)
            return runner.score(
                cells, self.goal.reported, beside=self._padding(cells), blocks=blocks
            )

    def _without_unlabeled(self, learner: Experiment) -> Experiment:
        """η = 0 needs no program of its own."""
        return learner.set(eta=0) if learner.method.splits else learner.set(method=Supervised())

    def _at_best_ridge(
        self, learner: Experiment, same_ridge: xr.Dataset, cells: Sequence[Experiment]
    ) -> xr.Dataset:
        beside = [*cells, *self._padding(cells)]
        learner = with_rows_settled(learner, self.goal.reported)
        with Stage(self.progress or Progress(), ridge_trials(learner)) as stage:
            stage.start(_RIDGES * MIN_TRIALS)
            tally = _Tally(stage, _RIDGES_AT_ONCE)
            runner = Runner(self.trials, self.seed, self.dtype, self.store, progress=tally)
            best = best_supervised(runner, [learner], self.goal.reported, same_ridge, beside)
        return best.assign(failure=same_ridge["failure"])

    def _padding(self, cells: Sequence[Experiment]) -> list[Experiment]:
        """Experiments beside which each group of cells gets the same rows in every call."""
        # The first cell of a group stands for it, as a last one may be supervised.
        groups = {rows_and_teacher(cell, self.goal.reported): cell for cell in reversed(cells)}
        narrow = [cell for cell in groups.values() if 0 < Cell.of(cell).pool < self.pool]
        return [padded(cell, self.pool) for cell in narrow]

    def _scores(self, rules: list[str], table: xr.Dataset) -> Scores:
        goal = self.goal
        if goal.name not in table and all(name in table for name in goal.reads):
            blocks = goal.block_values(
                {name: table[f"{name}_blocks"].values for name in goal.reads}
            )
            table[goal.name] = "cell", blocks.mean(axis=1)
            table[f"{goal.name}_se"] = "cell", standard_error(blocks)
            table[f"{goal.name}_blocks"] = ("cell", "block"), blocks
        # A rule has failed only if it lacks a number that the goal or the verdict needs.
        needed = [table[name].values for name in (*goal.losses, *goal.reads) if name in table]
        table["failure"] = "cell", np.where(np.isnan(needed).any(axis=0), table["failure"], "")
        return Scores(table.rename_dims(cell="rule").assign_coords(rule=rules), goal)


class _Tally(Progress):
    """Adds up the counts of any number of sweeps, each of about so many rules."""

    def __init__(self, whole: Progress, rules: int) -> None:
        super().__init__()
        self._whole, self._rules = whole, rules

    def advance(self, count: int = 1, timed: bool = True) -> None:
        super().advance(count)
        self._whole.advance(self._rules * count, timed)


def padded(experiment: Experiment, pool: int) -> Experiment:
    """With `pool` unlabeled rows, and their weight as it was."""
    return experiment.replace(lam=pool / experiment.n, eta=experiment.eta_used)


def ridge_trials(experiment: Experiment) -> int:
    """About the work of finding the best ridge, in trials of the experiment's own size."""
    labeled_share = experiment.n / sum(experiment.sizes)
    return int(has_ridge(experiment) * _RIDGES * MIN_TRIALS * labeled_share)


def negligible(error: float, trials: int) -> float:
    """A gain that no sweep of the usual size could show, given a score's error over some trials."""
    return _NEGLIGIBLE * error * math.sqrt(trials / USUAL_TRIALS)


def independent_seeds(seed: int, count: int) -> list[int]:
    """So that nothing is scored on the random numbers that picked it."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def _by_threshold(experiment: Experiment) -> Experiment:
    """A hard confidence as the threshold that it stands for, so that one program serves both."""
    method = experiment.method
    if not isinstance(method, Teaching) or method.confidence is None or method.softness is not None:
        return experiment
    threshold = np.maximum(logit(method.confidence), lowest_threshold(experiment))
    return experiment.set(**{"method.threshold": threshold})


def _estimate(scores: xr.Dataset, name: str, row: int) -> Estimate:
    return Estimate(*(scores.variables[column].values[row] for column in _with_errors([name])))


def _with_errors(names: Sequence[str]) -> list[str]:
    return [name + suffix for name in names for suffix in ("", "_se")]
