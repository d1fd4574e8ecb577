"""PNU learning as a scikit-learn classifier."""

import math
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.utils import Tags, check_random_state

from jgibbs import pnu
from jgibbs.core import Method, Model, Sampler
from jgibbs.errors import InputError, UntrustedWarning
from jgibbs.estimators.labels import Labels
from jgibbs.estimators.linear.base import SemiSupervisedClassifier
from jgibbs.estimators.linear.predictor import Predictor, log_odds_per_score
from jgibbs.estimators.linear.training import ScaledRows
from jgibbs.estimators.tabular import training_rows
from jgibbs.kernels import MAX_CENTRES, subsample
from jgibbs.methods import PNU
from jgibbs.methods.pnu import Blend
from jgibbs.models import GaussianKernel, LinearModel, Logistic, Squared
from jgibbs.pnu.basis import bases
from jgibbs.pnu.inputs import Samples
from jgibbs.pnu.positive import best_bin, plausible_shares, separating_scores
from jgibbs.pnu.selection import Candidates, best_candidate, checked_axis, cross_validate
from jgibbs.scaling import Scaling

_BASES = ("linear", "gaussian")
_TWO_CLASS_SETTINGS = ("model", "prior_scale", "sampler")
# More rows of each sample than these hardly sharpen the class prior or a mean probability.
_MOST_ROWS = 4000
_MOST_DRAWS = 1024
# A linear model's ν times n. Cross-validating it on 20 to 50 labels did worse.
_LINEAR_RIDGE = 15
_FOLDS = 5
# In log-odds, far enough to move any score that has not saturated.
_LARGEST_SHIFT = 1e4


