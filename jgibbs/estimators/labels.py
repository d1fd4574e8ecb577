"""Which rows are unlabeled, and what the classes of the others are."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from jgibbs.errors import InputError
from jgibbs.tables.columns import is_minus_one_a_marker
from jgibbs.tables.spelling import spellings_of, value_key

# NumPy turns a NaN among strings into "nan".
_BLANK = ("", "nan")


class Labels(NamedTuple):
    """The distinct labels in order, and each row's position among them, or −1 if unlabeled."""

    classes: np.ndarray
    index: np.ndarray  # type: ignore[assignment]

    @property
    def known(self) -> np.ndarray:
        return self.index >= 0

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.index[self.known], minlength=len(self.classes))

    @property
    def keys(self) -> list[Any]:
        """A key for each class, which −1, −1.0 and "-1" share."""
        return [value_key(str(label)) for label in self.classes]

    def without(self, *markers: Any) -> "Labels":
        """Rows with one of these labels become unlabeled."""
        texts = list(map(str, self.classes))
        counts = dict(zip(texts, self.counts.tolist(), strict=True))
        dropped = set().union(*(spellings_of(str(marker), counts) for marker in markers))
        kept = np.array([text not in dropped for text in texts], bool)
        positions = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
        return Labels(_natural(self.classes[kept]), positions[self.index])


def read_labels(y: ArrayLike, unlabeled: Any, has_other_rows: bool = False) -> Labels:
    """Missing labels are unlabeled, and so is the marker.

    Args:
        y: labels of any type.
        unlabeled: the marker, None for no marker, or "auto" to decide whether −1 is one.
        has_other_rows: unlabeled rows come apart from `y`, so "auto" means no marker.
    """
    if y is None:
        raise InputError("the classifier requires y to be passed, but the target y is None")
    if np.ndim(unlabeled):
        raise InputError(f"unlabeled must be one label, not {unlabeled!r}")
    if pd.api.types.is_complex_dtype(getattr(y, "dtype", None)):
        raise InputError("Complex data not supported: y must hold classes")
    values = np.asarray(y, dtype=object)
    if np.ma.isMaskedArray(y):
        values = np.where(np.ma.getmaskarray(y), None, values)  # type: ignore[call-overload]
    # The check runs on positions, as it would refuse or convert some kinds of missing value.
    positions = column_or_1d(np.arange(values.size).reshape(values.shape), warn=True)
    try:
        index, classes = pd.factorize(values.ravel()[positions], sort=True)
    except TypeError as error:
        raise InputError(f"Unknown label type: labels must be sortable ({error})") from None
    labels = Labels(classes, index).without(*_BLANK)
    if is_auto(unlabeled):
        return guess_marker(labels, "unlabeled=", "None", has_other_rows)
    return labels if pd.isna(unlabeled) else labels.without(unlabeled)


def is_auto(unlabeled: Any) -> bool:
    return isinstance(unlabeled, str) and unlabeled == "auto"


def guess_marker(
    labels: Labels, option: str, no_marker: str, has_other_rows: bool = False
) -> Labels:
    """Read −1 as scikit-learn does, where no row is unlabeled yet and that is safe."""
    counts = dict(zip(labels.keys, labels.counts, strict=True))
    has_unlabeled = has_other_rows or not labels.known.all()
    is_marker = is_minus_one_a_marker(counts, len(labels.index), has_unlabeled, option, no_marker)
    return labels.without(-1) if is_marker else labels


def _natural(labels: np.ndarray) -> np.ndarray:
    """Numbers and booleans get their own dtype back. Anything else stays as it was given."""
    inferred = pd.Series(labels, dtype=object).infer_objects()
    return inferred.to_numpy(copy=True) if inferred.dtype.kind in "biufc" else labels
