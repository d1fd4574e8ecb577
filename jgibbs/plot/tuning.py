"""Pictures of a tuning run: a sweep's curves, with the steps and the intervals laid over them."""

import itertools
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from scipy.special import expit, logit

from jgibbs.errors import InputError
from jgibbs.plot.lines import draw_curves
from jgibbs.plot.panels import STYLE, figure
from jgibbs.plot.roles import Roles, curve_roles, is_threshold
from jgibbs.plot.style import (
    COLOURS,
    GREY,
    MARKERS,
    add_legend,
    add_panel_legend,
    axes_or_new,
)
from jgibbs.results.contents import check_statistic, flatten
from jgibbs.results.names import symbol
from jgibbs.results.view import in_order

if TYPE_CHECKING:  # so that a sweep's figures do not wait for optax
    from jgibbs.tuning import Tuned, TunedCurve

# How a cell is marked whose best value is not known to lie inside its range.
_ENDS = {"low end": r"$\downarrow$", "high end": r"$\uparrow$", "flat": r"$\updownarrow$"}
_STEP_COLOURS, _TUNED_COLOUR = COLOURS[1:4], COLOURS[4]
_COMPARED = {"supervised": "--", "every row": ":", "one threshold": "-."}
_ROUND_CONFIDENCES = np.array([0.001, 0.01, 0.1, 0.25, 0.5, 0.75, *(1 - 0.1 ** np.arange(1, 7))])
_MOST_TICKS = 5


