"""What follows from a known population risk: its minimum, and control variates."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgibbs.core import Data, Model, Objective, Rows, Scalar, Status, Term, Weights
from jgibbs.optimize import minimise
from jgibbs.simulation.lanes import count_features


class Optimum(NamedTuple):
    """The population's minimiser and its risk. They are NaN if the search failed."""

    w: Weights
    risk: Scalar


class PopulationRisk(Objective):
    """L_P, where the data source knows it."""

    data: Data
    model: Model

    def __call__(self, w: Weights) -> Scalar:
        loss = self.data.population_loss(self.model, w)
        assert loss is not None
        return loss + self.model.penalty(w)

    def has(self, capability: str) -> bool:
        # Averaging over a continuous population smooths a loss's kinks, but quadrature does not.
        return capability in ("convex", "smooth") and getattr(self.model, capability)

    def is_known(self, w: Weights) -> bool:
        return eqx.filter_eval_shape(self.data.population_loss, self.model, w) is not None


def population_optimum(data: Data, model: Model) -> Optimum | None:
    """The best weights, if the population risk is known and has a single minimum."""
    start = jnp.asarray(model.init(jax.random.key(0), count_features(data), data.classes), float)
    risk = PopulationRisk(data, model)
    if not (model.convex and risk.is_known(start)):
        return None
    w, status = minimise(risk, start + 0.1 / len(start))  # ‖w‖ has no curvature at 0
    w = jnp.where(status == Status.OK, w, jnp.nan)
    return Optimum(w, risk(w))


def control_variates(model: Model, labeled: Rows, optimum: Optimum) -> Float[Array, " 3"]:
    """Three numbers with mean zero that follow the noise in a block's statistics.

    To first order a fit moves with its labeled set's mean gradient at the optimum. So a block's
    risk follows the mean of those gradients, and its gen-error follows their spread between
    the sets, which has the same expectation as their spread within the sets over n. That spread
    is taken along the optimum and across it, which a spherical mixture weighs differently.
    """
    n = labeled.y.shape[1]
    w = jnp.nan_to_num(optimum.w)
    direction = w / jnp.maximum(jnp.linalg.norm(w), jnp.finfo(w.dtype).tiny)

    def row_gradient(x: Array, y: Array) -> Weights:
        return jax.grad(Term(model, Rows.uniform(x[None], y[None])))(w)

    def moments(rows: Rows) -> tuple[Weights, Array]:
        gradients = jax.vmap(row_gradient, (1, 0), 1)(rows.x, rows.y)
        return gradients.mean(axis=1), spreads(gradients)

    def spreads(vectors: Float[Array, "parameters count"]) -> Float[Array, " 2"]:
        centred = vectors - vectors.mean(axis=1, keepdims=True)
        along = direction @ centred
        return jnp.stack([along @ along, jnp.vdot(centred, centred)]) / (len(along) - 1)

    means, within = jax.lax.map(moments, labeled)
    controls = jnp.append(
        spreads(means.T) - within.mean(axis=0) / n, means.mean(axis=0) @ direction
    )
    return jnp.where(jnp.isfinite(optimum.risk) & jnp.isfinite(controls), controls, 0)
