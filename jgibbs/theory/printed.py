"""Results of He et al. (2023) as printed, where they differ from simulation. For comparison."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erf
from jax.scipy.stats import norm as normal
from jaxtyping import Array, Scalar, ScalarLike

from jgibbs.theory.expansion import logistic_loss
from jgibbs.theory.mean import mean_estimation
from jgibbs.theory.numerics import as_floats, gauss_legendre
from jgibbs.theory.population import Loss, Vector, differentiate, fit, mixture, second_moment


class PrintedMean(NamedTuple):
    """Equation (13), and its E_n in the place of the cross-covariance."""

    gen_error: Scalar
    cross_cov: Scalar


class PrintedExcess(NamedTuple):
    """Corollary 2, and the part of it that stays as n → ∞."""

    excess_risk: Scalar
    excess_bias: Scalar


def printed_equation_13(
    n: ScalarLike, m: ScalarLike, sigma: ScalarLike, d: ScalarLike
) -> PrintedMean:
    """gen_error = (2σ²d + 2m E_n)/(n + m), with E_n = E[g J_σ(γ′) + ‖μ⊥‖ K_σ(γ′)] from (121).

    E_n is not the cross-covariance of equation (12): (102) loses a factor σ, and (105) adds the
    lengths of two vectors that point different ways. `mean_estimation` has the exact value.
    """
    return _equation_13(*as_floats(n, m, sigma, d))


def printed_equation_139(n: ScalarLike, m: ScalarLike, sigma: ScalarLike, d: ScalarLike) -> Scalar:
    """Theorem 2 as (139) gives it, for mean estimation: gen_from_skl + gen_from_partition/2.

    The factor ½ of the second-order expansion also falls on the term in L̄, where (138) has none.
    Equation (14) further lacks the leading (1 + λ)/2.
    """
    exact = mean_estimation(n, m, sigma, d)
    return exact.gen_from_skl + exact.gen_from_partition / 2


def printed_corollary_1(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    norm: ScalarLike = 1.0,
    class_prior: ScalarLike = 0.5,
    log_loss: Loss = logistic_loss,
) -> Scalar:
    """gen_error = tr(H⁻¹ I_l)/(n + m), equation (173), on the Gaussian mixture at T = 0.

    H is the Hessian of the population training risk and I_l the second moment of the gradient of
    `log_loss`, which has no ridge, both at w_λ. The pseudo-labels' dependence on the labeled rows
    is left out, though it is of the same order; `two_stage` keeps it.
    """
    return _corollaries(log_loss, *as_floats(n, lam, sigma, d, nu, norm, class_prior))[0]


def printed_corollary_2(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    norm: ScalarLike = 1.0,
    class_prior: ScalarLike = 0.5,
    log_loss: Loss = logistic_loss,
) -> PrintedExcess:
    """excess_risk = bᵀ J_l b/2 + tr(J_l H⁻¹ I_l H⁻¹)/(2(1 + λ)(n + m)), equation (174).

    Here b = w_λ − w₀, J_l is the Hessian of the mean `log_loss` at w₀, and the rest is as in
    `printed_corollary_1`. The noise of the teacher and of the unlabeled rows is left out.
    """
    return _corollaries(log_loss, *as_floats(n, lam, sigma, d, nu, norm, class_prior))[1]


@jax.jit
def _equation_13(n: Scalar, m: Scalar, sigma: Scalar, d: Scalar) -> PrintedMean:
    # The two normals along μ in (107) merge into z, and E[g | z] = z/√n.
    reach = jnp.full_like(n, 8)
    z, dz = gauss_legendre(-reach, reach, 128)
    chi, chi_weight = _chi(d - 1)
    z, others, own = jnp.meshgrid(z, chi, chi, indexing="ij", sparse=True)
    along = 1 + sigma * z / jnp.sqrt(n)
    across = sigma * (jnp.sqrt(n - 1) * others + own) / n
    cos, sin = along / jnp.hypot(along, across), across / jnp.hypot(along, across)
    edge = 2 * sigma * normal.pdf(cos / sigma)
    j, k = erf(cos / (sigma * 2**0.5)) + edge * cos, edge * sin
    e_n = (normal.pdf(z) * (z * j / jnp.sqrt(n) + own * k)) @ chi_weight @ chi_weight @ dz
    return PrintedMean(2 * (sigma**2 * d + m * e_n) / (n + m), e_n)


def _chi(dof: Scalar) -> tuple[Array, Array]:
    centre = jnp.sqrt(jax.lax.stop_gradient(dof))
    r, dr = gauss_legendre(jnp.maximum(centre - 6, 0), centre + 6, 40)
    weight = jax.nn.softmax((dof - 1) * jnp.log(r) - r**2 / 2 + jnp.log(dr))
    return jnp.where(dof > 0, r, 0), weight


@partial(jax.jit, static_argnums=0)
def _corollaries(
    log_loss: Loss,
    n: Scalar,
    lam: Scalar,
    sigma: Scalar,
    d: Scalar,
    nu: Scalar,
    norm: Scalar,
    class_prior: Scalar,
) -> tuple[Scalar, PrintedExcess]:
    def loss(w: Vector, x: Vector, y: Scalar) -> Scalar:
        return log_loss(w, x, y) + nu / 2 * (w @ w)

    population = mixture(norm, sigma, d, class_prior, threshold=jnp.zeros_like(n))
    labeled, limit = population.labeled, fit(partial(differentiate, loss), population, lam, "drop")
    scores = differentiate(log_loss, labeled, limit.student).gradients
    fisher = second_moment(labeled, scores, scores)
    response = jnp.linalg.inv(differentiate(loss, limit.training, limit.student).hessian) / (
        1 + lam
    )
    curvature = differentiate(log_loss, labeled, limit.teacher).hessian
    shift = limit.student - limit.teacher
    bias = shift @ curvature @ shift / 2
    variance = population.trace(curvature @ response @ fisher @ response) / (2 * n)
    return population.trace(response @ fisher) / n, PrintedExcess(bias + variance, bias)