def tuning_path(tuned: "Tuned", statistic: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The steps of a tuning run over the hard rule's objective, which the first call simulates.

    With one tuned number the horizontal axis is that number, and otherwise the step. A confidence
    is on a log-odds scale. The band is the 95% interval of the paired difference from the tuned
    rule.

    Args:
        tuned: the result of `tune`.
        statistic: what to draw in place of the objective, such as `risk` or `keep_rate`.
        ax: where to draw. By default a new figure.
    """
    statistic = statistic or tuned.objective
    check_statistic(tuned.scores.dataset, statistic)
    (cells, roles), ax = _profile(tuned), axes_or_new(ax)
    draw_curves(ax, cells, statistic, roles)
    _draw_steps(ax, tuned, statistic)
    add_panel_legend(ax)
    return ax


def tuning_curve(
    curve: "TunedCurve", column: str | None = None, *, x: str | None = None, ax: Axes | None = None
) -> Axes:
    """A best setting along an axis, with its 95% intervals and a line for each other cell.

    An arrow marks an interval that reaches an end of the setting's range, and a cross a cell that
    failed. A setting whose interval has no end on its side may lie off the scale.

    Args:
        curve: the result of `tune` with `axes`.
        column: a tuned number or a score of `curve.to_frame()`. By default the first number.
        x: the horizontal axis. By default the numeric one with the most values.
        ax: where to draw. By default a new figure.
    """
    cells, roles = _cells(curve, x)
    column = column or next(iter(curve.tuned_columns), curve.objective)
    check_statistic(cells, column)
    ax = axes_or_new(ax)
    earlier_lines = len(ax.lines)
    draw_curves(ax, cells, column, roles)
    if column in curve.tuned_columns:
        _draw_intervals(ax, cells, column, roles, earlier_lines)
    add_panel_legend(ax)
    return ax


def tuning_overview(tuned: "Tuned | TunedCurve") -> Figure:
    """The figure of `jgibbs tune`.

    For one experiment it shows the objective, the risk, the error rate and the keep rate. For a
    grid it shows each tuned number, and the objective and the error rate less those of supervised
    learning.
    """
    from jgibbs.tuning import TunedCurve

    if isinstance(tuned, TunedCurve):
        cells, roles = _cells(tuned, None)
        scores = [name for name in dict.fromkeys([tuned.objective, "error_rate"]) if name in cells]
        gaps = [f"{name}_minus_supervised" for name in scores]
        gaps = [gap for gap in gaps if cells[gap].notnull().any()]
        names = [*tuned.tuned_columns, *(gaps or scores)]
    else:
        cells, roles = _profile(tuned)
        names = tuned.scores.shown(tuned.objective)
    page = figure(cells, names, x=roles.x, colour=roles.colour, width="page")
    with matplotlib.rc_context(STYLE):
        for name, ax in zip(names, page.axes, strict=True):
            if not isinstance(tuned, TunedCurve):
                _draw_steps(ax, tuned, name)
            elif name in tuned.tuned_columns:
                _draw_intervals(ax, cells, name, roles)
        _renew_legend(page)
    return page


def _profile(tuned: "Tuned") -> tuple[xr.Dataset, Roles]:
    cells = tuned.profile.to_xarray().expand_dims(rule=["hard rule"])
    return cells, Roles(str(tuned.profile.index.name), ["rule"], [], [])


def _draw_steps(ax: Axes, tuned: "Tuned", statistic: str) -> None:
    """Each descent, the tuned rule with its interval, and the rules that it is compared with."""
    from jgibbs.tuning.result import in_digits

    scores, profile, size = tuned.scores, tuned.profile, matplotlib.rcParams["font.size"]
    name, x = str(profile.index.name), profile.index.to_numpy()
    end = x[-1]
    if name != "step":
        end = np.ravel(tuned.settings[name])[0]
        if is_threshold(name):
            ax.set_xscale("linear")  # its points crowd where the scores change, and span no decades
        if _is_confidence(name):
            _as_log_odds(ax.xaxis, x[0], x[-1])
        scaled = ax.xaxis.get_transform().transform
        descents = [path for path in tuned.paths if len(path) > 2]
        for path, colour in zip(descents, itertools.cycle(_STEP_COLOURS), strict=False):
            steps = np.ravel([settings[name] for settings in path])
            label, steps = f"steps from {in_digits(steps[0])}", np.clip(steps, x[0], x[-1])
            heights = np.interp(scaled(steps), scaled(x), profile[statistic])
            ax.plot(steps, heights, "o", color=colour, ms=0.4 * size, alpha=0.6, mew=0, label=label)
            ax.plot(steps[0], heights[0], "o", color=colour, mfc="white", ms=0.8 * size)
        for _, (low, high, _) in tuned.numbers.values() if scores.trials else ():
            span = np.clip([low, high], x[0], x[-1])
            ax.axvspan(*span, color=_TUNED_COLOUR, alpha=0.15, lw=0, label="95% interval")
    # A rule that keeps no row may lie far beyond every step.
    place = np.clip(end, x[0], x[-1]), scores.of("tuned", statistic).mean
    label = "tuned" if name == "step" else f"tuned, {in_digits(end)}"
    label = "tuned: no row" if end > x[-1] and tuned.best_extreme == "no row" else label
    ax.plot(*place, "*", color=_TUNED_COLOUR, mec="black", ms=1.4 * size, zorder=3, label=label)
    for rule, line in _COMPARED.items():
        is_compared = rule in scores.rules and statistic != "keep_rate"
        if is_compared and np.isfinite(level := scores.of(rule, statistic).mean):
            ridge = ", best ridge" if rule == "supervised" and scores.ridges else ""
            ax.axhline(level, color=GREY, ls=line, lw=0.9, label=rule + ridge)
    ax.autoscale(axis="y")


def _cells(curve: "TunedCurve", x: str | None) -> tuple[xr.Dataset, Roles]:
    """A curve as a sweep's result, with a colour for each cell of the other axes."""
    if not curve.axes:
        raise InputError("this curve has no axis to be drawn along")
    cells = in_order(curve.to_dataset())
    for name in curve.tuned_columns:
        to_scale, back = (logit, expit) if _is_confidence(name) else (np.asarray, np.asarray)
        value, low, high = (to_scale(cells[name + end].values) for end in ("", "_low", "_high"))
        # A threshold that keeps no row may be any large number, and must not set the scale.
        shown = np.concatenate([low.ravel(), high.ravel(), value[np.isfinite(high)]])
        shown = shown[np.isfinite(shown)] if np.isfinite(shown).any() else value[~np.isnan(value)]
        margin = 0.12 * (np.ptp(shown) or abs(shown[0]) or 1)
        for column in (name, f"{name}_low", f"{name}_high"):
            cells[column] = cells[column].clip(*back([shown.min() - margin, shown.max() + margin]))
        cells[f"{name}_se"] = 0 * cells[name]  # its interval is not symmetric, and is drawn apart
    for gap in [str(name) for name in cells if str(name).endswith("_minus_supervised")]:
        ridge = " at its best ridge" if "supervised_nu" in cells else ""
        words = f"{symbol(gap.removesuffix('_minus_supervised'))} − supervised{ridge}"
        cells[gap].attrs["long_name"] = words
    x = curve_roles(cells, x, colour=None, panels=[]).x
    if others := [axis for axis in curve.axes if axis != x]:
        return cells, Roles(x, others, [], [])
    return cells.expand_dims(rule=["tuned"]), Roles(x, ["rule"], [], [])


def _draw_intervals(
    ax: Axes, cells: xr.Dataset, name: str, roles: Roles, earlier_lines: int = 0
) -> None:
    """A bar through each marker that `draw_curves` drew for a tuned number."""
    value, low, high, where = (
        flatten(cells, cells[name + end], roles.colour, [roles.x])
        for end in ("", "_low", "_high", "_where")
    )
    lines = [line for line in ax.lines[earlier_lines:] if line.get_marker() in MARKERS]
    places = np.array([line.get_xdata() for line in lines])
    for line, *bars in zip(lines, places, low, high, strict=True):
        ax.vlines(*bars, color=line.get_color(), lw=0.9)
    size = 1.4 * matplotlib.rcParams["font.size"]
    for word, marker in _ENDS.items():
        if (at := where == word).any():
            ax.plot(places[at], value[at], "k", ls="", marker=marker, ms=size, mew=0, label=word)
    if _is_confidence(name):
        _as_log_odds(ax.yaxis, np.nanmin(low), np.nanmax(high))
    ax.autoscale(axis="y")


def _is_confidence(name: str) -> bool:
    return name.partition("[")[0].endswith("confidence")


def _as_log_odds(axis: Axis, low: float, high: float) -> None:
    """On a linear scale, all that happens above a confidence of 0.99 would be one line wide."""
    from jgibbs.tuning.result import in_digits

    axis.axes.set(**{f"{axis.axis_name}scale": "logit"})  # type: ignore[attr-defined]
    ticks: list[float] = []
    span = np.clip([low, high], _ROUND_CONFIDENCES[0], _ROUND_CONFIDENCES[-1])
    room = np.ptp(logit(span)) / _MOST_TICKS  # for one label
    for tick in _ROUND_CONFIDENCES:
        if low - 1e-9 <= tick <= high and (not ticks or logit(tick) - logit(ticks[-1]) >= room):
            ticks.append(tick)
    if len(ticks) < 3:
        ticks = list(expit(np.linspace(logit(low), logit(high), 3)))
    axis.set_ticks(ticks, list(map(in_digits, ticks)))
    axis.set_minor_locator(NullLocator())
    axis.set_label_text(f"{axis.get_label_text()}, log-odds scale")


def _renew_legend(page: Figure) -> None:
    """With what was drawn after `figure` made it."""
    entries = {
        label: handle
        for ax in page.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    page.legends.clear()
    handles, labels = list(entries.values()), list(entries)
    add_legend(page, handles, labels, loc="outside upper center", ncols=4, frameon=False)
