"""Ridge regression on its own predictions, when d is of the order of the number of rows.

The equations are those of two classes, with the weights measured from the true ones. A row then
has no mean, and its margin is its score less a target: its noise, or its teacher's score.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, ScalarLike
from scipy.linalg import hadamard

from jgibbs.theory import _cavity as cavity
from jgibbs.theory import _weights as weights
from jgibbs.theory._cavity import PerNode, Problem, Response, Solved, State
from jgibbs.theory._rounds import (
    Task,
    check_rounds,
    in_numpy_or_jax,
    make_problem,
    stages,
    train,
    unless_failed,
)
from jgibbs.theory._variation import criticality
from jgibbs.theory.finite_size import Errors
from jgibbs.theory.numerics import Array, Pool, Scalar, arrays_for, floats

# Every force is linear, so orthogonal signs stand in for normal draws with no error.
_NODES = 128


class ProportionalRegression(NamedTuple):
    """The last round's values. Unless the equations `converged`, every one of them is NaN."""

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar
    converged: Bool[Array, ""]


def proportional_regression(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    norm: ScalarLike = 1.0,
    *,
    rounds: int = 1,
    eta: ScalarLike | None = None,
    pool: Pool = "same",
    target_noise: ScalarLike = 0.0,
    teacher_nu: ScalarLike | None = None,
) -> ProportionalRegression:
    """As `proportional`, for x ~ N(0, I), y = w*·x + σε and the loss (y − w·x)² + (ν/2)‖w‖².

    `norm` is ‖w*‖. A pseudo-label is the last fit's prediction, plus normal noise with the standard
    deviation `target_noise`. The first teacher has the ridge `teacher_nu`, by default ν.

    Example:
        >>> fit = proportional_regression(100, 4, 0.5, 100, nu=0.1, rounds=3)
        >>> print(f"{fit.excess_risk:.2f}")
        0.48
    """
    teacher_nu = nu if teacher_nu is None else teacher_nu
    settings = n, lam, sigma, d, nu, norm, eta, target_noise, teacher_nu, rounds, pool
    return _last_round(regression(*settings))


class Regression(Task):
    """In units of `scale`, the standard deviation of y."""

    scale: Scalar
    sigma: Scalar
    # That of each round's pseudo-labels.
    target_noise: Array
    # Two rows for each stage: the new part of a score, and the noise of the target that it fits.
    signs: Array

    @property
    def most_rounds(self) -> int:
        return len(self.target_noise)

    def first_state(self) -> State:
        xp = arrays_for(self.sigma)
        ones, unlabeled = xp.ones(2 * _NODES), xp.arange(2 * _NODES) >= _NODES
        design = xp.zeros((2, len(ones)))
        state = cavity.first_state(self.problem, unlabeled, ones[None], design, ones, ones)
        return state._replace(rows=state.rows._replace(target=self.sigma * self.signs[0, 1]))

    def response(self, state: State) -> Response:
        return lambda score, chi: (score - state.rows.target) / (0.5 + state.rows.cost * chi)

    def solve(self, state: State) -> Solved:
        noise, rho = self.signs[state.stage, 0], cavity.ridge(self.problem, state)
        return cavity.solve(self.response(state), self.problem, state, noise, 1, rho)

    def relabel(self, solved: Solved) -> State:
        xp, rows, stage = arrays_for(self.sigma), solved.state.rows, solved.state.stage
        # A new row has not pulled on its teacher.
        prediction = (solved.left_out if self.problem.fresh_pool else solved.score)[1]
        noise = xp.append(self.target_noise, 0)[stage] * self.signs[stage + 1, 1]
        target: PerNode = xp.where(rows.member[-1], prediction + noise, rows.target)
        z = rows.z + solved.state.here[:, None] * self.signs[stage, 0]
        rows = rows._replace(label=xp.ones_like(target), target=target, z=z, force=solved.force[1])
        return cavity.advance(self.problem, solved, rows)

    def risks(self, solved: Solved) -> ProportionalRegression:
        rows, nu = solved.rows, self.problem.nu_at(solved.state.stage)
        gains = (solved.left_out - rows.target) ** 2 - (solved.score - rows.target) ** 2
        gen_error = gains.mean(0) @ (rows.member[0] * rows.weight)
        # The best weights are w*/(1 + ν/2), and the risk rises as a quadratic about them.
        from_best = self.problem.origin * nu / (2 + nu) + solved.weights[0, 0]
        excess = (1 + nu / 2) * (from_best**2 + (solved.weights[0, 1:] ** 2).sum())
        risk = self.sigma**2 + self.problem.origin**2 * nu / (2 + nu) + excess
        values = [self.scale**2 * value for value in (gen_error, risk - gen_error, risk, excess)]
        return ProportionalRegression(*unless_failed(values))


