"""The rows at one stage of self-training in the proportional limit.

Every row is multiplied by its true class. At stage t it pulls on the weights with a force f_t. Its
score is h_t had it been left out, and r_t = h_t + Σ_s χ_ts f_s as it is.

The usual equations invert the covariance of h over the stages, which is singular once the rounds
settle or keep no row. So they are written here in orthonormal bases. Let ⟨·⟩ sum over the rows of
one kind, and let u_0, u_1, … come from f_0, f_1, … by Gram-Schmidt. A row's mean is Σ_k a_k m_k,
for a few vectors m_k. With z standard normal,

    h_t = a·M + Σ_{s<t} L_s z_s + L_t z_t        r_t = h_t + Σ_{s<t} C_s u_s + χ f_t

    F = ⟨a f_t⟩        A_s = ⟨u_s f_t⟩        γ = −⟨z_t f_t⟩/L_t

`_weights` turns these moments into the weights, which give M, L, C and χ again. The intercept b is
the last entry of M. It has ρ b = F, where ρ is the whole ridge.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from jgibbs.theory import _weights as weights
from jgibbs.theory._weights import Basis, Classes, PerKind, PerStage, Weights
from jgibbs.theory.numerics import Array, Scalar, arrays_for, fixed_point, solve_linear

PerNode = Float[Array, "*sides nodes"]
# A row's slope ℓ′ once it has pulled on the weights, from its margin before that, and χ.
Response = Callable[[PerNode, PerKind], PerNode]

SIDES = np.array([[-1], [1]], np.int8)


class Problem(eqx.Module):
    """The settings, in units where the features' average variance is 1."""

    classes: Classes
    n: Scalar
    m: Scalar
    d: Scalar
    nu: Scalar
    teacher_nu: Scalar
    # The weights of the unlabeled and the labeled rows' risks after stage 0. η = ∞ is 1 and 0.
    eta: Scalar
    labeled_weight: Scalar
    # The value of the constant feature, which is 0 if there is none.
    intercept: Scalar
    # 1 if a rejected row still pays the ridge, and otherwise 0.
    rejected_ridge: Scalar
    # The weights are measured from here. That is 0, or the true weights of a regression.
    origin: Scalar
    # Whether each round labels new rows.
    fresh_pool: bool = eqx.field(static=True)

    def costs(self, stage: Array) -> Float[Array, " 2"]:
        """The weight of a labeled and of an unlabeled row in the training risk."""
        xp = arrays_for(self.n)
        labeled = xp.where(stage > 0, self.labeled_weight, 1) / self.n
        return xp.stack([labeled, self.eta / xp.where(self.m, self.m, 1)])

    def staying(self, rows: "Rows") -> PerNode:
        """1 at the nodes whose rows take part in the next stage too."""
        return 1 - self.fresh_pool * rows.member[-1]

    def nu_at(self, stage: Array) -> Scalar:
        return arrays_for(self.n).where(stage > 0, self.nu, self.teacher_nu)


class Rows(NamedTuple):
    """The nodes, as the stages so far have left them."""

    # 1 at each node's set of rows, and at its kind. The unlabeled set is last.
    member: Float[Array, "sets nodes"]
    kind: Float[Array, "kinds nodes"]
    # The a_k, and last the constant feature.
    design: Float[Array, "means nodes"]
    # The size of the node's set, and the weight of one of its rows in the training risk.
    set_size: PerNode
    cost: PerNode
    # These add up to 1 over each set.
    weight: PerNode
    # ±1, or 0 for a row that takes no part. A regression has the label 1, and a target.
    label: PerNode
    target: PerNode
    force: PerNode
    z: Float[Array, "stages nodes"]
    u: Float[Array, "stages nodes"]

    def reweighted(self, factor: PerNode) -> Self:
        weight = self.weight * factor
        return self._replace(weight=weight / ((self.member @ weight) @ self.member))

    @property
    def keep_rate(self) -> Scalar:
        return (self.member[-1] * self.weight) @ abs(self.label)

    def own(self, values: Array) -> Array:
        """Each node's entry, from a number for each kind or a row of them."""
        if len(values) == 1:
            return values[0]
        return values @ self.kind if values.ndim == 1 else (values * self.kind).sum(0)


