"""The risks, and the gaps between them."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgibbs.compiler.linalg import dot
from jgibbs.core import Rows, Scalar, Term, Weights
from jgibbs.simulation.outcome import Outcome
from jgibbs.simulation.population import PopulationRisk
from jgibbs.simulation.statistics.base import Context, Statistic


class Risk(Statistic):
    """L_P(W)."""

    differentiable = is_loss = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        return outcome.risk


class GenError(Statistic):
    """L_P(W) − L(W, S), less a control variate that cancels the sampling noise of S."""

    differentiable = rotation_invariant = True

    def measure(self, outcome: Outcome) -> tuple[Scalar, Weights | None]:
        if outcome.labeled_population is None:
            return outcome.test_risk - outcome.train_risk, None
        return outcome.risk - outcome.train_risk, outcome.posterior.expect(lambda w: w)

    def reduce(self, measures: Any, context: Context) -> Array:
        (gaps, means), model = measures, context.cell.learner.model
        if means is None:
            return gaps
        gaussians = context.world.labeled_gaussians
        assert gaussians is not None

        def gap(w: Weights, rows: Rows) -> Scalar:
            return PopulationRisk(gaussians.loss, model)(w) - Term(model, rows)(w)

        # The other trials' mean weights are independent of S, so their gap on it has mean zero.
        # It cancels the same noise as testing on every other set, in one pass instead of fifteen.
        others = (means.sum(axis=0) - means) / (len(means) - 1)
        return gaps - jax.vmap(gap)(others, context.block.labeled_for_others)


class ShiftGap(Statistic):
    """L_P(W) less the risk on the population that the labeled rows came from."""

    differentiable = joint = rotation_invariant = True
    has_baseline = False

    def measure(self, outcome: Outcome) -> Scalar:
        if outcome.world.labeled.is_plain:
            return jnp.zeros(())
        if outcome.labeled_population is not None:
            return outcome.risk - outcome.posterior.expect(outcome.labeled_population)
        like_labeled = Term(outcome.model, outcome.held_out(outcome.block.labeled_for_others))
        return outcome.test_risk - outcome.posterior.expect(like_labeled)


class TrainRisk(Statistic):
    """L(W, S), as the risk less the gen-error, which is far less noisy than itself."""

    differentiable = rotation_invariant = True
    needs = (Risk(), GenError())
    has_baseline = False

    def measure(self, outcome: Outcome) -> tuple:
        return ()

    def reduce(self, measures: Any, context: Context) -> Array:
        return context.values["risk"] - context.values["gen_error"]


class ExcessRisk(Statistic):
    """L_P(W) − min L_P."""

    differentiable = needs_optimum = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        return outcome.risk

    def reduce(self, measures: Any, context: Context) -> Array | None:
        return None if context.optimum is None else measures - context.optimum.risk


class GenErrorAll(Statistic):
    """L_P(W) − L̄(W), the gap over all n + m rows."""

    differentiable = rotation_invariant = True
    needs = (GenError(),)
    has_baseline = False

    def measure(self, outcome: Outcome) -> tuple[Scalar, Scalar, Scalar]:
        weight = outcome.cell.learner.labeled_weight(outcome.labeled, outcome.prepared)
        return (
            outcome.risk - outcome.posterior.expect(outcome.trained.risk),
            outcome.risk - outcome.train_risk,
            jnp.asarray(0 if weight is None else weight, float),
        )

    def reduce(self, measures: Any, context: Context) -> Array:
        # The gen-error's control variate cancels the noise of S, which has this weight in L̄.
        gap, labeled_gap, weight = measures
        return gap - weight * (labeled_gap - context.values["gen_error"])


class ErrorRate(Statistic):
    """The test population's 0-1 error."""

    is_loss = needs_classes = rotation_invariant = True

    def measure(self, outcome: Outcome) -> Scalar:
        data, model = outcome.world.data, outcome.model
        if _error_is_known(outcome.world.data, model, outcome.supervised.start):
            return outcome.expect(lambda w: data.population_error(model, w))  # type: ignore[arg-type, return-value]
        return outcome.expect(lambda w: dot(outcome.test.weight, outcome.mistakes(w)))

    def chances(self, measures: Any, context: Context) -> int | None:
        start, model = context.block.labeled.start[0], context.cell.learner.model
        return None if _error_is_known(context.world.data, model, start) else context.trials

    def why_no_gradient(self, outcome: Outcome) -> str | None:
        known = _error_is_known(outcome.world.data, outcome.model, outcome.supervised.start)
        return None if known else why_counted(self, outcome)


class Mismatch(Statistic):
    """A source's own `population_loss` less the loss on its own rows, which should average 0."""

    differentiable = rotation_invariant = True
    reported = False

    def measure(self, outcome: Outcome) -> Scalar | None:
        checked = outcome.population is not None and outcome.world.data.as_gaussians is None
        return outcome.risk - outcome.test_risk if checked else None


def why_counted(statistic: Statistic, outcome: Outcome) -> str | None:
    """Why a count of `Outcome.mistakes` has no gradient, unless it is relaxed."""
    if outcome.cell.error_softness is not None:
        return None
    return (
        f"{statistic.name} counts held-out rows here, so autodiff would silently give 0. "
        "Relax the count with Experiment(error_softness=0.1), or let jgibbs.tune do so"
    )


def _error_is_known(data: Any, model: Any, w: Weights) -> bool:
    return eqx.filter_eval_shape(data.population_error, model, w) is not None
