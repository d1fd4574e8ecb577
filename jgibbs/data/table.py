"""A real labeled table as the source of rows."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from jgibbs.core import BLOCK_SIZE, Data, Sample, Sizes, one_hot
from jgibbs.data.shuffle import shuffled
from jgibbs.errors import InputError


class Table(Data):
    """A fully labeled table, whose labels the simulation hides.

    Rows are drawn without replacement. The labeled sets of a block are disjoint, and its
    unlabeled rows come from outside all of them. Standard errors are conditional on the table.

    Args:
        x: the features, one row for each example.
        y: labels of any type. In sorted order they become −1 and +1, or 0, 1, 2, …
        standardize: give each feature mean 0 and variance 1 over all rows.
        intercept: add a constant feature, which is under the ridge like the others.
    """

    x: Float[np.ndarray, "rows features"]
    y: Float[np.ndarray, " rows"]
    labels: tuple[str, ...] = eqx.field(static=True)

    _sealed = ("sample",)

    def __init__(
        self, x: ArrayLike, y: ArrayLike, *, standardize: bool = True, intercept: bool = True
    ) -> None:
        features = _checked_features(x)
        labels, index = _checked_labels(y, len(features))
        if standardize:
            centre, scale = standard_scale(features)
            features = (features - centre) / scale
        if intercept:
            features = np.column_stack([features, np.ones(len(features))])
        self.x = features
        self.y = 2.0 * index - 1 if len(labels) == 2 else index.astype(np.float64)
        self.labels = labels

    def __repr__(self) -> str:
        rows, features = self.x.shape
        return f"Table({rows:,} rows, {features} features, {self.classes} classes)"

    @property
    def classes(self) -> int:
        return len(self.labels)

    @property
    def class_shares(self) -> Float[Array, " classes"]:
        return one_hot(jnp.asarray(self.y), self.classes).mean(axis=1)

    @property
    def unlimited(self) -> bool:
        return False

    def block_size(self, sizes: Sizes) -> int:
        n, outside = sizes.labeled, sizes.unlabeled + sizes.other
        trials = min(BLOCK_SIZE, (len(self.y) - outside) // n)
        if trials < 2:
            raise InputError(
                f"n = {n} with m = {sizes.unlabeled} needs {2 * n + outside:,} rows, so that two "
                f"labeled sets can test each other, but the table has {len(self.y):,}. "
                "Lower n or lam"
            )
        return trials

    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        return self._take(shuffled(key, len(self.y), np.arange(rows)))

    def draw(self, key: PRNGKeyArray, sizes: Sizes) -> list[Sample]:
        trials = self.block_size(sizes)
        inside = trials * sizes.labeled
        outside = len(self.y) - inside
        # Any window of a shuffled list is a uniform sample, so one shuffle serves every trial.
        starts = np.arange(trials)[:, None] * (outside // trials)
        windows = inside + (starts + np.arange(sizes.other + sizes.unlabeled)) % max(1, outside)
        places = np.hstack([np.arange(inside).reshape(trials, -1), windows])
        index = shuffled(key, len(self.y), places.ravel()).reshape(places.shape)
        labeled, other, unlabeled = jnp.split(index, np.cumsum([sizes.labeled, sizes.other]), 1)
        return [self._take(part) for part in (labeled, unlabeled, other)]

    def _take(self, index: Int[Array, "*trials rows"]) -> Sample:
        return jnp.asarray(self.x)[index], jnp.asarray(self.y)[index]


def standard_scale(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant column gets a scale of 1."""
    constant = x.min(axis=0) == x.max(axis=0)
    return np.where(constant, x[0], x.mean(axis=0)), np.where(constant, 1, x.std(axis=0))


def _checked_features(x: ArrayLike) -> np.ndarray:
    try:
        features = np.array(x, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must be numeric: {error}") from None
    if features.ndim != 2 or features.size == 0:
        raise InputError(f"x must have the shape (rows, features), not {features.shape}")
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        raise InputError(f"x[{row}, {column}] is {features[row, column]}, but must be finite")
    return features


def _checked_labels(y: ArrayLike, rows: int) -> tuple[tuple[str, ...], np.ndarray]:
    import pandas as pd  # here, so that simulated data do not wait for it

    if np.shape(y) != (rows,):
        raise InputError(f"y must have one label for each of {rows} rows, not shape {np.shape(y)}")
    index, labels = pd.factorize(np.asarray(y), sort=True)
    if (index < 0).any():
        raise InputError(f"y[{index.argmin()}] is missing, but a Table needs every row's label")
    if len(labels) < 2:
        raise InputError("y must hold at least two classes")
    return tuple(str(label) for label in labels), index
