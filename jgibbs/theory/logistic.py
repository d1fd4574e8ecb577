"""The two-stage expansion for logistic regression with a ridge."""

from functools import partial

import jax
from jaxtyping import Scalar, ScalarLike

from jgibbs.theory._numerics import Abstain, as_floats, check_abstain
from jgibbs.theory._population import Vector
from jgibbs.theory.expansion import TwoStage, two_stage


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
