"""What every classifier does, whatever it learns with: read rows and labels, predict and score."""

import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from jgibbs.errors import InputError
from jgibbs.estimators.inputs import encode_rows, learn_rows
from jgibbs.estimators.labels import Labels, is_auto, read_labels
from jgibbs.scaling import Bounds
from jgibbs.tables.spelling import group_spellings, listing


class NoUnlabeledRowsWarning(UserWarning):
    """A semi-supervised classifier was given no unlabeled row."""


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose `fit` starts with `training_rows` and ends with a `predictor_`.

    Attributes:
        standardize: give each feature mean 0 and variance 1 over all training rows. A feature
            of zeros and ones is centred and doubled. A wild cell, two widths beyond its column's
            middle 98%, is drawn in by a logarithm, as are that column's later ones.
        unlabeled: the label that marks a row as unlabeled, as a missing label always does.
            None is no marker. "auto" is −1, unless a label is missing, `X_unlabeled` is given, or
            the labels are just −1 and +1.
        encoder: a sentence-transformers model for a DataFrame's free text, by name or as a
            folder. Without one, its words are counted.
        random_state: seeds whatever is random, such as a sampler.
        classes_: the classes, as they were given.
        n_labeled_: the number of labeled rows.
        n_unlabeled_: the number of unlabeled rows.
        feature_encoding_: how the columns of `X` became features.
        columns_used_: their positions, which are all but the emptiest of a huge sparse matrix.
        wild_cells_: the row and the feature of each wild cell.
        predictor_: all that it takes to turn features into probabilities.
    """

    standardize: bool
    unlabeled: Any
    encoder: str | Path | None = None
    random_state: Any

    # scikit-learn's searches and wrappers fit clones, and may change the rows on the way.
    _is_clone = False
    _saw_marker = False

    def __sklearn_clone__(self) -> Self:
        copy = self.unfitted()
        copy._is_clone = True
        return copy

    def unfitted(self) -> Self:
        """A copy with the same parameters, to be fitted directly."""
        return super().__sklearn_clone__()

    @property
    def is_supervised(self) -> bool:
        """Whether its parameters leave the unlabeled rows out."""
        return False

    def ridge_settings(self, ridges: np.ndarray) -> list[dict[str, Any]]:
        """The parameters that give it each of these ridges ν, if it has a ridge to set."""
        return []

    def _learn_features(self, X: Any, X_unlabeled: Any, left_out: np.ndarray) -> np.ndarray:
        return learn_rows(self, X, X_unlabeled, left_out)

    def _features(self, X: Any) -> np.ndarray:
        return encode_rows(self, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that is 0."""
        check_is_fitted(self, "predictor_")
        return self.predictor_.log_proba(self._features(X))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log-odds of the second of two classes, or else each class's log-probability."""
        log_p = self.predict_log_proba(X)
        return self._as_decisions(log_p[:, 1] - log_p[:, 0] if len(self.classes_) == 2 else log_p)

    def _as_decisions(self, scores: np.ndarray) -> np.ndarray:
        """The scores, unless they may be for `CalibratedClassifierCV` beside a marker.

        That takes the marker for a third class, and a binary score for the wrong class's. A
        search's scorer passes, as `LabeledKFold` holds out no more rows than it leaves labels.
        """
        if self._saw_marker and scores.ndim == 1 and len(scores) > self.n_labeled_ + 1:
            raise InputError(
                "a wrapper such as CalibratedClassifierCV would take the unlabeled rows' marker "
                "for a class. Give it the labeled rows alone, and pass the others to its fit as "
                "X_unlabeled. In a search, mark them with NaN or None"
            )
        return scores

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


def training_rows(
    estimator: TableClassifier,
    X: ArrayLike,
    y: ArrayLike,
    X_unlabeled: ArrayLike | None,
    least_classes: int = 2,
    weight: np.ndarray | None = None,
) -> tuple[np.ndarray, Labels]:
    """The features of the rows of `X` and then of `X_unlabeled`, with their labels.

    A row of `X` whose `weight` is 0 has no say in how columns become features.
    """
    labels = read_labels(y, estimator.unlabeled, X_unlabeled is not None)
    left_out = np.zeros(len(labels.index), bool) if weight is None else weight == 0
    x = estimator._learn_features(X, X_unlabeled, left_out)
    _check_classes(labels, least_classes)
    _check_unlabeled_rows(estimator, y, labels, len(x) - len(labels.index))
    index = np.append(labels.index, np.full(len(x) - len(labels.index), -1))
    used = np.append(~left_out, np.ones(len(x) - len(left_out), bool))
    bounds = Bounds.of(x[used]) if estimator.standardize else Bounds.none(x.shape[1])
    estimator.wild_cells_ = np.argwhere(bounds.are_wild(x) & used[:, None])
    return x, Labels(labels.classes, index)


def _check_unlabeled_rows(
    estimator: TableClassifier, y: ArrayLike, labels: Labels, other_rows: int
) -> None:
    """Say so where a wrapper may have hidden some of them."""
    if estimator._is_clone:
        estimator._saw_marker = len(read_labels(y, None).classes) > len(labels.classes)
    if estimator._is_clone and other_rows == len(labels.index):
        raise InputError(
            "X_unlabeled is exactly as long as X, so cross-validation may have sliced it. Leave "
            "one of its rows out, or put them in X with missing labels and use LabeledKFold"
        )
    if labels.known.all() and not other_rows and not estimator.is_supervised:
        warnings.warn(
            f"no row is unlabeled, so {type(estimator).__name__} learns from labels alone. "
            "Wrappers such as VotingClassifier turn the marker -1 into a class: give them the "
            "labeled rows alone, and pass the others as X_unlabeled",
            NoUnlabeledRowsWarning,
            stacklevel=4,
        )


def _check_classes(labels: Labels, least: int) -> None:
    classes = labels.classes
    if classes.dtype.kind in "fc" and not all(label % 1 == 0 for label in classes.tolist()):
        raise InputError(
            f"Unknown label type: continuous. y holds {listing(map(str, classes), 3)}, which "
            "look like measurements. If they are classes, pass them as strings"
        )
    if len(classes) < least:
        found = f"one class, {classes.tolist()[0]!r}" if len(classes) else "none"
        raise InputError(
            f"the labeled rows must hold at least two classes, but hold {found}; "
            f"{(~labels.known).sum():,} rows were read as unlabeled (see unlabeled=)"
        )
    groups = group_spellings(dict(zip(map(str, classes), labels.counts.tolist(), strict=True)))
    if alike := sorted(text for group in groups if len(group) > 1 for text in group):
        message = f"the labels {listing(map(repr, alike))} differ only in spelling, but count as "
        warnings.warn(f"{message}different classes", stacklevel=4)