def regression(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    norm: ScalarLike,
    eta: ScalarLike | None,
    target_noise: ScalarLike,
    teacher_nu: ScalarLike,
    rounds: int,
    pool: Pool,
) -> Regression:
    rounds, (sigma, norm, noise, d) = check_rounds(rounds), floats(sigma, norm, target_noise, d)
    with np.errstate(all="ignore"):
        scale, is_valid = (sigma**2 + norm**2) ** 0.5, (sigma >= 0) & (norm >= 0) & (noise >= 0)
        settings = weights.spherical(0 * d, d), n, lam, d, nu, teacher_nu, eta, pool
        problem = make_problem(*settings, is_valid=is_valid, origin=norm / scale)
        signs = np.tile(hadamard(_NODES, float)[1 : 2 * rounds + 5], 2).reshape(rounds + 2, 2, -1)
        return Regression(problem, scale, sigma / scale, noise / scale * np.ones(rounds), signs)


@in_numpy_or_jax
def _last_round(task: Regression) -> ProportionalRegression:
    return train(task, task.most_rounds)[0]


def with_errors(task: Regression) -> Iterator[tuple[ProportionalRegression, Errors]]:
    """Each stage's values, and how far they may be from a simulation at these sizes.

    The mean of a quadratic risk is off as far as χ varies between trials. With no ridge, that turns
    the limit's 1/(n − d) into 1/(n − d − 1).
    """
    bias: Scalar = 0.0
    for solved, state in stages(task):
        rows, found = solved.rows, task.risks(solved)
        leverage = rows.label * (1 - 0.5 / (0.5 + rows.cost * solved.fit.chi))
        squared = leverage**2 @ (rows.set_size * rows.weight)
        bias = np.maximum(bias, criticality(squared, task.problem.d))
        gen_error, excess = task.scale**2 * _along_true_weights(task.problem, solved, state)
        corrections = [gen_error, excess - gen_error, excess, excess]
        gen_error, excess = bias * found.gen_error, bias * found.excess_risk
        errors = [gen_error, bias * found.train_risk, excess, excess]
        by_name = (dict(zip(found._fields, one, strict=False)) for one in (corrections, errors))
        yield found, Errors(bias, *by_name)


def _along_true_weights(problem: Problem, solved: Solved, state: State) -> Float[Array, " 2"]:
    """What the limit leaves out of the gen-error and of the risk, from the `state` after a stage.

    A shrunken fit leaves a multiple of x·w* in each row's force. That part pulls along w* with the
    variance of a squared normal, 2, where the limit counts 1 as for any other direction.
    """
    rows, left_out, score = solved.rows, solved.left_out[1], solved.score[1]
    along = state.basis.vectors[0, :, 0, 0] @ state.rows.z * rows.weight * rows.member
    pull = along @ (score - left_out) / problem.d
    gen_error = pull[0] * along[0] @ (2 * rows.target - left_out - score)
    variance = np.array([problem.n, problem.m]) @ pull**2
    return np.array([gen_error, (1 + problem.nu_at(solved.state.stage) / 2) * variance])
