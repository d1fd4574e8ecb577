"""What is to be tuned in one experiment, within which bounds, and from where."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from scipy.special import expit, logit

from jgibbs.core import REAL
from jgibbs.errors import InputError
from jgibbs.simulation import Experiment, refuse_idle
from jgibbs.tuning.space import Bounds, Settings, Space, Transform

_RELAXATIONS = ("softness", "error_softness")
_HIGHEST_THRESHOLD = 32.0  # times the median row's log-odds


class Domain(NamedTuple):
    """The settings to tune in one experiment, checked.

    Attributes:
        experiment: with hard rules, at the first start.
        bounds: the range of each tuned setting.
        has_own_starts: the caller chose the starts.
    """

    experiment: Experiment
    bounds: dict[str, Bounds]
    starts: list[Settings]
    has_own_starts: bool

    @staticmethod
    def of(
        experiment: Experiment, param: Iterable[str], bounds: Any, starts: Any, per: Iterable[str]
    ) -> "Domain":
        names = _checked_names(experiment, param)
        experiment = experiment.set(error_softness=None)
        if experiment.has("softness"):
            experiment = experiment.set(softness=None)
        limits = _checked_bounds(experiment, names, bounds)
        places = _checked_starts(experiment, limits, starts, per)
        return Domain(experiment.set(**places[0]), limits, places, starts is not None)

    @property
    def has_labels(self) -> bool:
        return self.experiment.has("softness") and self.experiment.m > 0

    @property
    def has_confidence(self) -> bool:
        """Whether a threshold could reject its labels."""
        return self.has_labels and self.experiment.data.classes != REAL

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of each array that is tuned."""
        return [
            leaf.shape for leaf in jax.tree.leaves(self.starts[0]) if eqx.is_inexact_array(leaf)
        ]

    @property
    def size(self) -> int:
        """How many numbers are tuned."""
        return sum(map(math.prod, self.shapes))

    @property
    def is_threshold(self) -> bool:
        """Whether nothing but the threshold is tuned, as one number or several."""
        return all(map(is_cutoff, self.bounds))

    def space(self, scale: float) -> Space:
        """Its coordinates, given the size of the median row's log-odds."""
        experiment, transforms = self.experiment, []
        for name, (low, high) in self.bounds.items():
            if is_cutoff(name):  # finite, as far enough up there is no row left to reject
                top = as_cutoff(name, lowest_threshold(experiment) + _HIGHEST_THRESHOLD * scale)
                high = min(high, max(top, *(start[name].max() for start in self.starts)))
            field, unit = experiment.field(name), scale if is_cutoff(name) else None
            transforms.append(Transform.of(self.starts[0][name], field, (low, high), unit))
        return Space(tuple(self.bounds), tuple(transforms))


def is_cutoff(name: str) -> bool:
    """Whether it is the method's threshold, in either spelling."""
    return name.removeprefix("method.") in ("threshold", "confidence")


def is_rule(name: str) -> bool:
    """Whether it decides which rows are kept."""
    return is_cutoff(name) or name == "gate"


