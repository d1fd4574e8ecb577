"""How much the fit of each stage varies between trials, in NumPy.

The limit gives every trial the same fit. In truth the fit is a sum over rows, and each stage's
solution tells how it varies:

- The weights a along the directions that move the rows' mean scores, and b of the intercept, move
  with each row's force, and with what that row did to the earlier stages' labels. Linearising the
  equations gives each row's influence on θ = (a, b), and so Cov θ, as the rounds amplify it.
- The fit's length varies with the forces, most of all where the rows are only just separable, and
  with the number of rows that are kept.
- A score's variance averages over fewer than d directions if a few of them carry much of it.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from jgibbs.theory import _weights as weights
from jgibbs.theory._cavity import SIDES, Problem, Response, Solved, State
from jgibbs.theory._nodes import REPLICATES, by_replicate, replicate_error
from jgibbs.theory.numerics import Array, Scalar, normal_density

# A stage whose scores are new by less than this share of their variance repeats the one before.
_LEAST_NEW = 0.01

# A row acts through its mean, and through its own noise along a, which is independent.
Influence = Float[Array, "theta mean_or_noise nodes"]


class History(NamedTuple):
    """What the stages so far pass on."""

    # Each row's influence on θ at those stages, as a shift of the scores' z_s.
    shifts: Float[Array, "kinds stages theta mean_or_noise nodes"]
    # ⟨z_s f⟩ times the products of a row's a_k, and over each replicate of the nodes.
    stein: Float[Array, "kinds stages means means"]
    replicates: Float[Array, "stages replicates"]
    # The last threshold, and its variance among the scores, in units of their spread.
    cut: Scalar = 0.0
    cut_variance: Scalar = 0.0
    # The largest so far of a mean score's variance over Q, and of the length's relative bias.
    mean_variance: Scalar = 0.0
    length_bias: Scalar = 0.0
    # The largest so far of a mean score's variance over its own square.
    relative_variance: Scalar = 0.0
    # The risk at stage 0, and its likely error.
    teacher: tuple[float, float] = (0.0, 0.0)


class Subspace(NamedTuple):
    """The problem along the few directions of θ."""

    theta: Float[Array, " theta"]
    # The m_k and the constant feature, and from those the test population's means.
    vectors: Float[Array, "theta means"]
    means: Float[Array, "2 theta"]
    covariances: Float[Array, "kinds theta theta"]
    # What turns a row's force into its pull on θ.
    levers: Influence
    # The number of directions in which the fit is free, and d if the classes are spherical.
    dimension: Scalar
    # How much more a score's variance varies between trials than if they were, relative to it.
    uneven: Scalar

    def score_variances(self, covariance: Array, spread: Array) -> Float[Array, " 2"]:
        """Of each class's mean score between trials, over its spread²."""
        return np.vecdot(self.means @ covariance, self.means) / spread[:2] ** 2


class Variation(NamedTuple):
    """How one stage's fit varies between trials."""

    history: History
    subspace: Subspace
    inverse_hessian: Float[Array, "theta theta"]
    # The part of each row's pull on θ that comes through the ridge and the labels.
    indirect: Influence
    # γ times the products of a row's a_k, over the rows that stay.
    curvature: Float[Array, "kinds means means"]
    covariance: Float[Array, "theta theta"]
    length_variance: Scalar
    # The parts of the gen-error that come from a and from b, and the quadrature's error in it.
    gen_parts: Float[Array, " theta"]
    gen_noise: Scalar


def no_history(problem: Problem, state: State) -> History:
    (kinds, nodes), means = state.rows.kind.shape, len(state.rows.design)
    size = 1 + _count_axes(problem)
    shapes = (kinds, 1, size, size, nodes), (kinds, 1, means, means), (1, REPLICATES)
    return History(*map(np.zeros, shapes))  # type: ignore[arg-type]


