"""The rows that a member is given, and what it gives back.

The labeled rows are put in a form that depends neither on their order nor on that of the columns.
"""

import dataclasses
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from pandas.util import hash_array
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from jgibbs.errors import InputError
from jgibbs.estimators.ensemble.terms import Term, neighbour_weights
from jgibbs.estimators.labels import Labels
from jgibbs.folds import copy_groups, stratified_folds

FOLDS = 10
MOST_COMPONENTS = 100


class LabeledRows(NamedTuple):
    """Labeled rows, with each one's position among the classes, its weight and its group.

    A group is a row with its copies and near-copies. They are held out together.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    group: np.ndarray

    def take(self, rows: np.ndarray) -> "LabeledRows":
        return LabeledRows(*(values[rows] for values in self))


class MemberFit(NamedTuple):
    """A member's score is the sum of its `terms` and its `intercept`.

    Attributes:
        held_out: each labeled row's scores by the same member, fitted without its group's labels.
        centred: the unlabeled rows' scores have mean 0, so they say nothing of the class shares.
        prior: its weight before any label is seen, beside the other members'.
    """

    held_out: np.ndarray
    terms: tuple[Term, ...]
    intercept: np.ndarray
    centred: bool = False
    prior: float = 1.0


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Rows in each view, of which the first `len(y)` are labeled.

    Attributes:
        weight: the labeled rows' weights, of mean 1.
        group: their groups.
        shares: the classes' shares of the unlabeled rows, if they are known.
        further: labeled rows in the standard view, beyond those that kernels have room for.
    """

    views: dict[str, np.ndarray]
    y: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    classes: int
    shares: np.ndarray | None
    further: LabeledRows
    seed: int

    def without_unlabeled(self) -> "TrainingSet":
        views = {name: x[: len(self.y)] for name, x in self.views.items()}
        return dataclasses.replace(self, views=views)

    def with_shares(self, shares: np.ndarray | None) -> "TrainingSet":
        return self if shares is None else dataclasses.replace(self, shares=shares)

    def labeled(self, view: str) -> np.ndarray:
        return self.views[view][: len(self.y)]

    def centre(self, view: str, train: np.ndarray) -> np.ndarray:
        """The mean of the unlabeled rows, and of the labeled ones that `train` marks."""
        x, held_out = self.views[view], self.labeled(view)[~train]
        return (x.sum(axis=0) - held_out.sum(axis=0)) / max(len(x) - len(held_out), 1)

    @cached_property
    def all_labeled(self) -> LabeledRows:
        own = self.labeled("standard"), self.y, self.weight, self.group
        return LabeledRows(*map(np.concatenate, zip(own, self.further, strict=True)))

    @cached_property
    def varying(self) -> np.ndarray:
        """The features that are not constant, or all if none is."""
        varies = np.ptp(self.views["standard"], axis=0) > 1e-50
        return np.flatnonzero(varies | ~varies.any())

    @cached_property
    def one_hot(self) -> np.ndarray:
        return np.eye(self.classes)[self.y]

    @cached_property
    def components(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The variances and the directions of two views' leading principal components."""
        return {view: _components(self.views[view]) for view in ("standard", "rank")}

    @cached_property
    def graph(self) -> Callable[[str], sparse.csr_array]:
        """A view's symmetric weights between each row and its nearest, found on first use."""
        views = self.views
        return cache(lambda view: _symmetric(neighbour_weights(views[view])))

    def folds(self, count: int) -> np.ndarray:
        """Each labeled row's fold, with the classes spread evenly."""
        return stratified_folds(self.y, count, np.random.default_rng(self.seed), self.group)

    @cached_property
    def same_group(self) -> np.ndarray:
        """For each pair of labeled rows, whether they are held out together."""
        return self.group[:, None] == self.group

    def cross_fit(self, fit: Callable[[np.ndarray], tuple[Term, np.ndarray]]) -> MemberFit:
        """For a member with no shortcut. `fit` takes a mask of the labeled rows to train on."""
        held_out, folds = np.zeros_like(self.one_hot), self.folds(FOLDS)
        for fold in np.unique(folds):
            term, intercept = fit(folds != fold)
            x = self.labeled(term.view)
            held_out[folds == fold] = term(x[folds == fold], x) + intercept
        term, intercept = fit(folds >= 0)
        return MemberFit(held_out, (term,), intercept)


def _symmetric(weights: sparse.csr_array) -> sparse.csr_array:
    return (weights + weights.T) / 2


def _components(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x = x - x.mean(axis=0)
    if min(x.shape) > 3 * MOST_COMPONENTS:
        # Transposed, so that the random start does not depend on the order of the columns.
        found = randomized_svd(x.T, MOST_COMPONENTS, n_iter=3, transpose=False, random_state=0)
        lengths, directions = found[1], found[0].T
    else:
        _, lengths, directions = np.linalg.svd(x, full_matrices=False)
    kept = max(1, min(MOST_COMPONENTS, np.sum(lengths > 1e-7 * lengths[0])))
    return np.maximum(lengths[:kept] ** 2 / len(x), 1e-30), directions[:kept].T


def checked_weights(sample_weight: Any, y: Any) -> np.ndarray:
    weight, rows = np.asarray(sample_weight, np.float64), len(np.asarray(y))
    if weight.shape != (rows,) or not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError(f"sample_weight must be {rows:,} finite numbers, none of them negative")
    if not weight.any():
        raise InputError("every sample_weight is zero, so no row is left to learn from")
    return weight


def sorted_rows(
    x: np.ndarray, labels: Labels, weight: np.ndarray
) -> tuple[LabeledRows, np.ndarray, np.ndarray]:
    """The labeled rows in a fixed order, their positions, and the classes that have weight.

    Exact copies become one row of their total weight, so repeating a row is weighting it.
    """
    kept = np.flatnonzero(labels.known & (weight > 0))
    pool = x[~labels.known & (weight > 0)]
    present, y = np.unique(labels.index[kept], return_inverse=True)
    if len(present) < 2:
        raise InputError(
            "the labeled rows of weight above 0 must hold two classes, but hold one class"
        )
    distinct, pattern = np.unique(np.c_[y, x[kept]], return_inverse=True, axis=0)
    sorting = np.lexsort([*distinct[:, 1 + column_order(distinct[:, 1:])].T, distinct[:, 0]])
    pattern = np.argsort(sorting)[pattern]
    order = np.lexsort((weight[kept], pattern))
    kept, y, pattern = kept[order], y[order], pattern[order]
    group = copy_groups(x[kept], y, pool)
    repeats = (np.diff(pattern) == 0) & (np.diff(group) == 0) & (group[1:] >= 0)
    first = np.flatnonzero(np.r_[True, ~repeats])
    total = np.add.reduceat(weight[kept], first)
    rows = LabeledRows(x[kept[first]], y[first], total / total.mean(), group[first])
    return rows, kept[first], labels.classes[present]


def column_order(x: np.ndarray) -> np.ndarray:
    """An order that rests only on the ranks of the columns' values, for random draws to follow."""
    ranks = np.transpose([np.unique(column, return_inverse=True)[1] for column in x.T])
    # Sums of hashes are exact, so they do not depend on the order of their terms.
    cells = hash_array(ranks.ravel()).reshape(ranks.shape) * (ranks > 0)
    return np.argsort(hash_array(cells.sum(axis=1)) @ cells, kind="stable")
