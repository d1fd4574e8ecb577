"""What describes the pseudo-labels."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import rel_entr
from jaxtyping import Array

from jgibbs.compiler.linalg import dot
from jgibbs.core import Scalar, one_hot, sum_classes
from jgibbs.simulation.outcome import Outcome
from jgibbs.simulation.statistics.base import Context, Statistic


class _OfLabels(Statistic):
    """Each measure is a value, and whether the share of rows kept was certain."""

    differentiable = of_labels = True
    has_baseline = False

    def reduce(self, measures: Any, context: Context) -> Array:
        return jnp.where(context.cell.pool > 0, 1, jnp.nan) * measures[0]


class KeepRate(_OfLabels):
    """The share of the unlabeled rows that the last round kept."""

    is_share = rotation_invariant = True

    def measure(self, outcome: Outcome) -> tuple | None:
        if outcome.prepared.labels is None:
            return None
        kept = _mean_over_pool(outcome.prepared.labels[-1], outcome)
        return kept, jnp.asarray(outcome.prepared.keep_is_certain)

    def chances(self, measures: Any, context: Context) -> Array:
        return jnp.where(measures[1][0], jnp.inf, context.trials)


class PseudoLabelAccuracy(_OfLabels):
    """The share of the kept rows that were labeled rightly."""

    is_share = needs_classes = rotation_invariant = True
    needs = (KeepRate(),)
    if_no_labels = math.nan

    def measure(self, outcome: Outcome) -> tuple | None:
        if outcome.prepared.labels is None or not outcome.world.knows_hidden_labels:
            return None
        right = outcome.prepared.labels[-1] * one_hot(outcome.true_labels, outcome.classes)
        return (_mean_over_pool(right, outcome),)

    def pool(self, blocks: Any, others: Mapping[str, Any]) -> Any:
        return ratio_values(blocks, others["keep_rate"])

    def chances(self, measures: Any, context: Context) -> Any:
        if context.cell.learner.method.needs_true_labels:
            return jnp.inf
        return (context.values["keep_rate"] > 0).sum()


class CrossCov(_OfLabels):
    """tr Cov[YX, keep·ŶX], for two classes."""

    joint = needs_classes = rotation_invariant = True

    def measure(self, outcome: Outcome) -> tuple | None:
        if outcome.prepared.labels is None or outcome.classes > 2:
            return None
        labeled, pool, mass = outcome.labeled, outcome.unlabeled, outcome.prepared.labels[-1]
        means = (
            labeled.x @ (labeled.y * labeled.weight),
            pool.x @ ((mass[1] - mass[0]) * pool.weight),
        )
        return means, jnp.asarray(outcome.prepared.keep_is_certain)

    def reduce(self, measures: Any, context: Context) -> Array:
        return super().reduce([_covariance(*measures[0])], context)

    def chances(self, measures: Any, context: Context) -> Array:
        # A trial that kept rows would add about the labeled means' own variance.
        (labeled, _), certain = measures
        return jnp.where(certain[0], jnp.inf, context.trials / _covariance(labeled, labeled))


class LabelSkl(Statistic):
    """I_SKL(Û; S): m times the mean KL from a row's label given S to its label given another S."""

    differentiable = of_labels = joint = True
    has_baseline = False

    def measure(self, outcome: Outcome) -> Scalar | None:
        if outcome.prepared.law is None:
            return None
        swapped = outcome.trial(outcome.supervised_of(outcome.index + 1))
        again = outcome.cell.learner.prepare(jax.random.split(outcome.key)[0], swapped)
        tiny = jnp.finfo(outcome.prepared.law.dtype).tiny
        own, other = (jnp.maximum(p.law, tiny) for p in (outcome.prepared, again))  # type: ignore[arg-type]
        return outcome.cell.m * (rel_entr(own, other).sum(axis=0) @ outcome.unlabeled.weight)


def ratio_values(numerators: Any, denominators: Any) -> Any:
    """Block values whose mean is the pooled ratio, and whose spread is the delta method's.

    A ratio for each block would be biased, and undefined where a block's denominator is 0.
    """
    numbers = numerators.__array_namespace__()
    mean = denominators.mean(axis=-1, keepdims=True)
    # With every denominator 0 the ratio is NaN, which must not spread to the other gradients.
    safe = numbers.where(mean > 0, mean, 1)
    ratio = numerators.mean(axis=-1, keepdims=True) / safe
    return numbers.where(mean > 0, ratio + (numerators - ratio * denominators) / safe, numbers.nan)


def _mean_over_pool(mass: Array, outcome: Outcome) -> Scalar:
    """Counted and then divided, so that keeping every row gives exactly 1."""
    return sum_classes(mass * outcome.unlabeled.present).sum() / jnp.maximum(outcome.cell.pool, 1)


def _covariance(first: Array, second: Array) -> Scalar:
    return dot(first - first.mean(axis=0), second) / (len(first) - 1)
