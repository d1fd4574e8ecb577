"""The best value of one threshold, by paired sweeps that close in on it as their trials grow.

For one number this beats a gradient: it compiles no second program, relaxes nothing, and sees
every minimum. A threshold's place is its `rise` above the one that keeps every row, in units of the
median row's log-odds.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from jgibbs.errors import InputError
from jgibbs.tuning.scoring import CLEAR, ROUNDING, Scores, negligible

COARSE_RISES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2.5, math.inf)
FINER_POINTS = 5

Score = Callable[[Iterable[float], int], Scores]
"""The paired scores of some rises, on this many trials."""

_MOST_GROWTH = 8  # of the trials, from one sweep to the next
_MOST_REPEATS = 3
_FLOOR_TOLERANCE = 1e-3


def squashed(rise: Any) -> Any:
    """From 0 to 1, and roughly the share of rows rejected. The scores vary evenly along it."""
    return rise / (1 + rise)


def unsquashed(share: Any) -> Any:
    return share / (1 - share)


def sweep_sizes(first: int, last: int) -> list[int]:
    """The trials of each sweep."""
    if last > _MOST_GROWTH * first:
        return [first, math.isqrt(first * last), last]
    return [first, max(first, last)]


def best_rise(score: Score, highest: float, guesses: Iterable[float], sizes: list[int]) -> float:
    """The rise from 0 to `highest` with the least objective.

    Args:
        guesses: these join the first sweep.
        sizes: the trials of each sweep. The last is repeated while a finer one could clearly gain.
    """
    rises = np.unique(np.clip([*COARSE_RISES, *guesses], 0, highest).round(9))
    if len(rises) == 1:
        return highest
    sweep = _Sweep(squashed(rises), score(rises, sizes[0]))
    if sweep.is_constant:
        raise InputError(f"the threshold has no effect on the {sweep.objective}")
    for number, trials in enumerate(sizes[1:] + sizes[-1:] * _MOST_REPEATS, 2):
        if sweep.is_flat:
            break
        shares = sweep.finer()
        sweep = _Sweep(shares, score(unsquashed(shares), trials))
        if number >= len(sizes) and not sweep.is_coarse:
            break
    share = sweep.minimum()
    if share != sweep.best and sweep.promises_gain:  # which a plateau would not keep
        shares = np.sort([sweep.best, share])
        share = _Sweep(shares, score(unsquashed(shares), sizes[-1])).best
    return float(np.clip(unsquashed(share), 0, highest))


def highest_allowed(score: Score, highest: float, trials: int) -> float:
    """The highest rise that clearly keeps as many rows as the goal's floor asks."""

    def spare(share: float) -> float:
        scores = score([unsquashed(share)], trials)
        if share == 0:
            scores.ranking()  # raises if not even this keeps enough
        return scores.spare(scores.rules[0])

    if spare(squashed(highest)) >= 0:
        return highest
    share = brentq(spare, 0, squashed(highest), xtol=_FLOOR_TOLERANCE)
    return unsquashed(max(0, share - _FLOOR_TOLERANCE))


class _Sweep:
    """Scores at ascending squashed rises, as differences from the best of them."""

    def __init__(self, shares: np.ndarray, scores: Scores) -> None:
        self.objective = name = scores.goal.name
        values = scores.dataset[name].values
        if not np.isfinite(values).any():
            scores.ranking()  # raises, with the reason
        # Once no row is kept every threshold ties, and the highest says so most plainly.
        least = np.nanmin(values)
        self._best = len(values) - 1 if values[-1] == least else int(np.nanargmin(values))
        rule = scores.rules[self._best]
        gaps = scores.less(scores, rule, [name])
        self._shares, self._gaps, self._errors = (
            shares,
            gaps[name].values,
            gaps[f"{name}_se"].values,
        )
        self._rounding = ROUNDING * abs(least)
        self._negligible = negligible(scores.of(rule, name).se, scores.trials) + self._rounding
        self._may_win = self._gaps <= CLEAR * self._errors + self._rounding

    @property
    def best(self) -> float:
        return self._shares[self._best]

    @property
    def is_constant(self) -> bool:
        return bool(np.all(self._gaps <= self._rounding))

    @property
    def is_flat(self) -> bool:
        """Whether all that is still in question is sure to score about the same."""
        places = [*self._bracket(), *np.flatnonzero(self._may_win)]
        return bool(np.all((self._gaps + CLEAR * self._errors)[places] <= self._negligible))

    @property
    def promises_gain(self) -> bool:
        """Whether a parabola says that a point between these gains more than the noise."""
        return self._vertex()[1] > self._noise

    @property
    def is_coarse(self) -> bool:
        """A parabola promises a gain beside any plateau, so both neighbours must be worse too."""
        neighbours = self._gaps[np.abs(np.arange(len(self._gaps)) - self._best) == 1]
        return self.promises_gain and bool(np.all(neighbours > self._noise))

    def finer(self) -> np.ndarray:
        """Five points around the best, and the best of any others that could be a minimum."""
        low, high = self._bracket()
        ends, best = self._shares[[low, high]], self.best
        rivals = [place for place in np.flatnonzero(self._may_win) if not low <= place <= high]
        rival = self._shares[sorted(rivals, key=self._gaps.__getitem__)[:1]]
        return np.unique([*ends, *(ends + best) / 2, best, *rival])

    def minimum(self) -> float:
        is_inside = 0 < self._best < len(self._shares) - 1
        return self._vertex()[0] if is_inside else self.best

    @property
    def _noise(self) -> float:
        return np.nanmax([self._negligible, *self._errors[self._nearest_three()]])

    def _bracket(self) -> tuple[int, int]:
        """On each side, the best one's neighbour if that is clearly worse, and else the next."""
        last = len(self._shares) - 1
        low, high = max(0, self._best - 1), min(last, self._best + 1)
        return max(0, low - int(self._may_win[low])), min(last, high + int(self._may_win[high]))

    def _nearest_three(self) -> slice:
        first = max(0, min(self._best - 1, len(self._shares) - 3))
        return slice(first, first + 3)

    def _vertex(self) -> tuple[float, float]:
        """Of the parabola through the best three neighbours: where it is, and what it gains."""
        three, best = self._nearest_three(), self.best
        offsets, gaps = self._shares[three] - best, self._gaps[three]
        if len(gaps) < 3 or not np.isfinite(gaps).all():
            return best, 0.0
        curvature, slope, _ = np.linalg.solve(np.vander(offsets), gaps)
        if not curvature > 0:
            return best, 0.0
        offset = np.clip(-slope / (2 * curvature), offsets[0], offsets[-1])
        return best + offset, float(-offset * (slope + curvature * offset))
