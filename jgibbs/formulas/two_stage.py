"""The two-stage expansion, for many labeled rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jgibbs import theory
from jgibbs.compiler.programs import outermost_jit
from jgibbs.formulas.base import Formula, NoFormula
from jgibbs.formulas.reading import (
    Training,
    World,
    read_linear_model,
    read_one_round,
    read_world,
    refuse_nonzero,
    undescribed,
)
from jgibbs.models import LinearModel
from jgibbs.simulation import Experiment
from jgibbs.theory.expansion import expand
from jgibbs.theory.numerics import normal_density
from jgibbs.theory.population import Derivatives, Rows, mixture

# Beyond this relative bias of the fit, the next order is no guide.
_MOST_BIAS = 0.2
# The loss is compiled for this many scores, which is the most that the quadrature has.
_SCORES = 1536


class Settings(NamedTuple):
    world: World
    training: Training
    model: LinearModel


class TwoStageLimit(Formula[Settings]):
    """`theory.two_stage`, for the minimiser of a smooth convex loss after one round at η = m/n."""

    name = "large-n limit"

    def read(self, experiment: Experiment) -> Settings:
        model = read_linear_model(experiment.model)
        world, training = read_world(experiment), read_one_round(experiment)
        refuse_nonzero(intercept=world.intercept, flip=world.flip)
        if experiment.finite_alpha:
            raise NoFormula("covers only alpha = ∞")
        if not model.smooth:
            raise NoFormula("covers only a smooth loss")
        return Settings(world, training, model)

    def statistics(self, experiment: Experiment) -> set[str]:
        names = {"gen_error", "train_risk", "risk", "excess_risk", "keep_rate"}
        return names - undescribed(experiment)

    def evaluate(self, settings: Settings) -> dict[str, Array]:
        world, (n, lam, _, (threshold,), abstain, *_), model = settings
        result = theory.two_stage(
            lambda w, x, y: model.loss(w, x, y) + model.penalty(w),
            *(n, lam, world.sigma, world.d, threshold, abstain, world.norm, world.class_prior),
        )
        return result._asdict()

    def solve(self, settings: Settings) -> Iterator[tuple[Settings, dict[str, Any]]]:
        world, (n, lam, _, (threshold,), abstain, *_), model = settings
        population = mixture(world.norm, world.sigma, world.d, world.class_prior, threshold)
        result = expand(partial(_differentiate, model), population, n, lam, abstain)
        yield settings, result._asdict() | _biases(settings, result)

    def rough_error(self, settings: Settings) -> float:
        return float(4 * settings.world.d / settings.training.n)


@outermost_jit
def _score_loss(model: LinearModel, score: Array, y: Array) -> Array:
    def loss_and_slope(score: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda score: model.score_loss(score, y), (score,), (jnp.ones_like(score),))

    (loss, slope), (_, curvature) = jax.jvp(loss_and_slope, (score,), (jnp.ones_like(score),))
    return jnp.stack([loss, slope, curvature])


def _loss_slope_and_curvature(model: LinearModel, score: Any, y: Any) -> np.ndarray:
    """Only this is compiled. The rest of the expansion takes far longer to compile than to run."""
    padded = (np.resize(part, _SCORES) for part in np.broadcast_arrays(score, y))
    return np.asarray(_score_loss(model, *padded))[:, : score.size].reshape(3, *score.shape)


def _differentiate(model: LinearModel, rows: Rows, w: Array) -> Derivatives:
    (x, y, weight), nu = rows, model.nu
    loss, slope, curvature = _loss_slope_and_curvature(model, x @ w, y)
    hessian = (weight * curvature * x.T) @ x + weight.sum() * nu * np.eye(len(w))
    return Derivatives(weight @ (loss + nu / 2 * w @ w), slope[:, None] * x + nu * w, hessian)


def _biases(settings: Settings, result: theory.TwoStage) -> dict[str, np.ndarray]:
    """How far each statistic may be from its mean at this n.

    The expansion's next terms are of the order of a row's leverage, and of the relative variance of
    the teacher and of the kept rows' weight. Their multiples were fitted to bound the errors of
    simulations.
    """
    (d, norm, sigma, class_prior, *_), (n, lam, _, (threshold,), *_), model = settings
    teacher, student, keep = result.teacher_norm, result.student_norm, result.keep_rate
    z, y = np.linspace(-7, 7, 281), np.array([[-1.0], [1.0]])
    shares = np.stack([1 - class_prior, class_prior])[:, None]
    along = y * norm + sigma * z

    def mean(values: Array) -> Array:
        return np.vdot(shares * np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum(), values)

    def derivatives(length: Array) -> np.ndarray:
        return _loss_slope_and_curvature(model, length * along, y)[1:]

    # The teacher's variance along μ and across it, over its squared length.
    slope, curvature = derivatives(teacher)
    stiffness = sigma**2 * mean(curvature) + model.nu
    length_variance = mean((slope * along + model.nu * teacher) ** 2) / n
    length_variance /= (teacher * (mean(curvature * along**2) + model.nu)) ** 2
    angle_variance = (d - 1) * mean((sigma * slope) ** 2) / (n * (teacher * stiffness) ** 2)
    # Where the classes are far apart, few rows have any curvature.
    sparsity = mean(curvature**2) / mean(curvature) ** 2 / n
    leverage = d * sparsity * sigma**2 * mean(curvature) / stiffness

    # The keep rate's slope in the log of the teacher's length, and its effect on log(1 + λ·keep).
    cut = np.minimum(threshold / teacher, norm + 40 * sigma)
    keep_slope = cut * normal_density((cut - y * norm) / sigma).sum() / sigma
    weight = lam / (1 + lam * keep)
    kept = (weight * keep_slope) ** 2 * length_variance
    kept += weight * keep * (1 - keep) / (n * (1 + lam * keep))
    teacher_variance = length_variance + angle_variance
    bias = 1.7 * leverage + 0.1 * sparsity + 0.7 * length_variance + 1.75 * kept
    bias += 0.75 * weight * keep_slope * teacher_variance + 0.1 * angle_variance * lam / (1 + lam)

    # The risk also leaves out ∇L_P·E[W − w_λ], in which W moves by about its relative variance.
    slope, curvature = derivatives(student)
    noise = result.excess_risk - result.excess_bias
    student_variance = 2 * noise / (student**2 * (sigma**2 * mean(curvature) + model.nu))
    stretching = abs(student * (mean(slope * along) + model.nu * student))
    risk = 1.6 * noise * bias + 0.35 * stretching * (student_variance + bias)

    tail = cut * abs(cut - norm) / sigma**2
    gen_error = abs(result.gen_error) * bias
    biases = {
        "gen_error": gen_error,
        "train_risk": risk + gen_error,
        "risk": risk,
        "excess_risk": risk,
        "keep_rate": keep_slope * (2 * tail * length_variance + (teacher_variance + leverage) / 2),
    }
    return {f"{k}_bias": np.where(bias <= _MOST_BIAS, v, np.inf) for k, v in biases.items()}
