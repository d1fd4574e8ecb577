"""Which formula of `jgibbs.theory` describes a cell, if any does."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jgibbs import theory
from jgibbs.core import Model
from jgibbs.core.compiling import outermost_jit, precision
from jgibbs.data import GaussianMixture
from jgibbs.methods import HardLabels, PseudoLabel, Supervised, TrueLabels
from jgibbs.models import LinearModel, MeanEstimation, RidgeModel
from jgibbs.simulation import STATISTICS, Experiment
from jgibbs.simulation.statistics import RISKS

EXACT, LIMIT = "exact", "large-n limit"


class Formula(NamedTuple):
    """A cell's values, those of supervised learning on n + m labels, and their kind."""

    values: dict[str, float]
    all_labels: dict[str, float]
    kind: str


class _Labeling(NamedTuple):
    n: int
    m: int
    threshold: float = 0.0
    abstain: str = "drop"


def formula_for(experiment: Experiment) -> Formula:
    data, model = experiment.data, experiment.model
    nothing = Formula({}, {}, "")
    if type(data) is not GaussianMixture or (data.mean is not None and data.mean.ndim == 2):
        return nothing
    flat = experiment.prior is None and experiment.prior_scale is None
    if type(model) is MeanEstimation and (flat or not experiment.finite_alpha):
        evaluate, kind = functools.partial(_mean_estimation, experiment, data), EXACT
    elif _is_regular(model) and not experiment.finite_alpha:
        evaluate, kind = functools.partial(_two_stage, experiment, data), LIMIT
    else:
        return nothing
    labeling = _labeling(experiment)
    with precision("float64"):
        values = {} if labeling is None else evaluate(labeling)
        if labeling is not None and not _has_plain_labels(experiment):
            values = {name: values[name] for name in values.keys() - {"keep_rate", "cross_cov"}}
        all_labels = evaluate(_Labeling(experiment.n + experiment.m, 0))
    if labeling is None and _reveals_all_labels(experiment):
        values = {name: value for name, value in all_labels.items() if name in RISKS}
    return Formula(values, all_labels, kind if values else "")


def _is_regular(model: Model) -> bool:
    """Smooth, with one minimum, and unchanged by rotations, as the expansion assumes."""
    ridge_only = type(model).penalty is RidgeModel.penalty
    return isinstance(model, LinearModel) and model.convex and model.smooth and ridge_only


def _has_plain_labels(experiment: Experiment) -> bool:
    method = experiment.method
    return (
        type(method) is PseudoLabel
        and type(method.labeler) is HardLabels
        and (method.rounds, method.teacher) == (1, "minimiser")
        and method.softness is None
        and not math.isnan(method.margin(2))
    )


def _reveals_all_labels(experiment: Experiment) -> bool:
    method = experiment.method
    return (
        type(method) is PseudoLabel
        and type(method.labeler) is TrueLabels
        and method.softness is None
        and method.margin(2) == 0
        and _has_usual_weight(experiment)
    )


def _has_usual_weight(experiment: Experiment) -> bool:
    n, m = experiment.n, experiment.m
    return m == 0 or experiment.eta is None or math.isclose(experiment.eta, m / n)


def _labeling(experiment: Experiment) -> _Labeling | None:
    method, n, m = experiment.method, experiment.n, experiment.m
    if type(method) is Supervised:
        return _Labeling(n, 0)
    plain = _has_usual_weight(experiment) and _has_plain_labels(experiment)
    if isinstance(method, PseudoLabel) and plain:
        return _Labeling(n, m, method.margin(2), method.abstain)
    return _Labeling(n, 0) if m == 0 and method.splits else None


def _geometry(data: GaussianMixture) -> tuple[float, float]:
    """The dimension and the norm of the mean."""
    if data.mean is not None:
        return len(data.mean), float(np.linalg.norm(data.mean))
    d = data.d or 2
    return d, 1.0 if data.mu is None else abs(float(data.mu)) * math.sqrt(d)


def _mean_estimation(
    experiment: Experiment, data: GaussianMixture, labeling: _Labeling
) -> dict[str, float]:
    d, norm = _geometry(data)
    n, m, threshold, abstain = labeling
    numbers = map(float, (n, m, data.sigma, d, threshold, experiment.alpha, norm))
    return _exact_values(tuple(numbers), abstain if threshold > 0 else "drop")


@functools.lru_cache(1024)  # cells share their baselines
def _exact_values(numbers: tuple[float, ...], abstain: str) -> dict[str, float]:
    return _finite(_exact(np.array(numbers), abstain))


def _two_stage(
    experiment: Experiment, data: GaussianMixture, labeling: _Labeling
) -> dict[str, float]:
    d, norm = _geometry(data)
    n, m, threshold, abstain = labeling
    if m and n * norm**2 < d * data.sigma**2:  # the teacher's direction is mostly noise
        return {}
    share = 0.5 if data.class_prior is None else np.ravel(data.class_prior)[-1]
    numbers = np.array([n, m / n, data.sigma, d, threshold, norm, share], np.float64)
    return _finite(_limit(experiment.model, numbers, abstain if threshold > 0 else "drop"))


@outermost_jit
def _exact(numbers: Any, abstain: Any) -> Any:
    n, m, sigma, d, threshold, alpha, norm = numbers
    return theory.mean_estimation(
        n, m, sigma, d, threshold, abstain=abstain, alpha=alpha, norm=norm
    )


@outermost_jit
def _limit(model: Model, numbers: Any, abstain: Any) -> Any:
    n, lam, sigma, d, threshold, norm, share = numbers

    def loss(w: Any, x: Any, y: Any) -> Any:
        return model.loss(w, x, y) + model.penalty(w)

    return theory.two_stage(
        loss, n, lam, sigma, d, threshold, abstain=abstain, norm=norm, class_prior=share
    )


def _finite(record: Any) -> dict[str, float]:
    values = jax.device_get(record)._asdict()
    return {name: float(v) for name, v in values.items() if name in STATISTICS and np.isfinite(v)}
