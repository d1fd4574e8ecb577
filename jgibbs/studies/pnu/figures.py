"""The PNU studies' pictures."""

import itertools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jgibbs.plot.style import COLOURS, GREY, MARKERS, Z_95, place_on_x, tidy

_NAMES = {"pnu": "PNU", "punu": "PUNU", "pn": "PN", "entropy": "entropy"}


def table_figure(table: pd.DataFrame) -> Figure:
    """A panel for each number of labels, with 95% intervals and a tick at each published figure."""
    names = list(table["dataset"].unique())
    figure = Figure(figsize=(9, 1.3 + 0.62 * len(names)), layout="constrained")
    axes = figure.subplots(1, table["n"].nunique(), sharex=True, sharey=True)
    for ax, (n, panel) in zip(axes, table.groupby("n"), strict=True):
        for index, (method, rows) in enumerate(panel.groupby("method", sort=False)):
            y = np.arange(len(names)) + 0.19 * (index - 1.5)
            style = {"color": COLOURS[index], "marker": MARKERS[index], "ms": 4.5, "ls": ""}
            errors, reach = 100 * rows["error_rate"], 100 * Z_95 * rows["error_rate_se"]
            ax.errorbar(errors, y, xerr=reach, label=_NAMES[method], **style)
            ax.plot(100 * rows["error_rate_published"], y, "k|", ms=7, mew=1.4, zorder=3)
        if table["error_rate_published"].notna().any():
            ax.plot([], [], "k|", ms=7, mew=1.4, label="published")
        tidy(ax, "test error (%)", "").set_title(f"{n} labels")
        ax.grid(False, axis="y")
        for row in range(1, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.06, lw=0)
    axes[0].set_yticks(range(len(names)), [_as_text(name) for name in names])
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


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
                x, rows[ratio], reach, color=colour, marker=marker, ms=4.5, label=_as_text(name)
            )
        if table[ratio].max() > 2 * table[ratio].min() > 0:
            ax.set_yscale("log", base=2)
            ax.yaxis.set_major_formatter("{x:g}")
        ax.axhline(1, color=GREY, ls="--", lw=1)
        tidy(ax, "unlabeled validation rows", label).label_outer()
        ax.set_title(f"class prior {prior:g}, mix from {rule}", fontsize="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _as_text(name: object) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return str(name).replace("$", r"\$")
