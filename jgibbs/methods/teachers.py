"""First teachers that are not the student's own model."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import (
    REAL,
    Features,
    Method,
    Model,
    Prepared,
    Risk,
    Rows,
    Scalar,
    Term,
    Trial,
    Weights,
    log_odds,
    one_hot,
)
from jgibbs.core.part import delegated
from jgibbs.errors import InputError

_FIXED = {"settable": False}


class FixedScores(Model):
    """A function of a row, as a model with nothing to learn.

    Its own risk is the log loss, or the squared error for a real-valued target.
    """

    teacher: Callable[[Features], Array] = eqx.field(metadata=_FIXED)
    regression: bool = eqx.field(default=False, static=True, kw_only=True, metadata=_FIXED)  # type: ignore[misc]

    many_classes = True

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        w, wanted = jnp.zeros(1), () if classes in (REAL, 2) else (classes,)
        try:
            shape = eqx.filter_eval_shape(self.score, w, jnp.zeros(features)).shape
        except (TypeError, IndexError) as error:
            raise InputError(
                f"the teacher must be a JAX function of one row's {features} features: {error}"
            ) from error
        if shape != wanted:
            expected = f"{classes} logits" if wanted else "one score"
            raise InputError(f"the teacher must return {expected} for a row, not shape {shape}")
        return w

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        return jnp.squeeze(jnp.asarray(self.teacher(x), x.dtype))

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        score = self.score(w, x)
        if self.regression:
            return (y - score) ** 2
        odds = log_odds(score[..., None])
        return -jnp.vdot(one_hot(y[None], len(odds)), jax.nn.log_sigmoid(odds))

    def minimiser(self, risk: Any) -> Weights:
        return jnp.zeros(1)


class FeatureSubset(Model):
    """A model that sees only the features at some positions."""

    model: Model
    positions: tuple[int, ...] = eqx.field(static=True)

    convex = delegated("model", "convex")
    smooth = delegated("model", "smooth")
    quadratic = delegated("model", "quadratic")
    bounded = delegated("model", "bounded")
    many_classes = delegated("model", "many_classes")
    regression = delegated("model", "regression")
    linear_score = delegated("model", "linear_score")
    unpenalised = delegated("model", "unpenalised")

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        return self.model.init(key, len(self.positions), classes)

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        return self.model.score(w, self._seen(x))

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        return self.model.loss(w, self._seen(x), y)

    def penalty(self, w: Weights) -> Scalar:
        return self.model.penalty(w)

    def total_loss(self, w: Weights, rows: Rows) -> Scalar:
        return self.model.total_loss(w, dataclasses.replace(rows, x=self._seen(rows.x)))

    def _seen(self, x: Array) -> Array:
        return x[np.array(self.positions)]


class IndependentTeacher(Method):
    """Supervised learning on labeled rows from outside S: round 0 of an independent teacher."""

    uses_unlabeled = uses_eta = False
    needs_other_rows = is_supervised = convex = rotation_invariant = True

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        assert trial.teacher_rows is not None
        return Prepared(trial.teacher_rows)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        return Risk.of(Term(model, prepared.rows))


def on_features(
    model: Model, wanted: int | tuple[int, ...], features: int, intercept: bool
) -> Model:
    """The model on its first `wanted` features, or on those positions. An intercept stays."""
    columns = features - intercept
    if (wanted if isinstance(wanted, int) else max(wanted) + 1) > columns:
        raise InputError(f"teacher_features is {wanted}, but there are only {columns} features")
    positions = sorted(range(wanted) if isinstance(wanted, int) else set(wanted))
    return FeatureSubset(model, (*positions, *[columns] * intercept))
