"""The two terms of Theorem 1 of He et al. (2023) as α → ∞."""

from typing import NamedTuple

from jaxtyping import Array, ArrayLike

from jgibbs.theory._numerics import as_floats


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
