"""Pictures of a sweep's result."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jgibbs.errors import InputError
from jgibbs.plot.style import (
    COLOURS,
    GREY,
    MARKERS,
    Z_95,
    axes_or_new,
    axis_label,
    place_on_x,
    show,
    symbol,
    tidy,
)

_MOST_CURVES = len(MARKERS)
_LEGEND: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.85}


def curves(
    result: xr.Dataset,
    statistic: str = "gen_error",
    x: str | None = None,
    *,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """A statistic along one axis, with a curve for each setting of the others.

    Markers and 95% bands are the simulation, and lines the theory where there is a formula.
    Supervised learning is drawn in grey, if the sweep has a `baseline` or a cell at λ = 0.

    Args:
        result: a sweep's result, or a selection or a `difference` of one.
        statistic: the name of what to draw.
        x: the horizontal axis. By default `lam`, or else the longest axis.
        legend: whether to draw one. Panels side by side can share a figure's legend.
        ax: where to draw. By default a new figure.
    """
    result, x = _along(result, statistic, x)
    ax = axes_or_new(ax)
    positions = place_on_x(ax, result[x].values)
    joined = result[x].dtype.kind in "iuf"
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS), strict=False)
    slices = list(_slices(result, statistic, x))
    for (label, cut), (colour, marker) in zip(slices, styles, strict=False):
        theory = cut.get(f"{statistic}_theory")
        has_theory = theory is not None and bool(theory.notnull().all())
        line = "-" if joined and not has_theory else ""
        _band(
            ax, positions, cut, statistic, joined, color=colour, marker=marker, ls=line, label=label
        )
        if theory is not None:
            ax.plot(
                positions,
                theory,
                color=colour,
                lw=1.3,
                marker="" if joined else "_",
                ls="-" if joined else "",
            )
    if f"{statistic}_theory" in result:
        limit = "theory" in result and (result["theory"] == "large-n limit").any()
        ax.plot([], [], color="black", lw=1.3, label="large-n theory" if limit else "exact theory")
    _baselines(ax, positions, [cut for _, cut in slices], statistic, x)
    if legend:
        ax.legend(**_LEGEND)
    return tidy(ax, x, statistic)


def heatmap(
    result: xr.Dataset,
    statistic: str = "gen_error",
    x: str = "lam",
    y: str = "threshold",
    *,
    ax: Axes | None = None,
) -> Axes:
    """A statistic over two axes, with a star on its lowest cell. Select any other axis first."""
    values = _statistic(result, statistic)
    values = values.squeeze([d for d in values.dims if d not in (x, y) and values.sizes[d] == 1])
    if set(values.dims) != {x, y}:
        raise InputError(f"a heat map needs just the axes {x} and {y}, not {list(values.dims)}")
    ax, cells = axes_or_new(ax), values.transpose(y, x).values
    image = ax.imshow(cells, origin="lower", aspect="auto", cmap="viridis")
    ax.figure.colorbar(image, ax=ax, label=symbol(statistic))
    if np.isfinite(cells).any():
        row, column = np.unravel_index(np.nanargmin(cells), cells.shape)
        ax.plot(column, row, "*", color="white", mec="black", ms=13)
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        ticks = _spread(result.sizes[name], 9)
        axis.set_ticks(ticks, [show(_rounded(value)) for value in result[name].values[ticks]])
        axis.set_label_text(axis_label(name))
    return ax


def information_split(result: xr.Dataset, x: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The gen-error as Theorem 1's two shares, stacked. Select any other axis first."""
    result, x = _along(result, "gen_from_skl", x)
    slices = list(_slices(result, "gen_from_skl", x))
    if len(slices) > 1:
        raise InputError(f"the split is drawn along {x} alone; select one value of each other axis")
    ax, cut = axes_or_new(ax), slices[0][1]
    positions, skl = place_on_x(ax, result[x].values), cut["gen_from_skl"].values
    total = skl + cut["gen_from_partition"].values
    for low, high, colour, hatch, label in (
        (0, skl, COLOURS[0], "", "from the symmetrized KL"),
        (skl, total, COLOURS[4], "//", "from the log-partition gap"),
    ):
        style: dict[str, Any] = {"facecolor": colour, "edgecolor": "white", "hatch": hatch}
        if len(positions) > 1:
            ax.fill_between(positions, low, high, alpha=0.6, label=label, **style)
        else:
            ax.bar(positions, high - low, bottom=low, alpha=0.6, label=label, **style)
    _band(ax, positions, cut, "gen_from_skl", False, color=COLOURS[0], marker=".", ls="")
    _band(
        ax, positions, cut, "gen_error", False, color="black", marker="o", ls="", label="gen-error"
    )
    ax.legend(**_LEGEND)
    return tidy(ax, x, "gen_error")


