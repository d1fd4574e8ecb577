"""How long a descent goes on, with what batches, step sizes and relaxation.

A descent is a series of epochs. A schedule sees those that are finished, and gives any next one.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import optax
from jaxtyping import Float

from jgibbs.tuning.scoring import negligible

_LEARNING_RATE = 0.2
_AVERAGED = 0.4  # the share of a fixed number of steps, at the end, whose mean is the answer
_SHARPEST = 2  # the level from which the relaxation has its last width
_TRAVEL = 0.6  # the share of its batches that a descent may spend before it moves on to that
_SIGNAL = 2.0  # standard errors of an epoch's mean gradient
_CLEAR_SIGNAL = 6.0
_MARGIN = 0.2  # as the minimum may lie beyond the range of an epoch's small steps


class Epoch(NamedTuple):
    """Some steps to take.

    Attributes:
        widths: the relaxation's, at each step.
        averaged: the last steps, whose mean is the answer if no epoch follows.
        batches: the calls for each step's gradient.
        level: how often the optimizer's steps are halved.
    """

    widths: np.ndarray
    averaged: int
    batches: int = 1
    level: int = 0


class Steps(NamedTuple):
    """What the averaged steps of an epoch saw.

    Attributes:
        points: where each step ended.
        gradients: 0 along a coordinate that they pushed against a bound.
        trials: the data sets behind each value and gradient.
    """

    epoch: Epoch
    points: Float[np.ndarray, "steps coordinates"]
    values: Float[np.ndarray, " steps"]
    gradients: Float[np.ndarray, "steps coordinates"]
    trials: int

    @property
    def falling(self) -> np.ndarray:
        """The coordinates along which the objective was beyond doubt still falling."""
        return np.abs(self.gradients.mean(axis=0)) > _CLEAR_SIGNAL * self._noise

    @property
    def is_noise(self) -> bool:
        """Whether the mean gradient is no larger than its noise would make it."""
        free = self._noise > 0
        ratios = self.gradients.mean(axis=0)[free] / self._noise[free]
        return bool(ratios @ ratios <= _SIGNAL**2 * free.sum())

    @property
    def is_settled(self) -> bool:
        """Whether the steepest slope that they allow gains too little across their whole range."""
        slope = np.abs(self.gradients.mean(axis=0)) + self._noise
        gain = slope @ np.ptp(self.points, axis=0)
        return bool(gain <= _MARGIN * negligible(self._error, self.trials))

    @property
    def _noise(self) -> np.ndarray:
        return self.gradients.std(axis=0) / len(self.gradients) ** 0.5

    @property
    def _error(self) -> float:
        """Of one value. Successive differences leave out most of the descent's own progress."""
        return float(np.diff(self.values).std() / 2**0.5) if len(self.values) > 2 else 0.0


@dataclasses.dataclass(frozen=True)
class FixedSteps:
    """One epoch, of the steps that the caller asked for.

    Attributes:
        is_warm: it starts near the answer, with smaller steps and a narrower relaxation.
    """

    steps: int
    softness: tuple[float, float]
    is_warm: bool
    own_optimizer: optax.GradientTransformation | None

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return self.own_optimizer or _adam(_LEARNING_RATE / (1 + self.is_warm), self.steps)

    def after(self, finished: list[Steps]) -> Epoch | None:
        if finished:
            return None
        first, last = _width(self.softness, int(self.is_warm)), self.softness[1]
        averaged = max(1, round(_AVERAGED * self.steps))
        shrinking = np.geomspace(last, first, self.steps - averaged + 1)[::-1]
        return Epoch(np.pad(shrinking, (0, averaged - 1), "edge"), averaged)


@dataclasses.dataclass(frozen=True)
class AdaptiveSteps:
    """Short epochs, until there is too little left to gain or the batches run out.

    An epoch whose gradient stands out from its noise is repeated. After any other the steps are
    halved, the relaxation narrows, and the batch is doubled unless the noise is harmless.

    Attributes:
        batches: the most in all.
        may_grow: a step may take several batches.
    """

    batches: int
    softness: tuple[float, float]
    is_warm: bool
    may_grow: bool

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return _adam(_LEARNING_RATE, None)

    def after(self, finished: list[Steps]) -> Epoch | None:
        if not finished:
            return self._epoch(1, int(self.is_warm))
        last, (*_, batches, level) = finished[-1], finished[-1].epoch
        spent = self._length * sum(steps.epoch.batches for steps in finished)
        left = (self.batches - spent) // self._length  # for each step of one more epoch
        if level >= _SHARPEST and (last.is_settled or left < batches):
            return None
        if not (last.is_noise or last.is_settled):
            has_time = spent + self._length * batches <= _TRAVEL * self.batches
            return self._epoch(batches, level + (level < _SHARPEST and not has_time))
        wanted = 2 * batches if self.may_grow and not last.is_settled else batches
        return self._epoch(max(1, min(wanted, left // max(1, _SHARPEST - level))), level + 1)

    @property
    def _length(self) -> int:
        return int(np.clip(self.batches // 8, 6, 16))

    def _epoch(self, batches: int, level: int) -> Epoch:
        widths = np.full(self._length, _width(self.softness, level))
        return Epoch(widths, self._length, batches, min(level, _SHARPEST + 1))


Schedule = FixedSteps | AdaptiveSteps


def _width(softness: tuple[float, float], level: int) -> float:
    return np.geomspace(*softness, _SHARPEST + 1)[min(level, _SHARPEST)]


@functools.cache  # a new optimizer would compile its update anew
def _adam(learning_rate: float, decay_steps: int | None) -> optax.GradientTransformation:
    rate = decay_steps and optax.cosine_decay_schedule(learning_rate, decay_steps, 0.05)
    # A short memory and no ε, so that the steps stay large where the objective flattens out.
    return optax.adam(rate or learning_rate, b1=0.7, b2=0.95, eps=1e-18)
