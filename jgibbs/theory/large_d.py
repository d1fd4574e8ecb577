"""Self-training, and the Bayes limit, when the dimension is of the order of the number of rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Scalar, ScalarLike

from jgibbs.compiler.tracing import is_traced
from jgibbs.errors import InputError
from jgibbs.theory import _weights as weights
from jgibbs.theory import finite_size
from jgibbs.theory._classification import Classification, Risks
from jgibbs.theory._nodes import nodes
from jgibbs.theory._rounds import (
    check_rounds,
    in_numpy_or_jax,
    make_problem,
    train,
    unless_failed,
)
from jgibbs.theory._weights import Classes
from jgibbs.theory.loss import Loss, MarginLoss, as_table
from jgibbs.theory.numerics import (
    Abstain,
    Pool,
    arrays_for,
    check_abstain,
    floats,
    normal_grid,
    root,
    special_for,
    while_loop,
)

_HALVINGS = 60


class Proportional(NamedTuple):
    """The last round's values. Unless the equations `converged`, every one of them is NaN.

    `shift_gap` is the part of `gen_error` that is due to flipped labels, and `student_norm` is
    the length of the weights without the intercept.
    """

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar
    error_rate: Scalar
    keep_rate: Scalar
    shift_gap: Scalar
    student_norm: Scalar
    converged: Bool[Array, ""]


def proportional(
    n: ScalarLike,
    lam: ScalarLike,
    sigma: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    threshold: Float[ArrayLike, "*rounds"] = 0.0,
    abstain: Abstain = "drop",
    norm: ScalarLike = 1.0,
    class_prior: ScalarLike = 0.5,
    **options: Any,
) -> Proportional:
    """Self-training on X | Y ~ N(Yμ, σ²I), in the limit where n, m and d grow together.

    A teacher minimises the mean of loss(y w·x) + (ν/2)‖w‖² over n labeled rows. In each round
    the last fit gives hard labels to the same m = λn rows, and the next is fitted to those whose
    |score| reaches the threshold. The equations come from the cavity method. They are checked by
    simulation and not proved, and their relative error is of order 1/d.

    The result is smooth in every number, and its gradients include the rows that cross a
    threshold. Settings outside the model, such as T < 0, are reported as not converged. So is a
    risk with no minimiser, as when ν = 0 and the rows are separable.

    Args:
        n: the number of labeled rows.
        lam: λ = m/n.
        sigma: the spread σ of a class.
        d: the dimension.
        nu: the ridge ν.
        threshold: one T for all rounds, or a vector with one for each.
        abstain: a rejected row weighs nothing ("drop"), or still pays the ridge ("zero").
        norm: ‖μ‖. The mean μ·(1, …, 1) has norm μ√d.
        class_prior: the share of class +1. It matters only with an intercept.
        **options: any of these.

            - `loss`: "logistic" by default, "squared" for (1 − margin)²/4, "hinge", or any convex
              elementwise JAX function of the margin. It may have kinks.
            - `rounds`: how often the rows are labeled; 0 gives the teacher. By default 1, or the
              number of thresholds. A traced count runs that many of a vector's thresholds.
            - `eta`: the weight η of the unlabeled rows' risk. By default λ. At ∞ a student sees
              those rows alone.
            - `flip`: the chance that a labeled row has the wrong label.
            - `intercept`: add a feature that is always 1, under the same ridge.
            - `pool`: each round labels the "same" m rows, or "fresh" ones.
            - `unlabeled_prior`: the share of class +1 among the unlabeled rows.
            - `outliers`: the share of the unlabeled rows that are N(0, σ²I), and have no class.
            - `teacher_loss`, `teacher_nu`: the first teacher's, if they are not the students'.

    Example:
        >>> fit = proportional(100, 4, 1, 100, 0.1, [1, 1, 1], norm=1.5)
        >>> print(f"{fit.error_rate:.3f}")
        0.087
    """
    world = spherical_classes(sigma, d, norm)
    task, rounds = classification(world, n, lam, nu, threshold, abstain, class_prior, **options)
    return last_round(task, rounds, world.sigma)


def proportional_mixture(
    n: ScalarLike,
    lam: ScalarLike,
    means: Float[ArrayLike, "2 d"],
    covariance: Float[ArrayLike, "*classes d d"],
    nu: ScalarLike,
    threshold: Float[ArrayLike, "*rounds"] = 0.0,
    abstain: Abstain = "drop",
    class_prior: ScalarLike = 0.5,
    *,
    unlabeled_shift: Float[ArrayLike, "*d"] | None = None,
    **options: Any,
) -> Proportional:
    """As `proportional`, for any two Gaussian classes.

    `means` has a row for class −1 and one for class +1. `covariance` is one matrix for both, or
    one for each in that order, and may be singular. A derivative in the covariance itself needs
    its eigenvalues to be distinct. `unlabeled_shift` is added to the features of every unlabeled
    row. Outliers have the mean 0 before that, and the average of the classes' covariances.

    Example:
        >>> import numpy as np
        >>> mean, covariance = np.full(100, 0.15), [np.eye(100), 2 * np.eye(100)]
        >>> fit = proportional_mixture(100, 4, [-mean, mean], covariance, 0.1, threshold=1)
        >>> print(f"{fit.error_rate:.2f}")
        0.16
    """
    world = any_classes(means, covariance, unlabeled_shift, options.get("outliers") is not None)
    task, rounds = classification(world, n, lam, nu, threshold, abstain, class_prior, **options)
    return last_round(task, rounds, world.sigma)


class Scaled(NamedTuple):
    """The classes in units of `sigma`, the root of the features' average variance."""

    classes: Classes
    sigma: Scalar
    d: Scalar