class PNUClassifier(SemiSupervisedClassifier):
    """Two classes, learned from an unbiased risk that needs no pseudo-labels.

    The default model is linear, with the squared loss and ν = 15/n. Five-fold cross-validation
    chooses the kernels' `nu` and `relative_width`, where they are not given.
    The score of a linear or kernel model is then shifted so that the mean probability is the prior.

    If only one class is labeled, it is the positive one, and `jgibbs.pnu.fit_nonnegative` learns
    from it and the unlabeled rows. The other class is then called "not spam" beside "spam", False
    beside True, 1 beside 0, and 0 beside any other number.

    `SemiSupervisedClassifier` describes the parameters that are not listed here.

    Args:
        mix: from −1 (the NU risk) through 0 (PN, supervised) to 1 (PU). By default, the one
            of least variance, `jgibbs.pnu.best_mix`.
        class_prior: the share of the second class, `classes_[1]`. By default it is the labeled
            rows' share, moved into the 95% interval that energy distances give for the others.
            With one labeled class it is that class's share of the unlabeled rows, by default
            from `jgibbs.pnu.positive_share`.
        basis: "linear", or "gaussian" for kernels on up to 500 rows.
        relative_width: the kernels' width, as a multiple of the median distance between them.

    Attributes:
        class_prior_: the class prior that the risk assumed.
        class_prior_interval_: with one labeled class, a 95% interval for it that allows for the
            estimate's being too high. Both ends are `class_prior` if that is given.
        mix_: the risk's mix.
    """

    _intercept = 1.0  # as in the cross-validation

    def __init__(
        self,
        *,
        mix: float | None = None,
        class_prior: float | None = None,
        basis: str = "linear",
        relative_width: float | None = None,
        model: Model | None = None,
        nu: float | None = None,
        alpha: float = math.inf,
        prior_scale: float | None = None,
        sampler: Sampler | None = None,
        standardize: bool = True,
        unlabeled: Any = "auto",
        encoder: str | Path | None = None,
        random_state: Any = 0,
    ) -> None:
        self.mix, self.class_prior = mix, class_prior
        self.basis, self.relative_width, self.model, self.nu = basis, relative_width, model, nu
        self.alpha, self.prior_scale, self.sampler = alpha, prior_scale, sampler
        self.standardize, self.unlabeled, self.random_state = standardize, unlabeled, random_state
        self.encoder = encoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, X_unlabeled: ArrayLike | None = None) -> Self:
        """Learn from unlabeled rows, and labeled ones of two classes or of one.

        Args:
            X: the features, of shape (rows, features).
            y: each row's label. None, NaN, an empty string or the marker means unlabeled.
            X_unlabeled: more unlabeled rows.

        Raises:
            InputError: a setting is invalid, or the labels are ambiguous.
            UntrustedError: the fit failed, as where the risk has no minimiser.
        """
        if self.basis not in _BASES or (self.model is not None and self.basis != "linear"):
            raise InputError(f"basis must be linear, or gaussian with no model, not {self.basis!r}")
        if self.relative_width is not None and self.basis == "linear":
            raise InputError('relative_width is the width of kernels, so needs basis="gaussian"')
        x, labels = training_rows(self, X, y, X_unlabeled, least_classes=1)
        return self._fit_positives(x, labels) if len(labels.classes) == 1 else self._fit(x, labels)

    def _fit(self, x: np.ndarray, labels: Labels) -> Self:
        super()._fit(x, labels)
        # A prior that the user gave holds for the unlabeled rows, and an estimate may not.
        pool_weight = abs(self.mix_) if self.class_prior is None else self.n_unlabeled_ / len(x)
        samples = Samples(*(x[labels.index == index] for index in (0, 1, -1)))
        # A squared loss's score estimates 2p − 1. This is the log-odds' slope in it, at the prior.
        prior = self.class_prior_
        slope = 1 / (2 * prior * (1 - prior)) if self.predictor_.model.quadratic else 1
        self.predictor_ = _calibrated(self.predictor_, samples, prior, pool_weight, slope)
        return self

    def _fit_positives(self, x: np.ndarray, labels: Labels) -> Self:
        (label,), known = labels.classes.tolist(), labels.known
        if known.all():
            raise InputError(
                f"the labeled rows hold one class, {label!r}, so PNU needs unlabeled rows, and "
                "there are none (see unlabeled=)"
            )
        self._refuse_two_class_settings()
        seed = check_random_state(self.random_state).randint(2**31)
        scaling = Scaling.of(x, self.standardize, self._intercept)
        samples = Samples(x[:0], x[known], x[~known])
        positive, pool = (scaling(rows)[:, :-1] for rows in samples[1:])
        if self.class_prior is None:
            prior, low, high = _estimate_share(positive, pool, seed)
        else:
            prior = low = high = self.class_prior
        settings = {name: getattr(self, name) for name in ("nu", "basis", "relative_width")}
        basis, w, _ = pnu.fit_nonnegative(positive, pool, class_prior=prior, seed=seed, **settings)
        if basis.width is None:  # the basis is centred, and the model is not
            model: Model = Logistic()
            w = np.append(w[:-1], w[-1] - basis.centres[0] @ w[:-1])
        else:
            model = self._kernel_model(basis, Squared())
        predictor = Predictor(scaling, model, w[None], np.ones(1))
        predictor = _calibrated(predictor, samples, prior, pool_weight=1, slope=1)
        self.classes_ = _with_other_class(label)
        sign = 1 if self.classes_[1] == label else -1
        self.predictor_ = predictor._replace(draws=sign * predictor.draws)
        self.n_labeled_, self.n_unlabeled_ = len(positive), len(pool)
        self.class_prior_, self.class_prior_interval_ = float(prior), (float(low), float(high))
        self.mix_ = 1.0
        return self

    def _refuse_two_class_settings(self) -> None:
        given = {name: getattr(self, name) is not None for name in _TWO_CLASS_SETTINGS}
        given |= {"mix": self.mix not in (None, 1), "alpha": self.alpha != math.inf}
        if any(given.values()):
            raise InputError(
                f"{max(given, key=given.__getitem__)} needs labeled rows of two classes. With one, "
                "PNU minimises the non-negative PU risk of the logistic loss"
            )

    def _parts(self, rows: ScaledRows, seed: int) -> tuple[Model, Method, Any]:
        if rows.classes > 2:
            raise InputError(
                "Only binary classification is supported by PNU, but the labeled rows hold "
                f"{rows.classes} classes. Use self-training or entropy minimisation"
            )
        x, y, pool, _ = rows
        samples = Samples(*(part[:, :-1] for part in (x[y == 0], x[y == 1], pool)))
        prior = _estimate_prior(samples, seed) if self.class_prior is None else self.class_prior
        negatives, positives, unlabeled = map(len, samples)
        mix = pnu.best_mix(prior, positives, negatives, unlabeled) if self.mix is None else self.mix
        method = PNU(mix, prior)
        self.class_prior_, self.mix_ = float(prior), float(mix)
        if self.model is not None:
            model = self._given_model()
        elif self.basis == "linear":
            model = Squared(_LINEAR_RIDGE / len(x) if self.nu is None else self.nu)
        else:
            model = self._best_kernel_model(samples, seed)
        return model, method, None

    def _best_kernel_model(self, samples: Samples, seed: int) -> Model:
        """By cross-validation, unless a class has only one label, which cannot be held out."""
        can_hold_out = min(len(samples.positive), len(samples.negative)) > 1
        ridges, widths = (pnu.RIDGES, pnu.RELATIVE_WIDTHS) if can_hold_out else (Squared().nu, 1)
        ridges = checked_axis("nu", ridges if self.nu is None else self.nu)
        widths = checked_axis(
            "relative_width", widths if self.relative_width is None else self.relative_width
        )
        blend = Blend.pnu(np.array([self.mix_]))
        grid = Candidates(blend, ridges, bases(samples, "gaussian", widths, MAX_CENTRES, seed))
        ridge = width = 0
        if len(ridges) * len(widths) > 1:
            risks = cross_validate(grid, samples, self.class_prior_, _FOLDS, seed)
            _, ridge, width = map(int, best_candidate(grid, risks, "squared"))
        return self._kernel_model(grid.bases[width], Squared(ridges[ridge]))

    def _kernel_model(self, basis: pnu.Basis, head: Squared) -> Model:
        centres = np.column_stack([basis.centres, np.full(basis.size, self._intercept)])
        return GaussianKernel(centres, basis.width, head)


