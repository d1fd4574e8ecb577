"""A random permutation that can be read at a few places without being built in full."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

_ROUNDS = 40  # each halves what a few places still show of where they started


def shuffled(
    key: PRNGKeyArray, size: int, places: Int[Array | np.ndarray, " places"]
) -> Int[Array, " places"]:
    """`permutation(size)[places]`, at a cost that does not grow with `size`.

    It is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). Each round pairs the places
    by a random reflection, and a coin decides whether each pair swaps.
    """
    if len(places) > size:
        return shuffled(key, size, np.arange(size))[places]
    mirror_key, salt_key = jax.random.split(key)
    mirrors = jax.random.randint(mirror_key, (_ROUNDS,), 0, size, jnp.int32)
    salts = jax.random.bits(salt_key, (_ROUNDS,), jnp.uint32)

    def swap_or_not(index: Array, randomness: tuple[Array, Array]) -> tuple[Array, None]:
        mirror, salt = randomness
        partner = mirror - index + jnp.where(index > mirror, size, 0).astype(index.dtype)
        pair = jnp.maximum(index, partner).astype(jnp.uint32)
        return jnp.where(_coin(pair ^ salt), partner, index), None

    return jax.lax.scan(swap_or_not, jnp.asarray(places, jnp.int32), (mirrors, salts))[0]


def _coin(bits: Array) -> Array:
    """The top bit of MurmurHash3's finaliser, which is far cheaper than a Threefry draw."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits >> 31 == 1