class Fit(NamedTuple):
    """A stage's unknowns: M, log χ, L_t, and the earlier L and C."""

    mean: Float[Array, " means"]
    log_chi: PerKind
    fresh: PerKind
    loadings: PerStage
    memory: PerStage

    @property
    def bias(self) -> Scalar:
        return self.mean[-1]

    @property
    def chi(self) -> PerKind:
        return np.e**self.log_chi

    @property
    def spread(self) -> PerKind:
        """A score's standard deviation."""
        return ((self.loadings**2).sum(1) + self.fresh**2) ** 0.5


class Moments(NamedTuple):
    """F, A and ⟨z f⟩."""

    total: Float[Array, " means"]
    overlaps: PerStage
    stein: PerStage


class State(NamedTuple):
    """What a stage starts from: its number, the rows, and what the stages before have found."""

    stage: Array
    rows: Rows
    basis: Basis
    moments: Moments
    start: Fit

    @property
    def here(self) -> Float[Array, " stages"]:
        return (np.arange(len(self.rows.z)) == self.stage).astype(float)


class Solved(NamedTuple):
    """A stage's fit, with the rows at z_t = ±noise."""

    state: State
    rho: Scalar
    fit: Fit
    rows: Rows
    left_out: PerNode
    # The score before the row's present force is added, and that force.
    before: PerNode
    force: PerNode
    # Each node's part of γ.
    stiffness: PerNode
    # With this stage's entries A_t and ⟨z_t f_t⟩ apart.
    moments: Moments
    new_overlap: PerKind
    gamma: PerKind
    balanced: weights.Balanced

    @property
    def weights(self) -> Weights:
        return self.balanced.weights

    @property
    def score(self) -> PerNode:
        return self.before + self.rows.own(self.fit.chi) * self.force

    @property
    def squared_length(self) -> Scalar:
        """Of the weights and the intercept."""
        return (self.weights**2).sum() + self.fit.bias**2


def first_state(
    problem: Problem, unlabeled: Array, kind: Array, design: Array, label: PerNode, weight: PerNode
) -> State:
    """With room for one stage. `label` is that of the labeled nodes."""
    xp, classes = arrays_for(problem.n), problem.classes
    member = xp.stack([~unlabeled, unlabeled]).astype(float)
    zeros, none = xp.zeros_like(weight), xp.zeros((len(kind), 1))
    rows = Rows(
        member=member,
        kind=kind,
        design=design,
        set_size=xp.stack([problem.n, problem.m]) @ member,
        cost=problem.costs(xp.asarray(0)) @ member,
        weight=weight,
        label=label * member[0],
        target=zeros,
        force=zeros,
        z=zeros[None],
        u=zeros[None],
    )
    # The fit of a quadratic loss with a small curvature, which sets the scale in any units.
    signal, means = (classes.means.mean(0) ** 2).sum(), xp.zeros(len(design))
    k = 1 / (problem.teacher_nu + 0.1 * (1 + signal)) + none[:, 0]
    mean = k[0] / 4 * signal * (np.arange(len(design)) < len(classes.means))
    fresh = k / 4 * xp.sqrt(signal + problem.d / problem.n) + problem.origin
    start = Fit(mean, xp.log(problem.d * k), fresh, none, none)
    basis = weights.empty_basis(classes, 1 + problem.fresh_pool)
    return State(xp.asarray(0), rows.reweighted(1), basis, Moments(means, none, none), start)


def with_room(state: State, more: int) -> State:
    """For this many more stages."""
    xp, (stage, rows, basis, moments, start) = arrays_for(state.stage), state
    z, u = (xp.pad(part, ((0, more), (0, 0))) for part in (rows.z, rows.u))
    overlaps, stein, loadings, memory = (
        xp.pad(part, ((0, 0), (0, more))) for part in (*moments[1:], start.loadings, start.memory)
    )
    return State(
        stage,
        rows._replace(z=z, u=u),
        weights.with_room(basis, more),
        Moments(moments.total, overlaps, stein),
        start._replace(loadings=loadings, memory=memory),
    )