def variation(response: Response, problem: Problem, solved: Solved, history: History) -> Variation:
    fit, rows, force = solved.fit, solved.rows, solved.force
    mass, subspace = rows.set_size * rows.weight, _subspace(problem, solved)
    chi, vectors, covariances = rows.own(fit.chi), subspace.vectors, subspace.covariances

    def centred(values: Array) -> Array:
        """Less the mean of each set of rows, whose size is fixed."""
        return values - (values.mean(0) * rows.weight) @ rows.member.T @ rows.member

    def total(values: Array) -> Array:
        return values.mean(0) @ mass

    # How the forces answer a shift of the rows' own scores, and of their earlier ones.
    design = rows.kind[:, None] * rows.design
    products = design[:, None] * rows.design[:, None]
    change = mass * (force.mean(0) - rows.force)

    def moments(change: Array, stiffness: Array) -> tuple[Array, Array, Array]:
        terms = rows.z * change
        stein = history.stein + np.moveaxis(products @ terms.T, -1, 1)
        return stein, history.replicates + by_replicate(terms), products @ stiffness

    stein, replicates, curvature = moments(change, solved.stiffness)
    earlier = vectors @ (stein + fit.loadings[..., None, None] * curvature[:, None]) @ vectors.T
    recalled = solved.moments.stein + solved.gamma[:, None] * fit.loadings
    earlier += recalled[..., None, None] * covariances[:, None]
    # Each row that is kept also brings its ridge, which shrinks θ.
    ridge = problem.nu_at(solved.state.stage) * rows.cost
    ridge = centred(ridge[None] * (1 if problem.rejected_ridge else abs(rows.label)))[0]
    shrinking = (rows.z * (mass * ridge)) @ design.mT @ vectors.T
    earlier -= subspace.theta[:, None] * shrinking[:, :, None]
    indirect = np.tensordot(earlier, history.shifts, ([0, 1, 3], [0, 1, 2]))
    indirect[:, 0] -= subspace.theta[:, None] * ridge

    hessian = vectors @ curvature.sum(0) @ vectors.T + np.tensordot(solved.gamma, covariances, 1)
    inverse = np.linalg.pinv(hessian + solved.rho * np.eye(len(hessian)), 0, hermitian=True)
    levers, through = (np.tensordot(inverse, part, 1) for part in (subspace.levers, indirect))
    influence = levers * force[:, None, None] + through
    influence[:, :, 0] = centred(influence[:, :, 0])
    flat = (influence * mass**0.5).reshape(2, len(hessian), -1)
    covariance = (flat @ flat.mT).mean(0)

    # The length solves ρ‖w‖² = Σ f r. Where rows are only just separable, `feedback` nears 1.
    step = 1e-3 * fit.spread.max()
    moved = rows.label * response(rows.label * (solved.before + step), fit.chi)
    stiffness, squared_length = (force + rows.cost * moved) / step, solved.squared_length
    work = centred(force * solved.score) - ridge * squared_length
    work /= solved.rho * squared_length + total(stiffness * solved.before**2)
    critical = criticality(total((stiffness * chi) ** 2), subspace.dimension)

    # The variance of log(1 + η·keep), from chance in the rows and in the teacher.
    keep, kept = rows.keep_rate, 0 * rows.keep_rate
    if keep > 0:
        kept = (
            keep * (1 - keep) / np.maximum(problem.m, 1)
            + density_at(keep) ** 2 * history.cut_variance
        )
        kept *= (problem.eta / (problem.labeled_weight + problem.eta * keep)) ** 2

    # How the gen-error answers a rise in a labeled row's score, and an error in each ⟨z_s f⟩.
    gain = -moved * rows.member[0] / problem.n
    overlaps = (rows.kind * (mass * gain.mean(0) * chi)) @ rows.u.T
    raised = weights.along_probes(problem.classes, solved.state.basis.vectors, len(rows.u))
    memory = np.tensordot(raised.mean(0), overlaps, 2) / problem.d
    bias = 1.5 * total(work**2) + 0.7 * critical + 0.75 * kept + subspace.uneven
    bias += 2 * replicate_error(by_replicate(work.mean(0) * mass))
    gen_noise = replicate_error(memory @ replicates)
    if problem.fresh_pool:  # the rows that leave take their forces with them
        stays = problem.staying(rows)
        stein, replicates, curvature = moments(stays * change, stays * solved.stiffness)
    history = history._replace(
        stein=stein, replicates=replicates, length_bias=np.maximum(history.length_bias, bias)
    )
    return Variation(
        history=_with_mean_variance(history, problem, solved, subspace, covariance),
        subspace=subspace,
        inverse_hessian=inverse,
        indirect=indirect,
        curvature=curvature,
        covariance=covariance,
        length_variance=total(work**2) + critical / 8,
        gen_parts=np.einsum("an,ikn,aikn->i", gain * mass / 2, subspace.levers, influence),
        gen_noise=gen_noise,
    )


