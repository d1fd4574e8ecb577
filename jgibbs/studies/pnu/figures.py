"""The PNU studies' pictures."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jgibbs.plot.style import COLOURS, GREY, MARKERS, Z_95, literal, place_on_x, tidy
from jgibbs.studies.pnu.contenders import NAMES


def table_figure(table: pd.DataFrame) -> Figure:
    """Errors for each number of labels, with a tick at each published one, and the mean times."""
    names, methods = list(table["dataset"].unique()), list(table["method"].unique())
    heights = [0.5 + len(names) * (0.2 + 0.085 * len(methods)), 0.3 + 0.2 * len(methods)]
    figure = Figure(figsize=(9, 1.9 + sum(heights)), layout="constrained")
    axes = figure.subplots(2, 2, sharex="row", sharey="row", height_ratios=heights)
    for (ax, time_ax), (n, panel) in zip(axes.T, table.groupby("n"), strict=True):
        for index, (method, rows) in enumerate(panel.groupby("method", sort=False)):
            y = np.arange(len(names)) + 0.86 * ((index + 0.5) / len(methods) - 0.5)
            errors, reach = 100 * rows["error_rate"], 100 * Z_95 * rows["error_rate_se"]
            ax.errorbar(errors, y, xerr=reach, ls="", **_style(method))
            ax.plot(100 * rows["error_rate_published"], y, "k|", ms=6, mew=1.4, zorder=3)
            reach = Z_95 * np.linalg.norm(rows["seconds_se"]) / len(rows)
            time_ax.errorbar(rows["seconds"].mean(), index, xerr=reach, **_style(method))
        if table["error_rate_published"].notna().any():
            ax.plot([], [], "k|", ms=6, mew=1.4, label="published")
        tidy(ax, "test error (%), with 95% intervals", "").set_title(f"{n} labels")
        ax.grid(False, axis="y")
        for row in range(1, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.06, lw=0)
        tidy(time_ax, "CPU seconds to fit the grid and choose", "").set_xscale("log")
    for ax, labels in zip(axes[:, 0], (names, [NAMES[name] for name in methods]), strict=True):
        ax.set_yticks(range(len(labels)), [literal(str(label)) for label in labels])
        ax.set_ylim(len(labels) - 0.5, -0.5)
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


def scale_figure(table: pd.DataFrame, caption: str) -> Figure:
    """For each data set, the errors and the times against the unlabeled rows."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots(2, table["dataset"].nunique(), sharex=True, squeeze=False)
    methods, pools = list(table["method"].unique()), table["m"].unique()
    for (ax, time_ax), (name, panel) in zip(axes.T, table.groupby("dataset"), strict=True):
        for method, rows in panel.groupby("method", sort=False):
            x = rows["m"] * 1.03 ** (methods.index(method) - (len(methods) - 1) / 2)
            errors, reach = 100 * rows["error_rate"], 100 * Z_95 * rows["error_rate_se"]
            ax.errorbar(x, errors, reach, **_style(method))
            time_ax.errorbar(x, rows["seconds"], Z_95 * rows["seconds_se"], **_style(method))
        tidy(ax, "", "test error (%), with 95% intervals").set_title(literal(str(name)))
        tidy(time_ax, "unlabeled rows", "CPU seconds").set(xscale="log", yscale="log")
        time_ax.set_xticks(pools, [f"{m:,}" for m in pools])
        time_ax.set_xticks([], minor=True)
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    figure.supxlabel(caption, fontsize="small")
    return figure


def _style(method: str) -> dict[str, Any]:
    """A method looks the same whichever others are shown."""
    index, colours = list(NAMES).index(method), (*COLOURS[:6], "#882255", GREY, "#999933")
    marker = MARKERS[index % len(MARKERS)]
    return {"color": colours[index], "marker": marker, "ms": 4.5, "lw": 1.2, "label": NAMES[method]}


def ratio_figure(table: pd.DataFrame, ratio: str, label: str) -> Figure:
    """A panel for each rule and class prior, and a curve with 95% intervals for each data set."""
    panels = table.groupby(["mix_rule", "class_prior"])
    shape = table["mix_rule"].nunique(), table["class_prior"].nunique()
    figure = Figure(figsize=(9, 0.9 + 2.6 * shape[0]), layout="constrained")
    axes = figure.subplots(*shape, sharey=True).ravel()
    for ax, ((rule, prior), panel) in zip(axes, panels, strict=True):
        styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS), strict=False)
        for (name, rows), (colour, marker) in zip(panel.groupby("dataset"), styles, strict=False):
            x, reach = place_on_x(ax, rows["m"].to_numpy()), Z_95 * rows[f"{ratio}_se"]
            ax.errorbar(
                x, rows[ratio], reach, color=colour, marker=marker, ms=4.5, label=literal(str(name))
            )
        if table[ratio].max() > 2 * table[ratio].min() > 0:
            ax.set_yscale("log", base=2)
            ax.yaxis.set_major_formatter("{x:g}")
        ax.axhline(1, color=GREY, ls="--", lw=1)
        tidy(ax, "unlabeled validation rows", label).label_outer()
        ax.set_title(f"class prior {prior:g}, mix from {rule}", fontsize="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
