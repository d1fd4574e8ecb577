"""The proportional limit, for about as many features as rows: a minimiser, and a posterior."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jgibbs import theory
from jgibbs.compiler.programs import bounded_jit
from jgibbs.core import Model, Setting, is_traced
from jgibbs.formulas.base import UNSTEADY, Formula, NoFormula
from jgibbs.formulas.reading import (
    Mixture,
    Training,
    World,
    read_direction,
    read_linear_model,
    read_mixture,
    read_training,
    read_world,
    refuse_unread,
    supervised,
    undescribed,
)
from jgibbs.formulas.solving import solution
from jgibbs.models import LinearModel, MeanEstimation
from jgibbs.simulation import Experiment
from jgibbs.theory import MAX_ROUNDS, large_d, large_d_gibbs
from jgibbs.theory.finite_size import MOST_BIAS, Errors
from jgibbs.theory.loss import Loss, tabulate
from jgibbs.theory.numerics import arrays_for, floats, safe_root

# Beyond these, a cell with a covariance would take minutes.
MOST_FEATURES = 2000
MOST_ROUNDS_OF_TWO_COVARIANCES = 11

Values = dict[str, Any]


class Settings(NamedTuple):
    world: World | Mixture
    training: Training
    model: LinearModel | MeanEstimation
    # α and the prior's scale. A minimiser's formula has neither.
    posterior: tuple[Setting, ...] = ()

    def after(self, rounds: int) -> "Settings":
        thresholds = self.training.thresholds[:rounds]
        return self._replace(training=self.training._replace(thresholds=thresholds))


class ProportionalLimit(Formula[Settings]):
    """`theory.proportional_mixture`, for the minimiser of a convex loss of the margin."""

    name = "proportional"

    def read(self, experiment: Experiment) -> Settings:
        settings = _read(experiment)
        if experiment.finite_alpha:
            raise NoFormula("covers only alpha = ∞")
        return settings

    def statistics(self, experiment: Experiment) -> set[str]:
        names = set(theory.Proportional._fields) - {"student_norm", "converged"}
        return names - undescribed(experiment)

    def evaluate(self, settings: Settings) -> dict[str, Array]:
        task, sigma = _task(settings)
        return large_d.last_round(task, task.most_rounds, sigma)._asdict()

    def solve(self, settings: Settings) -> Iterator[tuple[Settings, Values]]:
        stages, rounds = large_d.with_errors(*_task(settings)), settings.training.rounds
        for number, values in enumerate(each_round(stages, rounds)):
            if number or not rounds:  # round 0 of a longer run is not scored by its own model
                yield settings.after(number), values

    def rough_error(self, settings: Settings) -> float:
        return float(1 / settings.world.d)

    def check(self, settings: Settings) -> None:
        world, training, model, _ = settings
        if isinstance(world, Mixture):
            if world.d > MOST_FEATURES:
                raise NoFormula(f"needs d ≤ {MOST_FEATURES:,} unless the classes are N(±μ, σ²I)")
            most = MOST_ROUNDS_OF_TWO_COVARIANCES
            if world.covariance.ndim == 3 and training.rounds > most:
                raise NoFormula(f"covers at most {most} rounds with a covariance for each class")
        asymmetry, of_no_label = _tabulate(model)[1:]
        asymmetry = max(asymmetry, _tabulate(training.teacher or model)[1])
        if not asymmetry + of_no_label * (training.abstain == "zero") < 1e-5:
            raise NoFormula("covers only a loss of the margin y w·x")
        if training.rounds:  # many cells share a teacher, and no round is steadier than it
            teacher = Settings(world, supervised(training.n), training.teacher or model)
            refuse_unsteady(solution(_TEACHERS, teacher))

    def withhold(self, settings: Settings, values: dict[str, float]) -> dict[str, str]:
        refuse_unsteady(values)
        return super().withhold(settings, values)


class ProportionalGibbs(ProportionalLimit):
    """`theory.proportional_gibbs`, for spherical classes, and a flat or a spherical prior."""

    def read(self, experiment: Experiment) -> Settings:
        settings = _read(experiment)
        if isinstance(settings.world, Mixture):
            raise NoFormula("covers a posterior only for the classes N(±μ, σ²I)")
        training, alpha, scale = settings.training, experiment.alpha, experiment.prior_scale
        if training.pool == "fresh" or (not is_traced(training.eta) and np.isinf(training.eta)):
            raise NoFormula("covers a posterior only on the same pool, with a finite eta")
        if not experiment.finite_alpha:
            alpha, scale = math.inf, None
        elif experiment.prior is not None:
            raise NoFormula("covers no prior but that of prior_scale")
        elif scale is not None and experiment.model.unpenalised:
            raise NoFormula("does not cover a teacher that has the prior in place of a ridge")
        posterior = floats(alpha, math.inf if scale is None else scale)
        return settings._replace(posterior=tuple(posterior))

    def statistics(self, experiment: Experiment) -> set[str]:
        names = set(theory.ProportionalGibbs._fields) - {"converged"}
        names -= set() if experiment.finite_alpha else {"skl", "log_partition_gap"}
        return names - undescribed(experiment)

    def evaluate(self, settings: Settings) -> dict[str, Array]:
        (task, sigma), (alpha, scale) = _task(settings), settings.posterior
        return large_d_gibbs.last_round(task, task.most_rounds, alpha, sigma * scale)._asdict()

    def solve(self, settings: Settings) -> Iterator[tuple[Settings, Values]]:
        (task, sigma), (alpha, scale) = _task(settings), settings.posterior
        yield settings, _as_values(large_d_gibbs.with_errors(task, alpha, sigma * scale))


_TEACHERS = ProportionalLimit()


def each_round(stages: Iterator[tuple[Any, Errors]], rounds: int) -> Iterator[Values]:
    """The values of rounds 0 to `rounds`. Those after one that fails fail alike, unsolved."""
    values = _as_values(next(stages, None))
    for _ in range(rounds):
        yield values
        if values["converged"] and values["fit_bias"] <= MOST_BIAS:
            values = _as_values(next(stages, None))
    yield values


def refuse_unsteady(values: dict[str, float]) -> None:
    if not values["converged"]:
        raise NoFormula("no fixed point was found")
    if not values["fit_bias"] <= MOST_BIAS:
        raise NoFormula(UNSTEADY)


def refuse_too_many(rounds: int) -> None:
    if rounds > MAX_ROUNDS:
        raise NoFormula(f"covers at most {MAX_ROUNDS} rounds")


def _as_values(found: tuple[Any, Errors] | None) -> Values:
    if found is None:
        return {"converged": False}
    result, errors = found
    values = result._asdict() | {"fit_bias": errors.bias}
    values |= {f"{name}_correction": value for name, value in errors.corrections.items()}
    return values | {f"{name}_bias": value for name, value in errors.remaining.items()}


def _read(experiment: Experiment) -> Settings:
    model: Any = read_linear_model(experiment.model)
    world, training = _read_any_classes(experiment), read_training(experiment)
    refuse_too_many(training.rounds)
    teacher = training.teacher
    if type(teacher) is MeanEstimation and training.rounds:
        refuse_unread(teacher, [])
    elif teacher is not None:
        read_linear_model(teacher, f"does not cover the teacher {type(teacher).__name__}")
        if not training.rounds:
            model, training = teacher, training._replace(teacher=None)
    if (shift := training.changes.shift) is not None:
        shift = shift * np.ones(experiment.get("data").noisy_features)
        if isinstance(world, World):  # only its parts along μ and across it matter
            along = shift @ (direction := read_direction(experiment))
            across = safe_root(((shift - along * direction) ** 2).sum())
            shift = arrays_for(across).stack([along, across])
        training = training._replace(changes=training.changes._replace(shift=shift))
    return Settings(world, training, model)


def _read_any_classes(experiment: Experiment) -> World | Mixture:
    try:
        return read_world(experiment)  # whose cost does not grow with d
    except NoFormula:
        return read_mixture(experiment)


def _scaled(world: World | Mixture, shift: Setting, has_outliers: bool) -> large_d.Scaled:
    if isinstance(world, World):
        return large_d.spherical_classes(world.sigma, world.d, world.norm, shift)
    covariance, index = world.covariance, np.arange(world.d)
    if covariance.ndim == 0:
        covariance = covariance ** abs(np.subtract.outer(index, index))
    # σ stays out of the covariance, whose eigenvectors may have no derivative.
    shift = None if shift is None else shift / world.sigma
    scaled = large_d.any_classes(world.means / world.sigma, covariance, shift, has_outliers)
    return scaled._replace(sigma=scaled.sigma * world.sigma)


def _task(settings: Settings) -> tuple[Any, Setting]:
    """The equations' settings, and their unit of length."""
    world, training, model, _ = settings
    (prior, shift, outliers), teacher = training.changes, training.teacher or model
    classes = _scaled(world, shift, outliers is not None)
    task, _ = large_d.classification(
        *(classes, training.n, training.lam, _ridge(model), training.thresholds, training.abstain),
        world.class_prior,
        loss=_tabulate(model)[0],
        eta=training.eta,
        flip=world.flip,
        intercept=world.intercept,
        pool=training.pool,
        unlabeled_prior=prior,
        outliers=outliers,
        teacher_loss=_tabulate(teacher)[0],
        teacher_nu=_ridge(teacher),
    )
    return task, classes.sigma


# But for a constant, ‖w − yx‖² is the loss −2y w·x under a ridge of 2.
def _ridge(model: Any) -> Setting:
    return 2.0 if isinstance(model, MeanEstimation) else model.nu


def _score_loss(model: Any, score: Array, y: float) -> Array:
    if isinstance(model, MeanEstimation):
        return -2 * y * score
    return model.score_loss(score, jnp.full_like(score, y))


@bounded_jit
def _tabulate(model: Model) -> tuple[Loss, Array, Array]:
    """Also how far the loss is from being one of the margin, and from a constant at the label 0."""
    scores = jnp.asarray(np.linspace(-6, 6, 25))
    plus, minus, neither = (_score_loss(model, (y or 1) * scores, y) for y in (1, -1, 0))
    table = tabulate(lambda margin: _score_loss(model, margin, 1))
    return table, jnp.abs(plus - minus).max(), jnp.ptp(neither)