@np.errstate(all="ignore")
def spherical_classes(
    sigma: ScalarLike, d: ScalarLike, norm: ScalarLike, shift: Float[Array, " 2"] | None = None
) -> Scaled:
    """`shift` is that of the unlabeled rows, along μ and across it."""
    sigma, d, norm = floats(sigma, d, norm)
    norm = arrays_for(norm, sigma).where(norm >= 0, norm / sigma, np.nan)
    return Scaled(weights.spherical(norm, d, None if shift is None else shift / sigma), sigma, d)


@np.errstate(all="ignore")
def any_classes(means: Any, covariance: Any, shift: Any, has_outliers: bool) -> Scaled:
    means, covariance = floats(means, covariance)
    if means.ndim != 2 or len(means) != 2 or not means.size:
        raise InputError(f"means must have the shape (2, d), not {means.shape}")
    xp, d = arrays_for(covariance), means.shape[1]
    if covariance.shape not in ((d, d), (2, d, d)):
        raise InputError(
            f"covariance must have the shape {(d, d)} or {(2, d, d)}, not {covariance.shape}"
        )
    shifts = np.zeros((0, d)) if shift is None else floats(shift)[0]
    if shift is not None and shifts.shape not in ((), (d,)):
        raise InputError(f"unlabeled_shift must be one number or {d}, not of shape {shifts.shape}")
    covariances = covariance.reshape(-1, d, d)
    if has_outliers and len(covariances) > 1:
        covariances = xp.concatenate([covariances, covariances.mean(0)[None]])
    sigma = xp.sqrt(covariances.diagonal(0, 1, 2).mean() + 0 * covariances.sum())
    # NaN reaches the result through σ, as LAPACK would refuse it.
    scaled = means / sigma, xp.nan_to_num(covariances / sigma**2), shifts * np.ones((1, d)) / sigma
    return Scaled(weights.general(*scaled), sigma, np.float64(d))  # type: ignore[arg-type]


@np.errstate(all="ignore")
def classification(
    world: Scaled,
    n: ScalarLike,
    lam: ScalarLike,
    nu: ScalarLike,
    threshold: Any,
    abstain: Abstain,
    class_prior: ScalarLike,
    *,
    loss: str | MarginLoss | Loss = "logistic",
    rounds: int | Array | None = None,
    eta: ScalarLike | None = None,
    flip: ScalarLike = 0.0,
    intercept: bool | Array = False,
    pool: Pool = "same",
    unlabeled_prior: ScalarLike | None = None,
    outliers: ScalarLike | None = None,
    teacher_loss: str | MarginLoss | Loss | None = None,
    teacher_nu: ScalarLike | None = None,
) -> tuple[Classification, Any]:
    """The settings of `proportional` in the classes' units, and the number of rounds to run."""
    check_abstain(abstain)
    thresholds, rounds = _schedule(threshold, rounds)
    unlabeled_prior = class_prior if unlabeled_prior is None else unlabeled_prior
    shares = floats(flip, class_prior, unlabeled_prior, 0 if outliers is None else outliers)
    is_valid = (world.sigma > 0) & (thresholds >= 0).all() & (rounds >= 0)
    for share in shares:
        is_valid &= (share >= 0) & (share <= 1)
    nu, teacher_nu, intercept = floats(nu, nu if teacher_nu is None else teacher_nu, intercept)
    problem = make_problem(
        *(world.classes, n, lam, world.d, nu / world.sigma**2, teacher_nu / world.sigma**2),
        *(eta, pool),
        is_valid=is_valid,
        intercept=intercept / world.sigma,
        rejected_ridge=abstain == "zero",
    )
    loss = as_table(loss)
    losses = loss, loss if teacher_loss is None else as_table(teacher_loss)
    rule = nodes(len(thresholds) + 1, 1 if not len(thresholds) else 2 if outliers is None else 3)
    return Classification(problem, *losses, thresholds, *shares, rule), rounds  # type: ignore[call-arg, arg-type]


