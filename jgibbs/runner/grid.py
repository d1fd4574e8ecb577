"""From a sweep's axes to the experiment in each cell."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from jgibbs.core import Part
from jgibbs.core.part import python_number
from jgibbs.errors import InputError
from jgibbs.methods import LABELERS, METHODS
from jgibbs.samplers import SAMPLERS
from jgibbs.simulation import Experiment

MAX_CELLS = 100_000
_NAMED_PARTS: dict[str, Mapping[str, type]] = {
    "method": METHODS,
    "labeler": LABELERS,
    "sampler": SAMPLERS,
}

Axes = Mapping[str, Iterable[Any] | Mapping[str, Any]]
"""For each setting, its values. A mapping gives each value a label."""


@dataclasses.dataclass(frozen=True)
class Grid:
    """Each axis's values by label, and the experiment of each cell in row-major order."""

    axes: dict[str, dict[Any, Any]]
    experiments: list[Experiment]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())


def build_grid(experiment: Experiment, axes: Axes) -> Grid:
    if not isinstance(axes, Mapping):
        raise InputError('the axes must map settings to values, such as {"lam": [0, 1, 10]}')
    labeled = {name: _label(experiment, name, values) for name, values in axes.items()}
    if {"threshold", "confidence"} <= labeled.keys():
        raise InputError("sweep threshold or confidence, not both: they are one setting")
    cells = math.prod(len(values) for values in labeled.values())
    if cells > MAX_CELLS:
        raise InputError(f"the grid has {cells:,} cells, and the limit is {MAX_CELLS:,}")

    @functools.cache
    def with_own(*labels: tuple[str, Any]) -> Experiment:
        return experiment.set(**{name: labeled[name][label] for name, label in labels})

    experiments, used = [], labeled.keys() & _OWN_FIELDS
    for labels in itertools.product(*labeled.values()):
        place = list(zip(labeled, labels, strict=True))
        # Parts go in first, since they decide which other settings there are.
        cell = with_own(*(pair for pair in place if pair[0] in _OWN_FIELDS))
        settings = {name: labeled[name][label] for name, label in place if name not in _OWN_FIELDS}
        if "labeler" in settings and cell.has("labeler"):
            cell = cell.set(labeler=settings.pop("labeler"))
            used.add("labeler")
        # On a method axis, a threshold applies to the methods that have one.
        rest = {name: value for name, value in settings.items() if cell.has(name)}
        used |= rest.keys()
        experiments.append(cell.set(**rest) if rest else cell)
    for name in labeled.keys() - used:
        experiments[0].get(name)  # raises, with the nearest name
    return Grid(labeled, experiments)


_OWN_FIELDS = {field.name for field in dataclasses.fields(Experiment) if field.init}


def _label(experiment: Experiment, name: str, values: Any) -> dict[Any, Any]:
    if isinstance(values, str | Part) or not np.iterable(values):
        values = [values]
    given = list(values.values() if isinstance(values, Mapping) else values)
    if not given:
        raise InputError(f"the axis {name} has no values")
    items = [_resolve(experiment, name, value) for value in given]
    if isinstance(values, Mapping):
        labels: list[Any] = [str(label) for label in values]
    elif all(isinstance(item, Real) for item in items):
        labels = items
    else:
        labels = [item if isinstance(item, str) else getattr(item, "name", "") for item in items]
        if "" in labels or len(set(labels)) < len(labels):
            labels = [str(item) for item in items]
    if len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"the axis {name} repeats the value {repeated}")
    return dict(zip(labels, items, strict=True))


def _resolve(experiment: Experiment, name: str, value: Any) -> Any:
    if not (isinstance(value, str) and name in _NAMED_PARTS):
        return python_number(value)
    known = _NAMED_PARTS[name]
    if value not in known:
        raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    current = experiment.get(name) if experiment.has(name) else None
    return current if type(current) is known[value] else known[value]()
