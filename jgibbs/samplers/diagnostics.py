"""Split R̂ and the effective sample size of one chain (Gelman et al., 2013, section 11.5)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

Trace = Float[Array, "draws quantities"]
PerQuantity = Float[Array, " quantities"]


def split_r_hat(trace: Trace) -> PerQuantity:
    """Near 1 when the chain's two halves agree, and NaN for a chain that never moved."""
    half = len(trace) // 2
    halves = (trace - trace[0])[: 2 * half].reshape(2, half, -1)
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return jnp.sqrt((half - 1) / half + between / within)


def effective_size(trace: Trace) -> PerQuantity:
    """By Geyer's initial positive sequence. It is NaN for a chain that never moved."""
    draws = len(trace)
    shifted = (trace - trace[0]).T  # exactly zero for a stuck chain, where the mean would round
    spectrum = jnp.fft.rfft(shifted - shifted.mean(axis=1, keepdims=True), 2 * draws)
    covariance = jnp.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, : draws - draws % 2]
    pairs = (covariance[:, ::2] + covariance[:, 1::2]) / covariance[:, :1]
    lag = jnp.arange(pairs.shape[1])
    end = jnp.where(pairs < 0, lag, len(lag)).min(axis=1, keepdims=True)
    time = 2 * jnp.where(lag < end, pairs, 0).sum(axis=1) - 1
    return draws / jnp.maximum(time, 1 / jnp.log10(draws))
