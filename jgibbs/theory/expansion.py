"""The two-stage expansion: a pseudo-labeled minimiser's risks to first order in 1/n."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm as normal
from jaxtyping import Array, ArrayLike, Float, Scalar, ScalarLike

from jgibbs.compiler.fusion import unfused_products
from jgibbs.errors import InputError
from jgibbs.theory.numerics import Abstain, arrays_for, as_floats, check_abstain, solve_linear
from jgibbs.theory.population import (
    Differentiate,
    Labeling,
    Loss,
    Population,
    Rows,
    Vector,
    covariance,
    differentiate,
    fit,
    mixture,
    second_moment,
)

_POINTS = 17
_ROUNDS = 3


class TwoStage(NamedTuple):
    """Large-n values at α = ∞ and η = λ, which are NaN where a population risk has no minimiser.

    `excess_bias` is the part of `excess_risk` that stays as n → ∞. It, `keep_rate` and the two
    norms are limits, with no term in 1/n.
    """

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar
    keep_rate: Scalar
    excess_bias: Scalar
    teacher_norm: Scalar
    student_norm: Scalar


def two_stage(
    loss: Loss,
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    threshold: ScalarLike = 0.0,
    abstain: Abstain = "drop",
    norm: ScalarLike = 1.0,
    class_prior: ScalarLike = 0.5,
) -> TwoStage:
    """The expansion on X | Y ~ N(Yμ, σ²I), with ‖μ‖ = `norm` and P(Y = 1) = `class_prior`.

    Write g for the gradient of `loss(w, x, y)`, w₀ for the minimiser of the population risk L_P,
    and w_λ for that of the population training risk when w₀ labels, with Hessians J₀ and J. Let
    ĝ(v) be g(w_λ) on a row labeled by teacher v, and A = ∂E[ĝ]/∂v · J₀⁻¹ at v = w₀. Then

        u           = g(w_λ) − λ A g(w₀)
        gen_error   = tr(J⁻¹ Cov[u, g(w_λ)]) / (n (1 + λ))
        Cov(W)      = J⁻¹ (Cov[u] + λ Cov[ĝ]) J⁻¹ / (n (1 + λ)²)
        excess_risk = L_P(w_λ) − L_P(w₀) + tr(∇²L_P(w_λ) Cov(W)) / 2

    These follow from W − w_λ = −J⁻¹ [mean_S u + λ mean_U ĝ(w₀)]/(1 + λ), to first order. A comes
    from the rows that cross a decision boundary, which autodiff through hard labels would miss.
    The last line omits ∇L_P(w_λ)·E[W − w_λ], which is of order 1/n too.

    The loss includes its ridge, and must be smooth and convex in w. It is called on vectors of
    length 2 whatever d is, so it may depend on them only through w·x, ‖w‖² and an added multiple
    of ‖x‖². The score is w·x, and y is ±1, or 0 for a row rejected under "zero". Each new `loss`
    object compiles anew: close over its settings inside your own `jax.jit`, as
    `logistic_two_stage` does. Settings outside the model, such as T < 0, give NaN.
    """
    check_abstain(abstain)
    settings = as_floats(n, lam, sigma, d, threshold, norm, class_prior)
    return _on_mixture(loss, abstain, *settings)


def estimate_two_stage(
    loss: Loss,
    x: Float[ArrayLike, "rows d"],
    y: Float[ArrayLike, " rows"],
    n: ScalarLike,
    lam: ScalarLike,
    threshold: ScalarLike = 0.0,
    abstain: Abstain = "drop",
    bandwidth: ScalarLike | None = None,
) -> TwoStage:
    """An estimate of `two_stage` for the population that a table's rows came from.

    The loss is any smooth convex function with the score w·x, and y is ±1. A table has no rows on
    the boundaries in ∂E[ĝ]/∂v = Σ_s E[δ(s w₀·x − T) g(w_λ, x, s) s xᵀ], so δ becomes a Gaussian
    kernel of width `bandwidth`, by default std(score)·rows^(−1/5)/2. The result is noisy and
    biased, and its derivatives miss the rows that change their labels.
    """
    check_abstain(abstain)
    if jnp.ndim(x) != 2 or jnp.shape(y) != jnp.shape(x)[:1]:
        raise InputError(
            f"x must be (rows, d) and y (rows,), not {jnp.shape(x)} and {jnp.shape(y)}"
        )
    return _on_table(loss, abstain, bandwidth, *as_floats(x, y, n, lam, threshold))


@partial(jax.jit, static_argnums=(0, 1))
@unfused_products()
def _on_mixture(
    loss: Loss,
    abstain: Abstain,
    n: Scalar,
    lam: Scalar,
    sigma: Scalar,
    d: Scalar,
    threshold: Scalar,
    norm: Scalar,
    class_prior: Scalar,
) -> TwoStage:
    population = mixture(norm, sigma, d, class_prior, threshold)
    result = expand(partial(differentiate, loss), population, n, lam, abstain)
    # A term in ‖x‖² adds the same constant to the risk for each direction outside the plane.
    origin, label = jnp.zeros(2, n.dtype), jnp.ones_like(n)
    outside = (d - 2) * (loss(origin, origin.at[1].set(sigma), label) - loss(origin, origin, label))
    result = result._replace(risk=result.risk + outside, train_risk=result.train_risk + outside)
    valid = (n > 0) & (lam >= 0) & (sigma > 0) & (d >= 1) & (threshold >= 0)
    valid &= (class_prior >= 0) & (class_prior <= 1)
    return TwoStage(*jnp.where(valid, jnp.stack(result), jnp.nan))


@partial(jax.jit, static_argnums=(0, 1))
@unfused_products()
def _on_table(
    loss: Loss,
    abstain: Abstain,
    bandwidth: Scalar | None,
    x: Float[Array, "rows d"],
    y: Float[Array, " rows"],
    n: Scalar,
    lam: Scalar,
    threshold: Scalar,
) -> TwoStage:
    table = Rows(x, y, jnp.full_like(y, 1 / len(y)))

    def label_with(teacher: Vector) -> Labeling:
        score = x @ teacher
        width = score.std() * len(y) ** -0.2 / 2 if bandwidth is None else bandwidth
        sides = jnp.array([[-1], [1]], x.dtype)
        distance = score - sides * jnp.minimum(threshold, jnp.abs(score).max() + 40 * width)
        # Sliding rows onto the boundary leaves only the density smoothed, and not the gradient.
        # The direction is the regression of x on the score, which leaves an intercept alone.
        direction = (score - score.mean()) @ x / (len(y) * score.var())
        boundary = Rows(
            jnp.concatenate(x - distance[..., None] * direction),
            jnp.repeat(sides, len(y)),
            jnp.ravel(table.weight * normal.pdf(distance, scale=width)),
        )
        labels = jnp.where(jnp.abs(score) < threshold, 0, jnp.sign(score))
        return Labeling(table._replace(y=labels), boundary)

    population = Population(table, label_with, jnp.ones_like(x[0]))
    return expand(partial(differentiate, loss), population, n, lam, abstain)


def expand(
    at: Differentiate, population: Population, n: Scalar, lam: Scalar, abstain: Abstain
) -> TwoStage:
    """The equations of `two_stage`. The numbers must be all traced, or all NumPy's."""
    xp, labeled = arrays_for(lam), population.labeled
    teacher, student, pseudo, boundary, training = fit(at, population, lam, abstain)
    at_teacher, at_student = at(labeled, teacher), at(labeled, student)

    # Moving the teacher changes E[ĝ] only through the rows that cross a boundary.
    jump = at(boundary, student).gradients
    if abstain == "zero":
        jump -= at(boundary._replace(y=xp.zeros_like(boundary.y)), student).gradients
    sensitivity = second_moment(boundary, jump, boundary.y[:, None] * boundary.x)
    transfer = solve_linear(at_teacher.hessian, sensitivity.T)

    direct = at_student.gradients
    influence = direct - lam * at_teacher.gradients @ transfer
    unlabeled = at(pseudo, student).gradients
    noise = covariance(labeled, influence, influence)
    noise += lam * covariance(pseudo, unlabeled, unlabeled)
    identity = xp.eye(len(student), dtype=student.dtype)
    response = solve_linear(at(training, student).hessian, identity) / (1 + lam)

    gen_error = population.trace(response @ covariance(labeled, influence, direct)) / n
    spread = population.trace(at_student.hessian @ response @ noise @ response)
    least_risk = at_teacher.risk
    bias = at_student.risk - least_risk
    excess_risk = bias + spread / (2 * n)
    return TwoStage(
        gen_error=gen_error,
        train_risk=least_risk + excess_risk - gen_error,
        risk=least_risk + excess_risk,
        excess_risk=excess_risk,
        keep_rate=pseudo.weight @ abs(pseudo.y),
        excess_bias=bias,
        teacher_norm=xp.linalg.norm(teacher),
        student_norm=xp.linalg.norm(student),
    )


