"""Pictures of a tuning run."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jgibbs.errors import InputError
from jgibbs.plot.style import COLOURS, GREY, Z_95, axes_or_new, tidy

if TYPE_CHECKING:  # so that a sweep's figures do not wait for optax
    from jgibbs.tuning import Tuned


def tuning_path(tuned: "Tuned", statistic: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The steps of a tuning run over the hard rule's objective, which the first call simulates.

    With one tuned number the horizontal axis is that number, and otherwise the step. The band
    is the 95% interval of the paired difference from the tuned rule.

    Args:
        tuned: the result of `tune`.
        statistic: what to draw in place of the objective, such as `risk` or `keep_rate`.
        ax: where to draw. By default a new figure.
    """
    statistic = statistic or tuned.objective
    if statistic not in tuned.scores.blocks:
        raise InputError(f"the result has no {statistic}; it has {', '.join(tuned.scores.blocks)}")
    ax, profile = axes_or_new(ax), tuned.profile
    name, x = str(profile.index.name), profile.index.to_numpy()
    mean, margin = profile[statistic].to_numpy(), Z_95 * profile[f"{statistic}_se"].to_numpy()
    ax.fill_between(x, mean - margin, mean + margin, color=GREY, alpha=0.2, lw=0)
    ax.plot(x, mean, color="black", lw=1.2, label="hard rule")

    end = x[-1]
    if name != "step":
        end = np.ravel(tuned.settings[name])[0]
        for path, colour in zip(tuned.paths, itertools.cycle(COLOURS), strict=False):
            steps = np.ravel([settings[name] for settings in path])
            heights = np.interp(steps, x, mean)
            label = f"steps from {steps[0]:.3g}"
            ax.plot(steps, heights, "o", color=colour, ms=4, alpha=0.6, mew=0, label=label)
            ax.plot(steps[0], heights[0], "o", color=colour, mfc="white", ms=8, mew=1.5)
        if x[0] > 0 and not np.allclose(np.diff(x, 2), 0) and x[-1] > 20 * x[0]:
            ax.set_xscale("log")
    # A rule that keeps no row may lie far beyond every step.
    shown, height = np.clip(end, x[0], x[-1]), tuned.scores.of("tuned", statistic).mean
    label = "tuned" if name == "step" else f"tuned, {end:.3g}"
    ax.plot(shown, height, "*", color=COLOURS[4], mec="black", ms=14, zorder=3, label=label)
    for rule, line in (("supervised", "--"), ("every row", ":")):
        if rule in tuned.scores.rules and statistic != "keep_rate":
            level = tuned.scores.of(rule, statistic).mean
            ax.axhline(level, color=GREY, ls=line, lw=1.1, label=rule)
    ax.legend(frameon=False, fontsize="small")
    return tidy(ax, name, statistic)


def tuning_overview(tuned: "Tuned") -> Figure:
    """The figure of `jgibbs tune`: the objective, the risk and the keep rate."""
    names = [
        name
        for name in dict.fromkeys([tuned.objective, "risk", "keep_rate"])
        if name in tuned.scores.blocks
    ]
    figure = Figure(figsize=(4.6 * len(names), 3.7), dpi=200, layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for name, ax in zip(names, panels, strict=True):
        tuning_path(tuned, name, ax=ax)
    for ax in panels[1:]:
        ax.get_legend().remove()
    return figure
