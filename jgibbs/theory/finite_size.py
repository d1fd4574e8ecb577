"""How far a simulation at the given sizes may be from the proportional limit, in NumPy.

To second order, the fit's variation between trials shifts the mean of each statistic. The limit
holds the intercept fixed, so the shift that comes from it is computed and added. The rest is taken
to be a multiple of the variances, and the multiples were fitted to bound the errors of simulations.
The quadrature's own error is added, since it grows with the rounds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jgibbs.theory._cavity import Fit, State
from jgibbs.theory._classification import Classification, Risks
from jgibbs.theory._rounds import stages
from jgibbs.theory._variation import (
    History,
    Variation,
    density_at,
    no_history,
    quantile,
    remember,
    variation,
)
from jgibbs.theory.numerics import Array, Scalar, normal_density, normal_grid

# Beyond this relative bias of the fit, second order is no guide. It never falls in a later stage.
MOST_BIAS = 0.07


class Errors(NamedTuple):
    """The fit's relative bias, and by name what to add to a statistic and its error after that."""

    bias: Scalar
    corrections: dict[str, Scalar]
    remaining: dict[str, Scalar]


class Stage(NamedTuple):
    """A stage's statistics under the student's model, and what it leaves for the next."""

    risks: Risks
    errors: Errors
    state: State
    history: History


def with_errors(task: Classification) -> Iterator[Stage]:
    """Each stage in turn, until one has no fixed point."""
    problem, history = task.problem, no_history(task.problem, task.first_state())
    for (solved, state), cut in zip(stages(task), [*task.thresholds, 0], strict=True):
        if not np.isfinite(solved.weights).all():
            return
        risks = task.risks_under(1, solved)
        varies = variation(task.response(solved.state), problem, solved, history)
        found, history = (
            errors(task, solved.fit, risks, varies),
            remember(problem, solved, varies, state, cut),
        )
        if solved.state.stage == 0:
            history = history._replace(teacher=_teacher_risk(task, risks.risk, found))
        yield Stage(risks, found, state, history)


def errors(
    task: Classification, fit: Fit, risks: Risks, varies: Variation, temperature: float = 0
) -> Errors:
    """A posterior at `temperature` 1/β varies more."""
    problem, history, subspace, shares = task.problem, varies.history, varies.subspace, task.shares
    means, spread = task.margins(fit)
    spread = np.sqrt(spread**2 + temperature * fit.chi[:2])
    covariance = varies.covariance + temperature * varies.inverse_hessian
    variance = subspace.score_variances(covariance, spread).mean()
    mean_variance = np.maximum(history.mean_variance, variance)
    bias = history.length_bias + 0.4 * mean_variance

    # By Stein's lemma, the slopes of the risk in log Var(score) and in the log of the length.
    margins, (z, dz) = means / spread, normal_grid()
    losses = task.loss(spread[:, None] * (margins[:, None] + z)) * dz
    widening = shares * (losses @ (z**2 - 1)) / 2
    penalty = problem.nu * (risks.norm**2 + fit.bias**2)
    stretching = abs((shares * margins) @ losses @ z + 2 * widening.sum() + penalty)
    density = shares * normal_density(margins)

    def from_intercept(covariance: Array) -> tuple[Array, float]:
        """The part of each class's score variance that goes with b, and its cost in risk."""
        with_bias = np.outer(covariance[-1], covariance[-1]) / (covariance[-1, -1] or 1)
        variances = subspace.score_variances(with_bias, spread)
        return variances, widening @ variances + problem.nu * covariance[-1, -1] / 2

    moving, more_risk = from_intercept(covariance)
    # The intercept follows the labeled rows, so only a posterior's spread raises their loss.
    more_gen = np.maximum(varies.gen_parts[-1], from_intercept(varies.covariance)[1])
    corrections: dict[str, Scalar] = {
        "gen_error": more_gen,
        "train_risk": more_risk - more_gen,
        "risk": more_risk,
        "excess_risk": more_risk,
        "error_rate": (density * margins) @ moving / 2,
    }

    own_gen = abs(risks.gen_error - risks.shift_gap)
    risk = 0.55 * widening.sum() * (variance - moving.mean())
    # What the rounds have taken off the teacher's risk is no surer than that risk was.
    teacher_risk, teacher_error = history.teacher
    inherited = teacher_error * (1 - risks.risk / teacher_risk) if risks.risk < teacher_risk else 0
    risk += (0.75 * stretching + 0.75 * own_gen) * bias + inherited

    # The limit counts each direction of a as one of d like any other.
    parts, counted = abs(varies.gen_parts[:-1]), own_gen / subspace.dimension
    along_mean = (subspace.theta[0] ** 2 * subspace.covariances[:2, 0, 0] / spread**2).mean()
    too_high = (
        0.3 * parts[0] + (counted * along_mean + np.maximum(counted - parts[1:], 0).sum()) / 2
    )
    too_high += own_gen * history.length_bias
    too_low = np.maximum(parts - counted, 0).sum() + 0.25 * parts[1:].sum() + 1.6 * own_gen * bias
    too_low += abs(risks.gen_error) * inherited / risks.risk
    risk += 0.25 * counted * along_mean
    gen_error = np.maximum(too_high, too_low) + 2.5 * varies.gen_noise

    keep, unexplained = risks.keep_rate, mean_variance - moving.mean() / 2
    keeping = 1.5 * abs(quantile(keep)) * (history.cut_variance + mean_variance / 4)
    train_risk = 0.7 * (stretching + abs(risks.shift_gap)) + 0.4 * (risks.risk - risks.gen_error)
    found: dict[str, Scalar] = {
        "gen_error": gen_error + 0.3 * abs(risks.shift_gap) * bias,
        "train_risk": train_risk * bias + 2.5 * varies.gen_noise,
        "risk": risk,
        "excess_risk": risk,
        "error_rate": density @ (0.35 * abs(margins) * unexplained + 0.55 * bias),
        "keep_rate": density_at(keep) * (keeping + (0.5 + 0.7 * history.cut) * bias),
        "shift_gap": 1.5 * abs(risks.shift_gap) * bias,
    }
    for name, correction in corrections.items():
        found[name] += 0.25 * abs(correction)
    return Errors(bias, corrections, found)


def _teacher_risk(task: Classification, risk: float, found: Errors) -> tuple[float, float]:
    """With its error. Another model's scores may be far too large for the students' loss."""
    problem = task.problem
    is_alike = problem.nu == problem.teacher_nu and np.array_equal(task.loss, task.teacher_loss)
    share = 1 if is_alike else min(task.loss(np.zeros(())) / risk, 1)
    return share * risk, share * (found.remaining["risk"] + found.corrections["risk"])
