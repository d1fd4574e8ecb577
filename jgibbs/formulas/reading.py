"""Reading an experiment as the settings of `jgibbs.theory`, or saying why it cannot be.

A field that is not read here must be at its default. So a setting that is later added to any part
switches the formulas off once it is used, and cannot make them silently wrong.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgibbs.core import Change, Model, Part, Setting, is_traced
from jgibbs.data import FlipLabels, GaussianMixture, Outliers, Shift, ShiftPrior
from jgibbs.formulas.base import NoFormula
from jgibbs.methods import HardLabels, PseudoLabel, Supervised, TrueLabels
from jgibbs.models import LinearModel, RidgeModel
from jgibbs.simulation import Experiment
from jgibbs.theory import Abstain
from jgibbs.theory.large_d import Pool, padded_rounds

_EXPERIMENT = ["data", "labeled", "unlabeled", "model", "method", "n", "lam", "eta", "alpha"]
_EXPERIMENT += ["m", "held"]
# The last two change how a statistic is estimated, and not what it is.
_EXPERIMENT += ["prior", "prior_scale", "sampler", "error_softness"]
_MIXTURE = [
    "mean",
    "mu",
    "norm",
    "whole_rows",
    "d",
    "sigma",
    "class_prior",
    "intercept",
    "correlation",
    "covariance",
]
_PSEUDO_LABEL = ["threshold", "confidence", "abstain", "labeler", "rounds", "pool"]


class World(NamedTuple):
    """The test population and the labeled rows, in the names of `jgibbs.theory`."""

    d: Setting
    norm: Setting
    sigma: Setting
    class_prior: Setting
    intercept: Setting
    flip: Setting


class Mixture(NamedTuple):
    """As `World`, for any two Gaussians. Their covariance is σ² times the one here."""

    means: Setting
    # One matrix, one for each class, or the ρ of `correlation`.
    covariance: Setting
    sigma: Setting
    class_prior: Setting
    intercept: Setting
    flip: Setting

    @property
    def d(self) -> int:
        return self.means.shape[1]


def read_mixture(experiment: Experiment) -> Mixture:
    """A formula that uses the unlabeled rows also has to call `refuse_unlabeled_changes`."""
    data = _two_classes(experiment)
    means, covariance, d = data.mean, data.covariance, data.noisy_features
    if means is None:
        mu = (1 if data.norm is None else data.norm) / math.sqrt(d) if data.mu is None else data.mu
        means = mu * np.ones(d)
    if means.ndim == 1:
        means = arrays_for(means).stack([-means, means])
    if covariance is None:
        covariance = 0 if data.correlation is None else data.correlation
    elif covariance.ndim == 3 and is_at(covariance, covariance[0]):
        covariance = covariance[0]
    share, flip = _positive_share(data.class_prior), read_flip(experiment)
    return Mixture(*floats(means, covariance, data.sigma, share, data.intercept, flip))


def _two_classes(experiment: Experiment) -> GaussianMixture:
    data = experiment.data
    if type(data) is not GaussianMixture or data.classes != 2:
        raise NoFormula
    refuse_unread(experiment, _EXPERIMENT)
    refuse_unread(data, _MIXTURE)
    return data


def read_world(experiment: Experiment) -> World:
    """As `read_mixture`, for a formula that knows only the classes N(±μ, σ²I)."""
    data = _two_classes(experiment)
    if data.mean is not None and data.mean.ndim == 2:
        raise NoFormula("does not cover a mean for each class")
    if data.correlation is not None:
        refuse_nonzero(correlation=data.correlation)
    d, sigma, covariance = data.noisy_features, data.sigma, data.covariance
    if covariance is not None:
        variance = covariance.ravel()[0]
        if not (is_at(covariance, variance * np.eye(d)) and variance > 0):
            raise NoFormula("covers only a covariance that is a multiple of I")
        sigma = sigma * math.sqrt(variance)
    if data.mean is not None:
        norm = arrays_for(data.mean).linalg.norm(data.mean)
    elif data.mu is not None:
        norm = abs(data.mu) * math.sqrt(d)
    else:
        norm = 1 if data.norm is None else data.norm
    share, flip = _positive_share(data.class_prior), read_flip(experiment)
    return World(*floats(d, norm, sigma, share, data.intercept, flip))


def read_flip(experiment: Experiment) -> Setting:
    """The chance that a labeled row's label is wrong, if nothing else sets those rows apart."""
    flip = 0.0
    for change in _changes(experiment, "labeled"):
        if type(change) is not FlipLabels:
            raise NoFormula(f"does not cover {type(change).__name__}")
        refuse_unread(change, ["flip"])
        flip = flip + change.flip - 2 * flip * change.flip
    return flip


def refuse_unlabeled_changes(experiment: Experiment) -> None:
    """The unlabeled rows must come from the test population, or from changes that leave it so."""
    for change in _changes(experiment, "unlabeled"):
        if type(change) is ShiftPrior:
            refuse_unread(change, ["unlabeled_prior"])
            own = _positive_share(experiment.get("data").class_prior)
            if not is_at(_positive_share(change.unlabeled_prior), own):
                raise NoFormula("does not cover unlabeled_prior")
        elif type(change) is Shift:
            refuse_unread(change, ["unlabeled_shift"])
            refuse_nonzero(unlabeled_shift=change.unlabeled_shift)
        elif type(change) is Outliers:
            refuse_unread(change, [])
        else:
            raise NoFormula(f"does not cover {type(change).__name__}")


def _changes(experiment: Experiment, name: str) -> tuple[Change, ...]:
    stream = getattr(experiment.world, name)
    if stream.source is not None:
        raise NoFormula(f"does not cover {name} rows from a source of their own")
    return stream.changes


