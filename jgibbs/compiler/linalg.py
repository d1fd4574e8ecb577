"""Linear algebra in the forms that XLA runs fast, and safely on any number of matrices."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jgibbs.compiler.tracing import in_memory

MOST_MATRICES = 1024
_MOST_NUMBERS = 2**24


def dot(first: ArrayLike, second: ArrayLike) -> Array:
    """`jnp.vdot`, which JAX 0.10 does not vectorise on a CPU. Written out it is 20 times faster."""
    return jnp.multiply(first, second).sum()


def transposed(matrix: Array) -> Array:
    """A copy, for a product that runs in a loop. XLA would otherwise remake it on every step."""
    return in_memory(lambda: matrix.T, (matrix[0, 0] > 0).astype(int))


@jax.custom_jvp
def sums(vectors: list[Array]) -> list[Array]:
    """Each one's sum, in a single pass that fuses with whatever they have in common."""
    zeros = [np.zeros((), vector.dtype) for vector in vectors]
    return jax.lax.reduce(vectors, zeros, lambda a, b: list(map(jax.lax.add, a, b)), (0,))


sums.defjvp(lambda primals, tangents: (sums(*primals), [each.sum() for each in tangents[0]]))


@jax.custom_jvp
def eigh(matrix: Array) -> tuple[Array, Array]:
    """`jnp.linalg.eigh` of one symmetric matrix, which under vmap takes a few at a time.

    cuSOLVER's workspace grows with the batch, and the compiler's count of memory leaves it out.
    """
    return _eigh_in_batches(matrix)


@eigh.defjvp
def _eigh_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    values, vectors = eigh(*primals)
    own = jnp.eye(len(values), dtype=bool)
    with jax.default_matmul_precision("highest"):
        change = vectors.T @ tangents[0] @ vectors
        turn = vectors @ (change * jnp.where(own, 0, 1 / (values - values[:, None] + own)))
    return (values, vectors), (jnp.diag(change), turn)


@jax.custom_batching.custom_vmap
def _eigh_in_batches(matrices: Array) -> tuple[Array, Array]:
    *batch, size, _ = matrices.shape
    at_once = max(1, min(MOST_MATRICES, _MOST_NUMBERS // size**2))
    if math.prod(batch) <= at_once:
        values, vectors = jnp.linalg.eigh(matrices)
        return values, vectors
    flat = matrices.reshape(-1, size, size)
    values, vectors = jax.lax.map(jnp.linalg.eigh, flat, batch_size=at_once)
    return values.reshape(*batch, size), vectors.reshape(matrices.shape)


@_eigh_in_batches.def_vmap
def _eigh_of_all_lanes(size: int, batched: list[bool], matrices: Array) -> tuple[tuple, tuple]:
    return _eigh_in_batches(matrices), (True, True)
