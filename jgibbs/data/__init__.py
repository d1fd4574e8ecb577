"""Sources of rows."""

from jgibbs.data.gaussian_mixture import GaussianMixture
from jgibbs.data.table import Table

__all__ = ["GaussianMixture", "Table"]
