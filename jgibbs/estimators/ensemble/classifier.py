"""The ensemble as a scikit-learn classifier."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from jgibbs.errors import InputError
from jgibbs.estimators.ensemble import priors
from jgibbs.estimators.ensemble.members import QUICK, SEMI_SUPERVISED, SUPERVISED, Learner
from jgibbs.estimators.ensemble.mixture import Member, Mixture, one_thread
from jgibbs.estimators.ensemble.terms import as_saved
from jgibbs.estimators.ensemble.training_set import (
    LabeledRows,
    MemberFit,
    TrainingSet,
    checked_weights,
    sorted_rows,
)
from jgibbs.estimators.ensemble.views import Views
from jgibbs.estimators.ensemble.weights import weigh
from jgibbs.estimators.labels import Labels
from jgibbs.estimators.report.verdict import HeldOut, Truth, Verdict, judge
from jgibbs.estimators.tabular import TableClassifier, training_rows
from jgibbs.folds import can_hold_out, each_alone

# Kernels and graphs cost the cube of their rows.
MOST_LABELED, MOST_UNLABELED = 2000, 2000
# A member with less weight is not worth the time that it takes to predict.
_LEAST_WEIGHT = 0.002
# How unlikely random labels must be before "auto" estimates the prior, or the user is told.
_UNLIKELY_IF_BALANCED, _UNLIKELY = 0.1, 0.002
# With fewer labels of each class, an error in the boundary passes for uneven class shares.
_LEAST_TO_ESTIMATE = 3


class GibbsEnsembleClassifier(TableClassifier):
    """Thirteen learners, weighted by a Gibbs posterior on their held-out Brier scores.

    They range from logistic regression and extra trees to self-training and Gaussian processes
    on a graph of all rows. Kernels, graphs and the verdict use up to 2,000 labeled and 2,000
    unlabeled rows, drawn at random. Logistic regression and the trees learn from all the labels.

    `TableClassifier` describes the parameters that are not listed here.

    Args:
        class_prior: the classes' shares of the rows to predict. Give the second class's share, a
            share for each class, or a dict that may leave one class out. "labeled" takes the
            labeled rows for a random sample, and "estimate" finds the shares of the unlabeled
            ones. "auto" estimates them if every class has as many labels, at least three, and the
            unlabeled rows look different.
        class_weight: a dict of factors on the classes' probabilities, as for unequal costs of
            errors. "balanced" gives a rare class the say of a common one.

    Attributes:
        weights_: each member's weight, by name, the largest first.
        class_prior_: the shares that the probabilities assume.
        class_prior_source_: "labeled", "given" or "estimate".
        labels_look_random_: False if, with no prior given, the labeled rows are clearly unlike
            the unlabeled ones.

    Examples:
        >>> x, y = [[-2], [-1], [1], [2], [1.5]], ["no", "no", "yes", "yes", None]
        >>> GibbsEnsembleClassifier().fit(x, y).predict([[3]]).tolist()
        ['yes']
    """

    def __init__(
        self,
        *,
        class_prior: Any = "auto",
        class_weight: Any = None,
        standardize: bool = True,
        unlabeled: Any = "auto",
        encoder: str | Path | None = None,
        random_state: Any = 0,
    ) -> None:
        self.class_prior, self.class_weight, self.encoder = class_prior, class_weight, encoder
        self.standardize, self.unlabeled, self.random_state = standardize, unlabeled, random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_unlabeled: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from labeled and unlabeled rows.

        Args:
            X: an array, a sparse matrix, or a DataFrame that may hold categories, dates and text.
            y: each row's label. None, NaN, an empty string or the marker means unlabeled.
            X_unlabeled: more unlabeled rows.
            sample_weight: how much each row of `X` counts, beside the others. A row of weight 0 is
                left out. The other unlabeled rows count alike.

        Raises:
            InputError: a setting is invalid, or the labels are ambiguous or of one class.
        """
        weight = None if sample_weight is None else checked_weights(sample_weight, y)
        x, labels = training_rows(self, X, y, X_unlabeled, weight=weight)
        weight = np.ones(len(x)) if weight is None else np.r_[weight, np.ones(len(x) - len(weight))]
        pool = x[~labels.known & (weight > 0)]
        self.n_labeled_, self.n_unlabeled_ = int((labels.known & (weight > 0)).sum()), len(pool)
        # The trees are many and small, so checking each one's settings would take most of the time.
        with one_thread(), config_context(skip_parameter_validation=True, assume_finite=True):
            labeled, positions, self.classes_ = sorted_rows(x, labels, weight)
            seed = check_random_state(self.random_state).randint(2**31)
            views, data, order = _training_set(labeled, pool, self.standardize, seed)
            self._fit(views, data, positions[order])
        return self

    def verdict(self, level: float = 0.95) -> Verdict:
        """The expected error and the gain from the unlabeled rows, from the fit's held-out rows."""
        check_is_fitted(self, "predictor_")
        return judge(self._held_out, self._truth, level, self.weights_)

    def _fit(self, views: Views, data: TrainingSet, positions: np.ndarray) -> None:
        everyone, pool = data.all_labeled, views.rows[len(data.y) :]
        labeled_shares = np.bincount(everyone.y, everyone.weight) / everyone.weight.sum()
        shares = self._given_shares(len(pool))
        supervised = {name: learn(data) for name, learn in SUPERVISED.items()}
        mixture, alone = _mix(views, data.without_unlabeled(), supervised)
        self.class_prior_source_ = "labeled" if shares is None else "given"
        assumed = labeled_shares if shares is None else shares
        shift = shift_alone = np.log(assumed / labeled_shares)
        held_out, self.labels_look_random_ = alone, True
        if len(pool):
            if shares is None:
                shares = self._estimated_shares(
                    alone, mixture.log_proba(pool), data, labeled_shares
                )
            mixture, held_out = _mix(views, data.with_shares(shares), supervised)
            if shares is not None and len(pool) >= priors.LEAST_ROWS:
                shift = priors.shift_to(shares, mixture.log_proba(pool))
        self.class_prior_ = labeled_shares if shares is None else shares
        costs = np.log(self._class_factors())
        self.weights_ = {m.name: m.weight for m in sorted(mixture.members, key=lambda m: -m.weight)}
        members = tuple(member for member in mixture.members if member.weight >= _LEAST_WEIGHT)
        self.predictor_ = Mixture(views, members, shift + costs)

        rows = np.flatnonzero(can_hold_out(everyone.y, everyone.group)[: len(data.y)])
        log_p = priors.shifted(held_out[rows], shift + costs)
        log_p_alone = priors.shifted(alone[rows], shift_alone + costs)
        weight = everyone.weight * (self.class_prior_ / labeled_shares)[everyone.y]
        self._held_out = HeldOut(rows, log_p, log_p_alone[None], shift + costs)
        counts = self.n_labeled_, self.n_unlabeled_
        self._truth = Truth(self.classes_, everyone.y, everyone.group, weight, positions, *counts)

    def _given_shares(self, unlabeled: int) -> np.ndarray | None:
        prior = self.class_prior
        if not isinstance(prior, str) or prior not in priors.WORDS:
            return None if prior is None else priors.checked_prior(prior, self.classes_)
        if prior == "estimate" and unlabeled < priors.LEAST_ROWS:
            raise InputError(
                f"estimating class_prior needs {priors.LEAST_ROWS} unlabeled rows, and there are "
                f"{unlabeled}. Give the shares"
            )
        return None

    def _estimated_shares(
        self, held_out: np.ndarray, log_p: np.ndarray, data: TrainingSet, labeled_shares: np.ndarray
    ) -> np.ndarray | None:
        if len(log_p) < priors.LEAST_ROWS:
            return None
        chance = priors.chance_of_random_labels(held_out, log_p)
        self.labels_look_random_ = chance > _UNLIKELY
        balanced = np.ptp(labeled_shares) < 1e-9 and np.bincount(data.y).min() >= _LEAST_TO_ESTIMATE
        by_design = balanced and chance < _UNLIKELY_IF_BALANCED
        if self.class_prior == "estimate" or (self.class_prior == "auto" and by_design):
            self.class_prior_source_ = "estimate"
            return priors.estimate_shares(log_p, labeled_shares)
        return None

    def _class_factors(self) -> np.ndarray:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return 1 / self.class_prior_
        given = {} if self.class_weight is None else self.class_weight
        factors = given.values() if isinstance(given, Mapping) else [None]
        if all(isinstance(factor, Real) and 0 < float(factor) < np.inf for factor in factors):
            return priors.by_class("class_weight", given, self.classes_, 1)
        raise InputError(
            f'class_weight must be "balanced" or a dict of numbers above 0, not {given!r}'
        )


