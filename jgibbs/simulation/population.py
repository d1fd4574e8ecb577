"""What follows from a known population risk: its minimum, and control variates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.compiler.linalg import dot
from jgibbs.core import Data, Model, Objective, Rows, Scalar, Shape, Status, Weights
from jgibbs.optimize import minimise
from jgibbs.simulation.world import World


class Optimum(NamedTuple):
    """The test population's minimiser and its risk. They are NaN if the search failed.

    Attributes:
        slope: w·∇ of the labeled population's mean loss there, if that is known.
    """

    w: Weights
    risk: Scalar
    slope: Scalar | None


class PopulationRisk(Objective):
    """The mean loss and the penalty, from a function such as `Data.population_loss`."""

    mean_loss: Callable[[Model, Weights], Any]
    model: Model

    @staticmethod
    def of_test_rows(world: World, model: Model, w: Weights) -> "PopulationRisk | None":
        """L_P, if the data source knows it."""
        return PopulationRisk(world.data.population_loss, model)._if_known(w)

    @staticmethod
    def of_labeled_rows(world: World, model: Model, w: Weights) -> "PopulationRisk | None":
        """The risk on the labeled rows' population, if that and L_P follow from Gaussians."""
        gaussians = world.labeled_gaussians
        if gaussians is None or PopulationRisk.of_test_rows(world, model, w) is None:
            return None
        return PopulationRisk(gaussians.loss, model)._if_known(w)

    def __call__(self, w: Weights) -> Scalar:
        return self.mean_loss(self.model, w) + self.model.penalty(w)

    @property
    def shape(self) -> Shape:
        # Its Hessian comes from autodiff, so one linear solve would be no short cut.
        return Shape(self.model.convex, self.model.smooth)

    def _if_known(self, w: Weights) -> "PopulationRisk | None":
        return None if eqx.filter_eval_shape(self.mean_loss, self.model, w) is None else self


def population_optimum(world: World, model: Model) -> Optimum | None:
    """The best weights, if the population risk is known and has a single minimum."""
    data, key = world.data, jax.random.key(0)
    start = jnp.asarray(model.init(key, data.feature_count, data.classes), float)
    risk = PopulationRisk.of_test_rows(world, model, start) if model.convex else None
    if risk is None:
        return None
    if not model.quadratic:
        # The spread of a score has no curvature at w = 0, so the search starts at a small score.
        start += 0.1 / (len(start) * jnp.abs(_typical_features(data, key)).max())
    w, status = minimise(risk, start, max_hessian=0)  # which spares compiling a Hessian
    w = jnp.where(status == Status.OK, w, jnp.nan)
    labeled = risk if world.labeled.is_plain else PopulationRisk.of_labeled_rows(world, model, w)
    if labeled is None:
        return Optimum(w, risk(w), None)
    return Optimum(w, risk(w), jax.jvp(lambda w: labeled.mean_loss(model, w), (w,), (w,))[1])


def _typical_features(data: Data, key: PRNGKeyArray) -> Array:
    gaussians = data.as_gaussians
    if gaussians is None:
        return jax.lax.stop_gradient(data.sample(key, 16)[0])
    spread = gaussians.sigma * (1 if gaussians.root is None else jnp.abs(gaussians.root).max())
    return jnp.abs(gaussians.means) + spread


def control_variates(model: Model, labeled: Rows, optimum: Optimum) -> Float[Array, " 3"]:
    """Three numbers with mean zero that follow the noise in a block's statistics.

    To first order a fit moves with its labeled set's mean gradient at the optimum. So a block's
    risk follows the mean of those gradients, and its gen-error follows their spread between
    the sets, which has the same expectation as their spread within the sets over n. That spread
    is taken along the optimum and across it, which a spherical mixture weighs differently.
    """
    w = jnp.nan_to_num(optimum.w)
    row_gradients = jax.vmap(jax.grad(model.loss), (None, 1, 0), 1)

    def moments(vectors: Float[Array, "parameters count"], weight: Array) -> tuple[Weights, Array]:
        """Their mean, and its variance along the optimum and in all."""
        mean = vectors @ weight
        centred = vectors - mean[:, None]
        spreads = jnp.stack([dot((w @ centred) ** 2, weight), dot(centred**2, weight)])
        return mean, spreads / (jnp.count_nonzero(weight) - 1)

    means, within = jax.lax.map(
        lambda rows: moments(row_gradients(w, rows.x, rows.y), rows.weight), labeled
    )
    trials = len(means)
    mean, between = moments(means.T, jnp.full(trials, 1 / trials, means.dtype))
    # The mean gradient is a control only where its expectation on these rows is known.
    drift = 0 if optimum.slope is None else mean @ w - optimum.slope
    controls = jnp.append(trials * between - within.mean(axis=0), drift)
    return jnp.where(jnp.isfinite(optimum.risk) & jnp.isfinite(controls), controls, 0)
