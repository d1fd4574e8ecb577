"""Random numbers for rows. Row j's numbers do not depend on how many rows are drawn."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.compiler.elementary import erf_inv
from jgibbs.compiler.tracing import in_memory
from jgibbs.errors import InputError

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_ABOVE_MINUS_ONE = np.float32(-1 + 2**-24)


def uniform_rows(key: PRNGKeyArray, columns: int, rows: int) -> Float[Array, "columns rows"]:
    """Uniform on (0, 1), in float32, which is faster and gives both precisions the same data."""
    return (_signed_uniform(key, columns, rows) + 1) / 2


def normal_rows(key: PRNGKeyArray, columns: int, rows: int) -> Float[Array, "columns rows"]:
    """Standard normal, in float32."""
    return _to_normal(_stored_uniform(key, columns, rows))


def uniform_and_normal_rows(
    key: PRNGKeyArray, columns: int, rows: int
) -> tuple[Float[Array, " rows"], Float[Array, "columns rows"]]:
    """For each row, one uniform number and `columns` normal ones."""
    signed = _stored_uniform(key, 1 + columns, rows)
    return (signed[0] + 1) / 2, _to_normal(signed[1:])


def uniform_and_named_normal_rows(
    key: PRNGKeyArray, uniforms: int, names: Int[Array | np.ndarray, " columns"], rows: int
) -> tuple[Float[Array, "uniforms rows"], Float[Array, "columns rows"]]:
    """A normal column follows its name, which is at least 0, whatever other columns are drawn."""
    data = jax.random.key_data(key)
    column = jnp.append(-1 - np.arange(uniforms), names).astype(jnp.uint32)

    def draw() -> Array:
        row = jax.lax.broadcasted_iota(jnp.uint32, (len(column), rows), 1)
        return _to_signed(_threefry(data, row, column[:, None]))

    signed = in_memory(draw, data[0])
    return (signed[:uniforms] + 1) / 2, _to_normal(signed[uniforms:])


def chi(
    freedom: Int[Array, " rows"],
    uniform: Float[Array, "proposals+1 rows"],
    normal: Float[Array, "proposals rows"],
) -> Float[Array, " rows"]:
    """√χ² with each row's degrees of freedom, by Marsaglia and Tsang (2000).

    At worst one proposal in 37 is rejected, so five leave less error than float32 has.
    `jax.random.chisquare` draws each number in a loop of its own, whose length is unknown.
    """
    shape, log_uniform = jnp.maximum(freedom, 1).astype(normal.dtype) / 2, jnp.log(uniform)
    # A gamma number of the shape + 1, which one more uniform number brings down to the shape.
    centre = shape + 2 / 3
    t = normal * jax.lax.rsqrt(9 * centre)
    log_ratio = normal**2 / 2 + centre * (3 * (jnp.log1p(t) - t) - t**2 * (3 + t))
    accepted = jnp.zeros_like(shape)
    for proposal, passes in zip(t, log_uniform[1:] < log_ratio, strict=True):
        accepted = jnp.where(passes, proposal, accepted)
    return jnp.sqrt(2 * centre * (1 + accepted) ** 3 * jnp.exp(log_uniform[0] / shape))


def categorical(uniform: Float[Array, " rows"], shares: Float[Array, " classes"]) -> Array:
    """The class of each uniform number. A small change of the shares moves few rows."""
    edges = jnp.cumsum(jax.lax.stop_gradient(shares))[:-1].astype(uniform.dtype)
    return (uniform >= edges[:, None]).sum(axis=0, dtype=jnp.int32)


def _to_normal(signed: Array) -> Array:
    return math.sqrt(2) * erf_inv(signed)


@functools.partial(jax.jit, inline=True, static_argnums=(1, 2))
def _stored_uniform(key: PRNGKeyArray, columns: int, rows: int) -> Array:
    """Fused with its readers, a number would be drawn again for each of them."""
    return in_memory(lambda: _signed_uniform(key, columns, rows), jax.random.key_data(key)[0])


def _signed_uniform(key: PRNGKeyArray, columns: int, rows: int) -> Array:
    """`jax.random.uniform(key, (rows, columns), float32, −1, 1).T`, without its two ends."""
    if rows * columns > 2**32:
        raise InputError(f"{rows:,} rows of {columns:,} features are too many. Lower lam, n or d")
    return _to_signed(_bits(key, columns, rows))


def _to_signed(bits: Array) -> Array:
    from_one_to_two = jax.lax.bitcast_convert_type(bits >> 9 | np.uint32(0x3F800000), jnp.float32)
    return 2 * (from_one_to_two - 1) + _ABOVE_MINUS_ONE


def _bits(key: PRNGKeyArray, columns: int, rows: int) -> Array:
    """`jax.random.bits(key, (rows, columns)).T`."""
    column, row = (jax.lax.broadcasted_iota(jnp.uint32, (columns, rows), axis) for axis in (0, 1))
    return _threefry(jax.random.key_data(key), row * np.uint32(columns) + column)


@functools.partial(jax.jit, inline=True)
def _threefry(key: Array, counter: Array, high: Array | int = 0) -> Array:
    """Threefry-2x32 (Salmon et al., 2011). `high` is the upper word of the counter.

    JAX's own is a loop on a CPU. Written out, it fuses with what follows into one pass.
    """
    words = [key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)]
    first, second = jnp.broadcast_to(words[0] + high, counter.shape), counter + words[1]
    for group in range(1, 6):
        for turn in _ROTATIONS[(group - 1) % 2]:
            first = jax.lax.add(first, second)
            left = jax.lax.shift_left(second, np.uint32(turn))
            right = jax.lax.shift_right_logical(second, np.uint32(32 - turn))
            second = jax.lax.bitwise_xor(jax.lax.bitwise_or(left, right), first)
        first += words[group % 3]
        second += words[(group + 1) % 3] + np.uint32(group)
    return first ^ second
