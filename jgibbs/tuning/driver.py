"""Tuning from start to finish, for one experiment or each cell of a grid."""

import contextlib
import itertools
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jgibbs.compiler.digest import jaxpr_digest
from jgibbs.compiler.precision import precision
from jgibbs.compiler.programs import one_run
from jgibbs.errors import InputError, UntrustedError, UntrustedWarning
from jgibbs.files import atomic, refuse_to_overwrite
from jgibbs.progress import Progress
from jgibbs.results.storage import TABLE
from jgibbs.runner.driver import Runner
from jgibbs.runner.folder import refuse, what_is_lost
from jgibbs.runner.grid import Axes, Grid, build_grid
from jgibbs.runner.keys import experiment_ids
from jgibbs.runner.settings import describe
from jgibbs.runner.sweep import describe_grid
from jgibbs.simulation import Experiment
from jgibbs.store import digest, open_store
from jgibbs.tables import write_csv
from jgibbs.tuning.domain import Domain, is_rule
from jgibbs.tuning.goal import Goal, Objective
from jgibbs.tuning.interval import USUAL_PROBES
from jgibbs.tuning.options import USUAL_TRIALS, Budget, SearchOptions
from jgibbs.tuning.result import Tuned, TunedCurve
from jgibbs.tuning.scoring import padded
from jgibbs.tuning.search import CellPlan, Search
from jgibbs.tuning.space import Bounds

RESULT, FIGURE = "tuned.json", "tuned.png"


def tune(
    experiment: Experiment,
    param: str | Iterable[str] = "threshold",
    objective: Objective = "risk",
    *,
    axes: Axes | None = None,
    per: str | Iterable[str] = (),
    starts: Any = None,
    bounds: Bounds | Mapping[str, Bounds] | None = None,
    min_keep_rate: float | None = None,
    intervals: bool = False,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **search: Any,
) -> Any:
    """Find the settings with the lowest objective, by sweeps or gradients through the simulation.

    Args:
        experiment: what to tune.
        param: the continuous setting to tune, or several. `gate` tunes the weights of a gate.
        objective: a statistic, its name, or a JAX function of a mapping from those to means.
        axes: other settings and their values, as in `sweep`, to tune in every cell of that grid.
        per: `class`, `round` or both, for a threshold for each.
        starts: where a descent starts, or a list of such places. Each is a value of the first
            setting, or a mapping from names to values. By default a formula's best values or else
            the experiment's own, and for a threshold also one that keeps few rows. Thresholds for
            each class or round start from the best single one. A setting with no value starts from
            its default, or else from the middle of its range.
        bounds: `(low, high)` for the first setting, or a mapping from names to such pairs. A
            threshold goes no higher than 32 times the median row's log-odds.
        min_keep_rate: the least share of the unlabeled rows to keep.
        intervals: find the intervals of several numbers even if that is costly.
        out: a folder for `tuned.json`, checkpoints and, with `axes`, `result.csv`. The same call
            resumes there, and one with more values or trials computes only what is new.
        overwrite: replace the result in `out`, whatever it holds.
        progress: show a progress bar, or write a line now and then to a log.
        **search: how to search: `formula`, `optimizer`, `steps`, `batch`, `softness`, `trials`,
            `seed` and `dtype`, as in `SearchOptions`.

    Returns:
        A `Tuned`: the settings and their intervals, with the hard rule's scores on fresh random
        numbers. With `axes`, a `TunedCurve`, which holds one for each cell.

    Raises:
        InputError: a setting is discrete, has no effect, or is otherwise invalid.
        UntrustedError: a trial failed, a gradient is not finite, a step is huge, or a setting
            grows without bound. On a grid, if only some cells fail, there is a warning.
    """
    options, is_curve = SearchOptions(**search), axes is not None
    goal, grid = Goal.of(objective, min_keep_rate), build_grid(experiment, axes or {})
    param, per = ([given] if isinstance(given, str) else list(given) for given in (param, per))
    starts = list(starts) if isinstance(starts, Iterator) else starts
    domains = [Domain.of(cell, param, bounds, starts, per) for cell in grid.experiments]
    _refuse_tuned_axes(domains[0], grid)
    runner = Runner(options.trials or USUAL_TRIALS, options.seed, options.dtype)
    plans = _pad_cells(domains, goal, runner, options)

    shown = progress and options.formula != "only"
    with open_store(out, overwrite) as store, Progress("trials", shown) as bar, one_run():
        ids, earlier, folder = [str(index) for index in range(len(domains))], {}, None
        if out is not None:
            asked = {"objective": goal, "param": param, "per": per, "starts": starts}
            asked |= {"bounds": bounds, **vars(options)}
            folder = _Folder(Path(out), describe_grid(experiment, grid), asked, is_curve)
            ids = _cell_ids(domains, goal, options)
            earlier = {} if overwrite else folder.check(ids)
        plan = _order_cells(earlier, dict(zip(ids, plans, strict=True)), domains, grid)
        domain_of, searches = dict(zip(ids, domains, strict=True)), {}
        for name, cell in plan.items():
            domain = domain_of[name]
            budget = _budget(domain, cell, goal, runner, options)
            is_cheap = USUAL_PROBES * domain.size <= budget.probes
            is_stored = folder is not None and (is_cheap or folder.keeps_intervals)
            needs_intervals = intervals or is_curve or is_stored or domain.size == 1
            run = store, bar, needs_intervals, shown
            searches[name] = Search(domain, goal, options, cell, budget, *run)
        trials = {name: search.budget.trials for name, search in searches.items()}
        if folder is not None:
            folder.check_trials(trials)
        found = _run_cells(searches, bar)
        result = _collect([found[name] for name in ids], grid, is_curve)
        if folder is not None:
            folder.save(result, plan, trials)
    return result


