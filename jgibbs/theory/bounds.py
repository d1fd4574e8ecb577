"""What He et al. (2023) derive from Theorem 1: bounds at a finite α, and the limit α → ∞."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jgibbs.errors import InputError
from jgibbs.theory.numerics import as_floats


class Interval(NamedTuple):
    """lower ≤ gen_error ≤ upper."""

    lower: Array
    upper: Array


def proposition_1(
    skl: ArrayLike,
    mutual_pseudo_labeled: ArrayLike,
    alpha: ArrayLike,
    eta: ArrayLike,
    loss_range: tuple[float, float],
) -> Interval:
    """|gen_error − (1 + η) skl/α| ≤ (1 + η)(b − a) √(I(Û; S)/2), for a loss in [a, b]."""
    width = _width(loss_range)
    skl, mutual, alpha, eta = as_floats(skl, mutual_pseudo_labeled, alpha, eta)
    centre, radius = (1 + eta) * skl / alpha, (1 + eta) * width * jnp.sqrt(mutual / 2)
    return Interval(centre - radius, centre + radius)


def proposition_3(
    n: ArrayLike,
    m: ArrayLike,
    alpha: ArrayLike,
    gamma: ArrayLike,
    loss_range: tuple[float, float],
    lautum_ratio: ArrayLike = 0.0,
) -> Interval:
    """Equation (49), for a loss in [a, b], η = m/n and γ = I(Û; S)/I(W, Û; S).

    With c = α (b − a)² / (2 (1 + C)(1 − γ)),

        −c (√(γ/n) + (1 + m/n) γ) ≤ gen_error ≤ c (√(γ/n) + 1/(n + m)).

    C is `lautum_ratio`, any constant with (1 + C) I(W; S | Û) ≤ skl; 0 always qualifies. The
    lower bounds printed in (11), (51) and (64) differ from this one, which (59) and (63) imply.
    """
    width = _width(loss_range)
    n, m, alpha, gamma, lautum_ratio = as_floats(n, m, alpha, gamma, lautum_ratio)
    scale = alpha * width**2 / (2 * (1 + lautum_ratio) * (1 - gamma))
    shared = jnp.sqrt(gamma / n)
    return Interval(-scale * (shared + (1 + m / n) * gamma), scale * (shared + 1 / (n + m)))


def partition_bound(log_partition_gap: ArrayLike, alpha: ArrayLike, eta: ArrayLike) -> Interval:
    """gen_error ≥ (1 + η)/α · log_partition_gap, equation (30). Any loss will do, as skl ≥ 0."""
    gap, alpha, eta = as_floats(log_partition_gap, alpha, eta)
    lower = (1 + eta) * gap / alpha
    return Interval(lower, jnp.full_like(lower, jnp.inf))


def independent_labels_bound(
    n: ArrayLike, m: ArrayLike, alpha: ArrayLike, loss_range: tuple[float, float]
) -> Interval:
    """0 ≤ gen_error ≤ α (b − a)²/(2(n + m)), for a loss in [a, b], η = m/n, Û independent of S."""
    width = _width(loss_range)
    n, m, alpha = as_floats(n, m, alpha)
    upper = alpha * width**2 / (2 * (n + m))
    return Interval(jnp.zeros_like(upper), upper)


def _width(loss_range: tuple[float, float]) -> float:
    low, high = map(float, loss_range)
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError(f"this bound needs a bounded loss, but its range is [{low}, {high}]")
    if low < 0:
        raise InputError(f"this bound needs a loss that is never negative, but it reaches {low}")
    if low > high:
        raise InputError(f"loss_range must be (least, greatest), not ({low}, {high})")
    return high - low


class MinimiserLimit(NamedTuple):
    gen_error: Array
    gen_from_skl: Array
    gen_from_partition: Array


def minimiser_limit(
    fitted: ArrayLike, swapped: ArrayLike, refitted: ArrayLike, eta: ArrayLike
) -> MinimiserLimit:
    """The shares of the gen-error at α = ∞, from three expected training risks.

    Let W* minimise L̄(·; S, Û), and W*′ minimise L̄(·; S′, Û) for an independent copy S′ of S.
    With `fitted` = E L̄(W*; S, Û), `swapped` = E L̄(W*; S′, Û) and `refitted` = E L̄(W*′; S′, Û),

        gen_from_skl       = (1 + η) (swapped − refitted)
        gen_from_partition = (1 + η) (refitted − fitted)

    This holds for any loss with a unique minimiser. It takes the place of Theorem 2, which expands
    L̄ to second order and so is exact only for a quadratic loss.
    """
    fitted, swapped, refitted, eta = as_floats(fitted, swapped, refitted, eta)
    from_skl, from_partition = (1 + eta) * (swapped - refitted), (1 + eta) * (refitted - fitted)
    return MinimiserLimit(from_skl + from_partition, from_skl, from_partition)
