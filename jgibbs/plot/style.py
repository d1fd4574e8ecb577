"""Colours, labels and axes that all figures share. Nothing here changes a global setting."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers repeat its message.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY = "#555555"
Z_95 = 1.96

_LABELS = {
    "alpha": "α",
    "cross_cov": "cross-covariance",
    "eta": "η",
    "gen_error": "gen-error",
    "lam": "λ",
    "mu": "μ",
    "nu": "ν",
    "sigma": "σ",
    "threshold": "T",
}
_AXIS_LABELS = {
    "alpha": "inverse temperature α",
    "lam": "unlabeled rows per labeled row, λ",
    "n": "labeled rows, n",
    "threshold": "threshold T",
}


def symbol(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " "))


def axis_label(name: str) -> str:
    return _AXIS_LABELS.get(name, symbol(name))


def show(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}".replace("inf", "∞")


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # here, as only a caller without axes needs a backend

    return plt.subplots(layout="constrained")[1]


def tidy(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=axis_label(x), ylabel=axis_label(y))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)
    return ax


def place_on_x(ax: Axes, values: np.ndarray) -> np.ndarray:
    """Pick a scale that spreads the values out, and return where each one lies."""
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        positions = np.arange(len(values))
        ax.set_xticks(positions, [show(value) for value in values])
        return positions
    positive = values[values > 0]
    if len(positive) > 1 and positive.max() >= 20 * positive.min() and values.min() >= 0:
        evenly_spaced = np.allclose(np.diff(values, 2), 0)
        if values.min() > 0 and not evenly_spaced:
            ax.set_xscale("log")
        elif not evenly_spaced:
            ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.35)
    if len(values) <= 10 and ax.get_xscale() != "linear":
        ax.set_xticks(values, [show(value) for value in values])
        ax.xaxis.set_minor_locator(NullLocator())
    return values