def _checked_names(experiment: Experiment, param: Iterable[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(param))
    if not names:
        raise InputError("name at least one setting to tune")
    for name in names:
        if "bounds" not in experiment.field(name).metadata and name != "gate":
            advice = "Tune eta, the unlabeled rows' weight" if name == "lam" else "Sweep it"
            raise InputError(f"{name} is discrete, so it cannot be tuned by gradient. {advice}")
        if name.removeprefix("method.") in _RELAXATIONS:
            raise InputError(f"{name} has no effect on the hard rule, so it cannot be tuned")
        if "alpha" not in names:  # which will start from a finite value
            refuse_idle([experiment], [name])
        if experiment.m == 0 and (is_rule(name) or name == "eta"):
            raise InputError(f"{name} has no effect without unlabeled rows. Raise lam")
    if sum(map(is_rule, names)) > 1:
        raise InputError("tune only one of threshold, confidence and gate")
    return names


def _checked_bounds(experiment: Experiment, names: Sequence[str], given: Any) -> dict[str, Bounds]:
    """Each setting's own range, narrowed by the caller's."""
    given = given if isinstance(given, Mapping) else {} if given is None else {names[0]: given}
    _refuse_untuned("bounds", given, names)
    bounds = {}
    for name in names:
        low, high = experiment.field(name).metadata.get("bounds", (-math.inf, math.inf))
        if is_cutoff(name):
            low = as_cutoff(name, lowest_threshold(experiment))
        pair = given.get(name, (low, high))
        if np.shape(pair) != (2,) or not all(isinstance(end, Real) for end in pair):
            raise InputError(f"the bounds of {name} must be two numbers, not {pair!r}")
        bounds[name] = max(pair[0], low), min(pair[1], high)
        if not bounds[name][0] < bounds[name][1]:
            raise InputError(
                f"the bounds of {name} must rise and overlap ({low:g}, {high:g}), not {pair!r}"
            )
    return bounds


def _checked_starts(
    experiment: Experiment, bounds: dict[str, Bounds], given: Any, per: Iterable[str]
) -> list[Settings]:
    """Each start's value for every tuned setting, all in one shape."""
    names = list(bounds)
    several = np.iterable(given) and not isinstance(given, Mapping | str | eqx.Module)
    starts = [{}] if given is None else list(given) if several else [given]
    starts = [dict(start) if isinstance(start, Mapping) else {names[0]: start} for start in starts]
    if not starts:
        raise InputError("starts is empty")
    for start in starts:
        _refuse_untuned("starts", start, names)
        own = {name: _own(experiment, name, bounds[name]) for name in names if name not in start}
        checked = experiment.set(**start, **own)
        for name in names:
            start[name] = _checked_value(name, checked.get(name), bounds[name])

    spread = _shape_of(experiment, names, per)
    for name in [name for name in names if name != "gate"]:
        shapes = [start[name].shape for start in starts] + [spread] * is_cutoff(name)
        shapes.append(np.shape(experiment.get(name)))
        for start in starts:
            start[name] = np.broadcast_to(start[name], np.broadcast_shapes(*shapes)).copy()
    return starts


def lowest_threshold(experiment: Experiment) -> float:
    """The threshold that keeps every row: the likeliest of K classes has p ≥ 1/K."""
    return math.log(1 / max(1, experiment.data.classes - 1))


def as_cutoff(name: str, threshold: float) -> float:
    """A threshold as the setting `name` spells it. In float32 a higher confidence would be 1."""
    return float(expit(min(threshold, 15))) if name.endswith("confidence") else threshold


def _own(experiment: Experiment, name: str, bounds: Bounds) -> Any:
    value = experiment.get(name)
    if value is None and is_cutoff(name):
        is_confidence = name.endswith("confidence")
        other = experiment.get("method.threshold" if is_confidence else "method.confidence")
        value = bounds[0] if other is None else (expit if is_confidence else logit)(other)
    if value is None and name == "eta":
        value = experiment.m / experiment.n
    if value is None and isinstance(default := experiment.field(name).default, float):
        value = default  # of a change that the experiment does not have yet
    if (value is None or isinstance(value, str)) and math.isfinite(bounds[1] - bounds[0]):
        value = sum(bounds) / 2
    return value if value is None or name == "gate" else np.clip(value, *bounds)


def _checked_value(name: str, value: Any, bounds: Bounds) -> Any:
    if name == "gate":
        if not any(map(eqx.is_inexact_array, jax.tree.leaves(value))):
            raise InputError(
                "to tune a gate, give PseudoLabel(gate=) an Equinox module with weights"
            )
        return value
    if value is None or not np.isfinite(value).all():
        raise InputError(f"{name} needs a finite value to start from, not {value}. Give a start")
    if np.any((value < bounds[0]) | (value > bounds[1])):
        raise InputError(
            f"the start {value} of {name} is outside its bounds, {bounds[0]:g} to {bounds[1]:g}"
        )
    return value


def _shape_of(experiment: Experiment, names: Sequence[str], per: Iterable[str]) -> tuple[int, ...]:
    words = set(per)
    if unknown := words - {"class", "round"}:
        raise InputError(f"per must be class, round or both, not {unknown.pop()!r}")
    if not words:
        return ()
    if not any(map(is_cutoff, names)):
        raise InputError("per applies only when a threshold or a confidence is tuned")
    columns = experiment.data.classes if "class" in words else 1
    rounds = experiment.get("rounds") if experiment.has("rounds") else 1
    if "round" in words:
        return rounds, columns
    return (1, columns) if rounds == columns else (columns,)  # or it could be read as by round


def _refuse_untuned(option: str, given: Mapping, names: Sequence[str]) -> None:
    if untuned := [name for name in given if name not in names]:
        raise InputError(f"{option} names {untuned[0]}, which is not being tuned")