def _calibrated(
    predictor: Predictor, samples: Samples, prior: float, pool_weight: float, slope: float
) -> Predictor:
    """With `slope` log-odds for each unit of score, shifted to a mean probability of `prior`.

    A ridge pulls every probability towards ½, and so does the sigmoid of a squared loss's score.
    The rows are not scaled yet, and the unlabeled ones have the share `pool_weight` of the mean.
    """
    model = predictor.model
    kept = [subsample(rows, _MOST_ROWS, 0) for rows in samples]
    x, counts = predictor.scaling(np.concatenate(kept))[:, :-1], [len(rows) for rows in kept]
    if isinstance(model, GaussianKernel):
        basis = pnu.Basis(np.asarray(model.centres)[:, : x.shape[1]], float(model.width))
        one = basis.constant(x)
    elif isinstance(model, LinearModel):
        basis = pnu.Basis(np.zeros((1, x.shape[1])), None)
        one = np.eye(1, basis.size, basis.size - 1)[0]
    else:
        return predictor
    pool_weight = pool_weight if len(samples.unlabeled) else 0
    shares = np.array([(1 - pool_weight) * (1 - prior), (1 - pool_weight) * prior, pool_weight])
    draws = slope * predictor.draws
    every = slice(None, None, 1 + len(draws) // _MOST_DRAWS)
    weight = np.outer(predictor.weights[every], np.repeat(shares / np.fmax(counts, 1), counts))
    features = basis(x).T
    shift = _shift_to_prior(draws[every] @ features, one @ features, weight, prior)
    return predictor._replace(draws=(draws + shift * one) / log_odds_per_score(model))


def _shift_to_prior(
    log_odds: np.ndarray, constant: np.ndarray, weight: np.ndarray, prior: float
) -> float:
    """The b for which log_odds + b·constant has the prior as its weighted mean probability.

    `log_odds` and `constant` broadcast to the shape of `weight`. It is 0 if there is no such b.
    """

    def excess(shift: float) -> float:
        return np.average(expit(log_odds + shift * constant), weights=weight) - prior

    # Searching outwards finds the smallest shift, should there be several.
    direction = -np.sign(excess(0))
    for reach in direction * np.geomspace(1, _LARGEST_SHIFT, 9):
        if direction * excess(reach) > 0:
            return brentq(excess, 0, reach)
    return 0.0


def _with_other_class(label: Any) -> np.ndarray:
    """Both classes, sorted as scikit-learn's scorers expect."""
    if isinstance(label, bool | int | float):
        return np.unique([label, type(label)(not label)])
    return np.array(sorted([label, f"not {label}"], key=str), object)


def _estimate_share(positive: np.ndarray, pool: np.ndarray, seed: int) -> pnu.ClassPrior:
    """`jgibbs.pnu.positive_share`, and an interval from the same scores."""
    scores = separating_scores(positive, pool, seed)
    estimate, bound = best_bin(*scores)
    estimate = _inside_unit_interval(estimate, len(pool))
    if bound >= 1:
        warnings.warn(
            f"the class prior, estimated as {estimate:.2f}, could be as high as 1: the labeled "
            "rows are too few, or too like the others. Give class_prior, or label more rows",
            UntrustedWarning,
            stacklevel=4,
        )
    low, high = plausible_shares(*scores)
    return pnu.ClassPrior(estimate, min(low, estimate), max(high, estimate))


def _estimate_prior(samples: Samples, seed: int) -> float:
    """The labels' share, moved into the interval that the unlabeled rows give."""
    negatives, positives, unlabeled = map(len, samples)
    share = positives / (positives + negatives)
    if min(positives, negatives) < 2 or not unlabeled:
        return share
    negative, positive, pool = (subsample(x, _MOST_ROWS, seed) for x in samples)
    _, low, high = pnu.class_prior(positive, negative, pool)
    if low <= share <= high:
        return share
    return _inside_unit_interval(np.clip(share, low, high), unlabeled)


def _inside_unit_interval(share: float, rows: int) -> float:
    """At least a row away from 0 and 1, which no risk accepts as a prior."""
    one_row = 1 / (rows + 2)
    return float(np.clip(share, one_row, 1 - one_row))
