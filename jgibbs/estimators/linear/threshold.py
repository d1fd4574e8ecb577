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

# The shares of the rows that the first teacher keeps, besides all and none. Fixed confidences
# would not do, as a teacher's grow with the features, and shrink with the ridge and the classes.
_KEEP_RATES = (0.8, 0.6, 0.4, 0.2)
# Two classes gain more from a threshold for each than from a finer list. Trying pairs erred less
# than following the gradient, and needs no labeler to have one.
_KEEP_RATES_OF_PAIRS = (0.6, 0.2)
# The rule learns from all the rows, but so many are enough to compare its predictions.
_MOST_COMPARED = 2048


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
    compared = labels._replace(index=np.r_[labels.index[known], np.full(len(pool), -1)])
    chances = np.exp(quick_mixture(np.r_[x[known], pool], compared, seed).log_proba(pool))

    def run(threshold: float | tuple[float, ...]) -> tuple[Candidate, Fitted, np.ndarray]:
        fitted = fit(np.full((1, classes), threshold))
        log_p = fitted.predictor.log_proba(pool)
        error = 1 - chances[np.arange(len(pool)), log_p.argmax(axis=1)].mean()
        keep_rate = np.mean(fitted.pseudo_labels[-1] >= 0)
        return Candidate(threshold, float(keep_rate), float(error)), fitted, log_p

    teacher = run(math.inf)
    runs = [*map(run, _thresholds(teacher[2])), teacher]
    runs.sort(key=lambda run: run[0].expected_error)  # a tie goes to the earliest
    candidates, own_error = tuple(run[0] for run in runs), 1 - chances.max(axis=1).mean()
    names = tuple(map(str, labels.classes))
    return ThresholdChoice(candidates, float(own_error), names), runs[0][1]


def _thresholds(log_p: np.ndarray) -> list[float | tuple[float, ...]]:
    """Those that keep some rows, from the first teacher's log-probabilities."""
    classes, ordered = log_p.shape[1], np.sort(log_p, axis=1)
    log_odds = ordered[:, -1] - logsumexp(ordered[:, :-1], axis=1)
    rates = np.array(_KEEP_RATES_OF_PAIRS if classes == 2 else _KEEP_RATES)
    every_row = math.log(1 / (classes - 1))
    # Rounded, so that a user can type them, and they do not fall on a row that has many copies.
    rounded = (float(f"{level:.4g}") for level in np.quantile(log_odds, 1 - rates))
    levels = sorted({every_row, *rounded})
    if classes > 2:
        return [*levels]
    pairs = list(itertools.pairwise([*levels, math.inf]))
    return [*levels, *pairs, *(pair[::-1] for pair in pairs)]
