"""A sweep's result as an xarray Dataset."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jgibbs.errors import InputError
from jgibbs.formulas import formula_columns
from jgibbs.results import CELL_COLUMNS
from jgibbs.runner.across import Found
from jgibbs.runner.grid import Grid
from jgibbs.runner.summary import Summary
from jgibbs.simulation import Estimate, Experiment

_COMPARED = ("gen_error", "risk", "excess_risk", "error_rate")


def build_result(
    grid: Grid,
    summary: Summary,
    rows: Sequence[int],
    baseline_rows: Sequence[int],
    across: Mapping[str, list[Found]],
) -> xr.Dataset:
    """`rows` and `baseline_rows` locate each cell, and its supervised twin, in the summary."""
    dims, shape = tuple(grid.axes), grid.shape
    columns: dict[str, tuple] = {}

    def add(name: str, values: Any, *inner: str) -> None:
        if name in columns or name in dims or name in CELL_COLUMNS:
            raise InputError(f"a result cannot have two columns named {name}. Rename yours")
        values = np.asarray(values)
        columns[name] = ((*dims, *inner), values.reshape(shape + values.shape[1:]))

    def add_estimate(column: str, name: str, rows: Sequence[int]) -> None:
        mean, se = summary.estimate(name)
        add(column, mean[rows])
        add(f"{column}_se", se[rows])

    names = [name for name in summary.blocks if summary.applies[name][rows].any()]
    formulas = formula_columns(grid.experiments, names)
    for name in names:
        add_estimate(name, name, rows)
        if f"{name}_theory" in formulas:
            add(f"{name}_theory", formulas.pop(f"{name}_theory"))
    failures = [summary.failure(*cell) for cell in zip(rows, grid.experiments, strict=True)]
    for name, found in across.items():
        blocks = np.array([one.blocks for one in found])
        with np.errstate(invalid="ignore"):  # an infinite value has no spread
            mean, se = Estimate.of_blocks(blocks)
        add(name, mean)
        add(f"{name}_se", se)
        add(f"{name}_blocks", blocks, "block")
        failures = [
            failure or (one.failure and f"no {name}: {one.failure}")
            for failure, one in zip(failures, found, strict=True)
        ]
    for name in [name for name in _COMPARED if name in names and baseline_rows]:
        add_estimate(f"{name}_supervised", name, baseline_rows)
    for name, values in formulas.items():
        add(name, values)
    add("trials", summary.trials[rows])
    add("failed", summary.failed[rows])
    add("failure", failures)
    for name in names:
        add(f"{name}_blocks", summary.blocks[name][rows], "block")
        if baseline_rows and name in _COMPARED:
            add(f"{name}_supervised_blocks", summary.blocks[name][baseline_rows], "block")
    for name, by_trial in summary.by_trial.items():
        add(name, by_trial[rows], "block", "trial")

    result = xr.Dataset(columns, {name: list(labels) for name, labels in grid.axes.items()})
    settings = [_cell_columns(experiment) for experiment in grid.experiments]
    for name in [name for name in CELL_COLUMNS if name not in dims]:
        column = xr.DataArray(np.reshape([cell[name] for cell in settings], shape), dims=dims)
        if column.notnull().any():
            result.coords[name] = _without_constant_dims(column)
    return result


def _cell_columns(experiment: Experiment) -> dict[str, Any]:
    method = experiment.method
    return {
        "n": experiment.n,
        "lam": experiment.lam,
        "m": experiment.m,
        "eta": float(experiment.learner.eta) if method.splits or method.uses_eta else math.nan,
        "threshold": method.margin(experiment.data.classes),
        "alpha": float(experiment.alpha),
    }


def _without_constant_dims(column: xr.DataArray) -> xr.DataArray:
    for dim in column.dims:
        if column.broadcast_equals(first := column.isel({dim: 0})):
            column = first
    return column
