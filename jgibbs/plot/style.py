"""Colours, labels, axes and marks that all figures share. Nothing here changes a global setting."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from jgibbs.results.contents import is_numeric
from jgibbs.results.names import symbol, value_labels

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers repeat its message.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
RAMP = colormaps["viridis"]  # its lightness rises steadily, so it survives printing in grey
GREY = "#555555"
Z_95 = 1.96

_INVISIBLE = "\N{ZERO WIDTH SPACE}"
_CHARACTERS_ACROSS = 24  # of tick labels, in the narrowest panel
_MOST_SLANTED = 12  # more tick labels overlap unless they stand upright
_AXIS_LABELS = {
    "alpha": "inverse temperature α",
    "lam": "unlabeled per labeled row, λ",
    "n": "labeled rows, n",
    "threshold": "threshold T",
}


def literal(text: str) -> str:
    """Text that matplotlib shows as typed.

    It would read a formula between dollar signs, and leave out of a legend what starts with `_`.
    """
    return _INVISIBLE * text.startswith("_") + text.replace("$", r"\$")


def wrapped(text: str, width: int) -> str:
    """With no break between a name and its value."""
    joined = text.replace(" = ", "\xa0=\xa0")
    return literal(textwrap.fill(joined, width, break_on_hyphens=False).replace("\xa0", " "))


def axis_label(name: str) -> str:
    return literal(_AXIS_LABELS.get(name, symbol(name)))


def curve_style(index: int, count: int, ordered: bool) -> dict[str, Any]:
    """A colour and a marker. Past the palette's end, the values of a number get a ramp."""
    on_ramp = ordered and count > len(COLOURS)
    colour = RAMP(0.9 * index / (count - 1)) if on_ramp else COLOURS[index % len(COLOURS)]
    # In grey, hollow and solid tell neighbours apart better than shape alone.
    is_hollow = count > 3 and (index + index // len(MARKERS)) % 2
    marker = MARKERS[index % len(MARKERS)]
    return {"color": colour, "marker": marker, "mfc": "white" if is_hollow else colour}


def add_legend(parent: Axes | Figure, handles: list, labels: list[str], **options: Any) -> Legend:
    legend = parent.legend(handles, labels, **options)
    for text in legend.get_texts():
        text.set_text(text.get_text().removeprefix(_INVISIBLE))
    return legend


def add_panel_legend(ax: Axes) -> None:
    """Inside the panel if it is short, and beside it otherwise."""
    handles, labels = ax.get_legend_handles_labels()
    options: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.85}
    if len(labels) > 12:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "x-small"}
        options["ncols"] = 1 + len(labels) // 26
    if labels:
        add_legend(ax, handles, labels, **options)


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


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices."""
    return np.arange(0, count, -(-count // most))


def label_places(ax: Axes, which: str, values: np.ndarray) -> np.ndarray:
    """Put the values at 0, 1, 2, … on the `x` or `y` axis. Numbers may share a label's room."""
    labels = value_labels(values)
    ticks = spread(len(values), 9 if is_numeric(values) else 40)
    shown = [wrapped(labels[tick], 24) for tick in ticks]
    crowded = which == "x" and max(map(len, shown)) * len(shown) > _CHARACTERS_ACROSS
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    if len(shown) > _MOST_SLANTED:
        slant = {"rotation": 90}
    (ax.xaxis if which == "x" else ax.yaxis).set_ticks(ticks, shown, **slant if crowded else {})
    return np.arange(len(values))


def place_on_x(ax: Axes, values: np.ndarray) -> np.ndarray:
    """Pick a scale that spreads the values out, and return where each one lies."""
    if not is_numeric(values) or not np.isfinite(values).all():
        ax.set_xlim(-0.5, len(values) - 0.5)
        return label_places(ax, "x", values)
    if len(values) == 1 and not ax.has_data():
        ax.set_xticks(values, value_labels(values))
    positive = values[values > 0]
    steps = np.diff(values)
    spans_decades = len(positive) > 1 and positive.max() >= 20 * positive.min()
    if spans_decades and values.min() >= 0 and not np.allclose(steps, steps[0], 1e-3, atol=0):
        if values.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.35)
        labels = value_labels(values)
        if sum(map(len, labels)) <= _CHARACTERS_ACROSS - len(labels) // 2:
            ax.set_xticks(values, labels)
            ax.xaxis.set_minor_locator(NullLocator())
    elif values.dtype.kind in "iu" and len(values) > 1:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return values


class Gap(NamedTuple):
    """One kind of cells that have no place on a scale. They are marked, so that none goes unseen.

    Attributes:
        height: where a curve's panel marks them, as a share of its height.
    """

    label: str
    marker: Any
    height: float
    where: np.ndarray


def find_gaps(mean: np.ndarray, failed: np.ndarray) -> list[Gap]:
    gaps = [
        Gap("failed", "x", 0.03, failed),
        Gap("no number", "|", 0.03, np.isnan(mean) & ~failed),
        Gap("+∞", r"$\uparrow$", 0.97, mean == np.inf),
        Gap("−∞", r"$\downarrow$", 0.03, mean == -np.inf),
    ]
    return [gap for gap in gaps if gap.where.any()]


def mark_gaps(
    ax: Axes, positions: np.ndarray, mean: np.ndarray, failed: np.ndarray, colours: list[Any]
) -> None:
    """Mark any gaps at the panel's edge. The arrays run over colours, their curves, and x."""
    count = len(colours)
    for gap in find_gaps(mean, failed):
        style: dict[str, Any] = {"marker": gap.marker, "ls": "", "mew": 0.8, "ms": 5}
        for index in np.flatnonzero(gap.where.any(axis=(1, 2))):
            # Side by side, so that one curve's marks do not hide another's.
            shift = (index - (count - 1) / 2) * min(4, 15 / count)
            edge = offset_copy(ax.get_xaxis_transform(), ax.get_figure(), shift, units="points")  # type: ignore[arg-type]
            x = positions[gap.where[index].any(axis=0)]
            y = np.full(len(x), gap.height)
            ax.plot(x, y, color=colours[index], transform=edge, clip_on=False, **style)
        ax.plot([], [], color="black", label=gap.label, **style)
        ax.set_ymargin(0.12)
    ax.update_datalim([(positions.min(), 0), (positions.max(), 0)], updatey=False)
    ax.autoscale_view()
    if not np.isfinite(ax.dataLim.intervaly).all():
        ax.tick_params(labelleft=False, left=False)
