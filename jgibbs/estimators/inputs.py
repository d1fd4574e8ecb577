"""From what a scikit-learn user passes as X to finite features."""

import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import check_consistent_length, validate_data

from jgibbs.errors import InputError
from jgibbs.tables.features import (
    Feature,
    FeatureEncoding,
    each_column,
    encode_column,
    feature_matrix,
    learn_column,
    learn_numbers,
    refuse_idle_encoder,
)
from jgibbs.tables.numeric import LONG_INTEGER, NumericFeature, with_lower_flags
from jgibbs.tables.reading import FeatureTable
from jgibbs.tables.sheet import Column, EncodedColumn
from jgibbs.tables.text import UnusedFeature, learn_categories

# A sparse matrix is made dense. It keeps this many cells, or else this many columns.
MOST_SPARSE_CELLS, LEAST_SPARSE_COLUMNS = 2 * 10**7, 500


class CellWarning(UserWarning):
    """Some cells of X were not taken at face value, or are unlike those of the training rows."""


def learn_rows(estimator: Any, X: Any, X_unlabeled: Any, left_out: np.ndarray) -> np.ndarray:
    """The features of both sets of rows. It sets the estimator's `feature_encoding_`.

    The rows of `X` that `left_out` marks are not read, and their features are 0.
    """
    if isinstance(X, FeatureTable):
        return _as_they_are(estimator, X)
    as_frame = _needs_text(X)
    parts = [_checked(estimator, X, as_frame, reset=True)]
    check_consistent_length(parts[0], left_out)
    if left_out.any():
        parts[0] = parts[0][~left_out]
    if X_unlabeled is not None:
        parts.append(_checked(estimator, X_unlabeled, as_frame, reset=False, ensure_min_samples=0))
    names = getattr(estimator, "feature_names_in_", [f"x{i}" for i in range(parts[0].shape[1])])
    estimator.columns_used_ = used = _fullest_columns(parts)
    if as_frame:
        rows = pd.concat([part.set_axis(names, axis=1) for part in parts if len(part)])
        are_categories = [isinstance(dtype, pd.CategoricalDtype) for dtype in parts[0].dtypes]
        cells = [(names[i], rows.iloc[:, i], are_categories[i]) for i in used]
    else:
        x = np.concatenate([_dense(part, used) for part in parts])
        cells = [(names[i], values, False) for i, values in zip(used, x.T, strict=True)]
    columns = with_lower_flags(_each(functools.partial(_learn, encoder=estimator.encoder), cells))
    refuse_idle_encoder(estimator.encoder, columns)
    estimator.feature_encoding_ = FeatureEncoding(tuple(column.feature for column in columns))
    x, gone = feature_matrix(columns), np.flatnonzero(left_out)
    return np.insert(x, gone - np.arange(len(gone)), 0, axis=0) if len(gone) else x


def encode_rows(estimator: Any, X: Any) -> np.ndarray:
    """The features of rows like those that the estimator learned from."""
    features = estimator.feature_encoding_.columns
    as_frame = not all(isinstance(feature, NumericFeature | UnusedFeature) for feature in features)
    as_frame |= _needs_text(X)
    x = _checked(estimator, X, as_frame, reset=False)
    cells = (
        (column for _, column in x.items()) if as_frame else _dense(x, estimator.columns_used_).T
    )
    return feature_matrix(_each(_encode, zip(features, cells, strict=True)))


def _as_they_are(estimator: Any, table: FeatureTable) -> np.ndarray:
    """A file's features are not encoded again, so that the predictor fits the file's encoding."""
    x, names = validate_data(estimator, table.features), table.feature_encoding.feature_names
    estimator.columns_used_ = np.arange(len(names))
    estimator.feature_encoding_ = FeatureEncoding(tuple(NumericFeature(n, 0.0) for n in names))
    return x


