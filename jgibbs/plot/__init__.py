"""Figures in matplotlib's manner: each takes `ax=`, returns it, and changes no global style."""

from jgibbs.plot.sweeps import curves, heatmap, information_split, overview
from jgibbs.plot.tuning import tuning_overview, tuning_path

__all__ = ["curves", "heatmap", "information_split", "overview", "tuning_overview", "tuning_path"]
