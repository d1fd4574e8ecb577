"""What the classifiers share: reading rows and labels, fitting, predicting and scoring."""

import abc
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jgibbs.core import Method, Model, Sampler
from jgibbs.errors import InputError
from jgibbs.estimators.labels import Labels, is_auto, read_labels
from jgibbs.estimators.predictor import Predictor, log_odds_per_score
from jgibbs.estimators.scaling import Scaling, tamed
from jgibbs.estimators.training import Problem, is_linear, make_learner, train
from jgibbs.tables.spelling import listing


class SemiSupervisedClassifier(ClassifierMixin, BaseEstimator, abc.ABC):
    """The base of the classifiers, which all take the parameters from `model` to `random_state`.

    Attributes:
        model: any `jgibbs.Model`, in place of the default. It sees the standardised features and
            a last, constant one.
        nu: the ridge ν. With a `model`, by default that model's own.
        alpha: the inverse temperature α. If it is finite, probabilities are averaged over the
            Gibbs posterior. α = n, the number of labeled rows, is Bayesian for supervised data.
        prior_scale: at finite α, the prior is N(0, prior_scale² I). By default it is flat.
        sampler: at finite α, any `jgibbs.Sampler`. The default suits the model.
        standardize: give each feature mean 0 and variance 1 over all training rows, after
            taming wild cells. A feature of zeros and ones is centred and doubled.
        unlabeled: the label that marks a row as unlabeled, as a missing label always does.
            None is no marker. "auto" is −1, unless a label is missing, `X_unlabeled` is given, or
            the labels are just −1 and +1.
        random_state: seeds whatever is random, such as a sampler.
        classes_: the classes, as they were given.
        n_labeled_: the number of labeled rows.
        n_unlabeled_: the number of unlabeled rows.
        predictor_: the scaling, the model, and the posterior's draws and their weights.
    """

    model: Model | None
    nu: float | None
    alpha: float
    prior_scale: float | None
    sampler: Sampler | None
    standardize: bool
    unlabeled: Any
    random_state: Any

    # The intercept is under the ridge. A constant of 4 weakens that 16 times, which lets the
    # fit learn uneven class shares from few labels.
    _intercept: ClassVar[float] = 4.0

    @abc.abstractmethod
    def _parts(self, problem: Problem, seed: int) -> tuple[Model, Method, Any]:
        """The model, the method and η."""

    def _record(self, labels: Labels, pseudo_labels: np.ndarray) -> None:
        """Keep what the method did with the unlabeled rows."""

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
        x, labels = training_rows(self, X, y, X_unlabeled)
        known, seed = labels.known, check_random_state(self.random_state).randint(2**31)
        scaling = Scaling.of(x, self.standardize, self._intercept)
        problem = Problem(
            scaling(x[known]), labels.index[known], scaling(x[~known]), len(labels.classes)
        )
        model, method, eta = self._parts(problem, seed)
        settings = {name: getattr(self, name) for name in ("alpha", "prior_scale", "sampler")}
        learner = make_learner(problem.classes, model, method, eta=eta, **settings)
        outcome = train(learner, problem, seed)
        self.classes_ = labels.classes
        self.n_labeled_, self.n_unlabeled_ = len(problem.labeled), len(problem.unlabeled)
        self.predictor_ = Predictor(scaling, model, outcome.draws, outcome.weights)
        self._record(labels, outcome.pseudo_labels)
        return self

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that is 0."""
        check_is_fitted(self, "predictor_")
        return self.predictor_.log_proba(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log-odds of the second of two classes, or else each class's log-probability."""
        log_p = self.predict_log_proba(X)
        return log_p[:, 1] - log_p[:, 0] if len(self.classes_) == 2 else log_p

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the labeled rows. Unlabeled rows are passed over."""
        predicted = self.predict(X)
        labels = read_labels(y, None if is_auto(self.unlabeled) else self.unlabeled)
        if is_auto(self.unlabeled) and -1 not in labels._replace(classes=self.classes_).keys:
            labels = labels.without(-1)
        check_consistent_length(predicted, labels.index, sample_weight)
        known = labels.known
        if not known.any():
            raise InputError("y has no labeled row to score. Cross-validate with LabeledKFold")
        right = predicted[known] == labels.classes[labels.index[known]]
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(right, weights=weights))

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's mean coefficients, in the units of `X`."""
        return self._mean_weights()[:, :-1] / self.predictor_.scaling.scale

    @property
    def intercept_(self) -> np.ndarray:
        """Its mean intercepts."""
        weights = self._mean_weights()
        centre, _, constant = self.predictor_.scaling
        return weights[:, -1] * constant - self.coef_ @ centre

    def _mean_weights(self) -> np.ndarray:
        check_is_fitted(self, "predictor_")
        _, model, draws, weights = self.predictor_
        if not is_linear(model):
            raise AttributeError(f"the model {type(model).__name__} is not linear")
        w = log_odds_per_score(model) * (weights @ draws).reshape(-1, self.n_features_in_ + 1)
        return np.diff(w, axis=0) if len(w) == 2 else w

    def _given_model(self) -> Any:
        """The user's model, with `nu` as its ridge if that is given too."""
        if self.nu is None:
            return self.model
        if not isinstance(self.model, Model) or not hasattr(self.model, "nu"):
            raise InputError(f"nu is given, but the model {self.model!r} has no such setting")
        return self.model.replace(nu=self.nu)


def training_rows(
    estimator: SemiSupervisedClassifier, X: ArrayLike, y: ArrayLike, X_unlabeled: ArrayLike | None
) -> tuple[np.ndarray, Labels]:
    """The rows of `X` and then of `X_unlabeled`, with their labels."""
    x = validate_data(estimator, X, dtype=np.float64)
    labels = read_labels(y, estimator.unlabeled, X_unlabeled is not None)
    check_consistent_length(x, labels.index)
    _check_classes(labels)
    if X_unlabeled is not None:
        pool = validate_data(
            estimator, X_unlabeled, dtype=np.float64, reset=False, ensure_min_samples=0
        )
        index = np.append(labels.index, np.full(len(pool), -1))
        x, labels = np.concatenate([x, pool]), Labels(labels.classes, index)
    return tamed(x) if estimator.standardize else x, labels


def _check_classes(labels: Labels) -> None:
    classes, keys = labels.classes, labels.keys
    if classes.dtype.kind in "fc" and not all(label % 1 == 0 for label in classes.tolist()):
        raise InputError(
            f"Unknown label type: continuous. y holds {listing(map(str, classes), 3)}, which "
            "look like measurements. If they are classes, pass them as strings"
        )
    if len(classes) < 2:
        found = f"one class, {classes.tolist()[0]!r}" if len(classes) else "none"
        raise InputError(
            f"the labeled rows must hold at least two classes, but hold {found}; "
            f"{(~labels.known).sum():,} rows were read as unlabeled (see unlabeled=)"
        )
    if len(set(keys)) < len(keys):
        alike = [label for label, key in zip(classes, keys, strict=True) if keys.count(key) > 1]
        message = f"the labels {listing(map(repr, alike))} differ only in spelling, but count as "
        warnings.warn(f"{message}different classes", stacklevel=4)