def ridge(problem: Problem, state: State) -> Scalar:
    xp = arrays_for(problem.n)
    paying = xp.where(problem.rejected_ridge, 1, state.rows.keep_rate)
    whole = problem.nu * (problem.labeled_weight + problem.eta * paying)
    return xp.where(state.stage > 0, whole, problem.teacher_nu)


def scores(rows: Rows, fit: Fit) -> tuple[PerNode, PerNode]:
    """h_t less its new part L_t z_t, and what the row's own earlier forces add to its score."""
    return fit.mean @ rows.design + rows.own(fit.loadings @ rows.z), rows.own(fit.memory @ rows.u)


def forces(response: Response, rows: Rows, before: PerNode, chi: PerKind) -> PerNode:
    """f_t, from each row's score before that force is added."""
    return -rows.cost * rows.label * response(rows.label * before, chi)


def solve(
    response: Response, problem: Problem, state: State, noise: PerNode, weight: PerNode, rho: Scalar
) -> Solved:
    """The stage's fixed point, or NaN. `noise` and `weight` are a quadrature rule for z_t."""
    xp, start = arrays_for(problem.n), state.start
    evaluate = _equations(response, problem, state, noise, weight, rho)
    ends = np.cumsum([part.size for part in start])

    # L_t moves on a log scale, but on a linear one near 0, where it ends once the rounds settle.
    small = start.fresh / 20

    def flatten(fit: Fit) -> Array:
        parts = fit._replace(fresh=xp.arcsinh(fit.fresh / small))
        return xp.concatenate([part.ravel() for part in parts])

    def unflatten(flat: Array) -> Fit:
        parts = zip(start, ends, strict=True)
        fit = Fit(*(flat[end - part.size : end].reshape(part.shape) for part, end in parts))
        return fit._replace(fresh=small * abs(xp.sinh(fit.fresh)))

    def units(flat: Array) -> Array:
        fit = unflatten(flat)
        size = fit.spread.max() + abs(problem.intercept * fit.bias)
        bias = size / xp.where(problem.intercept, problem.intercept, 1)
        means = xp.append(size + abs(fit.mean[:-1]), bias)
        sizes = means, 1, 2, size, size * xp.sqrt(problem.d)
        pairs = zip(sizes, fit, strict=True)
        return xp.concatenate([unit * np.ones(part.size) for unit, part in pairs])

    def update(flat: Array) -> Array:
        return flatten(_next_fit(problem, evaluate(unflatten(flat))))

    return evaluate(unflatten(fixed_point(update, flatten(start), units)))


def advance(problem: Problem, solved: Solved, rows: Rows) -> State:
    """Extend the bases. `rows` has a draw of z_t, the force there, and the next labels."""
    xp, state, fit, here = arrays_for(problem.n), solved.state, solved.fit, solved.state.here
    u = _new_direction(problem, state, solved.moments, rows.force) / rows.own(solved.new_overlap)
    stays = problem.staying(rows)
    rows = rows._replace(
        cost=problem.costs(state.stage + 1) @ rows.member,
        force=stays * rows.force,
        u=rows.u + here[:, None] * u,
    )
    # The next stage integrates its change from these forces, so the rows that leave take theirs.
    old, (total, overlaps, stein) = solved.rows, solved.moments
    leaving = (1 - stays) * old.set_size * old.weight * solved.force.mean(0)
    stein = stein - (old.kind * leaving) @ old.z.T
    moments = Moments(
        total - old.design @ leaving,
        overlaps + xp.outer(solved.new_overlap, here),
        stein - xp.outer(old.kind @ (stays * solved.stiffness) * fit.fresh, here),
    )
    start = fit._replace(fresh=fit.spread / 5, loadings=fit.loadings + xp.outer(fit.fresh, here))
    basis = weights.extend(problem.classes, state.basis, solved.weights, here)
    return State(state.stage + 1, rows, basis, moments, start)


