"""Error bounds and variances of the PNU risks: Sakai et al. (2017), Theorems 1 to 4."""

from typing import Literal, NamedTuple, get_args

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jgibbs.theory.numerics import as_floats, check_choice

Combination = Literal["punu", "pnpu", "pnnu"]
Form = Literal["nonconvex", "convex"]


class BestGamma(NamedTuple):
    gamma: Array
    variance: Array


def pnu_error_bound(
    combination: Combination,
    form: Form,
    empirical_risk: ArrayLike,
    gamma: ArrayLike,
    *,
    class_prior: ArrayLike,
    n_positive: ArrayLike,
    n_negative: ArrayLike,
    n_unlabeled: ArrayLike,
    weight_norm: ArrayLike,
    feature_norm: ArrayLike,
    delta: ArrayLike = 0.05,
) -> Array:
    """With probability 1 − δ, a bound on the error rate of every w·φ: Theorems 1 and 2.

    C is the product of `weight_norm` ≥ ‖w‖ and `feature_norm` ≥ ‖φ‖. With c_P, c_N and c_U the
    weights that the risk gives each sample, χ = c_P θ_P/√n_P + c_N θ_N/√n_N + c_U/√n_U, and

        "nonconvex", with R̂ under the ramp loss:           2R̂ + (2C + √(2 ln(3/δ))) χ
        "convex", with R̂ under the truncated squared loss: 4R̂ + (4C + √(2 ln(4/δ))) χ

    The constants are assembled from Lemmas 1 and 2 of the paper's supplement.
    """
    check_choice("form", form, get_args(Form))
    risk, gamma, prior, delta, weight_norm, feature_norm, n_p, n_n, n_u = as_floats(
        empirical_risk,
        gamma,
        class_prior,
        delta,
        weight_norm,
        feature_norm,
        n_positive,
        n_negative,
        n_unlabeled,
    )
    c_p, c_n, c_u = _sample_weights(combination, form, gamma)
    chi = c_p * prior / jnp.sqrt(n_p) + c_n * (1 - prior) / jnp.sqrt(n_n) + c_u / jnp.sqrt(n_u)
    scale, events = (2, 3) if form == "nonconvex" else (4, 4)
    deviation = scale * weight_norm * feature_norm + jnp.sqrt(2 * jnp.log(events / delta))
    return scale * risk + deviation * chi


def pnu_variance(
    combination: Combination,
    gamma: ArrayLike,
    psi_p: ArrayLike,
    psi_n: ArrayLike,
    psi_u: ArrayLike = 0.0,
) -> Array:
    """c_P² ψ_P + c_N² ψ_N + c_U² ψ_U: the variance of a nonconvex risk for a fixed classifier.

    ψ_P = θ_P² Var_P[ℓ]/n_P, ψ_N likewise, and ψ_U = Var_U[ℓ]/n_U, which Theorems 3 and 4 take to
    be 0. (c_P, c_N, c_U) is (2 − 2γ, 2γ, |2γ − 1|) for "punu", (1 + γ, 1 − γ, γ) for "pnpu" and
    (1 − γ, 1 + γ, γ) for "pnnu". The last two are the supervised risk at γ = 0.
    """
    gamma, psi_p, psi_n, psi_u = as_floats(gamma, psi_p, psi_n, psi_u)
    c_p, c_n, c_u = _sample_weights(combination, "nonconvex", gamma)
    return c_p**2 * psi_p + c_n**2 * psi_n + c_u**2 * psi_u


def pnu_best_gamma(
    combination: Combination, psi_p: ArrayLike, psi_n: ArrayLike, psi_u: ArrayLike = 0.0
) -> BestGamma:
    """The γ in [0, 1] that minimises `pnu_variance`, and the variance there.

    It is ψ_P + ψ_U/2 for "punu", ψ_N − ψ_P for "pnpu" and ψ_P − ψ_N for "pnnu", each divided by
    ψ_P + ψ_N + ψ_U, or 0 where that is negative.
    """
    check_choice("combination", combination, get_args(Combination))
    psi_p, psi_n, psi_u = as_floats(psi_p, psi_n, psi_u)
    gain = {"punu": psi_p + psi_u / 2, "pnpu": psi_n - psi_p, "pnnu": psi_p - psi_n}[combination]
    total = psi_p + psi_n + psi_u
    gamma = jnp.maximum(gain, 0) / jnp.where(total > 0, total, 1)
    return BestGamma(gamma, pnu_variance(combination, gamma, psi_p, psi_n, psi_u))


def _sample_weights(
    combination: Combination, form: Form, gamma: Array
) -> tuple[Array, Array, Array]:
    check_choice("combination", combination, get_args(Combination))
    one = jnp.ones_like(gamma)
    if combination == "punu":
        if form == "convex":
            return 1 - gamma, gamma, one
        return 2 - 2 * gamma, 2 * gamma, jnp.abs(2 * gamma - 1)
    reused = one if form == "convex" else 1 + gamma
    return (reused, 1 - gamma, gamma) if combination == "pnpu" else (1 - gamma, reused, gamma)
