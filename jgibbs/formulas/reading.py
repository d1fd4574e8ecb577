"""Reading an experiment as the settings of `jgibbs.theory`, or saying why it cannot be.

A field that is not read here must be at its default. So a setting that is later added to any part
switches the formulas off once it is used, and cannot make them silently wrong.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jgibbs.core import Change, Model, Part, Setting, is_traced
from jgibbs.data import FlipLabels, GaussianMixture, Outliers, Shift, ShiftPrior
from jgibbs.formulas.base import NoFormula
from jgibbs.methods import HardLabels, PseudoLabel, Supervised, TrueLabels
from jgibbs.models import LinearModel, RidgeModel
from jgibbs.simulation import Experiment
from jgibbs.theory import Abstain
from jgibbs.theory.numerics import Pool, arrays_for, floats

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
_CHANGES = {ShiftPrior: "unlabeled_prior", Shift: "unlabeled_shift", Outliers: "outliers"}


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
    """The test population and the labeled rows. `read_changes` gives the unlabeled ones."""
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


def read_direction(experiment: Experiment) -> Setting:
    """μ/‖μ‖ for the classes of `read_world`, or 0 if μ is."""
    data = _two_classes(experiment)
    xp, d = arrays_for(data), data.noisy_features
    if data.mean is None:
        return np.full(d, d**-0.5) * (1 if data.mu is None else xp.sign(data.mu))
    return data.mean / xp.where(norm := xp.linalg.norm(data.mean), norm, 1)


def read_flip(experiment: Experiment) -> Setting:
    """The chance that a labeled row's label is wrong, if nothing else sets those rows apart."""
    flip = 0.0
    for change in _changes(experiment, "labeled"):
        if type(change) is not FlipLabels:
            raise NoFormula(f"does not cover {type(change).__name__}")
        refuse_unread(change, ["flip"])
        flip = flip + change.flip - 2 * flip * change.flip
    return flip


class Changes(NamedTuple):
    """How the unlabeled rows differ from the test population. Each is None where they do not."""

    prior: Setting = None
    shift: Setting = None
    outliers: Setting = None

    def refuse_any(self) -> None:
        for name, value in zip(_CHANGES.values(), self, strict=True):
            if value is not None:
                raise NoFormula(f"does not cover {name}")


def read_changes(experiment: Experiment) -> Changes:
    found: dict[type, Setting] = {}
    for change in _changes(experiment, "unlabeled"):
        if (name := _CHANGES.get(type(change))) is None:
            raise NoFormula(f"does not cover {type(change).__name__}")
        refuse_unread(change, [name])
        value, unchanged = getattr(change, name), 0.0
        if type(change) is ShiftPrior:
            value, unchanged = map(_positive_share, (value, experiment.get("data").class_prior))
        if type(change) in found or (type(change) is Outliers and found.get(Shift) is not None):
            raise NoFormula("covers each change once, and a shift only after any outliers")
        found[type(change)] = None if is_at(value, unchanged) else floats(value)[0]
    return Changes(*map(found.get, _CHANGES))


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
    # One for each round.
    thresholds: Setting
    abstain: Abstain = "drop"
    pool: Pool = "same"
    changes: Changes = Changes()
    # The model of round 0, if it is not the student's.
    teacher: Any = None

    @property
    def rounds(self) -> int:
        return len(self.thresholds)


def read_training(experiment: Experiment) -> Training:
    method, n, m = experiment.method, experiment.n, experiment.m
    if type(method) is Supervised:
        refuse_unread(method, [])
        return supervised(n)
    if type(method) is not PseudoLabel:
        raise NoFormula(f"does not cover the method {type(method).__name__}")
    labeler, eta = method.labeler, m / n if experiment.eta is None or not m else experiment.eta
    if method.rounds == 0:
        refuse_unread(method, [*_PSEUDO_LABEL, "teacher_model", "gate", "weak", "strong"])
        return supervised(n)._replace(teacher=method.teacher_model)
    try:
        changes = read_changes(experiment)
        if not m or type(labeler) is TrueLabels:  # both reduce to supervised learning
            changes.refuse_any()
            refuse_unread(method, _PSEUDO_LABEL)
        refuse_unread(method, [*_PSEUDO_LABEL, "teacher_model"])
        if type(labeler) not in (HardLabels, TrueLabels):
            raise NoFormula(f"does not cover the labeler {type(labeler).__name__}")
        refuse_unread(labeler, [])
        thresholds = _thresholds(method)
    except NoFormula:
        if m:
            raise
        return supervised(n)
    if type(labeler) is TrueLabels:
        if m and not (
            is_at(thresholds, 0) and is_at(eta, m / n) and is_at(read_flip(experiment), 0)
        ):
            raise NoFormula("covers true labels only with no threshold, no flip, and eta = m/n")
        return supervised(n + m)
    # With no row rejected the two rules agree, and so can share a program.
    abstain = "drop" if is_at(thresholds, 0) else method.abstain
    pool = method.pool if m and method.rounds > 1 else "same"  # one round's rows are always new
    n, lam, eta, thresholds = floats(n, m / n, eta, thresholds)
    return Training(n, lam, eta, thresholds, abstain, pool, changes, method.teacher_model)  # type: ignore[arg-type]


def read_one_round(experiment: Experiment) -> Training:
    """As `read_training`, for a formula that knows one round at η = m/n."""
    training = read_training(experiment)
    training.changes.refuse_any()
    if training.teacher is not None:
        raise NoFormula("does not cover teacher_model")
    if training.rounds > 1 and experiment.m:
        raise NoFormula("covers only one round")
    if not is_at(training.eta, training.lam):
        raise NoFormula("covers only eta = m/n")
    # With no unlabeled row every round has the same teacher, and the last one's rule is measured.
    last = training.thresholds[-1:] if training.rounds else np.zeros(1)
    return training._replace(thresholds=last)


def undescribed(experiment: Experiment) -> set[str]:
    """The statistics that are lost where `read_training` reduces a method to a supervised one."""
    training = read_training(experiment)
    lost = set() if training.rounds else {"keep_rate", "cross_cov"}
    if training.n != experiment.n:  # Theorem 1 swaps only n of the n + m true labels
        lost |= {"skl", "log_partition_gap", "gen_from_skl", "gen_from_partition"}
    return lost


def read_linear_model(model: Model, otherwise: str = "") -> LinearModel:
    """A convex loss of the score w·x, under a ridge and no other penalty."""
    if not (isinstance(model, LinearModel) and model.convex):
        raise NoFormula(otherwise)
    if type(model).penalty is not RidgeModel.penalty:
        raise NoFormula("covers no penalty but the ridge")
    return model


def supervised(n: Setting) -> Training:
    return Training(np.asarray(n, float), np.zeros(()), np.zeros(()), np.zeros(0))


def _thresholds(method: PseudoLabel) -> Setting:
    xp, value = arrays_for(method), 0.0 if method.threshold is None else method.threshold
    if (p := method.confidence) is not None:
        value = xp.log(p / (1 - p))
    value = xp.atleast_2d(xp.where(value < 0, 0, value))  # either keeps every row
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


def _is_default(part: Part, field: dataclasses.Field) -> bool:
    value, default = getattr(part, field.name), field.default
    if is_traced(value) or default is dataclasses.MISSING:
        return False
    (leaves, structure), (usual, usual_structure) = map(jax.tree.flatten, (value, default))
    same_structure = structure == usual_structure  # type: ignore[operator]
    return same_structure and all(map(np.array_equal, leaves, usual))
