"""Stochastic-gradient Langevin dynamics as a NumPyro kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel

from jgibbs.core import Weights


class LangevinState(NamedTuple):
    z: Weights
    noise: Weights
    rng_key: PRNGKeyArray


class LangevinKernel(MCMCKernel):
    """z ← z − h ∇U(z) + √(2h) (ζ + ζ′)/2, where ζ′ is reused as the next step's ζ.

    Averaging successive noises (Leimkuhler and Matthews, 2013) costs nothing, and removes the
    first-order bias of the plain update: a Gaussian's variance is exact at any stable step.

    Args:
        gradient: `gradient(key, z)` is an unbiased estimate of ∇U(z), with U = −log density.
        step_size: the step h.
    """

    sample_field = "z"

    def __init__(
        self, gradient: Callable[[PRNGKeyArray, Weights], Weights], step_size: ArrayLike
    ) -> None:
        self._gradient, self._step_size = gradient, step_size

    def init(  # type: ignore[override]
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Weights,
        model_args: tuple = (),
        model_kwargs: Any = None,
    ) -> LangevinState:
        rng_key, noise_key = jax.random.split(rng_key)
        return LangevinState(init_params, _noise(noise_key, init_params), rng_key)

    def sample(  # type: ignore[override]
        self, state: LangevinState, model_args: tuple = (), model_kwargs: Any = None
    ) -> LangevinState:
        rng_key, noise_key, batch_key = jax.random.split(state.rng_key, 3)
        noise, step = _noise(noise_key, state.z), self._step_size
        drift = step * self._gradient(batch_key, state.z)
        return LangevinState(
            state.z - drift + jnp.sqrt(step / 2) * (state.noise + noise), noise, rng_key
        )


def _noise(key: PRNGKeyArray, z: Weights) -> Weights:
    return jax.random.normal(key, z.shape, jnp.float32).astype(z.dtype)