def logistic_loss(w: Vector, x: Vector, y: Scalar, nu: ScalarLike = 0.0) -> Scalar:
    """log(1 + exp(−y w·x)) + (ν/2)‖w‖²."""
    return jax.nn.softplus(-y * (w @ x)) + nu / 2 * (w @ w)


def logistic_two_stage(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    threshold: ScalarLike = 0.0,
    abstain: Abstain = "drop",
    norm: ScalarLike = 1.0,
    class_prior: ScalarLike = 0.5,
) -> TwoStage:
    """`two_stage` for `logistic_loss`, with no intercept. The mean μ·(1, …, 1) has norm μ√d.

    One compiled program serves all settings but `abstain`.
    """
    check_abstain(abstain)
    return _logistic(abstain, *as_floats(nu, norm, class_prior, n, lam, sigma, d, threshold))


@partial(jax.jit, static_argnums=0)
def _logistic(
    abstain: Abstain, nu: Scalar, norm: Scalar, class_prior: Scalar, *settings: Scalar
) -> TwoStage:
    n, lam, sigma, d, threshold = settings
    loss = partial(logistic_loss, nu=nu)
    return two_stage(loss, n, lam, sigma, d, threshold, abstain, norm, class_prior)


class BestLam(NamedTuple):
    lam: Scalar
    excess_risk: Scalar