def _checked(estimator: Any, X: Any, as_frame: bool, reset: bool, **checks: Any) -> Any:
    if as_frame:
        validate_data(
            estimator,
            X if hasattr(X, "shape") else pd.DataFrame(X),
            skip_check_array=True,
            reset=reset,
        )
        if not len(X) and not checks:
            raise InputError("X has no rows")
        return pd.DataFrame(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    checks |= {"dtype": np.float64, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
    return validate_data(estimator, X, reset=reset, **checks)


def _fullest_columns(parts: list[Any]) -> np.ndarray:
    rows, width = sum(part.shape[0] for part in parts), parts[0].shape[1]
    most = max(MOST_SPARSE_CELLS // rows, LEAST_SPARSE_COLUMNS)
    if not sparse.issparse(parts[0]) or width <= most:
        return np.arange(width)
    filled = sum(np.bincount(sparse.csr_array(part).indices, minlength=width) for part in parts)
    if (count := np.count_nonzero(filled)) > most:
        warnings.warn(
            f"only the {most:,} fullest of the sparse matrix's {count:,} columns are used. To use "
            "all, put TruncatedSVD first",
            CellWarning,
            stacklevel=5,
        )
    return np.sort(np.argsort(-filled, kind="stable")[: min(most, max(count, 1))])


def _dense(x: Any, columns: np.ndarray) -> np.ndarray:
    x = x[:, columns] if len(columns) < x.shape[1] else x
    return x.toarray() if sparse.issparse(x) else x


def _each(encode: Callable[..., EncodedColumn], cells: Iterable[tuple]) -> list[EncodedColumn]:
    try:
        columns = each_column(lambda arguments: encode(*arguments), cells)
    except InputError as error:
        advice = "In a DataFrame, drop a column to ignore it, and use pandas.to_datetime on dates"
        raise InputError(f"{error}\n{advice}") from None
    if notes := [column.note for column in columns if column.note]:
        warnings.warn("; ".join(notes[:5]), CellWarning, stacklevel=5)
    return columns


def _learn(name: str, cells: Any, are_categories: bool, encoder: Any) -> EncodedColumn:
    if are_categories and cells.notna().any():
        return learn_categories(_as_text(name, cells))
    if _holds_numbers(cells.dtype) and not _holds_long_integers(cells):
        return learn_numbers(name, _as_numbers(name, cells))
    return learn_column(_as_text(name, cells), ".", None, encoder)


def _encode(feature: Feature, cells: Any) -> EncodedColumn:
    if isinstance(feature, UnusedFeature):
        return feature.encode(np.asarray(pd.notna(cells)))
    if isinstance(feature, NumericFeature) and _holds_numbers(cells.dtype):
        return feature.encode_later(_as_numbers(feature.name, cells), np.arange(len(cells)))
    return encode_column(feature, _as_text(feature.name, cells), ".", None)


def _needs_text(X: Any) -> bool:
    """Whether an array of floats could not hold the cells."""
    if not isinstance(X, pd.DataFrame):
        return type(X) is np.ndarray and X.ndim == 2 and _holds_long_integers(X)
    return any(not _holds_numbers(c.dtype) or _holds_long_integers(c) for _, c in X.items())


def _holds_long_integers(cells: Any) -> bool:
    return cells.dtype.kind in "iu" and bool((abs(cells) >= LONG_INTEGER).any())


def _holds_numbers(dtype: Any) -> bool:
    return dtype.kind in "biufc"


def _as_numbers(name: str, cells: Any) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return np.ascontiguousarray(cells)
    if cells.dtype.kind == "c" or np.isinf(values := cells.to_numpy(float, na_value=np.nan)).any():
        raise InputError(f"the column {name!r} holds numbers that are infinite or complex.")
    return values


def _as_text(name: str, cells: pd.Series) -> Column:
    """So that a DataFrame's cells are read by the same rules as a file's."""
    cells = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
    texts = cells.astype(object).where(cells.notna(), "").map(str).tolist()
    return Column(name, 0, pa.chunked_array([texts], pa.large_string()), np.arange(len(cells)))
