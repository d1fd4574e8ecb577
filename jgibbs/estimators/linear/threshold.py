"""Choosing a threshold without the hidden labels, by agreement with the ensemble.

The rule runs on the user's own rows with each threshold. The best is the one whose predictions on
the unlabeled rows have the least expected error under the ensemble's probabilities.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from jgibbs.estimators.ensemble.classifier import quick_mixture
from jgibbs.estimators.labels import Labels
from jgibbs.estimators.linear.predictor import Fitted
from jgibbs.estimators.report.threshold import Candidate, ThresholdChoice
from jgibbs.kernels import subsample

# The part of each class that the first teacher keeps. Fixed confidences would not do, as a
# teacher's grow with the features, and shrink with the ridge and the classes.
_KEEP_RATES = (1, 0.8, 0.6, 0.4, 0.2)
# Two classes gain less from so fine a list than from trusting either one more than the other.
_KEEP_RATES_OF_TWO = (1, 0.6, 0.2)
# The rule learns from all the unlabeled rows. So many are enough to compare its predictions, and
# for the ensemble to learn from, whose time grows with their square.
_MOST_COMPARED, _MOST_FOR_ENSEMBLE = 2048, 768


def choose_threshold(
    fit: Callable[[np.ndarray], Fitted], x: np.ndarray, labels: Labels, seed: int
) -> tuple[ThresholdChoice, Fitted]:
    """The choice, and the fit with the chosen threshold.

    Args:
        fit: runs the rule with thresholds of shape (1, classes).
        x: the features of the labeled and the unlabeled rows.
        labels: those rows' labels.
        seed: for the ensemble.
    """
    known, classes = labels.known, len(labels.classes)
    pool = subsample(x[~known], _MOST_COMPARED, seed)
    seen = subsample(pool, _MOST_FOR_ENSEMBLE, seed)
    own = labels._replace(index=np.r_[labels.index[known], np.full(len(seen), -1)])
    chances = np.exp(quick_mixture(np.r_[x[known], seen], own, seed).log_proba(pool))

    def run(threshold: tuple[float, ...]) -> tuple[Candidate, Fitted, np.ndarray]:
        fitted = fit(np.array([threshold]))
        log_p = fitted.predictor.log_proba(pool)
        error = 1 - chances[np.arange(len(pool)), log_p.argmax(axis=1)].mean()
        keep_rate = np.mean(fitted.pseudo_labels[-1] >= 0)
        return Candidate(threshold, float(keep_rate), float(error)), fitted, log_p

    teacher = run((math.inf,) * classes)
    runs = [*map(run, _thresholds(teacher[2], chances.sum(axis=0))), teacher]
    runs.sort(key=lambda run: run[0].expected_error)  # a tie goes to the earliest
    candidates, own_error = tuple(run[0] for run in runs), 1 - chances.max(axis=1).mean()
    names = tuple(map(str, labels.classes))
    return ThresholdChoice(candidates, float(own_error), names), runs[0][1]


def _thresholds(log_p: np.ndarray, sizes: np.ndarray) -> list[tuple[float, ...]]:
    """One that keeps every row, and those that keep a given part of each class.

    A teacher with few labels favours some classes, and one threshold for all would feed that back.
    So each class gets its own, as in Zou et al. (2018). This errs less than one threshold, or than
    following the gradient, and needs no labeler to have one.

    Args:
        log_p: the first teacher's log-probabilities.
        sizes: how many of those rows the ensemble expects in each class.
    """
    classes, ordered = len(sizes), np.sort(log_p, axis=1)
    log_odds = ordered[:, -1] - logsumexp(ordered[:, :-1], axis=1)
    by_class = [log_odds[log_p.argmax(axis=1) == k] for k in range(classes)]
    every_row = math.log(1 / (classes - 1))

    def keeping(count: float, log_odds: np.ndarray) -> float:
        if count >= len(log_odds):
            return every_row
        # Rounded, so that a user can type it, and it does not fall on a row that has many copies.
        return float(f"{np.quantile(log_odds, 1 - count / len(log_odds)):.4g}")

    rates = _KEEP_RATES_OF_TWO if classes == 2 else _KEEP_RATES
    found = [(every_row,) * classes, *(tuple(map(keeping, sizes * r, by_class)) for r in rates)]
    if classes == 2:
        pairs = list(itertools.pairwise(keeping(r * len(log_odds), log_odds) for r in rates))
        found += [*pairs, *(pair[::-1] for pair in pairs)]
    return list(dict.fromkeys(found))
