"""The mixture X | Y ~ N(Yμ, σ²I) as a few hundred weighted rows in a plane, whatever d is.

For a loss that sees x only through w·x and is invariant under rotation, every minimiser lies
along μ. The first coordinate is that direction, and the second stands for each of the other
d − 1. Gradients are linear and Hessians quadratic in it, so the two nodes ±σ are exact.
"""

import jax.numpy as jnp
from jax.scipy.stats import norm as normal
from jaxtyping import Array, Float, Scalar

from jgibbs.theory._numerics import gauss_legendre
from jgibbs.theory._population import Labeling, Population, Rows, Vector

_NODES = 64
_REACH = 9.0


def mixture(
    norm: Scalar, sigma: Scalar, d: Scalar, class_prior: Scalar, threshold: Scalar
) -> Population:
    signs = jnp.array([-1, 1], norm.dtype)
    centres, priors = signs * norm, jnp.stack([1 - class_prior, class_prior])

    def in_plane(along: Array, y: Array, weight: Array) -> Rows:
        along, y, weight, across = jnp.broadcast_arrays(
            along[..., None], y[..., None], weight[..., None] / 2, sigma * signs
        )
        return Rows(jnp.stack([along.ravel(), across.ravel()], -1), y.ravel(), weight.ravel())

    def panels(cuts: Float[Array, " cuts"], y: Float[Array, "#2 #panels"]) -> Rows:
        """Integrate each class between the cuts, so that no panel holds a change of label."""
        edges = jnp.clip((cuts - centres[:, None]) / sigma, -_REACH, _REACH)
        edges = jnp.pad(edges, ((0, 0), (1, 1)), constant_values=(-_REACH, _REACH))
        z, dz = gauss_legendre(edges[:, :-1], edges[:, 1:], _NODES)
        weight = priors[:, None, None] * normal.pdf(z) * dz
        return in_plane(centres[:, None, None] + sigma * z, y[..., None], weight)

    def label_with(teacher: Vector) -> Labeling:
        length, side = jnp.abs(teacher[0]), jnp.sign(teacher[0])
        # No row lies beyond this cap, and it keeps T = ∞ finite.
        margin = jnp.minimum(threshold, (norm + 40 * sigma) * length) / length
        # The cut at 0 puts nodes where a steep loss bends.
        cuts = margin * jnp.array([-1, 0, 1], norm.dtype)
        pseudo = panels(cuts, side * jnp.array([[-1, 0, 0, 1]], norm.dtype))
        density = normal.pdf(margin * signs[:, None], centres, sigma) @ priors
        return Labeling(pseudo, in_plane(margin * signs, side * signs, density / length))

    labeled = panels(jnp.zeros(1, norm.dtype), signs[:, None])
    return Population(labeled, label_with, jnp.stack([jnp.ones_like(d), d - 1]))
