"""Did the unlabeled rows help? A paired cross-validation against supervised learning."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.base import clone
from tqdm.auto import tqdm

from jgibbs.core.compiling import check_seed
from jgibbs.errors import InputError
from jgibbs.estimators.base import SemiSupervisedClassifier, training_rows
from jgibbs.estimators.labels import Labels
from jgibbs.estimators.scaling import Scaling
from jgibbs.estimators.splitting import LabeledKFold, testable_rows
from jgibbs.models.kernel import pick_centres

LEAST_LABELS = 4
FOLDS = 10
# The unlabeled rows enter as a mean, which has settled by then.
MOST_UNLABELED = 20_000
# These give the error's gain to about ±1 point, so further folds are not run.
ENOUGH_HELD_OUT = 4000


class Gain(NamedTuple):
    """A cross-validated loss without and with the unlabeled rows, and the gain's interval."""

    supervised: float
    semi_supervised: float
    low: float
    high: float

    @property
    def estimate(self) -> float:
        """Above 0 where the unlabeled rows lower the loss."""
        return self.supervised - self.semi_supervised

    @property
    def verdict(self) -> str:
        """`help`, `hurt` or `cannot tell`."""
        return "help" if self.low > 0 else "hurt" if self.high < 0 else "cannot tell"


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What the unlabeled rows do to a classifier. Print it.

    Attributes:
        error: the gain in error rate, as a fraction.
        log_loss: the gain in log-loss, which judges the probabilities, in nats.
        held_out: the number of labeled rows that the estimates rest on.
        level: the intervals' confidence level.
    """

    error: Gain
    log_loss: Gain
    held_out: int
    level: float

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for `json.dumps`."""
        gains = {
            name: {"verdict": gain.verdict, "gain": gain.estimate, **gain._asdict()}
            for name, gain in (("error", self.error), ("log_loss", self.log_loss))
        }
        return {"verdict": self.error.verdict, **vars(self), **gains}

    def __str__(self) -> str:
        error, loss, level = self.error, self.log_loss, f"{100 * self.level:g}%"
        return (
            f"On {self.held_out:,} held-out labeled rows, supervised → with the unlabeled rows:\n"
            f"  error     {error.supervised:.1%} → {error.semi_supervised:.1%}, a gain of "
            f"{100 * error.estimate:+.1f} points ({level} interval {100 * error.low:+.1f} to "
            f"{100 * error.high:+.1f})\n"
            f"  log-loss  {loss.supervised:.3f} → {loss.semi_supervised:.3f}, a gain of "
            f"{loss.estimate:+.3f} ({level} interval {loss.low:+.3f} to {loss.high:+.3f})\n"
            f"Verdict on the error: {_in_words(error)}.\n"
            f"Verdict on the log-loss: {_in_words(loss)}."
        )


def estimate_gain(
    estimator: SemiSupervisedClassifier,
    X: ArrayLike,
    y: ArrayLike,
    X_unlabeled: ArrayLike | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
    progress: bool = False,
) -> Verdict:
    """Compare a classifier with the same classifier given no unlabeled rows.

    Each labeled row is held out once, in ten stratified folds, and scored by both. They share one
    standardisation, so that only learning from the unlabeled rows counts as a gain.

    Args:
        estimator: the classifier to judge. It is left as it is.
        X: as for its `fit`.
        y: as for its `fit`.
        X_unlabeled: as for its `fit`.
        level: the intervals' confidence level.
        seed: for the folds.
        progress: show a progress bar in a terminal or a notebook.

    Raises:
        InputError: there are no unlabeled rows, or too few labeled ones to hold out.
    """
    if not isinstance(estimator, SemiSupervisedClassifier):
        raise InputError(
            f"estimator must be a classifier of jgibbs.estimators, not {type(estimator).__name__}. "
            "For a pipeline, pass its last step and the transformed rows"
        )
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, not {level}")
    estimator, seed = clone(estimator), check_seed(seed)
    x, labels = training_rows(estimator, X, y, X_unlabeled)
    if obstacle := why_no_verdict(labels):
        raise InputError(f"the gain cannot be estimated, as {obstacle}")
    x = Scaling.of(x, estimator.standardize, 0)(x)[:, :-1]
    estimator.set_params(standardize=False, unlabeled=None)
    pool = pick_centres(x[~labels.known], MOST_UNLABELED, seed)
    x, y = x[labels.known], labels.index[labels.known]

    truth, log_p = [], []
    folds = LabeledKFold(min(FOLDS, len(testable_rows(labels))), random_state=seed)
    enough = -(-ENOUGH_HELD_OUT * FOLDS // len(y))
    splits = list(itertools.islice(folds.split(x, y), enough))
    for train, test in tqdm(splits, unit=" folds", leave=False, disable=None if progress else True):
        fits = (estimator.fit(x[train], y[train], rows) for rows in (None, pool))
        log_p.append([fitted.predict_log_proba(x[test]) for fitted in fits])
        truth.append(y[test])
    return compare(np.concatenate(log_p, axis=1), np.concatenate(truth), level)


def why_no_verdict(labels: Labels) -> str:
    """What stands in the way of an estimate, if anything does."""
    if labels.known.all():
        return "no row is unlabeled"
    if len(testable_rows(labels)) < LEAST_LABELS:
        return f"fewer than {LEAST_LABELS} labeled rows share their class with another"
    return ""


def compare(log_p: np.ndarray, y: np.ndarray, level: float) -> Verdict:
    """From the supervised and the other log-probabilities, of shape (2, rows, classes)."""
    wrong = log_p.argmax(axis=2, keepdims=True) != np.arange(log_p.shape[2])
    own = (slice(None), np.arange(len(y)), y)
    stakes = np.abs(log_p[0] - log_p[1]).max()
    return Verdict(
        _gain(wrong[own] * 1.0, 1, level), _gain(-log_p[own], stakes, level), len(y), level
    )


def _gain(losses: np.ndarray, stakes: float, level: float) -> Gain:
    """Student's interval on the rows' differences, with one imagined win and one imagined loss.

    A few rows often lack the rare one on which the two classifiers differ by much, and the plain
    interval is then far too narrow. `stakes` is the most that they could have differed by, had
    a row's label been another.
    """
    differences = np.append(losses[0] - losses[1], [stakes, -stakes])
    rows = len(differences)
    margin = stdtrit(rows - 1, (1 + level) / 2) * differences.std() / np.sqrt(rows)
    centre = differences.mean()
    return Gain(*map(float, (*losses.mean(axis=1), centre - margin, centre + margin)))


def _in_words(gain: Gain) -> str:
    if gain.verdict == "cannot tell":
        return "we cannot tell whether the unlabeled rows make a difference"
    return f"the unlabeled rows {gain.verdict}"