def remember(
    problem: Problem, solved: Solved, varies: Variation, state: State, cut: Scalar
) -> History:
    """The history with this stage in it, from the `state` that relabeling at `cut` has left.

    The chance in a fresh pool is taken to repeat that in the last one, and so to add to it.
    """
    fit, history, loadings = solved.fit, varies.history, state.start.loadings[:, :-1]
    force = np.where(problem.staying(state.rows), state.rows.force, solved.force[1])
    pull = varies.subspace.levers * force + varies.indirect
    influence = np.tensordot(varies.inverse_hessian, pull, 1)
    # What the earlier shifts leave unexplained goes to z_t, or to them all if z_t is negligible.
    fresh, spread = fit.fresh[:, None], fit.spread[:, None]
    gain = (solved.state.here * fresh + _LEAST_NEW * loadings) / (fresh**2 + _LEAST_NEW * spread**2)
    shifts = np.zeros((len(gain), len(state.rows.z), *influence.shape))
    for kind, old in enumerate(history.shifts):
        unexplained = influence - np.tensordot(loadings[kind], old, 1)
        shifts[kind, :-1] = old + np.multiply.outer(gain[kind], unexplained)
    stein = np.pad(history.stein, [(0, 0), (0, 1), (0, 0), (0, 0)])
    stein[:, -2] = -varies.curvature * fresh[..., None]
    cut = 0 if np.isinf(cut) else cut / spread.mean()
    mean = varies.subspace.means.mean(0) / spread.mean()
    return history._replace(
        shifts=shifts,
        stein=stein,
        replicates=np.pad(history.replicates, [(0, 1), (0, 0)]),
        cut=cut,
        cut_variance=cut**2 * varies.length_variance + mean @ varies.covariance @ mean,
    )


def criticality(squared_leverages: Scalar, dimension: Scalar) -> Scalar:
    """The relative variance of χ. It diverges where a fit only just passes through every row."""
    feedback = squared_leverages / dimension
    return feedback / (1 - feedback) ** 2 / dimension


def quantile(keep: Scalar) -> Scalar:
    return np.clip(ndtri(np.clip(keep, 0, 1)), -40, 40)


def density_at(keep: Scalar) -> Scalar:
    """The share of rows that a small move of the threshold passes, were |score| normal."""
    return normal_density(quantile(keep))


def _with_mean_variance(
    history: History, problem: Problem, solved: Solved, subspace: Subspace, covariance: Array
) -> History:
    fit, rows, means = solved.fit, solved.rows, subspace.levers[:, 0]
    variance = subspace.score_variances(covariance, fit.spread).mean()
    of_pool = (covariance @ means * means).sum(0) / rows.own(fit.spread) ** 2
    of_pool = of_pool @ (rows.member[-1] * rows.weight) if len(problem.classes.shifts) else 0
    # While the rounds raise the margins, a poor teacher's students lag by the same factor.
    # Rows that are labeled again hold every trial back, and so pass on less of that.
    margins = fit.mean[: len(problem.classes.means)] / fit.spread[:2]
    squared_margin = margins.mean() ** 2 + np.finfo(float).eps
    relative = np.maximum(history.relative_variance, variance / squared_margin)
    lag = relative * squared_margin * (1 if problem.fresh_pool else 0.5)
    largest = np.max([history.mean_variance, variance, of_pool, lag])
    return history._replace(relative_variance=relative, mean_variance=largest)


def _count_axes(problem: Problem) -> int:
    return min(*problem.classes.vectors.shape, int(np.ceil(problem.d)))


def _subspace(problem: Problem, solved: Solved) -> Subspace:
    """The covariances are nearly diagonal, and that is enough to choose the directions."""
    classes, rows, w = problem.classes, solved.rows, solved.weights
    compliance = 1 / (solved.rho + solved.gamma @ classes.variances)
    # The first direction raises both classes' margins, and a second trades one for the other.
    pulls = np.vstack([classes.means.sum(0), np.diff(classes.means, axis=0), classes.shifts])
    size = _count_axes(problem)
    axes, triangle = np.linalg.qr((compliance * pulls)[:size].T)
    axes *= np.where(np.diag(triangle) < 0, -1, 1)
    vectors = np.pad(axes.T @ classes.vectors.T, (0, 1))
    vectors[-1, -1] = 1
    means = vectors[:, : len(classes.means)].T + problem.intercept * SIDES * vectors[:, -1]
    values, turns = np.linalg.eigh(axes.T @ classes.times(axes))
    roots = turns * np.sqrt(np.maximum(values, 0))[:, None] @ turns.mT
    roots = np.pad(roots, ((0, 0), (0, 1), (0, 0)))  # the intercept has no noise
    levers = np.concatenate(
        [(vectors @ rows.design)[:, None], np.tensordot(roots, rows.kind, (0, 0))], 1
    )

    copies = problem.d / len(w)  # the features that one coordinate stands for
    variances = classes.variances.mean(0)
    freedom = variances * compliance
    dimension = copies * freedom.sum() ** 2 / (freedom @ freedom)
    noise = variances * (w[:, 1:] ** 2).sum(1) / (solved.fit.spread**2).mean()
    uneven = noise @ noise / copies - noise.sum() ** 2 / problem.d
    return Subspace(
        theta=np.append(w[:, 0] @ axes, solved.fit.bias),
        vectors=vectors,
        means=means,
        covariances=roots @ roots.mT,
        levers=levers,
        dimension=dimension,
        uneven=uneven + (1 / dimension - 1 / problem.d) / 4,
    )
