"""The simulator's learner on one given data set."""

import warnings
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jgibbs.compiler.precision import precision, to_working_precision
from jgibbs.compiler.programs import outermost_jit
from jgibbs.core import Data, Method, Model, Rows, Status, count
from jgibbs.core.status import DOUBTFUL
from jgibbs.errors import InputError, UntrustedError, UntrustedWarning, whole_number
from jgibbs.methods import EntropyMin, PseudoLabel
from jgibbs.models import GaussianKernel, LinearModel, NumPyroModel, Softmax, Squared
from jgibbs.samplers import Laplace
from jgibbs.simulation import Experiment, Labeled, Learner, refuse_idle

_LEAST_LABELED, _LEAST_UNLABELED = 64, 512
# Up to this many rows, padding costs less than compiling.
_FEW_ROWS = 4096
_ROWS_IN_CACHE = 1024
_GAUSSIAN_DRAWS = 512


class ScaledRows(NamedTuple):
    """Rows as the model sees them. `y` holds the labeled rows' positions among the classes."""

    labeled: np.ndarray
    y: np.ndarray
    unlabeled: np.ndarray
    classes: int

    @property
    def targets(self) -> np.ndarray:
        """`y` as a model takes it."""
        return 2.0 * self.y - 1 if self.classes == 2 else self.y.astype(float)


class TrainedWeights(NamedTuple):
    """A posterior's draws and their weights, and each round's pseudo-labels with −1 for none."""

    draws: np.ndarray
    weights: np.ndarray
    pseudo_labels: np.ndarray


class _GivenRows(Data):
    """Stands for the user's rows in an `Experiment`, which then checks the other parts."""

    classes: int = count(2)

    def sample(self, key: PRNGKeyArray, rows: int) -> NoReturn:
        raise NotImplementedError


class _SquaredInLogOdds(LinearModel):
    """`Squared` with its weights doubled, so that its score is the log-odds that we predict."""

    convex = quadratic = linear_odd = True

    def score_loss(self, score: Array, y: Array) -> Array:
        return (1 - y * score / 2) ** 2 / 4


def _in_log_odds(model: Model) -> Model:
    if isinstance(model, GaussianKernel):
        return model.replace(head=_in_log_odds(model.head))
    return _SquaredInLogOdds(model.nu / 4) if isinstance(model, Squared) else model


def _is_in_log_odds(model: Model) -> bool:
    return isinstance(model.head if isinstance(model, GaussianKernel) else model, _SquaredInLogOdds)


def model_named(model: Any) -> Any:
    """The built-in model that a name stands for, or else the model itself."""
    is_name = isinstance(model, str)
    return Experiment(_GivenRows(), model).model if is_name else model


def make_learner(classes: int, model: Model, method: Method, **settings: Any) -> Learner:
    """The settings are those of `Experiment`."""
    if isinstance(model, NumPyroModel):  # its priors are for features that are not rescaled
        raise InputError("a NumPyroModel is for experiments, and not for classifiers")
    if isinstance(method, PseudoLabel):
        whole_number("rounds", method.rounds)
    if getattr(method, "teacher_model", None) is not None:  # it would see rescaled features
        raise InputError("a function as teacher is for experiments, and not for classifiers")
    if isinstance(method, PseudoLabel | EntropyMin):  # these read a score as log-odds
        model = _in_log_odds(model)
    if _is_in_log_odds(model) and settings.get("prior_scale") is not None:
        settings["prior_scale"] = 2 * settings["prior_scale"]
    experiment = Experiment(_GivenRows(classes), model, method, **settings)
    if experiment.prior_scale is not None:
        refuse_idle([experiment], ["prior_scale"])
    return experiment.learner


def is_linear(model: Model) -> bool:
    """Whether the weights are one row of coefficients for each score."""
    return isinstance(model, LinearModel | Softmax)