def overview(result: xr.Dataset) -> Figure:
    """The figure of `jgibbs sweep`: the gen-error, the risk, and the split if there is one."""
    split = "gen_from_skl" in result and bool(result["gen_from_skl"].notnull().any())
    figure = Figure(figsize=(4.6 * (2 + split), 3.7), dpi=200, layout="constrained")
    panels = figure.subplots(1, 2 + split)
    curves(result, "gen_error", legend=False, ax=panels[0])
    curves(result, "risk", legend=False, ax=panels[1])
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=6, frameon=False)
    if split:
        along, x = _along(result, "gen_from_skl", None)
        drawable = (
            s for s in _slices(along, "gen_from_skl", x) if s[1]["gen_from_skl"].notnull().any()
        )
        label, cut = next(drawable, ("", None))
        if cut is not None:
            information_split(cut, x, ax=panels[2]).set_title(
                label if "=" in label else "", size="medium"
            )
    return figure


def _statistic(result: xr.Dataset, name: str) -> xr.DataArray:
    if f"{name}_se" not in result:
        known = [str(key).removesuffix("_se") for key in result if str(key).endswith("_se")]
        raise InputError(f"the result has no {name}; it has {', '.join(known)}")
    return result[name]


def _along(result: xr.Dataset, statistic: str, x: str | None) -> tuple[xr.Dataset, str]:
    """The result sorted along its horizontal axis, which a single cell has to be given."""
    sizes = {str(name): size for name, size in _statistic(result, statistic).sizes.items()}
    if not sizes:
        x = "lam" if "lam" in result.coords else "cell"
        return result.expand_dims(x), x
    if x is None:
        numeric = {name: result[name].dtype.kind in "iuf" and sizes[name] > 1 for name in sizes}
        x = max(
            sizes, key=lambda name: (numeric[name], name == "lam" and numeric[name], sizes[name])
        )
    if x not in sizes:
        raise InputError(f"the result has no axis {x}; it has {', '.join(sizes)}")
    return (result.sortby(x) if result[x].dtype.kind in "iuf" else result), x


def _slices(result: xr.Dataset, statistic: str, x: str) -> Iterator[tuple[str, xr.Dataset]]:
    """A label and the data for each curve. Of too many to read, an even spread is kept."""
    others = [str(name) for name in result[statistic].dims if name != x]
    places = list(itertools.product(*(range(result.sizes[name]) for name in others)))
    for index in _spread(len(places), _MOST_CURVES):
        cut = result.isel(dict(zip(others, places[index], strict=True)))
        values = {name: cut[name].item() for name in others if result.sizes[name] > 1}
        words = [
            v if isinstance(v, str) else f"{symbol(k)} = {show(_rounded(v))}"
            for k, v in values.items()
        ]
        yield ", ".join(words) or "simulation", cut


def _band(
    ax: Axes, positions: np.ndarray, cut: xr.Dataset, name: str, joined: bool, **style: Any
) -> None:
    mean, margin = cut[name].values, Z_95 * cut[f"{name}_se"].values
    if joined and len(positions) > 1:
        ax.fill_between(
            positions, mean - margin, mean + margin, color=style["color"], alpha=0.2, lw=0
        )
        ax.plot(positions, mean, ms=4.5, lw=1, **style)
    else:
        ax.errorbar(positions, mean, margin, ms=4.5, capsize=2, lw=1, **style)


def _baselines(ax: Axes, positions: np.ndarray, cuts: list[xr.Dataset], name: str, x: str) -> None:
    def supervised(cut: xr.Dataset) -> np.ndarray | None:
        if f"{name}_supervised" in cut:
            return cut[f"{name}_supervised"].values
        at_zero = x == "lam" and cut["lam"].values[0] == 0 and "trials" in cut
        is_risk = name in ("gen_error", "risk", "excess_risk", "error_rate")
        return np.full(len(positions), cut[name].values[0]) if at_zero and is_risk else None

    def all_labels(cut: xr.Dataset) -> np.ndarray | None:
        return cut[f"{name}_all_labels"].values if f"{name}_all_labels" in cut else None

    for find, line, label in (
        (supervised, "--", "supervised, n labels"),
        (all_labels, ":", "supervised, n + m labels"),
    ):
        found = [values for values in map(find, cuts) if values is not None]
        shared = all(np.allclose(values, found[0], equal_nan=True) for values in found)
        for values, colour in zip(found[:1] if shared else found, itertools.cycle(COLOURS)):
            marker = "_" if len(positions) == 1 else ""
            ax.plot(
                positions,
                values,
                ls=line,
                lw=1.1,
                color=GREY if shared else colour,
                marker=marker,
                ms=30,
            )
        if found:
            ax.plot([], [], ls=line, lw=1.1, color=GREY, label=label)


def _spread(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value
