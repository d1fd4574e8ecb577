"""The Gibbs posterior, and both terms of Theorem 1, when d is of the order of n."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Bool, Float, ScalarLike

from jgibbs.errors import InputError
from jgibbs.theory import _cavity as cavity
from jgibbs.theory import finite_size
from jgibbs.theory._cavity import PerNode, Response, Solved, State
from jgibbs.theory._classification import Classification, Risks
from jgibbs.theory._nodes import LABELED
from jgibbs.theory._rounds import in_numpy_or_jax, train, unless_failed
from jgibbs.theory._variation import no_history, variation
from jgibbs.theory.large_d import classification, spherical_classes
from jgibbs.theory.loss import Loss, look_up, margins
from jgibbs.theory.numerics import Abstain, Array, Scalar, arrays_for, floats

_MARGINS = 1025
_NODES = 49
_DEVIATIONS = 6.5

Table = Float[Array, "weights margins"]


class ProportionalGibbs(NamedTuple):
    """Means over the data and the posterior. Unless the equations `converged`, all are NaN.

    `gen_error` = `shift_gap` + `gen_from_skl` + `gen_from_partition`. `skl` and
    `log_partition_gap` are NaN at α = ∞, where they diverge.
    """

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar
    error_rate: Scalar
    keep_rate: Scalar
    shift_gap: Scalar
    gen_from_skl: Scalar
    gen_from_partition: Scalar
    skl: Scalar
    log_partition_gap: Scalar
    converged: Bool[Array, ""]


def proportional_gibbs(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    threshold: Float[ArrayLike, "*rounds"] = 0.0,
    abstain: Abstain = "drop",
    norm: ScalarLike = 1.0,
    class_prior: ScalarLike = 0.5,
    *,
    alpha: ScalarLike = np.inf,
    prior_scale: ScalarLike = np.inf,
    **options: Any,
) -> ProportionalGibbs:
    """As `proportional`, but the last fit is a draw from π(w) exp(−α L̄), with Theorem 1's terms.

    Every teacher is still a minimiser, and the prior π is N(0, prior_scale² I). The posterior is
    log-concave, so it concentrates as d grows, and log Λ follows from the same equations as the
    risks. They are solved twice: for the labeled rows that trained the teachers, and for fresh
    ones beside the same pseudo-labels. This is checked by simulation and not proved. It needs the
    same pool in each round, and a finite η.

    Example:
        >>> fit = proportional_gibbs(100, 4, 1, 100, 0.1, norm=1.5, alpha=500)
        >>> print(f"{fit.gen_from_skl:.2f} + {fit.gen_from_partition:.2f}")
        0.06 + 0.09
    """
    world = spherical_classes(sigma, d, norm)
    task, rounds = classification(world, n, lam, nu, threshold, abstain, class_prior, **options)
    if task.problem.fresh_pool:
        raise InputError('a posterior\'s formula needs pool="same"')
    return last_round(task, rounds, *floats(alpha, world.sigma * prior_scale))


class _Posterior(NamedTuple):
    solved: Solved
    response: Response
    beta: Scalar
    risks: Risks
    # The free energy, up to a constant.
    energy: Scalar


@in_numpy_or_jax
def last_round(
    task: Classification, rounds: Any, alpha: Scalar, prior_scale: Scalar
) -> ProportionalGibbs:
    return _after_teachers(task, train(task, rounds - 1)[1], alpha, prior_scale)[0]


def with_errors(
    task: Classification, alpha: Scalar, prior_scale: Scalar
) -> tuple[ProportionalGibbs, finite_size.Errors] | None:
    """The values and how far a simulation may be from them, or None if a fit has no fixed point.

    `prior_scale` is in the task's units.
    """
    state = task.first_state()
    history, teachers = no_history(task.problem, state), finite_size.with_errors(task)
    for _ in range(task.most_rounds):
        if (teacher := next(teachers, None)) is None:
            return None
        state, history = teacher.state, teacher.history
    values, own = _after_teachers(task, state, alpha, prior_scale)
    if not values.converged:
        return None
    history = history._replace(shifts=np.pad(history.shifts, [(0, 0)] * 4 + [(0, LABELED)]))
    varies = variation(own.response, task.problem, own.solved, history)
    errors = finite_size.errors(task, own.solved.fit, own.risks, varies, 1 / own.beta)

    # The correction goes to the first share. Each may have the whole error of their sum.
    eta, more = task.problem.eta if task.most_rounds else 0, errors.corrections["gen_error"]
    whole, to_term = errors.remaining["gen_error"] + abs(more), alpha / (1 + eta)
    shares = {"gen_from_skl": whole, "gen_from_partition": whole if eta else 0}
    terms = {"skl": whole * to_term, "log_partition_gap": shares["gen_from_partition"] * to_term}
    corrections = errors.corrections | {"gen_from_skl": more, "skl": more * to_term}
    return values, finite_size.Errors(errors.bias, corrections, errors.remaining | shares | terms)


def _after_teachers(
    task: Classification, state: State, alpha: Scalar, prior_scale: Scalar
) -> tuple[ProportionalGibbs, _Posterior]:
    xp, problem = arrays_for(alpha), task.problem
    # β multiplies L(w, S) + η R(w, Û). Its cap is a minimiser to within rounding, so α = ∞ is no
    # special case.
    scale = 1 + xp.where(state.stage > 0, problem.eta, 0)
    coldest = problem.n * np.finfo(alpha.dtype).eps ** -0.5
    beta = xp.minimum(alpha, scale * coldest) / scale
    rho = cavity.ridge(problem, state) + xp.where(xp.isinf(alpha), 0, (1 / prior_scale) ** 2 / beta)

    own, fresh = (_posterior(task, one, rho, beta) for one in _with_fresh_rows(state))
    fit, is_taught = own.risks, (state.stage > 0) & (problem.eta > 0)
    from_partition = xp.where(is_taught, fresh.energy - own.energy, 0)
    shares = [fit.gen_error - fit.shift_gap - from_partition, from_partition]
    excess = fit.risk - task.least_risk(state.stage)
    risks = [fit.gen_error, fit.risk - fit.gen_error, fit.risk, excess]
    *values, converged = unless_failed(
        [*risks, fit.error_rate, fit.keep_rate, fit.shift_gap, *shares],
        (prior_scale > 0) & (problem.labeled_weight > 0),
    )
    # The inner guard keeps an infinite α out of every other field's derivative.
    finite = xp.isfinite(alpha)
    terms = [xp.where(finite, v * xp.where(finite, alpha, 0) / scale, np.nan) for v in values[-2:]]
    return ProportionalGibbs(*values, *terms, converged), own  # type: ignore[call-arg]


def _with_copies(leaf: Array, kept: int = 1) -> Array:
    """With a second node for each labeled one."""
    return arrays_for(leaf).concatenate([leaf, kept * leaf[..., :LABELED]], -1)


def _with_fresh_rows(state: State) -> list[State]:
    """Add a set S′ that has trained no teacher. One state trains on S, and the other on S′."""
    xp, old = arrays_for(state.stage), state.rows
    labeled, unlabeled = _with_copies(old.member, 0)
    fresh = 1 - labeled - unlabeled
    rows = jax.tree.map(_with_copies, old)._replace(
        member=xp.stack([labeled, fresh, unlabeled]),
        force=_with_copies(old.force, 0),
        u=_with_copies(old.u, 0),
    )
    labels = rows.label * (1 - fresh), rows.label * (1 - labeled)
    return [state._replace(rows=rows._replace(label=label)) for label in labels]


def _posterior(task: Classification, state: State, rho: Scalar, beta: Scalar) -> _Posterior:
    """With w̄ its mean, V = χ/β, and y a row's score before its own force, the free energy is

    −(log Λ)/β = ρ‖w̄‖²/2 + ⟨−log E exp(−β c ℓ(y + √V Z))/β − χ f²/2⟩ + (ρχ − d log χ)/(2β).
    """
    problem, label, table = task.problem, state.rows.label, state.rows.member[-1].astype(int)
    loss, costs = task.loss_at(state.stage), problem.costs(state.stage)

    def response(margin: PerNode, chi: Array) -> PerNode:
        return look_up(_Averages.of(loss, costs, chi[0], beta).slope, margin, table)

    def read(values: Table, score: PerNode) -> PerNode:
        return abs(label) * look_up(values, label * score, table)

    rule = map(_with_copies, task.draws(state.stage)[:2])
    solved = cavity.solve(response, problem, state, *rule, rho)  # type: ignore[call-arg]
    rows, chi, log_chi = solved.rows, solved.fit.chi[0], solved.fit.log_chi[0]
    averages = _Averages.of(loss, costs, chi, beta)
    trained = (averages.density * loss(averages.mode[..., None] + averages.offset)).sum(-1)
    left_out = (averages.prior * loss(margins(_MARGINS)[:, None] + averages.offset)).sum(-1)
    gains = read(left_out, solved.left_out) - read(trained, solved.before)
    energy = (rows.set_size * rows.weight) @ read(averages.energy, solved.before).mean(0)
    energy += rho * solved.squared_length / 2
    # The posterior's spread about its mean, as the log-determinant of a Gaussian would give it.
    energy += (rho * chi - problem.d * log_chi) / (2 * beta)
    risks = task.risks_under(state.stage, solved, gains, chi / beta)
    return _Posterior(solved, response, beta, risks, energy)


class _Averages(NamedTuple):
    """One row's margin under a Gibbs posterior, in the proportional limit.

    Had the row been left out, its margin would be N(y, V) over the posterior, with V = χ/β. With
    the row in, that density is multiplied by exp(−β c ℓ), for the row's weight c. Every average is
    thus a function of y alone, and is tabulated once for each of the two weights.
    """

    slope: Table
    # −log E exp(−β c ℓ)/β, less the work χ f²/2 that the row's force does on the weights.
    energy: Table
    # The nodes are the mode plus an offset. `prior` weighs them without the row.
    mode: Table
    offset: Float[Array, "weights 1 nodes"]
    prior: Float[Array, "weights 1 nodes"]
    density: Float[Array, "weights margins nodes"]

    @staticmethod
    def of(loss: Loss, costs: Float[Array, " 2"], chi: Scalar, beta: Scalar) -> "_Averages":
        xp, cost, step = arrays_for(chi), costs[:, None], costs[:, None] * chi
        at_mode = loss.proximal_slopes(costs * chi, _MARGINS)
        mode = margins(_MARGINS) - step * at_mode

        # The density is never wider than V. Nodes crowd towards its mode, in case it is narrower.
        narrow = (1 + step / 2) ** -0.5
        t = xp.arcsinh(_DEVIATIONS / narrow) * np.linspace(-1, 1, _NODES)
        z = narrow * xp.sinh(t)
        prior = (xp.cosh(t) * xp.exp(-(z**2) / 2))[:, None]
        offset, prior = (xp.sqrt(chi / beta) * z)[:, None], prior / prior.sum(-1, keepdims=True)

        # A cold β would magnify any gap between the table's values and its slopes.
        smooth = loss.integrated()
        excess = smooth(mode[..., None] + offset) - smooth(mode)[..., None]
        excess = xp.maximum(excess - at_mode[..., None] * offset, 0)
        weight = prior * xp.exp(-beta * cost[..., None] * excess)
        total = weight.sum(-1)
        density = weight / total[..., None]
        # The mean's shift gives the mean of ℓ′, and is far smoother to integrate.
        slope = at_mode - (density * offset).sum(-1) / xp.where(step, step, 1)
        energy = cost * (loss(mode) + step * (at_mode**2 - slope**2) / 2) - xp.log(total) / beta
        return _Averages(slope, energy, mode, offset, prior, density)