def train(learner: Learner, rows: ScaledRows, seed: int) -> TrainedWeights:
    """With rows and features padded, so that tables of similar sizes share a program."""
    features = rows.labeled.shape[1]
    width = features
    if is_linear(learner.model) and len(rows.unlabeled) <= _FEW_ROWS:
        # A feature of zeros changes no other coefficient.
        width = 8 if features <= 8 else _round_up(features, 16)
    pool = rows.unlabeled if learner.method.uses_unlabeled else rows.unlabeled[:0]
    with precision("float64"):
        labeled = _padded(rows.labeled, rows.targets, _LEAST_LABELED, width)
        unlabeled = _padded(pool, np.zeros(len(pool)), _LEAST_UNLABELED, width)
        draws, weights, labels = _run(learner, labeled, unlabeled, seed, len(rows.unlabeled))
    if width > features:
        draws = draws.reshape(len(draws), -1, width)[..., :features].reshape(len(draws), -1)
    if _is_in_log_odds(learner.model):
        draws = draws / 2
    return TrainedWeights(draws, weights, labels)


def train_as_simulated(experiment: Experiment, rows: ScaledRows, seed: int) -> TrainedWeights:
    """With no padding, which a gate, an augmentation or a user's own part would see."""
    learner, data, pool = experiment.learner, experiment.data, rows.unlabeled
    with precision("float64"):
        labeled = Rows.uniform(jnp.asarray(rows.labeled), jnp.asarray(rows.targets))
        if learner.method.uses_unlabeled:
            unlabeled = Rows.uniform(jnp.asarray(pool), jnp.zeros(len(pool)))
        else:  # one row that weighs nothing, since reductions refuse an empty axis
            unlabeled = Rows(labeled.x[:, :1], jnp.zeros(1), jnp.zeros(1), padded=False)
        known = {"class_shares": data.class_shares, "has_intercept": data.has_intercept}
        return _run(learner, labeled, unlabeled, seed, len(pool), **known)


def _run(
    learner: Learner, labeled: Rows, unlabeled: Rows, seed: int, pool: int, **known: Any
) -> TrainedWeights:
    """`pool` counts the real unlabeled rows, and `known` holds keywords of `Learner.trial`."""
    draws, weights, labels, status = jax.device_get(
        _train(learner, labeled, unlabeled, np.asarray(seed, np.uint32), known)
    )
    if status in DOUBTFUL:
        warnings.warn(learner.explain(Status(status)), UntrustedWarning, stacklevel=4)
    elif status != Status.OK:
        raise UntrustedError(learner.explain(Status(status)))
    labels = np.empty((0, pool), int) if labels is None else labels[:, :pool]
    return TrainedWeights(draws, weights, labels)


@outermost_jit
def _train(
    learner: Learner, rows: Rows, unlabeled: Rows, seed: np.ndarray, known: dict[str, Any]
) -> tuple:
    learner = to_working_precision(learner)
    start_key, train_key, sample_key = jax.random.split(jax.random.key(seed), 3)
    labeled = Labeled.of(start_key, learner.model, rows, learner.classes, learner.solver)
    trained = learner.train(train_key, learner.trial(labeled, unlabeled, **known), labeled.start)
    posterior, mass = trained.posterior, trained.prepared.labels
    labels = None if mass is None else jnp.where(mass.any(axis=1), mass.argmax(axis=1), -1)
    if posterior.samples is None:
        return posterior.draws, posterior.probabilities, labels, posterior.status
    draws = posterior.samples
    if posterior.cubature and learner.sampler is None:  # its few draws suit a mean over trials
        target = learner.target(trained.risk)
        draws = Laplace(_GAUSSIAN_DRAWS).sample(sample_key, target, trained.mode.w).draws
    return draws, jnp.full(len(draws), 1 / len(draws)), labels, posterior.status


def _padded(x: np.ndarray, y: np.ndarray, least: int, width: int) -> Rows:
    """Sizes double while the rows are few, and then grow by a sixteenth or less."""
    rows, features = x.shape
    power = 2 ** max(rows - 1, least - 1).bit_length()
    size = power if power <= _FEW_ROWS else _round_up(rows, power // 32)
    padded = np.zeros((width, size))
    for start in range(0, rows, _ROWS_IN_CACHE):  # one large transpose is several times slower
        part = x[start : start + _ROWS_IN_CACHE]
        padded[:features, start : start + len(part)] = part.T
    weight = (np.arange(size) < rows) / max(rows, 1)
    return Rows(*map(jnp.asarray, (padded, np.pad(y, (0, size - rows)), weight)))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
