"""Ways in which the labeled or the unlabeled rows differ from the test population."""

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jgibbs.compiler.random import uniform_rows
from jgibbs.compiler.tracing import is_traced
from jgibbs.core import (
    NO_CLASS,
    REAL,
    Change,
    Data,
    Gaussians,
    Sample,
    Scalar,
    Setting,
    one_hot,
    setting,
)
from jgibbs.data.gaussian_mixture import as_shares, check_shares
from jgibbs.errors import InputError


class FlipLabels(Change):
    """Noisy labels, in S and in the rows of an independent teacher.

    Attributes:
        flip: the chance that a labeled row's label becomes another class.
    """

    flip: Setting = setting(0.0, low=0, high=1)

    stream = "labeled"
    differentiable = independent = rotation_invariant = True

    def check(self, data: Data, rows: int) -> None:
        _require_classes("flip", data)

    def apply(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Sample:
        if data.classes == 2:
            return x, jnp.where(_happens(key, self.flip, len(y)), -y, y)
        step = 1 + jnp.floor(uniform_rows(key, 2, len(y))[1] * (data.classes - 1))
        other = (y + jnp.minimum(step, data.classes - 1)) % data.classes
        return x, jnp.where(_happens(key, self.flip, len(y)), other, y)

    def log_chance(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Scalar:
        return _log_chance(key, self.flip, len(y))

    def move(self, gaussians: Gaussians) -> Gaussians:
        same = jnp.eye(len(gaussians.labels))
        return gaussians.relabeled(
            (1 - self.flip) * same + self.flip * (1 - same) / (len(same) - 1)
        )


class ShiftPrior(Change):
    """Unlabeled rows whose classes come in other shares.

    Attributes:
        unlabeled_prior: the share of class +1 among the unlabeled rows, or K shares.
    """

    unlabeled_prior: Setting = setting(low=0, high=1, strict=True, ndim=1)

    stream = "unlabeled"
    differentiable = rotation_invariant = True

    def redraw(self, source: Data) -> Data:
        _require_classes("unlabeled_prior", source)
        if source.class_names == ():
            raise InputError("unlabeled_prior needs the labels of the unlabeled rows' table")
        check_shares("unlabeled_prior", self.unlabeled_prior, source.classes)
        return source.with_unlabeled_shares(as_shares(self.unlabeled_prior))

    def apply(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Sample:
        return x, y

    def log_chance(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Scalar:
        return jnp.log(as_shares(self.unlabeled_prior)) @ one_hot(y, data.classes).sum(axis=1)


class Outliers(Change):
    """Unlabeled rows of no class: N(0, Σ) on a mixture, and a left-out class on a table.

    Attributes:
        outliers: the share of the unlabeled rows that belong to no class.
    """

    outliers: Setting = setting(0.0, low=0, high=1)

    stream = "unlabeled"
    differentiable = rotation_invariant = True

    def check(self, data: Data, rows: int) -> None:
        _require_classes("outliers", data)
        data.check_outliers(0 if is_traced(self.outliers) else rows * float(self.outliers))

    def apply(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Sample:
        wanted = _happens(key, self.outliers, len(y))
        strangers = data.sample_outliers(jax.random.fold_in(key, 1), wanted)
        return jnp.where(wanted[:, None], strangers, x), jnp.where(wanted, NO_CLASS, y)

    def log_chance(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Scalar:
        return _log_chance(key, self.outliers, len(y))


class Shift(Change):
    """Unlabeled rows whose features are offset.

    Attributes:
        unlabeled_shift: added to every feature of the unlabeled rows but the intercept.
    """

    unlabeled_shift: Setting = setting(0.0, ndim=1)

    stream = "unlabeled"
    differentiable = rotation_invariant = True

    @property
    def directions(self) -> Sequence[Setting]:
        return [self.unlabeled_shift]

    def with_directions(self, directions: Sequence[Setting]) -> Self:
        return self.replace(unlabeled_shift=directions[0])

    def check(self, data: Data, rows: int) -> None:
        shape = self.unlabeled_shift.shape
        if shape and shape != (features := data.feature_count - data.has_intercept,):
            raise InputError(f"unlabeled_shift must be one number or {features}, not {shape[0]}")

    def apply(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Sample:
        shift = jnp.broadcast_to(self.unlabeled_shift, x.shape[1] - data.has_intercept)
        return x + jnp.pad(shift, (0, int(data.has_intercept))), y


def _require_classes(name: str, data: Data) -> None:
    if data.classes == REAL:
        raise InputError(f"{name} needs classes, but the target is a real number")


def _happens(key: PRNGKeyArray, chance: Setting, rows: int) -> Bool[Array, " rows"]:
    """A larger chance only adds rows, which pairs the cells of an axis."""
    return uniform_rows(key, 2, rows)[0] < chance


def _log_chance(key: PRNGKeyArray, chance: Setting, rows: int) -> Scalar:
    """At a chance of 0 or 1 its derivative is NaN, as no trial shows the other outcome."""
    times = _happens(key, chance, rows).sum()
    return times * jnp.log(chance) + (rows - times) * jnp.log1p(-chance)
