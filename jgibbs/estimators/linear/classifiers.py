"""Self-training and entropy minimisation as scikit-learn classifiers."""

import abc
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from jgibbs.core import Method, Model, Sampler
from jgibbs.errors import InputError
from jgibbs.estimators.labels import Labels, is_auto
from jgibbs.estimators.linear.base import SemiSupervisedClassifier, record_pseudo_labels
from jgibbs.estimators.linear.predictor import Fitted, Predictor
from jgibbs.estimators.linear.threshold import choose_threshold
from jgibbs.estimators.linear.training import ScaledRows
from jgibbs.methods import ClassShares, EntropyMin, Labeler, PseudoLabel, Supervised
from jgibbs.models import Logistic, Softmax

DEFAULT_LABELER = ClassShares(fraction=0.8, shares="expected", lift=4 / 3)


class _WeightedPool(SemiSupervisedClassifier):
    """Logistic or softmax regression, with the unlabeled rows' risk at weight η."""

    eta: float | None

    _largest_default_eta: ClassVar[float]

    @abc.abstractmethod
    def _method(self) -> Method: ...

    @property
    def is_supervised(self) -> bool:
        return self.eta is not None and np.array_equal(self.eta, 0)

    def _parts(self, rows: ScaledRows, seed: int) -> tuple[Model, Method, Any]:
        n, m = len(rows.labeled), len(rows.unlabeled)
        if self.model is None:
            kind = Logistic if rows.classes == 2 else Softmax
            model = kind(1 / n if self.nu is None else self.nu)
        else:
            model = self._given_model()
        method = self._method()
        eta = min(self._largest_default_eta, m / n) if self.eta is None else self.eta
        return model, Supervised() if m == 0 or self.is_supervised else method, eta


class SelfTrainingClassifier(_WeightedPool):
    """A teacher labels the unlabeled rows, a student learns from both sets, and then teaches.

    The default model is logistic or softmax regression with ν = 1/n, which is scikit-learn's
    C = 1. In each round, the default labeler labels the rows in the class shares that the teacher
    expects among them. It keeps each class's most confident 80%, less any label that is not a
    third likelier than chance.

    `SemiSupervisedClassifier` describes the parameters that are not listed here.

    Args:
        labeler: any `jgibbs.Labeler` or its name, such as "hard". By default
            `ClassShares(fraction=0.8, shares="expected", lift=4 / 3)`.
        threshold: keep only rows whose likeliest class has at least these log-odds.
        confidence: the threshold as a probability, as scikit-learn gives it. "auto" chooses one
            for each class, so that the predictions agree best with the ensemble's.
        rounds: how often the rows are labeled afresh. By default 5.
        teacher: the `minimiser`, or at finite α a `gibbs` draw or the posterior's `average`.
        eta: the weight η of the unlabeled rows against the labeled ones. By default 2, or m/n if
            that is less. At 0 the classifier is supervised.

    Attributes:
        transduction_: the label that each row of `X`, then of `X_unlabeled`, was last trained
            with, or None.
        labeled_iter_: for the same rows, the round from which each has kept that label. It is 0
            for a given label and −1 for none.
        pseudo_labels_: of shape (rounds, rows), the position in `classes_` of the pseudo-label
            that each round gave each row, or −1.
        choice_: the `ThresholdChoice` of `confidence="auto"`. It is None otherwise, or if no
            unlabeled row was used, and so are the next two.
        confidence_: the chosen confidence for each of `classes_`. At 1, no row is kept.
        threshold_: the same as log-odds. Given as `threshold`, it repeats the fit.

    Examples:
        >>> x, y = [[-2], [-1], [1], [2], [1.5]], ["no", "no", "yes", "yes", None]
        >>> SelfTrainingClassifier().fit(x, y).transduction_.tolist()
        ['no', 'no', 'yes', 'yes', 'yes']
    """

    _largest_default_eta = 2.0

    def __init__(
        self,
        *,
        labeler: Labeler | str | None = None,
        threshold: Any = None,
        confidence: Any = None,
        rounds: int = 5,
        teacher: str = "minimiser",
        eta: float | None = None,
        model: Model | str | None = None,
        nu: float | None = None,
        alpha: float = math.inf,
        prior_scale: float | None = None,
        sampler: Sampler | str | None = None,
        standardize: bool = True,
        unlabeled: Any = "auto",
        encoder: str | Path | None = None,
        random_state: Any = 0,
    ) -> None:
        self.labeler, self.threshold, self.confidence = labeler, threshold, confidence
        self.rounds, self.teacher, self.eta = rounds, teacher, eta
        self.model, self.nu = model, nu
        self.alpha, self.prior_scale, self.sampler = alpha, prior_scale, sampler
        self.standardize, self.unlabeled, self.random_state = standardize, unlabeled, random_state
        self.encoder = encoder

    def _method(self) -> Method:
        labeler: Any = DEFAULT_LABELER if self.labeler is None else self.labeler
        confidence = self.confidence
        if isinstance(confidence, str):
            if not is_auto(confidence):
                raise InputError(f'confidence must be a probability or "auto", not {confidence!r}')
            confidence = 0.5  # until it is chosen
        return PseudoLabel(
            threshold=self.threshold,
            confidence=confidence,
            labeler=labeler,
            rounds=self.rounds,
            teacher=self.teacher,
        )

    def _learn(
        self, run: Callable[[Method], Fitted], method: Method, x: np.ndarray, labels: Labels
    ) -> Predictor:
        self.choice_ = self.confidence_ = self.threshold_ = None
        if is_auto(self.confidence) and method.uses_unlabeled:
            seed = check_random_state(self.random_state).randint(2**31)
            choice, fitted = choose_threshold(
                lambda threshold: run(method.replace(threshold=threshold)), x, labels, seed
            )
            self.choice_ = choice
            self.confidence_, self.threshold_ = choice.chosen.confidence, choice.chosen.threshold
        else:
            fitted = run(method)
        record_pseudo_labels(self, labels, fitted.pseudo_labels)
        return fitted.predictor


class EntropyMinClassifier(_WeightedPool):
    """Logistic or softmax regression that also seeks confident predictions on unlabeled rows.

    The default ridge is ν = 1/n. `SemiSupervisedClassifier` describes the other parameters.

    Args:
        eta: the weight η of the unlabeled rows' mean entropy. By default 0.3, or m/n if that is
            less. Much more can put every row in one class.
    """

    _largest_default_eta = 0.3

    def __init__(
        self,
        *,
        eta: float | None = None,
        model: Model | str | None = None,
        nu: float | None = None,
        alpha: float = math.inf,
        prior_scale: float | None = None,
        sampler: Sampler | str | None = None,
        standardize: bool = True,
        unlabeled: Any = "auto",
        encoder: str | Path | None = None,
        random_state: Any = 0,
    ) -> None:
        self.eta, self.model, self.nu = eta, model, nu
        self.alpha, self.prior_scale, self.sampler = alpha, prior_scale, sampler
        self.standardize, self.unlabeled, self.random_state = standardize, unlabeled, random_state
        self.encoder = encoder

    def _method(self) -> Method:
        return EntropyMin()
