"""One trial of a stored sweep, run alone so that it can be looked at."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, Int

from jgibbs.compiler.precision import precision, to_working_precision
from jgibbs.compiler.programs import outermost_jit
from jgibbs.core import Sizes, Status, class_labels, first_failure
from jgibbs.errors import InputError, whole_number
from jgibbs.results.contents import axes_of
from jgibbs.results.view import locate
from jgibbs.runner.driver import Runner
from jgibbs.runner.replay import Stored
from jgibbs.runner.result import NO_TRIAL
from jgibbs.runner.sweep import Request
from jgibbs.simulation.cell import measure_trial
from jgibbs.simulation.outcome import Cell, Outcome
from jgibbs.simulation.span import span_axes, uses_span
from jgibbs.simulation.statistics import Selection
from jgibbs.simulation.world import World

_DIMS = {
    "labeled_x": ("labeled_row", "feature"),
    "labeled_y": ("labeled_row",),
    "unlabeled_x": ("unlabeled_row", "feature"),
    "hidden_y": ("unlabeled_row",),
    "labels": ("round", "unlabeled_row", "label"),
    "teacher": ("parameter",),
    "weights": ("parameter",),
}


def replay_trial(
    result: xr.Dataset, at: Mapping[str, Any] | None = None, trial: int | None = None, **parts: Any
) -> xr.Dataset:
    """Run one trial of a sweep again, to see why it failed.

    Args:
        result: the sweep's result.
        at: picks the cell, as in `{"lam": 4}`. If several fit, the first with a failed trial.
        trial: its number, as the column `failure` gives it. By default the first that failed.
        parts: as for `replay`.

    Returns:
        The rows `labeled_x`, `labeled_y`, `unlabeled_x` and `hidden_y`; the supervised fit that
        is the first `teacher`; the mass that each round's `labels` put on each class; and the
        learner's `weights`, which are its posterior's mode. The attributes are the `cell`, the
        `trial`, the `status` with its `reason`, the `teacher_status` and the `stored_status`.
    """
    experiment, axes, options = Stored.of(result, parts)
    request = Request.of(experiment, axes, options["statistics"], options["baseline"])
    grid = request.grid
    cell, trial, stored_status = _find(result, at or {}, trial)
    places = [list(map(str, grid.axes[axis])).index(str(cell[axis])) for axis in grid.axes]
    index = int(np.ravel_multi_index(places, grid.shape))
    runner, chosen = Runner(1, options["seed"], options["dtype"]), grid.experiments[index]
    # A table's rows are shared out by the largest cell, so the whole grid is planned.
    group, _ = runner.plan(grid.experiments, request.wanted).place(index)
    with precision(runner.dtype):
        inputs = Cell.of(chosen), group.world, request.wanted
        numbers = np.array([runner.seed, trial], np.uint32)
        values, statuses = jax.device_get(_run(inputs, numbers, group.sizes))
        labels = np.asarray(class_labels(chosen.data.classes))
    if uses_span(chosen, request.wanted):
        frame = span_axes(np.random.default_rng(numbers), chosen.world, group.sizes)
        for name in ("labeled_x", "unlabeled_x", "teacher", "weights"):
            values[name] = _on_features(values[name], frame, group.world.data.feature_count)
    status, teacher_status = (Status(int(code)) for code in statuses)
    found = xr.Dataset({name: (_DIMS[name], values[name]) for name in _DIMS if name in values})
    found = found.isel(unlabeled_row=slice(int(inputs[0].pool))).assign_coords(label=labels)
    return found.assign_attrs(
        cell=cell,
        trial=trial,
        status=status.name,
        reason=chosen.explain(status) if status else "",
        teacher_status=teacher_status.name,
        stored_status=stored_status.name,
    )


def _find(result: xr.Dataset, at: Mapping[str, Any], trial: int | None) -> tuple[dict, int, Status]:
    """The coordinates of the cell, the trial's number in it, and the status that it had."""
    picked = {axis: np.atleast_1d(value) for axis, value in locate(result, at).items()}
    axes = list(axes_of(result))
    statuses = result["status"].sel(picked).transpose(*axes, "block", "trial")
    cells = list(np.ndindex(statuses.shape[:-2]))
    if trial is not None:
        whole_number("trial", trial, 0, int(result["trials"].sel(picked).min()) - 1)
    for place in cells:
        own = statuses.values[place]
        own = own[own != NO_TRIAL]
        number = int(np.argmax(own != Status.OK)) if trial is None else trial
        if own[number] != Status.OK or (trial is not None and len(cells) == 1):
            cell = {a: statuses[a].values[i].item() for a, i in zip(axes, place, strict=True)}
            return cell, number, Status(own[number])
    if trial is None:
        raise InputError("no trial failed there. To see a healthy one, give its number as trial")
    open_axes = [axis for axis in axes if statuses.sizes[axis] > 1]
    raise InputError(f"pick one cell with --at (at=), by giving its {' and '.join(open_axes)}")


def _on_features(values: np.ndarray, axes: np.ndarray, width: int) -> np.ndarray:
    """Rows, or each class's weights, from coordinates along these axes. An intercept stays."""
    along, intercept = np.split(values.reshape(-1, width), [axes.shape[1]], axis=1)
    whole = np.hstack([along @ axes.T, intercept]).astype(values.dtype)
    return whole.reshape(*values.shape[:-1], -1)


@outermost_jit
def _run(inputs: tuple[Cell, World, Selection], numbers: Int[Array, " 2"], sizes: Sizes) -> tuple:
    cell, world, wanted = to_working_precision(inputs)
    outcome = Outcome.alone(cell, world, sizes, *numbers)
    status = first_failure(outcome.status, *measure_trial(outcome, wanted)[1].values())
    teacher = outcome.trial(outcome.supervised).teacher
    values = {
        "labeled_x": outcome.labeled.x.T,
        "labeled_y": outcome.labeled.y,
        "unlabeled_x": outcome.unlabeled.x.T,
        "hidden_y": outcome.true_labels,
        "teacher": teacher.w,
        "weights": outcome.trained.mode.w,
    }
    if outcome.prepared.labels is not None:
        values["labels"] = outcome.prepared.labels.swapaxes(1, 2)
    return values, (status, teacher.status)
