"""Theorem 1's terms, and their shares of the gen-error."""

from typing import Any

from jaxtyping import Array

from jgibbs.core import Scalar
from jgibbs.samplers.default import log_partition_is_cheap
from jgibbs.simulation.outcome import Information, Outcome
from jgibbs.simulation.statistics.base import Context, Statistic
from jgibbs.simulation.statistics.risks import GenError, ShiftGap


class _Term(Statistic):
    differentiable = joint = fits_again = True
    has_baseline = False
    needs = (GenError(), ShiftGap())

    def measure(self, outcome: Outcome) -> Information | None:
        if outcome.cell.learner.solver.start_matters and outcome.cell.learner.alpha is None:
            return None
        information = outcome.information
        return None if information.labeled_weight is None else information

    def status(self, outcome: Outcome) -> Array:
        return outcome.information.status

    def is_cheap(self, outcome: Outcome) -> bool:
        learner, trained = outcome.cell.learner, outcome.trained
        if learner.alpha is None:
            return False
        return log_partition_is_cheap(learner.target(trained.risk), len(trained.mode.w))


class Skl(_Term):
    """I_SKL(W, Û; S) − I_SKL(Û; S), at finite α."""

    def measure(self, outcome: Outcome) -> Information | None:
        return None if outcome.cell.learner.alpha is None else outcome.information

    def reduce(self, measures: Any, context: Context) -> Scalar:
        return context.cell.learner.alpha * _balanced(measures, context)[0]


class LogPartitionGap(_Term):
    """E[log Λ(S, Û) − log Λ(S′, Û)], at finite α."""

    def measure(self, outcome: Outcome) -> Information | None:
        return None if outcome.cell.learner.alpha is None else super().measure(outcome)

    def reduce(self, measures: Any, context: Context) -> Scalar:
        return context.cell.learner.alpha * _balanced(measures, context)[1]


class GenFromSkl(_Term):
    """`skl` × (1 + η)/α."""

    def reduce(self, measures: Any, context: Context) -> Scalar:
        return _balanced(measures, context)[0] / measures.labeled_weight[0]


class GenFromPartition(_Term):
    """`log_partition_gap` × (1 + η)/α."""

    def reduce(self, measures: Any, context: Context) -> Scalar:
        return _balanced(measures, context)[1] / measures.labeled_weight[0]


def _balanced(measures: Information, context: Context) -> tuple[Scalar, Scalar]:
    """A block's two terms over α.

    They test on one other set, and the gen-error on all. The difference has mean zero, and is
    shared out as the risk's weights are, so that the shares add up in every block.
    """
    divergence, gap = measures.divergence.mean(), measures.gap.mean()
    if measures.labeled_weight is None:
        return divergence, gap
    weight = measures.labeled_weight[0]
    split = context.values["gen_error"].mean() - context.values["shift_gap"].mean()
    slack = weight * split - divergence - gap
    return divergence + weight * slack, gap + (1 - weight) * slack