def _equations(
    response: Response, problem: Problem, state: State, noise: PerNode, weight: PerNode, rho: Scalar
) -> Callable[[Fit], Solved]:
    """From a fit to the rows' forces, and to the weights that balance those."""
    xp, classes, last, here = arrays_for(problem.n), problem.classes, state.moments, state.here
    rows, precision = state.rows.reweighted(weight), np.finfo(noise.dtype)
    mass, tiny = rows.set_size * rows.weight, precision.tiny**0.5
    by_kind, sides = rows.kind * mass, SIDES * noise
    # Stein's lemma needs no ℓ″. Dividing by the nodes' own E z² makes it exact for a linear f.
    active = by_kind * rows.cost * abs(rows.label)
    stein = mass * noise / 2 * rows.own(active.sum(1) / (active @ noise**2 + tiny))

    def evaluate(fit: Fit) -> Solved:
        (past, own), fresh = scores(rows, fit), rows.own(fit.fresh)
        left_out = past + fresh * sides
        before = left_out + own
        force = forces(response, rows, before, fit.chi)

        # Only the change since the last stage is integrated, so the error shrinks as rounds settle.
        change = (force[0] + force[1]) / 2 - rows.force
        weighted = by_kind * change
        moments = Moments(
            last.total + rows.design @ (mass * change),
            last.overlaps + weighted @ rows.u.T,
            last.stein + weighted @ rows.z.T,
        )
        u = _new_direction(problem, state, moments, force)
        # The floor stands in for a new direction where a stage repeats the last one exactly.
        floor = (moments.overlaps**2 + problem.d * (fit.loadings.T / fit.chi).T ** 2).sum(1)
        floor = precision.eps**0.7 * floor + tiny
        new_overlap = xp.sqrt((u**2 @ by_kind.T).sum(0) / 2 + floor)
        stiffness = stein * (force[0] - force[1]) / fresh
        gamma = rows.kind @ stiffness

        overlaps = [moments.overlaps + xp.outer(new_overlap, here)]
        if problem.fresh_pool:  # rows that take part in one stage span a direction of their own
            passing = by_kind @ (rows.member[-1] * (force[0] ** 2 + force[1] ** 2)) / 2
            overlaps += [xp.outer(xp.sqrt(passing + precision.eps * new_overlap**2), here)]
        pull = moments.total[:-1] @ classes.vectors - rho * problem.origin
        recalled = moments.stein + gamma[:, None] * fit.loadings
        balanced = weights.balance(
            classes, state.basis, rho, gamma, pull, recalled, xp.stack(overlaps, -1)
        )
        found = left_out, before, force, stiffness, moments, new_overlap, gamma, balanced
        return Solved(state, rho, fit, rows, *found)

    return evaluate


def _next_fit(problem: Problem, solved: Solved) -> Fit:
    xp, classes, state = arrays_for(problem.n), problem.classes, solved.state
    (w, chi, moves), fit, design = solved.balanced, solved.fit, solved.rows.design
    # The equation for M is stiff, so M takes a step of Newton's method, and the weights follow.
    compliance = classes.vectors @ moves
    curvature = (design * solved.stiffness) @ design.T
    own = xp.append(np.ones(len(compliance)), solved.rho + (problem.intercept == 0))
    jacobian = xp.diag(own) + xp.vstack([compliance @ curvature[:-1], curvature[-1]])
    miss = xp.append(classes.vectors @ w[:, 0], solved.moments.total[-1]) - own * fit.mean
    step = solve_linear(jacobian, miss)
    w = w - xp.outer(moves @ curvature[:-1] @ step, np.eye(1, w.shape[1]))

    loadings, fresh, _ = weights.project(classes, state.basis, w)
    stages = len(state.rows.z)
    memory = weights.along_probes(classes, w, stages) - chi[:, None] * solved.moments.overlaps
    earlier = np.arange(stages) < state.stage
    return Fit(fit.mean + step, xp.log(chi), fresh, loadings, earlier * memory)


def _new_direction(problem: Problem, state: State, moments: Moments, force: PerNode) -> PerNode:
    """The part of f_t outside the basis so far, on the rows that stay for the next stage."""
    rows, overlaps = state.rows, moments.overlaps - state.moments.overlaps
    rest = force - (rows.force + rows.own(overlaps @ rows.u))
    return rest * problem.staying(rows) if problem.fresh_pool else rest
