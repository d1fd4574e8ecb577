"""Putting features on one scale, which a few wild cells must not set."""

import math
from typing import NamedTuple

import numpy as np

from jgibbs.data.table import standard_scale
from jgibbs.errors import InputError

# Far beyond where probabilities saturate, and far short of where scores overflow.
_LARGEST = 1e100
# Widths of a column's middle 98%. For a normal column that is over 11 standard deviations out.
_WILD = 2
_LEAST_ROWS = 20


class Scaling(NamedTuple):
    """(x − centre) / scale, with a last feature that is the constant `intercept`."""

    centre: np.ndarray
    scale: np.ndarray
    intercept: float

    @staticmethod
    def of(x: np.ndarray, standardize: bool, intercept: float) -> "Scaling":
        if max(x.max(), -x.min()) > _LARGEST:
            column = np.abs(x).max(axis=0).argmax()
            raise InputError(f"feature {column} has values beyond ±{_LARGEST:g}. Rescale it")
        if not standardize:
            return Scaling(np.zeros(x.shape[1]), np.ones(x.shape[1]), intercept)
        centre, scale = standard_scale(x)
        # By its own tiny spread, a rare category would all but escape the ridge.
        is_indicator = ((x == 0) | (x == 1)).all(axis=0)
        scale = np.where(is_indicator, 0.5, np.maximum(scale, 1 / _LARGEST))
        return Scaling(centre, scale, intercept)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        scaled = np.empty((len(x), len(self.centre) + 1))
        features = x.clip(-_LARGEST, _LARGEST, out=scaled[:, :-1])
        features -= self.centre
        features /= self.scale
        scaled[:, -1] = self.intercept
        return scaled


def tamed(x: np.ndarray) -> np.ndarray:
    """With wild cells, such as typos and totals, pulled in to a bound for their column."""
    if len(x) < _LEAST_ROWS:
        return x
    outer = math.ceil(len(x) / 100)
    ends = [outer, -1 - outer]
    low, high = np.transpose([np.partition(column, ends)[ends] for column in x.T])
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    return x.clip(low - reach, high + reach)
