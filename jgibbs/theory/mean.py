"""Mean estimation with pseudo-labels, exactly: He et al. (2023), section 3."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from jax.scipy.stats import norm as normal
from jaxtyping import Array, Float, Int, Scalar, ScalarLike

from jgibbs.theory.numerics import Abstain, as_floats, check_abstain, gauss_legendre

Nodes = Float[Array, "radii angles"]

_RADII = 112
_ANGLES = 40


class MeanEstimate(NamedTuple):
    """Exact expectations. `skl` and `log_partition_gap` are NaN at α = ∞, where they diverge."""

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar
    keep_rate: Scalar
    cross_cov: Scalar
    skl: Scalar
    log_partition_gap: Scalar
    gen_from_skl: Scalar
    gen_from_partition: Scalar


class SupervisedMean(NamedTuple):
    """Exact expectations when every row has its true label."""

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar


class Teachers(NamedTuple):
    """Quadrature over the teacher W₀ ~ N(μ, spread² I), by its length and its angle to μ."""

    radius: Float[Array, "radii 1"]
    angle: Float[Array, "radii angles"]
    weight: Float[Array, "radii angles"]
    squared_error: Float[Array, "radii angles"]


def mean_estimation(
    n: ScalarLike,
    m: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    threshold: ScalarLike = 0.0,
    abstain: Abstain = "drop",
    alpha: ScalarLike = np.inf,
    norm: ScalarLike = 1.0,
) -> MeanEstimate:
    """Every statistic of the loss ‖w − yx‖² on X | Y ~ N(Yμ, σ²I), with ‖μ‖ = `norm`.

    The prior is flat, η = m/n, and the teacher W₀ is the mean of yx over the labeled rows. If K
    pseudo-labeled rows enter the risk (all m under "zero", the kept ones under "drop"), the
    posterior is Gaussian, with variance (n + m)/(2α(n + K)) about

        W̄ = (n W₀ + Σ keep ŷ x) / (n + K).

    Averaging over W₀, K and the rows,

        gen_error    = 2 E[(W₀ − μ)·(W̄ − μ)]
        excess_risk  = E[‖W̄ − μ‖² + d (n + m)/(2α(n + K))]
        cross_cov    = E[(W₀ − μ)·keep Ŷ X]
        gen_from_skl = E[n/(n + K) · (‖W₀ − μ‖² + dσ²/n)]

    A Gaussian integral over a half-space gives each row's part. For a teacher w of length r, put
    a = (w·μ − T)/(σr) and b = (−w·μ − T)/(σr). Then

        E[keep Ŷ X | w] = (Φ(a) − Φ(b)) μ + σ (φ(a) + φ(b)) w/r.

    With K = m the gen-error is He et al. (2023), equation (12). One compiled program serves
    all settings but `abstain`. Settings outside the model, such as σ ≤ 0 or T < 0, give NaN.
    """
    check_abstain(abstain)
    return _mean_estimation(abstain, *as_floats(n, m, sigma, d, threshold, alpha, norm))


def supervised_mean(
    n: ScalarLike, sigma: ScalarLike, d: ScalarLike, alpha: ScalarLike = np.inf
) -> SupervisedMean:
    """The baseline with n true labels: gen_error = 2σ²d/n and excess_risk = σ²d/n + d/(2α).

    Pass n + m for the baseline in which the unlabeled rows have their true labels too.
    """
    n, sigma, d, alpha = as_floats(n, sigma, d, alpha)
    noise = d * sigma**2
    gen_error, excess_risk = 2 * noise / n, noise / n + d / (2 * alpha)
    risk = noise + excess_risk
    return SupervisedMean(gen_error, risk - gen_error, risk, excess_risk)


REGIMES = ("below both baselines", "between the baselines", "above both baselines")


def mean_regime(
    cross_cov: ScalarLike, n: ScalarLike, sigma: ScalarLike, d: ScalarLike
) -> Int[Array, ""]:
    """Where equation (12) lies among the baselines with n + m and n labels, for any m > 0.

    An index into `REGIMES`: 0 if cross_cov < 0, 2 if cross_cov > σ²d/n, and otherwise 1. These
    are the cases of He et al. (2023), section 3.2, in increasing order of the gen-error.
    """
    cross_cov, n, sigma, d = as_floats(cross_cov, n, sigma, d)
    return (cross_cov >= 0).astype(int) + (cross_cov > sigma**2 * d / n)


@partial(jax.jit, static_argnums=0)
def _mean_estimation(
    abstain: Abstain,
    n: Scalar,
    m: Scalar,
    sigma: Scalar,
    d: Scalar,
    threshold: Scalar,
    alpha: Scalar,
    norm: Scalar,
) -> MeanEstimate:
    # At large m the student changes abruptly where the teacher gets too short to keep n rows.
    cutoff = threshold / (norm + sigma * jnp.sqrt(2 * jnp.log(2 + m / n)))
    teacher = _teachers(norm, sigma / jnp.sqrt(n), d, focus=cutoff)
    keep, along_mean, along_teacher, square = _row_moments(teacher, sigma, d, threshold, norm)
    if abstain == "drop":
        enters = keep
        inverse, inverse_square = _inverse_count_moments(n, m, keep)
    else:
        enters = jnp.ones_like(keep)
        inverse, inverse_square = (1 / (n + m),) * 2, (1 / (n + m) ** 2,) * 3

    # A row pulls W̄ − μ by enters·(keep ŷ x − μ). Its mean lies in the plane of μ and W₀.
    cos, sin = jnp.cos(teacher.angle), jnp.sin(teacher.angle)
    error_along, error_across = teacher.radius * cos - norm, teacher.radius * sin
    row_along, pull_across = along_mean + along_teacher * cos, along_teacher * sin
    pull_along = row_along - enters * norm
    error_dot_pull = error_along * pull_along + error_across * pull_across
    pull_square = square - 2 * norm * row_along + enters * norm**2
    teacher_error = teacher.squared_error

    # ‖W̄ − μ‖² expands into terms with no unlabeled row, with one, and with a pair.
    student_error = (
        n**2 * teacher_error * inverse_square[0]
        + m * (2 * n * error_dot_pull + pull_square) * inverse_square[1]
        + m * (m - 1) * (pull_along**2 + pull_across**2) * inverse_square[2]
    )
    noise = d * sigma**2
    integrands = [
        2 * (n * teacher_error * inverse[0] + m * error_dot_pull * inverse[1]),
        (n * teacher_error + noise) * inverse[0],
        student_error + d * (n + m) / (2 * alpha) * inverse[0],
        keep,
        # Centring on μ changes nothing, as E[W₀ − μ] = 0, and spares digits at large n.
        error_along * (row_along - norm) + error_across * pull_across,
    ]
    means = jnp.sum(teacher.weight * jnp.stack(integrands), axis=(1, 2))
    valid = (n >= 1) & (m >= 0) & (sigma > 0) & (d >= 1) & (threshold >= 0) & (alpha > 0)
    means = jnp.where(valid & (norm >= 0), means, jnp.nan)
    gen_error, gen_from_skl, excess_risk, keep_rate, cross_cov = means
    gen_from_partition = jnp.where(m == 0, 0 * gen_error, gen_error - gen_from_skl)

    def information(share: Scalar) -> Scalar:
        # The inner guard keeps an infinite α out of every other field's derivative.
        finite = jnp.isfinite(alpha)
        return jnp.where(finite, jnp.where(finite, alpha, 0) * n / (n + m) * share, jnp.nan)

    return MeanEstimate(
        gen_error=gen_error,
        train_risk=noise + excess_risk - gen_error,
        risk=noise + excess_risk,
        excess_risk=excess_risk,
        keep_rate=keep_rate,
        cross_cov=cross_cov,
        skl=information(gen_from_skl),
        log_partition_gap=information(gen_from_partition),
        gen_from_skl=gen_from_skl,
        gen_from_partition=gen_from_partition,
    )


def _row_moments(
    teacher: Teachers, sigma: Scalar, d: Scalar, threshold: Scalar, norm: Scalar
) -> tuple[Nodes, Nodes, Nodes, Nodes]:
    """P(keep), the parts of E[keep ŷ x] along μ and along W₀, and E[keep ‖x‖²]."""
    signal = norm * jnp.cos(teacher.angle)
    # No row passes beyond this cap, and it keeps T = ∞ from giving ∞·0.
    margin = jnp.minimum(threshold, (norm + 40 * sigma) * teacher.radius) / teacher.radius
    z = jnp.stack([signal - margin, -signal - margin]) / sigma
    right, wrong = erfc(-z / 2**0.5) / 2
    right_edge, wrong_edge = sigma * normal.pdf(z)
    keep = right + wrong
    edges = (margin + signal) * right_edge + (margin - signal) * wrong_edge
    square = keep * (norm**2 + d * sigma**2) + edges
    return keep, norm * (right - wrong), right_edge + wrong_edge, square


def _inverse_count_moments(
    n: Scalar, m: Scalar, p: Nodes
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """E[1/(n + K)] and E[1/(n + K)²] for K ~ Binomial(m, p), given that j chosen rows are kept.

    Entry j of each result conditions on j rows, which avoids ever dividing by p. The identity
    1/a^k = ∫ u^(k−1) exp(−au) du turns the sum over K into the binomial's Laplace transform.
    """
    # A double-exponential rule, scaled by the rate at which the transform starts to decay.
    step = 1 / 3
    t = np.arange(-3, 5.1, step)
    nodes = np.exp(t - np.exp(-t))
    weights = step * nodes * (1 + np.exp(-t))
    scale = jax.lax.stop_gradient(1 / (n + m * p))[..., None]
    u, du = scale * jnp.asarray(nodes, p.dtype), scale * jnp.asarray(weights, p.dtype)

    decay = jnp.expm1(-u)
    one_row = jnp.maximum(p[..., None] * decay, jnp.finfo(p.dtype).eps - 1)
    transform = du * jnp.exp(m * jnp.log1p(one_row) - n * u)
    kept = (1 + decay) / (1 + one_row)
    return (
        tuple(jnp.sum(transform * kept**j, axis=-1) for j in range(2)),
        tuple(jnp.sum(u * transform * kept**j, axis=-1) for j in range(3)),
    )


def _teachers(norm: Scalar, spread: Scalar, d: Scalar, focus: Scalar) -> Teachers:
    """Integrate the density r^(d−1) sin^(d−2)θ exp(−‖w − μ‖²/(2 spread²)).

    The nodes follow its bulk, so their number depends on no setting, and crowd near the radius
    `focus`. They are held fixed under differentiation: derivatives pass through the weights.
    """
    fixed_norm, fixed_spread, d, focus = jax.lax.stop_gradient((norm, spread, d, focus))
    radius, radial_weight = _radii(fixed_norm, fixed_spread, d, focus)
    angle, angular_weight = _angles(radius * fixed_norm / fixed_spread**2, d)
    radius = radius[:, None]

    squared_error = (radius - norm) ** 2 + 4 * radius * norm * jnp.sin(angle / 2) ** 2
    log_sphere = jnp.where(d > 2, (d - 2) * jnp.log(jnp.sin(angle)), 0)
    log_density = (d - 1) * jnp.log(radius) + log_sphere - squared_error / (2 * spread**2)
    log_weight = log_density + jnp.log(radial_weight[:, None] * angular_weight)
    return Teachers(radius, angle, jax.nn.softmax(log_weight, axis=None), squared_error)


def _radii(norm: Scalar, spread: Scalar, d: Scalar, focus: Scalar) -> tuple[Array, Array]:
    centre = jnp.sqrt(norm**2 + (d - 1) * spread**2)
    low, high = jnp.maximum(centre - 8 * spread, 0), centre + 8 * spread
    focus = jnp.clip(focus, low, high)
    # With r = focus + width·sinh(v), the spacing grows with the distance from the focus.
    width = jnp.maximum(0.1 * focus, 1e-3 * spread)
    first, last = jnp.arcsinh((jnp.stack([low, high]) - focus) / width)
    v, weight = gauss_legendre(first, last, _RADII)
    return focus + width * jnp.sinh(v), width * jnp.cosh(v) * weight


def _angles(concentration: Float[Array, " radii"], d: Scalar) -> tuple[Array, Array]:
    """At a given radius the direction is von Mises-Fisher: cover its mode generously."""
    power = jnp.maximum(d - 2, 0)
    curvature = jnp.hypot(power, 2 * concentration)
    mode = jnp.arctan2(jnp.sqrt(2 * power * (power + curvature)), 2 * concentration)
    # In few dimensions the tail is longer than the curvature suggests.
    reach = (7 + 13 / jnp.sqrt(d)) / jnp.sqrt(curvature)
    low, high = jnp.maximum(mode - reach, 0), jnp.minimum(mode + reach, jnp.pi)
    angle, weight = gauss_legendre(low, high, _ANGLES)
    # On a line the teacher points along μ or against it.
    along_or_against = jnp.pi * (jnp.arange(_ANGLES, dtype=d.dtype) % 2)
    return jnp.where(d == 1, along_or_against, angle), jnp.where(d == 1, 1, weight)
