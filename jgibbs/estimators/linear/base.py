"""Fitting one of the simulator's models to a user's rows."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from jgibbs.core import Method, Model, Sampler
from jgibbs.errors import InputError
from jgibbs.estimators.labels import Labels
from jgibbs.estimators.linear.predictor import Fitted, Predictor, log_odds_per_score
from jgibbs.estimators.linear.training import (
    ScaledRows,
    is_linear,
    make_learner,
    model_named,
    train,
)
from jgibbs.estimators.tabular import TableClassifier, training_rows
from jgibbs.kernels import median_distance
from jgibbs.models import GaussianKernel
from jgibbs.scaling import Scaling


class ModelClassifier(TableClassifier):
    """A classifier that predicts with one of the simulator's models."""

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's mean coefficients, in the units of `X`, for each of its features."""
        return self._mean_weights()[:, :-1] / self.predictor_.scaling.scale

    @property
    def intercept_(self) -> np.ndarray:
        """Its mean intercepts."""
        weights = self._mean_weights()
        scaling = self.predictor_.scaling
        return weights[:, -1] * scaling.intercept - self.coef_ @ scaling.centre

    def _mean_weights(self) -> np.ndarray:
        check_is_fitted(self, "predictor_")
        scaling, model, draws, weights = self.predictor_
        if not is_linear(model):
            raise AttributeError(f"the model {type(model).__name__} is not linear")
        w = log_odds_per_score(model) * (weights @ draws).reshape(-1, len(scaling.centre) + 1)
        return np.diff(w, axis=0) if len(w) == 2 else w


class SemiSupervisedClassifier(ModelClassifier, abc.ABC):
    """The base of the classifiers that train one of the simulator's models.

    They all take the parameters below, and those of `TableClassifier`.

    Attributes:
        model: any `jgibbs.Model` or its name, such as "squared". It sees the standardised features
            and a last, constant one. A `GaussianKernel` may also be placed on rows of `X`.
        nu: the ridge ν. By default 1/n for n labels, 15/n for PNU, or that of a given `model`.
        alpha: the inverse temperature α. If it is finite, probabilities are averaged over the
            Gibbs posterior. α = n, the number of labeled rows, is Bayesian for supervised data.
        prior_scale: at finite α, the prior is N(0, prior_scale² I). By default it is flat.
        sampler: at finite α, any `jgibbs.Sampler` or its name. The default suits the model.
        predictor_: the scaling, the model, and the posterior's draws and their weights.
    """

    model: Model | str | None
    nu: float | None
    alpha: float
    prior_scale: float | None
    sampler: Sampler | str | None

    # The intercept is under the ridge. A constant of 4 weakens that 16 times, which lets the
    # fit learn uneven class shares from few labels.
    _intercept: ClassVar[float] = 4.0

    @abc.abstractmethod
    def _parts(self, rows: ScaledRows, seed: int) -> tuple[Model, Method, Any]:
        """The model, the method and η."""

    def _learn(
        self, run: Callable[[Method], Fitted], method: Method, x: np.ndarray, labels: Labels
    ) -> Predictor:
        """`run` trains by the method. A subclass may try it with other settings, or record more."""
        return run(method).predictor

    def fit(self, X: ArrayLike, y: ArrayLike, X_unlabeled: ArrayLike | None = None) -> Self:
        """Learn from labeled and unlabeled rows.

        Args:
            X: the features, of shape (rows, features).
            y: each row's label. None, NaN, an empty string or the marker means unlabeled.
            X_unlabeled: more unlabeled rows.

        Raises:
            InputError: a setting is invalid, or the labels are ambiguous or of one class.
            UntrustedError: the fit failed, as where the risk has no minimiser.
        """
        return self._fit(*training_rows(self, X, y, X_unlabeled))

    def _fit(self, x: np.ndarray, labels: Labels) -> Self:
        known, seed = labels.known, check_random_state(self.random_state).randint(2**31)
        scaling = Scaling.of(x, self.standardize, self._intercept)
        rows = ScaledRows(
            scaling(x[known]), labels.index[known], scaling(x[~known]), len(labels.classes)
        )
        model, method, eta = self._parts(rows, seed)
        model = _on_scaled_rows(model, scaling)
        settings = {name: getattr(self, name) for name in ("alpha", "prior_scale", "sampler")}
        learner = make_learner(rows.classes, model, method, eta=eta, **settings)

        def run(method: Method) -> Fitted:
            variant = dataclasses.replace(learner, method=method)
            draws, weights, pseudo_labels = train(variant, rows, seed)
            return Fitted(Predictor(scaling, model, draws, weights), pseudo_labels)

        self.predictor_ = self._learn(run, method, x, labels)
        self.classes_ = labels.classes
        self.n_labeled_, self.n_unlabeled_ = len(rows.labeled), len(rows.unlabeled)
        return self

    def ridge_settings(self, ridges: np.ndarray) -> list[dict[str, Any]]:
        has_ridge = self.model is None or hasattr(model_named(self.model), "nu")
        return [{"nu": ridge} for ridge in ridges] if has_ridge else []

    def _given_model(self) -> Any:
        """The user's model, with `nu` as its ridge if that is given too."""
        model = model_named(self.model)
        if self.nu is None:
            return model
        if not isinstance(model, Model) or not hasattr(model, "nu"):
            raise InputError(f"nu is given, but the model {model!r} has no such setting")
        return model.replace(nu=self.nu)


def record_pseudo_labels(classifier: Any, labels: Labels, pseudo_labels: np.ndarray) -> None:
    """Set its `pseudo_labels_`, `transduction_` and `labeled_iter_`."""
    history = np.full((len(pseudo_labels), len(labels.index)), -1)
    history[:, ~labels.known] = pseudo_labels
    last = np.maximum(labels.index, history[-1]) if len(history) else labels.index
    rounds_held = (history == last)[::-1].cumprod(axis=0).sum(axis=0)
    since = np.where(last < 0, -1, len(history) - rounds_held + 1)
    classifier.pseudo_labels_ = history
    classifier.transduction_ = np.append(labels.classes.astype(object), [None])[last]
    classifier.labeled_iter_ = np.where(labels.known, 0, since)


def _on_scaled_rows(model: Model, scaling: Scaling) -> Model:
    """Centres that were picked among the user's rows move with them, and the width keeps pace."""
    if not isinstance(model, GaussianKernel) or model.centres.shape[1] != len(scaling.centre):
        return model
    given = np.asarray(model.centres, np.float64)
    centres = scaling(given)
    width = model.width * median_distance(centres) / median_distance(given)
    return GaussianKernel(centres, width, model.head)