def _refuse_tuned_axes(domain: Domain, grid: Grid) -> None:
    path = domain.experiment.path
    for axis in grid.axes:
        for name in domain.bounds:
            if path(axis) == path(name) or (is_rule(axis) and is_rule(name)):
                raise InputError(
                    f"{name} is being tuned, so {axis} cannot take several values. To start from "
                    "each of them, give them as --start (starts=)"
                )


def _pad_cells(
    domains: list[Domain], goal: Goal, runner: Runner, options: SearchOptions
) -> list[CellPlan]:
    """Each is padded to the widest cell with which a sweep would give it one program."""
    if options.formula == "only":
        return [CellPlan(0)] * len(domains)
    cells = [domain.experiment for domain in domains]
    together, plans = runner.plan(cells, goal.reported), []
    for index, cell in enumerate(cells):
        _, program = together.place(index)
        plans.append(CellPlan(max(int(other.pool) for other in program.cells) if cell.m else 0))
    return plans


def _budget(
    domain: Domain, cell: CellPlan, goal: Goal, runner: Runner, options: SearchOptions
) -> Budget:
    """It goes by the padded size, so that the cells of one program have one batch."""
    if options.formula == "only":
        return Budget()
    experiment = padded(domain.experiment, cell.pool) if cell.pool else domain.experiment
    plan = runner.plan([experiment], goal.reported)
    budget, free = Budget.of(plan.groups[0], options), plan.hardware.memory
    if options.descends(domain) and (needed := plan.gradient_bytes(budget.batch)) > free:
        raise InputError(
            f"a batch of {budget.batch:,} data sets of {sum(experiment.sizes):,} rows needs about "
            f"{needed / 1e9:,.1f} GB for its gradient, and only {free / 1e9:,.1f} GB is free. "
            "Lower batch, or lam, n or d"
        )
    return budget


def _order_cells(
    earlier: dict[str, CellPlan], cells: dict[str, CellPlan], domains: list[Domain], grid: Grid
) -> dict[str, CellPlan]:
    """Each cell with the nearest one before it. An earlier result's cells come first, unchanged."""
    ranks = [
        np.argsort(np.argsort(list(axis)))
        if all(isinstance(label, Real) for label in axis)
        else len(axis) * np.arange(len(axis))  # another part is further than another number
        for axis in grid.axes.values()
    ]
    places, ids = np.array(list(itertools.product(*ranks))), list(cells)
    kinds = np.unique([str(domain.shapes) for domain in domains], return_inverse=True)[1]
    plan, done = dict(earlier), np.isin(ids, list(earlier))
    for index in np.flatnonzero(~done):
        alike = np.flatnonzero(done & (kinds == kinds[index]))
        distances = np.abs(places[alike] - places[index]).sum(axis=1)
        neighbour = ids[alike[distances.argmin()]] if len(alike) else None
        plan[ids[index]], done[index] = cells[ids[index]]._replace(neighbour=neighbour), True
    return plan


def _run_cells(
    searches: dict[str, Search], progress: Progress
) -> dict[str, Tuned | UntrustedError]:
    progress.start(sum(search.expected_trials for search in searches.values()))
    found: dict[Any, Tuned | UntrustedError] = {}
    for name, search in searches.items():
        if len(searches) > 1:
            progress.describe(f"cell {len(found) + 1} of {len(searches)}")
        neighbour = found.get(search.plan.neighbour)
        try:
            found[name] = search.run(neighbour.settings if isinstance(neighbour, Tuned) else None)
        except UntrustedError as error:
            found[name] = error
    return found