def _schedule(threshold: Any, rounds: Any) -> tuple[Array, Any]:
    """A threshold for each round, and how many of them to run."""
    (threshold,) = floats(threshold)
    if threshold.ndim > 1:
        raise InputError(f"threshold must be a number or a vector, not of shape {threshold.shape}")
    if is_traced(rounds):
        if threshold.ndim == 0:
            raise InputError("rounds can be traced only beside a vector of thresholds")
        return threshold, jnp.where(rounds <= check_rounds(threshold.size), rounds, -1).astype(int)
    rounds = check_rounds(threshold.size if rounds is None else rounds)
    if threshold.ndim and threshold.size != rounds:
        raise InputError(f"{rounds} rounds need as many thresholds, not {threshold.size}")
    return threshold * np.ones(rounds), rounds


@in_numpy_or_jax
def last_round(task: Classification, rounds: Any, sigma: Scalar) -> Proportional:
    return _values(train(task, rounds)[0], task.least_risk(rounds), sigma)


def with_errors(
    task: Classification, sigma: Scalar
) -> Iterator[tuple[Proportional, finite_size.Errors]]:
    """Each stage's values under the student's model, and how far a simulation may be from them."""
    least_risk = task.least_risk(1)
    for stage in finite_size.with_errors(task):
        yield _values(stage.risks, least_risk, sigma), stage.errors


def _values(fit: Risks, least_risk: Scalar, sigma: Scalar) -> Proportional:
    risks = [fit.gen_error, fit.risk - fit.gen_error, fit.risk, fit.risk - least_risk]
    others = [fit.error_rate, fit.keep_rate, fit.shift_gap, fit.norm / sigma]
    return Proportional(*unless_failed(risks + others))


def bayes_error(
    n: ScalarLike, lam: ScalarLike, sigma: ScalarLike, d: ScalarLike, norm: ScalarLike = 1.0
) -> Scalar:
    """The Bayes limit of Lelarge and Miolane (2019), for n labeled and m = λn unlabeled rows.

    The classes are N(±μ, σ²I), equally likely. The learner knows ‖μ‖ = `norm` and σ, but not the
    direction of μ. With s = ‖μ‖²/σ² and Z standard normal, the overlap q of its estimate solves

        N = n + m E tanh(s q + √(s q) Z),    q = N s/(d + N s),

    and the error is Φ(−√(s q)). It holds as n, m and d grow together, and it tends to the error
    of knowing μ as n/d grows. Settings outside the model, such as σ ≤ 0, give NaN.

    Example:
        >>> print(f"{bayes_error(n=100, lam=4, sigma=1, d=100, norm=1.5):.4f}")
        0.0771
    """
    return _bayes_error(*floats(n, lam, sigma, d, norm))


@in_numpy_or_jax
def _bayes_error(n: Scalar, lam: Scalar, sigma: Scalar, d: Scalar, norm: Scalar) -> Scalar:
    xp, snr, (z, dz) = arrays_for(n), norm / sigma, normal_grid()

    def excess(cosine: Array) -> Array:
        """In terms of √q, which keeps the derivatives finite at ‖μ‖ = 0."""
        margin = snr * cosine
        rows = n * (1 + lam * (xp.tanh(margin * (margin + z)) @ dz))
        return cosine - snr * xp.sqrt(rows / (d + rows * snr**2))

    def bisect(function: Callable[[Array], Array], low: Array) -> Array:
        # The map from q to q is concave and starts above 0, so there is one root. Iterating it
        # would crawl where the unlabeled rows only just reveal the classes.
        def halve(bracket: tuple[Array, Scalar]) -> tuple[Array, Scalar]:
            low, width = bracket[0], bracket[1] / 2
            return xp.where(function(low + width) < 0, low + width, low), width

        return while_loop(lambda at: at[1] > 2.0**-_HALVINGS, halve, (low, xp.ones(())))[0]

    (cosine,) = root(excess, xp.zeros(1), bisect)
    valid = (n > 0) & (lam >= 0) & (sigma > 0) & (d > 0) & (norm >= 0)
    return xp.where(valid, special_for(n).ndtr(-snr * cosine), np.nan)
