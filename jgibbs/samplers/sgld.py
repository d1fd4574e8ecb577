"""Stochastic-gradient Langevin dynamics, with a step scaled to the curvature and the noise."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jgibbs.compiler.tracing import any_lane
from jgibbs.core import Draws, Gibbs, Scalar, Setting, Status, Weights, count, setting
from jgibbs.samplers.chain import MIN_ESS, Chain, Segment, Space, evenly_spaced

_MINIBATCH_VARIANCE = 0.01  # the share of the variance that minibatch noise may add
_PROBES = 16
_MAX_STEPS_PER_DRAW = 256


class SGLD(Chain):
    """Langevin dynamics on minibatches, and the default for a wide model that is not convex.

    A log-concave posterior is whitened, and each minibatch's gradient at the mode is subtracted
    to cancel most of its noise. Any other gets one scale, from its largest curvature.
    Successive noises are averaged, as `langevin_kernel.LangevinKernel` describes.

    Attributes:
        batch_size: the rows drawn from each of S and Û for a step, so that η holds at any size.
        step_size: the step times the largest curvature. It shrinks further, until minibatch noise
            adds no more than about 1% to the posterior's variance.
        warmup: the draws to discard at the start.
    """

    draws: int = count(128, low=4 * MIN_ESS)
    batch_size: int = count(64)
    step_size: Setting = setting(0.2, low=0, high=2, strict=True)
    warmup: int = count(16, low=0)

    name = "sgld"

    def space(self, target: Gibbs, mode: Weights) -> Space:
        if target.shape.convex:
            return super().space(target, mode)
        scale = _largest_curvature(target, mode) ** -0.5
        return Space(target, lambda z: mode + scale * z, jnp.int32(Status.OK))

    def advance(self, key: PRNGKeyArray, space: Space, z: Weights, attempt: Array) -> Segment:
        from jgibbs.samplers.langevin_kernel import LangevinKernel  # imports NumPyro, slowly

        target = space.target
        batched = target.risk.minibatch(key, self.batch_size) is not target.risk

        def gradient(key: PRNGKeyArray, z: Weights) -> Weights:
            batch = Gibbs(target.risk.minibatch(key, self.batch_size), target.alpha, target.prior)
            estimate = jax.grad(space._replace(target=batch).energy)
            if batched and target.shape.convex:
                return estimate(z) - estimate(jnp.zeros_like(z)) + at_mode
            return estimate(z)

        at_mode = jax.grad(space.energy)(jnp.zeros_like(z))
        probe_key, point_key, chain_key = jax.random.split(key, 3)
        step = self.step_size
        if batched:
            points = jax.random.normal(point_key, (_PROBES, len(z)), z.dtype)
            pairs = jax.vmap(jax.vmap(gradient, (0, None)))(
                jax.random.split(probe_key, (_PROBES, 2)), points
            )
            step = jnp.minimum(step, 2 * _MINIBATCH_VARIANCE / pairs.var(axis=1, ddof=1).mean())
        # A whitened chain forgets in a time of about 2; one with a single scale takes longer.
        time = 1.6 if target.shape.convex else 6.4
        steps_per_draw = jnp.clip(jnp.round(time / step), 1, _MAX_STEPS_PER_DRAW).astype(int)
        kernel = LangevinKernel(gradient, step)
        start = kernel.init(chain_key, self.warmup, z)
        path = _thinned_path(kernel, start, self.warmup + self.draws, steps_per_draw)
        draws = path[self.warmup :]
        energy = jax.lax.map(space.energy, draws)
        diverging, acceptance = ~jnp.isfinite(energy), jnp.ones((), z.dtype)
        return Segment(draws, energy, acceptance, diverging.sum(dtype=z.dtype), diverging=diverging)


def _thinned_path(kernel: Any, start: Any, length: int, stride: Array) -> Draws:
    """Every `stride`-th of the kernel's next `length` × `stride` states.

    The stride depends on the data, and a GPU asks its host after each pass of a loop whose length
    it does not know. So the steps run in `stride` stretches of a fixed length.
    """
    stretch_of, place = evenly_spaced(length, stride)

    def step(state: Any, _: None) -> tuple[Any, Weights]:
        state = kernel.sample(state)
        return state, state.z

    def stretch(carry: tuple) -> tuple:
        number, state, kept = carry
        state, path = jax.lax.scan(step, state, length=length)
        return number + 1, state, jnp.where((stretch_of == number)[:, None], path[place], kept)

    first = 0, start, jnp.broadcast_to(start.z, (length, len(start.z)))
    return jax.lax.while_loop(lambda carry: any_lane(carry[0] < stride), stretch, first)[2]


def _largest_curvature(target: Gibbs, mode: Weights) -> Scalar:
    """By power iteration, which needs no Hessian matrix."""
    _, curvature = jax.linearize(jax.grad(target.log_density), mode)
    start = jnp.cos(jnp.arange(len(mode), dtype=mode.dtype))
    vector = jax.lax.fori_loop(0, 20, lambda _, v: curvature(v / jnp.linalg.norm(v)), start)
    return jnp.linalg.norm(vector)
