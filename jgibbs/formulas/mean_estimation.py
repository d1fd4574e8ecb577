"""Mean estimation, exactly."""

from typing import NamedTuple

from jaxtyping import Array

from jgibbs import theory
from jgibbs.core import Setting
from jgibbs.formulas.base import Formula, NoFormula
from jgibbs.formulas.reading import (
    Training,
    World,
    read_one_round,
    read_world,
    refuse_nonzero,
    refuse_unread,
    undescribed,
)
from jgibbs.models import MeanEstimation
from jgibbs.simulation import Experiment


class Settings(NamedTuple):
    world: World
    training: Training
    alpha: Setting


class ExactMean(Formula[Settings]):
    """`theory.mean_estimation`, for one round at η = m/n under a flat prior."""

    name = "exact"

    def read(self, experiment: Experiment) -> Settings:
        if type(experiment.model) is not MeanEstimation:
            raise NoFormula
        world, training = read_world(experiment), read_one_round(experiment)
        refuse_unread(experiment.model, [])
        refuse_nonzero(intercept=world.intercept, flip=world.flip)
        flat = experiment.prior is None and experiment.prior_scale is None
        if experiment.finite_alpha and not flat:
            raise NoFormula("covers only a flat prior")
        return Settings(world, training, experiment.alpha)

    def statistics(self, experiment: Experiment) -> set[str]:
        return set(theory.MeanEstimate._fields) - undescribed(experiment)

    def evaluate(self, settings: Settings) -> dict[str, Array]:
        world, (n, lam, _, thresholds, abstain, *_), alpha = settings
        return theory.mean_estimation(
            n, lam * n, world.sigma, world.d, thresholds[0], abstain, alpha, world.norm
        )._asdict()