def best_lam(excess_risk: Callable[[Scalar], Scalar], max_lam: ScalarLike = 1000.0) -> BestLam:
    """Minimise `excess_risk(lam)` over 0 ≤ λ ≤ `max_lam`, to about four digits of 1 + λ.

    Unlabeled rows trade variance for bias, so the minimum may be inside or at either end. A grid
    in log(1 + λ) closes in on it, and a parabola through the last three values locates it, which
    makes both fields differentiable in whatever the function closes over. For example:

        best_lam(lambda lam: logistic_two_stage(1000, lam, 1, 2, nu=0.01).excess_risk)
    """
    (max_lam,) = as_floats(max_lam)

    def zoom(ends: Float[Array, "2"], _: None) -> tuple[Array, tuple[Array, Array]]:
        grid = jnp.linspace(ends[0], ends[1], _POINTS)
        values = jax.lax.map(excess_risk, jnp.expm1(grid))
        around = jnp.clip(jnp.argmin(values), 1, _POINTS - 2) + jnp.arange(-1, 2)
        return grid[around[::2]], (grid[around], values[around])

    whole = jnp.stack([jnp.zeros_like(max_lam), jnp.log1p(max_lam)])
    _, (grids, values) = jax.lax.scan(zoom, whole, length=_ROUNDS)
    (low, _, high), (left, middle, right) = grids[-1], values[-1]
    slope, bend = (right - left) / 2, left - 2 * middle + right
    vertex = jnp.clip(-slope / jnp.where(bend > 0, bend, 1), -1, 1)
    offset = jnp.where(bend > 0, vertex, -jnp.sign(slope))
    lam = jnp.clip(jnp.expm1(low + (high - low) * (offset + 1) / 2), 0, max_lam)
    return BestLam(lam, middle + slope * offset + bend * offset**2 / 2)
