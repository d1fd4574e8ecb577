"""How good is a classifier, and did the unlabeled rows help? A paired cross-validation."""

import math
import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jgibbs.errors import InputError, check_seed
from jgibbs.estimators.ensemble.classifier import GibbsEnsembleClassifier
from jgibbs.estimators.inputs import CellWarning
from jgibbs.estimators.report.intervals import check_level
from jgibbs.estimators.report.verdict import HeldOut, Truth, Verdict, judge
from jgibbs.estimators.splitting import folds_that_keep_classes
from jgibbs.estimators.tabular import NoUnlabeledRowsWarning, TableClassifier, training_rows
from jgibbs.folds import copy_groups, each_alone
from jgibbs.kernels import subsample
from jgibbs.progress import Progress
from jgibbs.scaling import Scaling

FOLDS = 10
# The unlabeled rows enter as a mean, which has settled by then.
MOST_UNLABELED = 20_000
# The supervised classifier's ridges, times the number of labels.
RIDGES = 4.0 ** np.arange(-2, 5)


def evaluate(
    estimator: TableClassifier,
    X: ArrayLike,
    y: ArrayLike,
    X_unlabeled: ArrayLike | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
    progress: bool = False,
) -> Verdict:
    """A classifier's error, and its gain over the same classifier given no unlabeled rows.

    Each labeled row is held out once with its copies, in ten stratified folds, and scored by both.
    Beyond 4,000 labeled rows, about so many are held out. Unlabeled rows bring a ridge of their
    own, so the supervised classifier gets whichever ridge is best for each loss. Both share one
    standardisation. Where the gain cannot be estimated, the verdict gives the `reason`.

    Args:
        estimator: the classifier to judge. It is left as it is.
        X: as for its `fit`.
        y: as for its `fit`.
        X_unlabeled: as for its `fit`.
        level: the intervals' confidence level.
        seed: for the folds. The ensemble's come from its own `random_state`.
        progress: show a progress bar, or write a line now and then to a log.
    """
    if not isinstance(estimator, TableClassifier):
        raise InputError(
            f"estimator must be a classifier of jgibbs.estimators, not {type(estimator).__name__}. "
            "For a pipeline, pass its last step and the transformed rows"
        )
    if not hasattr(estimator, "predict_log_proba"):
        raise InputError(f"{type(estimator).__name__} has no probabilities, which a verdict needs")
    check_level(level)
    estimator, seed = estimator.unfitted(), check_seed(seed)
    if isinstance(estimator, GibbsEnsembleClassifier):  # its fit holds out every labeled row
        return estimator.fit(X, y, X_unlabeled).verdict(level)
    x, labels = training_rows(estimator, X, y, X_unlabeled)
    x = Scaling.of(x, estimator.standardize, 0)(x)[:, :-1]
    positions, pool = np.flatnonzero(labels.known), x[~labels.known]
    x, y = x[positions], labels.index[positions]
    groups = copy_groups(x, y, pool)
    searched, groups = groups >= 0, each_alone(groups)
    truth = Truth(labels.classes, y, groups, np.ones(len(y)), positions, len(y), len(pool))
    count = math.ceil(FOLDS * searched.mean())
    folds = folds_that_keep_classes(y, groups, count, np.random.default_rng(seed), searched)
    estimator.unlabeled = estimator.encoder = None  # the folds get classes and numbers
    if estimator.standardize:  # that has been done, once for all the folds
        estimator.set_params(standardize=False)
    baselines = [] if truth.why_no_gain else _baselines(estimator, len(y))
    pool = subsample(pool, MOST_UNLABELED, seed)
    with warnings.catch_warnings(action="ignore", category=CellWarning):
        rows, log_p = _cross_validate(
            estimator, baselines, x, labels.classes[y], labels.classes, pool, folds, progress
        )
    supervised = None if estimator.is_supervised else log_p[1:]
    return judge(HeldOut(rows, log_p[0], supervised), truth, level)


def estimate_gain(
    estimator: TableClassifier,
    X: ArrayLike,
    y: ArrayLike,
    X_unlabeled: ArrayLike | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
    progress: bool = False,
) -> Verdict:
    """`evaluate`, for a caller that needs the gain.

    Raises:
        InputError: there are no unlabeled rows to use, or too few labeled ones to hold out.
    """
    verdict = evaluate(estimator, X, y, X_unlabeled, level=level, seed=seed, progress=progress)
    if verdict.reason:
        raise InputError(f"the gain cannot be estimated, as {verdict.reason}")
    return verdict


def _baselines(estimator: TableClassifier, labeled: int) -> list[TableClassifier]:
    """The classifier as it is, and at each of `RIDGES` if it has a ridge."""
    if estimator.is_supervised:
        return []
    ridges = estimator.ridge_settings(RIDGES / labeled)
    return [estimator.unfitted().set_params(**setting) for setting in [{}, *ridges]]


def _cross_validate(
    estimator: TableClassifier,
    baselines: list[TableClassifier],
    x: np.ndarray,
    y: np.ndarray,
    classes: np.ndarray,
    pool: np.ndarray,
    folds: np.ndarray,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out rows, and their log-probabilities by the estimator and then each baseline."""
    log_p = np.empty((1 + len(baselines), len(y), len(classes)))
    numbers = np.unique(folds[folds >= 0])
    with Progress("folds", progress) as bar:
        bar.start(len(numbers))
        for fold in numbers:
            train, test = folds != fold, folds == fold
            with warnings.catch_warnings(action="ignore", category=NoUnlabeledRowsWarning):
                estimator.fit(x[train], y[train], pool)
                fitted = [estimator, *(baseline.fit(x[train], y[train]) for baseline in baselines)]
            columns = pd.Index(estimator.classes_).get_indexer(classes)  # it may know more
            log_p[:, test] = [each.predict_log_proba(x[test])[:, columns] for each in fitted]
            bar.advance()
    return np.flatnonzero(folds >= 0), log_p[:, folds >= 0]
