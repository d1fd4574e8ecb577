"""A sweep's result as an xarray Dataset, and what can be read off it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jgibbs.core import Diagnostics
from jgibbs.errors import InputError
from jgibbs.methods import PseudoLabel
from jgibbs.runner.formulas import formula_for
from jgibbs.runner.grid import Grid
from jgibbs.runner.summary import Summary
from jgibbs.runner.worker import Values
from jgibbs.simulation import STATISTICS, Estimate, Experiment

_COMPARED = ("gen_error", "risk", "excess_risk", "error_rate")
_CELL_COLUMNS = ("n", "lam", "m", "eta", "threshold", "alpha")


def build_result(
    grid: Grid, summary: Summary, raw: Values, rows: Sequence[int], baseline_rows: Sequence[int]
) -> xr.Dataset:
    """`rows` and `baseline_rows` locate each cell, and its supervised twin, in the summary."""
    dims, shape = tuple(grid.axes), grid.shape
    result = xr.Dataset(coords={name: list(labels) for name, labels in grid.axes.items()})

    def add(name: str, values: Any, *inner: str) -> None:
        values = np.asarray(values)
        result[name] = ((*dims, *inner), values.reshape(shape + values.shape[1:]))

    def add_estimate(name: str, blocks: np.ndarray) -> None:
        mean, se = Estimate.of(blocks)
        add(name, mean)
        add(f"{name}_se", se)

    formulas = [formula_for(experiment) for experiment in grid.experiments]
    for name, blocks in summary.blocks.items():
        add_estimate(name, blocks[rows])
        if any(name in formula.values for formula in formulas):
            add(f"{name}_theory", [formula.values.get(name, np.nan) for formula in formulas])
    for name in [name for name in _COMPARED if name in summary.blocks]:
        if baseline_rows:
            add_estimate(f"{name}_supervised", summary.blocks[name][baseline_rows])
        if any(name in formula.all_labels for formula in formulas):
            add(
                f"{name}_all_labels", [formula.all_labels.get(name, np.nan) for formula in formulas]
            )
    if any(formula.kind for formula in formulas):
        add("theory", [formula.kind for formula in formulas])
    add("trials", summary.trials[rows])
    add("failed", summary.failed()[rows])
    add("failure", [summary.failure(*cell) for cell in zip(rows, grid.experiments, strict=True)])
    for name, blocks in summary.blocks.items():
        add(f"{name}_blocks", blocks[rows], "block")
    for name in [name for name in ("status", *Diagnostics._fields) if name in raw]:
        add(name, raw[name][rows], "block", "trial")

    settings = [_cell_columns(experiment) for experiment in grid.experiments]
    for name in [name for name in _CELL_COLUMNS if name not in dims]:
        column = xr.DataArray(np.reshape([cell[name] for cell in settings], shape), dims=dims)
        if column.notnull().any():
            result.coords[name] = _without_constant_dims(column)
    return result


def difference(result: xr.Dataset, of: Mapping[str, Any], against: Mapping[str, Any]) -> xr.Dataset:
    """Paired differences between cells, whose errors are far smaller than either cell's own.

    Args:
        result: a sweep's result.
        of: picks cells by their coordinates. Axes that it leaves out stay in the answer.
        against: picks the cells to subtract, such as `{"lam": 0}`.

    Returns:
        Each statistic's difference under its name, with its standard error as `NAME_se`.
    """
    blocks = result[[f"{name}_blocks" for name in STATISTICS if f"{name}_blocks" in result]]
    blocks = blocks.reset_coords(drop=True)
    try:
        first, second = (blocks.sel(cells, drop=True) for cells in (of, against))
    except KeyError as error:
        raise InputError(f"the result has no cells at {dict(of)} or {dict(against)}") from error
    for axis in first.indexes.keys() & second.indexes.keys():
        if not first.indexes[axis].equals(second.indexes[axis]):
            raise InputError(f"pick one {axis} on either side, or the same list on both")
    gaps, columns = first - second, {}
    for name, values in gaps.items():
        name = str(name).removesuffix("_blocks")
        columns[name] = values.mean("block", skipna=False)
        columns[f"{name}_se"] = values.std("block", ddof=1, skipna=False) / math.sqrt(
            gaps.sizes["block"]
        )
    return xr.Dataset(columns)


def to_frame(result: xr.Dataset) -> pd.DataFrame:
    """One row for each cell, as in `result.csv`."""
    cells = result.drop_dims(["block", "trial"], errors="ignore")
    axes = [str(name) for name in next(iter(cells.data_vars.values())).dims]
    if axes:
        frame = cells.to_dataframe(dim_order=axes).reset_index()
    else:
        frame = cells.expand_dims("cell").to_dataframe().reset_index(drop=True)
    leading = dict.fromkeys([*_CELL_COLUMNS, *axes, "trials", "failed"])
    return frame[
        [name for name in leading if name in frame] + [c for c in frame if c not in leading]
    ]


def _cell_columns(experiment: Experiment) -> dict[str, Any]:
    method = experiment.method
    threshold = (
        method.margin(experiment.data.classes) if isinstance(method, PseudoLabel) else math.nan
    )
    return {
        "n": experiment.n,
        "lam": experiment.lam,
        "m": experiment.m,
        "eta": float(experiment.learner.eta) if method.splits else math.nan,
        "threshold": threshold,
        "alpha": float(experiment.alpha),
    }


def _without_constant_dims(column: xr.DataArray) -> xr.DataArray:
    for dim in column.dims:
        if column.broadcast_equals(first := column.isel({dim: 0})):
            column = first
    return column
