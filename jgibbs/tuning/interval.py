"""An interval for each best setting: the values that are not clearly worse than the tuned one.

The true best is no worse than the tuned value, and the scores are independent of that value. So
a paired test seldom rejects the true best, however the search went and whatever the risk's shape.
"""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jgibbs.errors import InputError
from jgibbs.simulation import Experiment
from jgibbs.tuning.domain import is_cutoff
from jgibbs.tuning.scoring import CLEAR, ROUNDING, TUNED, Scorer, Scores
from jgibbs.tuning.space import REACH, Bounds, Point, Space
from jgibbs.tuning.sweeps import squashed, unsquashed

INSIDE, LOW_END, HIGH_END, FLAT = "inside", "low end", "high end", "flat"

USUAL_PROBES = 8
"""About as many rules are scored for each number's interval."""

_FIRST_PROBE = 1 / 4
_NEAREST_PROBE = 1 / 128
_THRESHOLD_RANGE = 3.0  # the distance from keeping every row to keeping none


class Interval(NamedTuple):
    """A 95% interval for a best setting, with any others held at their tuned values.

    It holds the values that are worse than the tuned one by at most two paired standard errors,
    and that do not clearly keep too few rows. They are tested outwards from it and at both ends.

    Attributes:
        where: `inside` the setting's range; `low end` or `high end`, if that end is not clearly
            worse; or `flat`, if neither is. Like `low` and `high`, it has the setting's shape.
    """

    low: Any
    high: Any
    where: Any


@dataclasses.dataclass
class _Side:
    """The search along one coordinate, from its tuned value towards one of its limits.

    Attributes:
        lowest: the coordinate that keeps the most rows, if it is a threshold's. Distances are then
            squashed, so that few probes cross the long stretch where no row is kept.
        excess: each probe's test statistics, by distance.
    """

    start: float
    limit: float
    lowest: float | None
    excess: dict[float, np.ndarray]

    @property
    def reach(self) -> float:
        distance = abs(self._place(self.limit) - self._place(self.start))
        return distance if np.isfinite(distance) else REACH

    def coordinate(self, distance: float) -> float:
        place = self._place(self.start) + np.sign(self.limit - self.start) * distance
        return place if self.lowest is None else self.lowest + unsquashed(place / _THRESHOLD_RANGE)

    @property
    def is_open(self) -> bool:
        return not self.reach or not self._is_rejected(self.reach)

    def probes(self) -> set[float]:
        if self.reach not in self.excess:
            return {min(_FIRST_PROBE, self.reach / 2), self.reach}
        if self.is_open:
            return set()
        inner, outer = self._bracket()
        if not inner:
            return {outer / 2} if outer > _NEAREST_PROBE else set()
        return {2 * inner} if 2 * inner < outer else set()

    def end(self) -> float:
        if self.is_open:
            return self.reach
        inner, outer = self._bracket()
        near, far = self.excess[inner], self.excess[outer]
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = np.nan_to_num((CLEAR - near) / (far - near), nan=1.0)
        return inner + (outer - inner) * shares.min(where=far > CLEAR, initial=1)

    def _place(self, coordinate: float) -> float:
        if self.lowest is None:
            return coordinate
        return _THRESHOLD_RANGE * squashed(coordinate - self.lowest)

    def _bracket(self) -> tuple[float, float]:
        outer = min(filter(self._is_rejected, self.excess.keys() - {0}))
        return max(distance for distance in self.excess if distance < outer), outer

    def _is_rejected(self, distance: float) -> bool:
        return not np.all(self.excess[distance] <= CLEAR)


def find_intervals(
    experiment: Experiment,
    space: Space,
    bounds: dict[str, Bounds],
    point: Point,
    scorer: Scorer,
    scores: Scores,
) -> dict[str, Interval]:
    """`scores` holds the scorer's for the point. A gate's weights get no interval."""
    slices = {name: part for name, part in space.slices.items() if name != "gate"}
    limits, at_point = space.limits, _excess(scores, scores)[TUNED].clip(max=CLEAR)
    sides = {
        (end, index): _Side(
            point[index], limit[index], limits[0][index] if is_cutoff(name) else None, {0: at_point}
        )
        for end, limit in enumerate(limits)
        for name, part in slices.items()
        for index in range(part.start, part.stop)
    }
    while probes := [(at, far) for at, side in sides.items() for far in sorted(side.probes())]:
        rules = {}
        for number, (at, far) in enumerate(probes):
            sides[at].excess[far] = at_point + np.nan  # a value that gives no number is left out
            probe = point.copy()
            probe[at[1]] = sides[at].coordinate(far)
            with contextlib.suppress(InputError):  # such as more outliers than a table has
                rules[str(number)] = experiment.set(**space.settings(probe))
        for rule, excess in _excess(scorer(rules), scores).items() if rules else ():
            at, far = probes[int(rule)]
            sides[at].excess[far] = excess

    ends, is_open = np.array([point, point]), np.zeros((2, len(point)), bool)
    for at, side in sides.items():
        ends[at], is_open[at] = side.coordinate(side.end()), side.is_open
    intervals = {}
    for name, part in slices.items():
        values = np.array([space.settings(end)[name] for end in ends])
        opened = is_open[:, part].reshape(values.shape)
        low, high = map(np.where, opened, bounds[name], values)
        where = np.array([INSIDE, LOW_END, HIGH_END, FLAT])[opened[0] + 2 * opened[1]]
        intervals[name] = Interval(*(x if x.ndim else x.item() for x in (low, high, where)))
    return intervals


def _excess(scores: Scores, tuned: Scores) -> dict[str, np.ndarray]:
    """In standard errors, how far each rule is above the tuned one, and below any floor."""
    goal, name = scores.goal, scores.goal.name
    gaps = scores.less(tuned, TUNED, [name])
    means, errors = [gaps[name].values], [gaps[f"{name}_se"].values]
    if goal.floor is not None:
        means.append(goal.floor - scores.dataset[goal.floored].values)
        errors.append(scores.dataset[f"{goal.floored}_se"].values)
    least_error = ROUNDING * (abs(tuned.of(TUNED, name).mean) or 1)
    return dict(zip(scores.rules, (means / np.maximum(errors, least_error)).T, strict=True))
