"""A sweep from start to finish."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jgibbs.compiler.programs import one_run
from jgibbs.core import REAL
from jgibbs.errors import InputError, UntrustedError, UntrustedWarning, whole_number
from jgibbs.formulas import formula_columns
from jgibbs.formulas.columns import warn_of_contradictions
from jgibbs.progress import Progress
from jgibbs.results import statistics_of, storage
from jgibbs.runner.baseline import best_supervised, same_ridge_twin
from jgibbs.runner.driver import Runner, Simulation
from jgibbs.runner.folder import Folder
from jgibbs.runner.grid import Axes, Grid, build_grid
from jgibbs.runner.keys import cell_ids
from jgibbs.runner.result import SUFFIXES, over_grid
from jgibbs.runner.settings import describe
from jgibbs.runner.worth import labels_worth
from jgibbs.simulation import Experiment
from jgibbs.simulation.span import with_rows_settled
from jgibbs.simulation.statistics import Selection, Statistics, select_statistics
from jgibbs.simulation.statistics.selection import WORTH, as_list
from jgibbs.store import engine, open_store

MAX_TRIALS = 2**20
BASELINES = (False, True, "best")
"""Each gives all that the earlier ones do."""

_BLOCKS_BEFORE_STOPPING = 64  # fewer give too rough a standard error to stop on


def sweep(
    experiment: Experiment,
    axes: Axes | None = None,
    *,
    trials: int = 1024,
    seed: int = 0,
    dtype: str = "float64",
    statistics: Statistics = None,
    baseline: bool | str = False,
    rtol: float | None = None,
    max_trials: int | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: bool = True,
    attrs: Mapping[str, str] | None = None,
) -> xr.Dataset:
    """Estimate an experiment's statistics in every cell of a grid, on shared random numbers.

    Args:
        experiment: the settings that the axes leave alone.
        axes: the values of each swept setting, such as `{"lam": [0, 1, 10]}`.
        trials: the data sets in each cell, rounded up to whole blocks and to at least 128.
        seed: equal seeds give paired results.
        dtype: `float64` or `float32`. Both see the same data.
        statistics: names or `Statistic` objects. By default, all that apply and come cheaply.
            `labels_worth` is the number of further labels that would give a cell's risk.
        baseline: also run supervised learning beside each cell, as `NAME_supervised`. With `best`,
            run it at its best ridge too, as `NAME_best_supervised`, which is the fair comparison.
        rtol: double the trials until each cell's `gen_error_se` is at most this share of its
            `gen_error`, or `max_trials` is reached.
        max_trials: the cap for `rtol`. By default 1,048,576.
        out: a folder for `result.nc`, `result.csv` and checkpoints. The same call resumes there,
            and one with more trials, values or statistics computes only what is new.
        overwrite: replace the result in `out`, whatever it holds.
        client: a `dask.distributed.Client` to run on.
        progress: show a progress bar, or write a line now and then to a log.
        attrs: notes to store among the result's attributes.

    Returns:
        A Dataset over the axes, with `NAME`, `NAME_se` and, where there is a formula,
        `NAME_theory`. What rests on a failed trial is NaN, with the reason in `failure`.

    Raises:
        InputError: a setting is invalid, or the job would not fit in memory.
        UntrustedError: every cell failed. If only some did, there is a warning.
    """
    runner = Runner(trials, seed, dtype, client=client)
    request = Request.of(experiment, axes, statistics, baseline, rtol, max_trials)
    with open_store(out, overwrite) as store, Progress("trials", progress) as bar, one_run():
        folder = Folder(None if out is None else Path(out), overwrite)
        runner = dataclasses.replace(runner, store=store, progress=bar)
        planned = Sweep(request.keeping(folder.settings), runner)
        if out is not None:
            folder.check(planned.settings, planned.ids, planned.most_blocks, planned.has_begun())
        result = planned.run(folder.blocks)
        result.attrs = dict(attrs or {}) | result.attrs
        folder.save(result)
    request.report(result)
    return result


def sweep_with(
    runner: Runner,
    experiment: Experiment,
    axes: Axes | None = None,
    statistics: Statistics = None,
    baseline: bool | str = False,
) -> xr.Dataset:
    """`sweep` as one step of a longer run, which has the store and writes files of its own."""
    request = Request.of(experiment, axes, statistics, baseline)
    with one_run():
        result = Sweep(request, runner).run()
    request.report(result)
    return result


@dataclasses.dataclass(frozen=True)
class Request:
    """What a sweep is asked for, checked. The attributes are arguments of `sweep`."""

    experiment: Experiment
    grid: Grid
    statistics: list
    baseline: bool | str
    rtol: float | None
    max_trials: int

    @staticmethod
    def of(
        experiment: Experiment,
        axes: Axes | None,
        statistics: Statistics,
        baseline: Any,
        rtol: float | None = None,
        max_trials: int | None = None,
    ) -> "Request":
        if isinstance(baseline, str) and baseline not in ("same", "best"):
            raise InputError(f"baseline must be same (True) or best, not {baseline!r}")
        if rtol is not None and not 0 < rtol < math.inf:
            raise InputError(f"rtol must be above 0, not {rtol}")
        if max_trials is not None and rtol is None:
            raise InputError(
                "max_trials is the cap for rtol, and has no effect without it. Set trials"
            )
        request = Request(
            experiment,
            build_grid(experiment, {} if axes is None else axes),
            as_list(statistics),
            baseline if baseline == "best" else bool(baseline),
            rtol,
            MAX_TRIALS if max_trials is None else whole_number("max_trials", max_trials),
        )
        request.wanted.check(request.grid.experiments)
        return request

    @cached_property
    def wanted(self) -> Selection:
        """The statistics that are measured on a trial."""
        has_classes = any(cell.data.classes != REAL for cell in self.grid.experiments)
        by_error = ["error_rate"] * (self.has_worth and self.baseline == "best" and has_classes)
        return select_statistics([item for item in self.statistics if item != WORTH] + by_error)

    @property
    def has_worth(self) -> bool:
        return WORTH in self.statistics or "all" in self.statistics

    def keeping(self, stored: dict) -> "Request":
        """With the statistics and the baseline of a stored result too, which it must not drop."""
        names = (stored["statistics"] or ["default"]) if stored else []
        more = [name for name in names if isinstance(name, str) and name not in self.statistics]
        baseline = max(self.baseline, stored.get("baseline", False), key=BASELINES.index)
        return dataclasses.replace(self, statistics=self.statistics + more, baseline=baseline)

    def report(self, result: xr.Dataset) -> None:
        """Warn of what the result lacks or gets wrong, and raise if it has no number at all."""
        if absent := sorted(self.wanted.named - result.keys()):
            warnings.warn(f"{', '.join(absent)} does not apply here", stacklevel=3)
        _report_failures(result)
        warn_of_contradictions(result)
        if imprecise := self.count_imprecise(result):
            message = f"{imprecise} cells are still above rtol = {self.rtol:g} at max_trials"
            warnings.warn(message, UntrustedWarning, stacklevel=3)

    def count_imprecise(self, scores: xr.Dataset) -> int:
        if self.rtol is None:
            return 0
        return int((scores["gen_error_se"] > self.rtol * abs(scores["gen_error"])).sum())


class Sweep:
    """A request, planned for a runner.

    Attributes:
        most_blocks: the most that it may compute.
    """

    def __init__(self, request: Request, runner: Runner) -> None:
        self._request, self._runner = request, runner
        self._cells = [with_rows_settled(cell, request.wanted) for cell in request.grid.experiments]
        has_lam_zero = any(0 in request.grid.axes.get(name, {}) for name in ("lam", "m"))
        self._has_twins = bool(request.baseline) or request.has_worth
        twins = [same_ridge_twin(cell, has_lam_zero) for cell in self._cells if self._has_twins]
        self._simulation = Simulation(runner, self._cells + twins, request.wanted)
        self.has_begun = self._simulation.has_begun
        plan = self._simulation.plan
        self._first_blocks = self.most_blocks = plan.blocks
        if request.rtol is not None:
            block_size = min(group.block_size for group in plan.groups)
            self.most_blocks = max(plan.blocks, request.max_trials // block_size)
            self._first_blocks = min(self.most_blocks, max(plan.blocks, _BLOCKS_BEFORE_STOPPING))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What a result stores, in order to be run again."""
        request, runner = self._request, self._runner
        return describe_grid(request.experiment, request.grid) | {
            "statistics": None
            if request.statistics == ["default"]
            else describe(request.statistics),
            "baseline": request.baseline,
            "seed": runner.seed,
            "dtype": runner.dtype,
            "platform": self._simulation.plan.hardware.platform,
        }

    @cached_property
    def ids(self) -> list[str]:
        """Of each cell, and of each cell with each statistic that was given as an object."""
        own = [[item] for item in self._request.statistics if not isinstance(item, str)]
        cells = self._request.grid.experiments
        return [
            name
            for statistics in ([], *own)
            for name in cell_ids(self._simulation.plan, cells, select_statistics(statistics))
        ]

    def run(self, least_blocks: int = 0) -> xr.Dataset:
        request, cells = self._request, self._cells
        blocks = max(self._first_blocks, least_blocks)
        while True:
            self._simulation.run(slice(None), blocks)
            scores = self._simulation.score(slice(len(cells)), blocks)
            if blocks >= self.most_blocks or not request.count_imprecise(scores):
                break
            blocks = min(2 * blocks, self.most_blocks)
        self._runner.progress.describe("solving formulas")
        formulas = formula_columns(cells, statistics_of(scores))
        compared = self._compare(scores) if self._has_twins else [scores]
        result = over_grid(request.grid, [*compared, formulas])
        return result.assign_attrs(storage.provenance(self.settings), cells=" ".join(self.ids))

    def _compare(self, scores: xr.Dataset) -> list[xr.Dataset]:
        """The scores, and the variables that set them against supervised learning."""
        request, runner, cells = self._request, self._runner, self._cells
        best, found = None, []
        same = self._simulation.score(slice(len(cells), None), scores.sizes["block"])
        names = [k for k in statistics_of(scores) if request.wanted.by_name[k].has_baseline]
        if request.baseline:
            found.append(_as_baseline(same, names, "supervised"))
        if request.baseline == "best":
            best = best_supervised(runner, cells, request.wanted, same)
            found.append(_as_baseline(best, names, "best_supervised"))
        if request.has_worth:
            worth, failures = labels_worth(runner, cells, scores, same, best)
            found.insert(0, worth)
            if WORTH in request.statistics:  # `all` asks only for what can be had
                own = scores["failure"].values
                scores = scores.assign(failure=("cell", np.where(own == "", failures, own)))
        return [scores, *found]


def describe_grid(experiment: Experiment, grid: Grid) -> dict[str, Any]:
    return {
        "experiment": describe(experiment),
        "axes": {name: describe(list(axis.values())) for name, axis in grid.axes.items()},
        "labels": {name: describe(list(axis)) for name, axis in grid.axes.items()},
        "order": list(grid.axes),
        "engine": engine(),
    }


def _as_baseline(scores: xr.Dataset, names: list[str], baseline: str) -> xr.Dataset:
    columns = {
        f"{name}_{baseline}{suffix}": scores[name + suffix]
        for name in names
        for suffix in (*SUFFIXES, "_nu")
        if name + suffix in scores
    }
    return xr.Dataset(columns)


def _report_failures(result: xr.Dataset) -> None:
    reasons, lost = result["failure"].values.ravel(), result["risk"].isnull().values.ravel()
    if lost.all():
        raise UntrustedError(f"no cell gave a number: {reasons[0]}")
    for cells, what in ((lost, "gave no number"), (~lost & (reasons != ""), "lack a statistic")):
        if cells.any():
            message = f"{cells.sum()} of {len(cells)} cells {what}: {reasons[cells][0]}"
            warnings.warn(message, UntrustedWarning, stacklevel=4)
