"""A real labeled table as the source of rows."""

import copy
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from jgibbs.compiler.random import categorical, uniform_rows
from jgibbs.compiler.tracing import in_memory, is_traced
from jgibbs.core import BLOCK_SIZE, NO_CLASS, REAL, Data, Sample, Setting, Sizes, one_hot
from jgibbs.data.gaussian_mixture import GaussianMixture, check_covariance_size
from jgibbs.data.shuffle import shuffled
from jgibbs.errors import InputError
from jgibbs.scaling import centre_and_scale

_CACHED_NUMBERS = 2**16


def _stored(**options: Any) -> Any:
    """A field that is made from the arguments, and so is not a setting."""
    return eqx.field(metadata={"settable": False}, **options)


class Table(Data):
    """A fully labeled table, whose labels the simulation hides.

    Rows are drawn without replacement. The labeled sets of a block are disjoint, and its
    unlabeled rows come from outside all of them. Standard errors are conditional on the table.

    Args:
        x: the features, one row for each example.
        y: labels of any type. In sorted order they become −1 and +1, or 0, 1, 2, … A table that
            gives only unlabeled rows needs none, and is scaled as the test population is. Under
            a regression model they stay numbers, in their own units.
        standardize: give each feature mean 0 and variance 1 over all rows. As in the classifiers,
            a feature of zeros and ones is centred and doubled.
        intercept: add a constant feature, which is under the ridge like the others.
        leave_out: a label whose rows are set aside, to serve only as `outliers`.
    """

    x: Float[np.ndarray, "rows features"] = _stored()
    y: Float[np.ndarray, " rows"] = _stored()
    labels: tuple[str, ...] | None = _stored(static=True)
    columns: tuple[str, ...] | None = _stored(static=True)
    left_out: Float[np.ndarray, "others features"] | None = _stored()
    centre: Float[np.ndarray, " columns"] = _stored()
    scale: Float[np.ndarray, " columns"] = _stored()
    unlabeled_shares: Setting = _stored()
    offset: np.ndarray = _stored()

    _sealed = ("sample",)
    _always_finite = True

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        standardize: bool = True,
        intercept: bool = True,
        leave_out: Any = None,
    ) -> None:
        features = _checked_features(x)
        labels, index = ((), None) if y is None else _checked_labels(y, len(features))
        kept = np.ones(len(features), bool)
        if leave_out is not None:
            labels, index, kept = _without_class(labels, index, str(leave_out))
        self.centre, self.scale = np.zeros(features.shape[1]), np.ones(features.shape[1])
        if standardize:
            self.centre, self.scale = centre_and_scale(features[kept])
            features = (features - self.centre) / self.scale
        if intercept:
            features = np.column_stack([features, np.ones(len(features))])
        self.x, self.left_out = features[kept], None if kept.all() else features[~kept]
        if index is None:
            self.y = np.full(len(features), NO_CLASS)
        else:
            self.y = 2.0 * index - 1 if len(labels) == 2 else index.astype(np.float64)
        self.labels, self.unlabeled_shares, self.offset = labels, None, np.zeros(())
        self.columns = tuple(map(str, x.columns)) if hasattr(x, "columns") else None

    def __repr__(self) -> str:
        rows, features = self.x.shape
        target = "a real target" if self.labels is None else f"{self.classes} classes"
        return f"Table({rows:,} rows, {features} features, {target})"

    @property
    def classes(self) -> int:
        return REAL if self.labels is None else len(self.labels)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.labels

    @property
    def class_shares(self) -> Float[Array, " classes"]:
        return one_hot(jnp.asarray(self.y), self.classes).mean(axis=1)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.columns

    @property
    def feature_count(self) -> int:
        return self.x.shape[1]

    @property
    def has_intercept(self) -> bool:
        return self.x.shape[1] > len(self.centre)

    @property
    def unlimited(self) -> bool:
        return False

    def gaussian(self) -> GaussianMixture:
        """The table's Gaussian twin, which has its classes' shares, means and covariances.

        The twin is in the table's units after scaling, and has an intercept if the table has.
        """
        if not self.labels:
            raise InputError("a Gaussian twin needs the table's labels, and they must be classes")
        d = len(self.centre)
        check_covariance_size((self.classes, d, d))
        classes = [self.x[self.y == label, :d] for label in np.unique(self.y)]
        shares = np.array([len(rows) for rows in classes]) / len(self.y)
        return GaussianMixture(
            mean=np.stack([rows.mean(axis=0) for rows in classes]),
            covariance=np.stack([np.cov(rows.T, ddof=0).reshape(d, d) for rows in classes]),
            class_prior=shares[1] if self.classes == 2 else shares,
            intercept=self.has_intercept,
        )

    def from_raw(self, x: Array) -> Array:
        return super().from_raw((x - self.centre) / self.scale)

    def to_raw(self, x: Array) -> Array:
        return super().to_raw(x) * self.scale + self.centre

    def block_size(self, sizes: Sizes) -> int:
        n, outside, rows = sizes.labeled, sizes.unlabeled + sizes.other, len(self.y)
        if n == 0 and outside > rows:
            raise InputError(f"m = {outside:,} is more than the table's {rows:,} rows. Lower lam")
        trials = min(BLOCK_SIZE, (rows - outside) // n) if n else BLOCK_SIZE
        if trials < 2:
            raise InputError(
                f"n = {n} with m = {sizes.unlabeled} needs {2 * n + outside:,} rows, so that two "
                f"labeled sets can test each other, but the table has {rows:,}. Lower n or lam"
            )
        if self.unlabeled_shares is not None and not is_traced((self.unlabeled_shares, self.y)):
            self._check_shares(sizes.unlabeled, 1 - (trials * n + sizes.other) / rows)
        return trials

    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        return self._take(shuffled(key, len(self.y), np.arange(rows)))

    def draw(self, key: PRNGKeyArray, sizes: Sizes) -> list[Sample]:
        return self.draw_padded(key, sizes, sizes.labeled)

    def draw_padded(self, key: PRNGKeyArray, sizes: Sizes, n: Any) -> list[Sample]:
        trials, xp = self.block_size(sizes), jnp if is_traced(n) else np
        inside, trial = trials * n, np.arange(trials)[:, None]
        outside = len(self.y) - inside
        # Any window of a shuffled list is a uniform sample, so one shuffle serves every trial.
        starts, skipped = trial * (outside // trials), n if sizes.other else 0
        steps = xp.append(np.arange(sizes.other), skipped + np.arange(sizes.unlabeled))
        windows = inside + (starts + steps) % xp.maximum(1, outside)
        places = xp.hstack([trial * n + np.arange(sizes.labeled), windows])
        index = shuffled(key, len(self.y), places.ravel()).reshape(places.shape)
        labeled, other, unlabeled = jnp.split(index, np.cumsum([sizes.labeled, sizes.other]), 1)
        if self.unlabeled_shares is not None and sizes.unlabeled:
            spare = shuffled(key, len(self.y), np.arange(inside, len(self.y)))
            firsts = (starts[:, 0] + sizes.other) % outside
            unlabeled = self._by_class(jax.random.fold_in(key, 1), spare, firsts, sizes.unlabeled)
        return [self._take_each(part) for part in (labeled, unlabeled, other)]

    def for_regression(self) -> Self:
        """With its labels as a real target.

        If the features are standardized the target is centred, as the intercept is under the ridge.
        """
        if not self.labels:
            return self
        try:
            values = np.array(self.labels, np.float64)
        except ValueError as error:
            raise InputError(
                f"a regression model needs a table whose y is numeric: {error}"
            ) from None
        if not np.isfinite(values).all():
            raise InputError("a regression model needs a table whose y is finite")
        y = values[(self.y > 0 if len(values) == 2 else self.y).astype(int)]
        offset = y.mean() if self.has_intercept and (self.scale != 1).any() else 0.0
        table = copy.copy(self)
        for name, value in {"y": y - offset, "labels": None, "offset": np.array(offset)}.items():
            object.__setattr__(table, name, value)
        return table

    def target_from_raw(self, y: Array) -> Array:
        return y - self.offset

    def target_to_raw(self, y: Array) -> Array:
        return y + self.offset

    def with_unlabeled_shares(self, shares: Setting) -> Self:
        table = copy.copy(self)
        object.__setattr__(table, "unlabeled_shares", shares)
        return table

    def sample_outliers(self, key: PRNGKeyArray, wanted: Bool[Array, " rows"]) -> Array:
        assert self.left_out is not None
        order = shuffled(key, len(self.left_out), np.arange(min(len(wanted), len(self.left_out))))
        return jnp.asarray(self.left_out)[order[(jnp.cumsum(wanted) - 1) % len(order)]]

    def check_outliers(self, rows: float) -> None:
        if self.left_out is None:
            raise InputError(
                "outliers on a table are the rows of a class that is left out. Name it with "
                "Table(x, y, leave_out=label), which needs three classes or more"
            )
        if _with_margin(rows) > len(self.left_out):
            raise InputError(
                f"outliers asks for about {rows:,.0f} rows a trial, and the class that is left "
                f"out has only {len(self.left_out):,}. Lower outliers or lam"
            )

    def _by_class(
        self, key: PRNGKeyArray, spare: Int[Array, " spare"], firsts: np.ndarray, rows: int
    ) -> Int[Array, "trials rows"]:
        """Each row draws a class, and takes that class's next spare row from its trial's start."""
        members = one_hot(jnp.asarray(self.y)[spare], self.classes).astype(jnp.int32)
        seen = jnp.cumsum(members, axis=1) - members
        counts = members.sum(axis=1)
        offsets = jnp.cumsum(counts) - counts
        by_class = jnp.zeros_like(spare).at[((seen + offsets[:, None]) * members).sum(0)].set(spare)

        def take(key: PRNGKeyArray, first: Array) -> Array:
            drawn = categorical(uniform_rows(key, 1, rows)[0], self.unlabeled_shares)
            chosen = jax.nn.one_hot(drawn, self.classes, dtype=jnp.int32)
            earlier = (chosen * jnp.cumsum(chosen, axis=0)).sum(axis=1) - 1
            return by_class[offsets[drawn] + (seen[drawn, first] + earlier) % counts[drawn]]

        return jax.vmap(take)(jax.random.split(key, len(firsts)), jnp.asarray(firsts))

    def _check_shares(self, rows: int, spare_share: float) -> None:
        spare = spare_share * np.unique(self.y, return_counts=True)[1]
        for label, share, available in zip(
            self.labels or (), self.unlabeled_shares, spare, strict=True
        ):
            if _with_margin(rows * share) > available:
                raise InputError(
                    f"unlabeled_prior asks for about {rows * share:,.0f} rows of the class {label} "
                    f"a trial, and the table can spare only {available:,.0f}. Lower lam or n"
                )

    def _take(self, index: Int[Array, "*trials rows"]) -> Sample:
        return jnp.asarray(self.x)[index], jnp.asarray(self.y)[index]

    def _take_each(self, index: Int[Array, "trials rows"]) -> Sample:
        """A block holds rows on the last axis. They are turned in the cache, a trial at a time."""
        if index.shape[1] * self.feature_count < _CACHED_NUMBERS or jax.default_backend() != "cpu":
            return self._take(index)

        def turned(index: Array) -> Sample:
            x, y = in_memory(lambda: self._take(index), index[0])
            return in_memory(lambda: x.T, index[0]), y

        x, y = jax.lax.map(turned, index)
        return x.swapaxes(1, 2), y


def _with_margin(rows: float) -> float:
    """A random count seldom passes this, and a trial whose count does would repeat a row."""
    return rows + 3 * rows**0.5


def _without_class(
    labels: tuple[str, ...], index: np.ndarray | None, label: str
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    if index is None or label not in labels or len(labels) < 3:
        raise InputError(
            f"leave_out must be one of at least three classes, not {label!r} of {list(labels)}"
        )
    position = labels.index(label)
    kept = index != position
    return labels[:position] + labels[position + 1 :], (index - (index > position))[kept], kept


def _checked_features(x: ArrayLike) -> np.ndarray:
    try:
        features = np.ma.array(x, dtype=np.float64, copy=True).filled(np.nan)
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
    index = np.where(np.ma.getmask(y), -1, index)
    if (index < 0).any():
        raise InputError(f"y[{index.argmin()}] is missing, but a Table needs every row's label")
    if len(labels) < 2:
        raise InputError("y must hold at least two classes")
    return tuple(str(label) for label in labels), index
