"""The quality of the predictions on held-out rows. These use only what any user's statistic can."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jgibbs.core import Scalar, Weights, count, one_hot
from jgibbs.simulation.outcome import Outcome
from jgibbs.simulation.statistics.base import Context, Statistic
from jgibbs.simulation.statistics.risks import why_counted


class LogLoss(Statistic):
    """−log of the probability given to the true class. It has no ridge."""

    differentiable = is_loss = needs_classes = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        truth = one_hot(outcome.test.y, outcome.classes) * outcome.test.weight
        return outcome.expect(lambda w: -jnp.vdot(truth, jax.nn.log_sigmoid(outcome.log_odds(w))))


class Brier(Statistic):
    """(p − y)² for two classes, and its sum over the classes for more, as in scikit-learn."""

    differentiable = is_loss = needs_classes = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        truth = one_hot(outcome.test.y, outcome.classes)

        def score(w: Weights) -> Scalar:
            squares = (jax.nn.sigmoid(outcome.log_odds(w)) - truth) ** 2
            return (squares[1] if outcome.classes == 2 else squares.sum(0)) @ outcome.test.weight

        return outcome.expect(score)


class BalancedError(Statistic):
    """The mean over the classes of each one's error rate."""

    is_loss = needs_classes = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        members = one_hot(outcome.test.y, outcome.classes) * outcome.test.weight
        shares = outcome.world.data.class_shares
        # The known shares keep it unbiased when a rare class is missing from the test rows.
        shares = members.sum(axis=1) if shares is None else shares
        weight = jnp.where(shares > 0, 1 / shares, 0) @ members / (shares > 0).sum()
        return outcome.expect(lambda w: weight @ outcome.mistakes(w))

    def chances(self, measures: Any, context: Context) -> int:
        return context.trials

    def why_no_gradient(self, outcome: Outcome) -> str | None:
        return why_counted(self, outcome)


class CalibrationError(Statistic):
    """The root mean square gap between a class's predicted probability and its true frequency.

    Rows are grouped by probability, in bins that overlap so that it has a gradient. Only products
    of different rows enter a bin's squared gap, so few test rows do not inflate it.

    Attributes:
        bins: the number of intervals between the bins' centres.
    """

    bins: int = count(10, high=1000)

    differentiable = needs_classes = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        truth, tested = one_hot(outcome.test.y, outcome.classes), outcome.test.present
        centres = jnp.arange(self.bins + 1)[:, None, None]

        def squared_gap(w: Weights) -> Scalar:
            p = jax.nn.sigmoid(outcome.log_odds(w))
            member = tested * jnp.maximum(0, 1 - jnp.abs(self.bins * p - centres))
            products, pairs = (
                v.sum(-1) ** 2 - (v**2).sum(-1) for v in (member * (truth - p), member)
            )
            gaps = jnp.where(pairs > 1e-3, products / jnp.maximum(pairs, 1e-3), 0)
            return jnp.vdot(member @ outcome.test.weight, gaps) / outcome.classes

        return outcome.expect(squared_gap)

    def pool(self, blocks: Any, others: Mapping[str, Any]) -> Any:
        # Noise can put the mean square below 0, and its root then keeps that sign.
        mean = blocks.mean(axis=-1, keepdims=True)
        return (blocks + mean) / (2 * abs(mean) ** 0.5 + (mean == 0))