def _collect(cells: list[Tuned | UntrustedError], grid: Grid, is_curve: bool) -> Tuned | TunedCurve:
    errors = [cell for cell in cells if isinstance(cell, UntrustedError)]
    if len(errors) == len(cells):
        raise errors[0]
    if errors:
        message = f"{len(errors)} of {len(cells)} cells gave no setting: {errors[0]}"
        warnings.warn(message, UntrustedWarning, stacklevel=3)
    if not is_curve:
        return cells[0]  # type: ignore[return-value]
    return TunedCurve(
        {name: list(axis) for name, axis in grid.axes.items()},
        [cell if isinstance(cell, Tuned) else None for cell in cells],
        ["" if isinstance(cell, Tuned) else str(cell) for cell in cells],
    )


class _Folder:
    """The `tuned.json` in a folder, which a new run may replace only if it has all its cells."""

    def __init__(self, path: Path, grid: dict, asked: dict[str, Any], is_curve: bool) -> None:
        self._path, self._asked, self._is_curve = path, list(asked), is_curve
        self._settings = grid | describe(asked) | {"statistics": describe(asked["objective"].own)}
        self._stored: dict[str, Any] = {}
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            self._stored = dict(json.loads((path / RESULT).read_bytes()))
        self._has_curve = "cells" in self._stored and "objective" in self._stored
        self._trials: dict[str, int] = {}
        self.keeps_intervals = False  # which a result that replaces this one must have too

    def check(self, ids: list[str]) -> dict[str, CellPlan]:
        """How the stored cells were planned. It raises `InputError` if any would be lost."""
        if self._is_curve and not self._has_curve:
            refuse_to_overwrite(self._path, [TABLE])
        if "objective" not in self._stored:
            refuse_to_overwrite(self._path, [RESULT, FIGURE])
            return {}
        try:
            run = self._stored.get("run", {"settings": {}, "cells": {}})
            old, new = run["settings"], self._settings
            if lost := what_is_lost(old, list(run["cells"]), new, ids, self._asked):
                refuse(self._path, lost)
            self._trials = {name: int(run["trials"][name]) for name in run["cells"]}
            self.keeps_intervals = any(self._stored.get(f"{name}_where") for name in old["param"])
            return {name: CellPlan(**plan) for name, plan in run["cells"].items()}
        except (AttributeError, LookupError, TypeError):
            refuse(self._path, f"a {RESULT} that is damaged")

    def check_trials(self, trials: dict[str, int]) -> None:
        """Raise `InputError` if a cell that `check` found would get fewer than it has."""
        if more := [count for name, count in self._trials.items() if count > trials[name]]:
            refuse(self._path, f"a result with more trials ({max(more)}). Ask for at least as many")

    def save(
        self, result: Tuned | TunedCurve, plan: dict[str, CellPlan], trials: dict[str, int]
    ) -> None:
        contents = result.to_dict()
        contents |= {name: self._settings[name] for name in ("steps", "batch", "seed", "dtype")}
        cells = {name: cell._asdict() for name, cell in plan.items()}
        contents["run"] = {"settings": self._settings, "cells": cells, "trials": trials}
        with atomic(self._path / RESULT) as partial:
            partial.write_text(json.dumps(contents, indent=2, allow_nan=False) + "\n")
        if isinstance(result, TunedCurve):
            write_csv(result.to_frame(), self._path / TABLE)
        elif self._has_curve:
            (self._path / TABLE).unlink(missing_ok=True)
        (self._path / FIGURE).unlink(missing_ok=True)  # it shows the earlier result


def _cell_ids(domains: list[Domain], goal: Goal, options: SearchOptions) -> list[str]:
    """Of all that decides each cell's result, but for its grid and the number of trials."""
    search = describe([goal, {**vars(options), "trials": None}])
    cells = experiment_ids([domain.experiment for domain in domains], goal.reported, options.dtype)
    sizes = [domain.size for domain in domains]
    code = {size: _users_code(goal, options.optimizer, size) for size in set(sizes)}
    ids, uses = [], Counter[str]()
    for domain, cell, size in zip(domains, cells, sizes, strict=True):
        tuned = describe([domain.bounds, domain.starts, domain.has_own_starts])
        uses[name := digest([cell, tuned, search, code[size]])] += 1
        ids.append(f"{name}-{uses[name]}")  # an axis may give one value two labels
    return ids


def _users_code(goal: Goal, optimizer: optax.GradientTransformation | None, size: int) -> str:
    """The objective and one step of the optimizer, traced, which holds whatever they read."""
    stepper = optax.with_extra_args_support(optimizer or optax.identity())

    def step(means: dict[str, jax.Array], point: jax.Array) -> tuple:
        extras: dict[str, Any] = {"value": goal(means), "grad": point, "value_fn": jnp.sum}
        return extras["value"], stepper.update(point, stepper.init(point), point, **extras)

    with precision("float64"):
        return jaxpr_digest(jax.make_jaxpr(step)(dict.fromkeys(goal.reads, 1.0), np.ones(size)))