def quick_mixture(x: np.ndarray, labels: Labels, seed: int) -> Mixture:
    """The ensemble's quick members alone, with no verdict, in a quarter of its time."""
    with one_thread(), config_context(skip_parameter_validation=True, assume_finite=True):
        labeled = sorted_rows(x, labels, np.ones(len(x)))[0]
        views, data, _ = _training_set(labeled, x[~labels.known], True, seed)
        return _mix(views, data, {}, QUICK)[0]


def _training_set(
    labeled: LabeledRows, pool: np.ndarray, standardize: bool, seed: int
) -> tuple[Views, TrainingSet, np.ndarray]:
    """Also the order in which it holds the labeled rows."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(labeled.y))
    order = order[np.argsort(labeled.group[order] < 0, kind="stable")]
    # Every class has a row among the first, however rare it is.
    firsts = np.unique(labeled.y[order], return_index=True)[1]
    own, further = np.split(np.r_[order[firsts], np.delete(order, firsts)], [MOST_LABELED])
    labeled = labeled._replace(group=each_alone(labeled.group))
    # Further rows are never held out, so they must not be copies of those that are.
    further = further[~np.isin(labeled.group[further], labeled.group[own])]
    sample = pool[np.sort(rng.permutation(len(pool))[:MOST_UNLABELED])]
    views = Views.of(np.r_[labeled.x, pool], np.r_[labeled.x[own], sample], standardize)
    _, y, weight, group = labeled.take(own)
    others = labeled.take(further)._replace(x=views.standard(labeled.x[further]))
    data = TrainingSet(views.of_rows, y, weight, group, len(firsts), None, others, seed)
    return views, data, np.r_[own, further]


def _mix(
    views: Views,
    data: TrainingSet,
    fitted: dict[str, MemberFit],
    learners: dict[str, Learner] = SEMI_SUPERVISED,
) -> tuple[Mixture, np.ndarray]:
    """The weighted members, and the labeled rows' held-out log-probabilities."""
    fits = fitted | {name: learn(data) for name, learn in learners.items()}
    weights, slopes, offsets, held_out = weigh(data, list(fits.values()))
    members = (
        Member(
            name,
            float(weights[i]),
            float(slopes[i]),
            slopes[i] * fit.intercept + offsets[i],
            tuple(map(as_saved, fit.terms)),
        )
        for i, (name, fit) in enumerate(fits.items())
    )
    return Mixture(views, tuple(members), np.zeros(data.classes)), held_out