def _positive_share(prior: Setting) -> Setting:
    return 0.5 if prior is None else prior.ravel()[-1]


class Training(NamedTuple):
    """Rounds of hard labels from a minimiser. With none, it is supervised learning."""

    n: Setting
    lam: Setting
    eta: Setting
    rounds: Setting
    # Padded, so that few counts of rounds need their own program.
    thresholds: Setting
    abstain: Abstain = "drop"
    pool: Pool = "same"


def read_training(experiment: Experiment) -> Training:
    method, n, m = experiment.method, experiment.n, experiment.m
    if type(method) is Supervised:
        refuse_unread(method, [])
        return _supervised(n)
    if type(method) is not PseudoLabel:
        raise NoFormula(f"does not cover the method {type(method).__name__}")
    labeler, eta = method.labeler, m / n if experiment.eta is None or not m else experiment.eta
    if method.rounds == 0:
        refuse_unread(method, [*_PSEUDO_LABEL, "gate", "weak", "strong"])
        return _supervised(n)
    try:
        refuse_unlabeled_changes(experiment)
        refuse_unread(method, _PSEUDO_LABEL)
        if type(labeler) not in (HardLabels, TrueLabels):
            raise NoFormula(f"does not cover the labeler {type(labeler).__name__}")
        refuse_unread(labeler, [])
        thresholds = _thresholds(method)
    except NoFormula:
        if m:
            raise
        return _supervised(n)
    if type(labeler) is TrueLabels:
        if m and not (
            is_at(thresholds, 0) and is_at(eta, m / n) and is_at(read_flip(experiment), 0)
        ):
            raise NoFormula("covers true labels only with no threshold, no flip, and eta = m/n")
        return _supervised(n + m)
    # With no row rejected the two rules agree, and so can share a program.
    abstain = "drop" if is_at(thresholds, 0) else method.abstain
    padding = padded_rounds(method.rounds) - method.rounds
    padded = arrays_for(thresholds).pad(thresholds, (0, padding))
    pool = method.pool if m and method.rounds > 1 else "same"  # one round's rows are always new
    return Training(*floats(n, m / n, eta, method.rounds, padded), abstain, pool)  # type: ignore[call-arg]


def read_one_round(experiment: Experiment) -> Training:
    """As `read_training`, for a formula that knows one round at η = m/n."""
    training = read_training(experiment)
    if training.rounds > 1 and experiment.m:
        raise NoFormula("covers only one round")
    if not is_at(training.eta, training.lam):
        raise NoFormula("covers only eta = m/n")
    # With no unlabeled row every round has the same teacher, and the last one's rule is measured.
    return training._replace(thresholds=training.thresholds[max(int(training.rounds) - 1, 0), None])


def undescribed(experiment: Experiment) -> set[str]:
    """The statistics that are lost where `read_training` reduces a method to a supervised one."""
    training = read_training(experiment)
    lost = set() if training.rounds else {"keep_rate", "cross_cov"}
    if training.n != experiment.n:  # Theorem 1 swaps only n of the n + m true labels
        lost |= {"skl", "log_partition_gap", "gen_from_skl", "gen_from_partition"}
    return lost


def read_linear_model(experiment: Experiment) -> LinearModel:
    """A convex loss of the score w·x, under a ridge and no other penalty."""
    model: Model = experiment.model
    if not (isinstance(model, LinearModel) and model.convex):
        raise NoFormula
    if type(model).penalty is not RidgeModel.penalty:
        raise NoFormula("covers no penalty but the ridge")
    return model


def _supervised(n: int) -> Training:
    return Training(*floats(n, 0, 0, 0, [0, 0, 0]))  # type: ignore[call-arg]


def _thresholds(method: PseudoLabel) -> Setting:
    xp, value = arrays_for(method), 0.0 if method.threshold is None else method.threshold
    if (p := method.confidence) is not None:
        value = xp.where(p < 0.5, 0, xp.log(p / (1 - p)))
    value = xp.atleast_2d(value)
    if value.shape[1] > 1 and (is_traced(value) or np.any(value != value[:, :1])):
        raise NoFormula("does not cover a threshold for each class")
    return xp.broadcast_to(value[:, 0], method.rounds)


def refuse_unread(part: Part, read: list[str]) -> None:
    for field in dataclasses.fields(part):
        if field.init and field.name not in read and not _is_default(part, field):
            raise NoFormula(f"does not cover {field.name}")


def refuse_nonzero(**settings: Setting) -> None:
    for name, value in settings.items():
        if not is_at(value, 0):
            raise NoFormula(f"does not cover {name}")


def is_at(value: Setting, target: Any) -> bool:
    """A traced value is at no particular one, since it is about to be moved."""
    return not is_traced((value, target)) and bool(
        np.all(np.abs(value - target) <= 1e-9 * abs(target))
    )


def floats(*values: Any) -> list[Setting]:
    """As arrays, so that new values compile nothing."""
    return [arrays_for(value).asarray(value, float) for value in values]


def arrays_for(value: Any) -> Any:
    """NumPy for a concrete value, on which JAX would compile each operation."""
    return jnp if is_traced(value) else np


def _is_default(part: Part, field: dataclasses.Field) -> bool:
    value, default = getattr(part, field.name), field.default
    if is_traced(value) or default is dataclasses.MISSING:
        return False
    (leaves, structure), (usual, usual_structure) = map(jax.tree.flatten, (value, default))
    same_structure = structure == usual_structure  # type: ignore[operator]
    return same_structure and all(map(np.array_equal, leaves, usual))
