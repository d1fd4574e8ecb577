"""How columns become features: numbers with a fill value, and text as one-hot categories."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jgibbs.errors import InputError
from jgibbs.tables.numeric import parse_numbers
from jgibbs.tables.sheet import Column
from jgibbs.tables.spelling import (
    NO_VALUE,
    counted,
    fold,
    group_spellings,
    listing,
    quote,
    value_key,
)

MAX_CATEGORIES = 100
# With fewer rows than this, a column that never repeats a value need not be an ID.
MIN_ROWS_TO_SPOT_ID = 20
MAX_ONE_HOT_BYTES = 2 * 10**9


@dataclass(frozen=True)
class NumericFeature:
    name: str
    fill: float

    @property
    def feature_names(self) -> list[str]:
        return [self.name]


@dataclass(frozen=True)
class TextFeature:
    name: str
    categories: tuple[str, ...]

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]


Feature = NumericFeature | TextFeature


@dataclass(frozen=True)
class FeatureEncoding:
    """What a model must save to turn a later file into the same features."""

    columns: tuple[Feature, ...]

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for `json.dumps`."""
        return {
            "columns": [
                {"name": column.name, "fill": column.fill}
                if isinstance(column, NumericFeature)
                else {"name": column.name, "categories": list(column.categories)}
                for column in self.columns
            ]
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "FeatureEncoding":
        try:
            columns = tuple(_feature_from_dict(column) for column in saved["columns"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The saved feature encoding is damaged ({error!r}).") from error
        if not columns:
            raise InputError("The saved feature encoding is damaged (it has no columns).")
        return cls(columns)


def _feature_from_dict(saved: Mapping[str, Any]) -> Feature:
    name = str(saved["name"])
    if "categories" in saved:
        return TextFeature(name, tuple(map(str, saved["categories"])))
    if not math.isfinite(saved["fill"]):
        raise ValueError(f"the fill value of {name} is not finite")
    return NumericFeature(name, float(saved["fill"]))


@dataclass(frozen=True)
class EncodedColumn:
    """`values` are numbers, or positions among the categories with -1 for none."""

    feature: Feature
    values: np.ndarray
    missing_count: int
    note: str = ""


def learn_column(column: Column, decimal: str) -> EncodedColumn | None:
    """Choose the column's encoding and apply it. A column without values gives None."""
    numbers = parse_numbers(column, decimal)
    if numbers.is_empty:
        return None
    if numbers.is_mostly_numeric:
        values = numbers.checked(can_ignore=True)
        rises = len(values) >= MIN_ROWS_TO_SPOT_ID and np.all(np.diff(values) > 0)
        note = f"{quote(column.name)} counts upward, so --ignore it if it is an ID"
        filled = _fill(NumericFeature(column.name, float(np.nanmedian(values))), values)
        return replace(filled, note=note) if rises and np.all(values % 1 == 0) else filled
    counts = {text: n for text, n in column.distinct()[0].items() if fold(text) not in NO_VALUE}
    groups = group_spellings(counts)
    _check_category_count(column, len(groups), sum(counts.values()))
    merged = [" = ".join(map(quote, group)) for group in groups if len(group) > 1]
    note = f"merged in {quote(column.name)}: {listing(merged, 2)}" if merged else ""
    return _categorize(TextFeature(column.name, tuple(group[0] for group in groups)), column, note)


def encode_column(feature: Feature, column: Column, decimal: str) -> EncodedColumn:
    if isinstance(feature, TextFeature):
        return _categorize(feature, column)
    return _fill(feature, parse_numbers(column, decimal).checked(can_ignore=False))


def feature_matrix(columns: Sequence[EncodedColumn]) -> np.ndarray:
    row_count = len(columns[0].values)
    texts = [column.feature for column in columns if isinstance(column.feature, TextFeature)]
    one_hot_bytes = 8 * row_count * sum(len(text.categories) for text in texts)
    if one_hot_bytes > MAX_ONE_HOT_BYTES:
        widest = max(texts, key=lambda text: len(text.categories))
        raise InputError(
            f"its categories would take {one_hot_bytes / 1e9:.1f} GB as features. Use fewer rows, "
            f"or fewer text columns: --ignore {quote(widest.name)} saves the most."
        )
    matrix = np.empty((row_count, sum(len(column.feature.feature_names) for column in columns)))
    start = 0
    for column in columns:
        width = len(column.feature.feature_names)
        values = column.values[:, None]
        is_text = isinstance(column.feature, TextFeature)
        matrix[:, start : start + width] = values == np.arange(width) if is_text else values
        start += width
    return matrix


def _check_category_count(column: Column, category_count: int, cell_count: int) -> None:
    if category_count > MAX_CATEGORIES:
        reason = f"and the limit for categories is {MAX_CATEGORIES}"
    elif category_count == cell_count >= MIN_ROWS_TO_SPOT_ID:
        reason = "none of them repeated"
    else:
        return
    raise column.error_at(
        int(column.filled().argmax()),
        f"is one of {category_count:,} different texts, {reason}. "
        f"If these are IDs, dates or free text, pass --ignore {quote(column.name)}.",
    )


def _fill(feature: NumericFeature, values: np.ndarray) -> EncodedColumn:
    missing = np.isnan(values)
    return EncodedColumn(feature, np.where(missing, feature.fill, values), int(missing.sum()))


def _categorize(feature: TextFeature, column: Column, note: str = "") -> EncodedColumn:
    counts, codes = column.distinct()
    known = {value_key(category): i for i, category in enumerate(feature.categories)}
    positions = np.array([known.get(value_key(text), -1) for text in counts])
    unmatched = [text for text, position in zip(counts, positions, strict=True) if position < 0]
    unseen = [text for text in unmatched if fold(text) not in NO_VALUE]
    unseen_count = sum(counts[text] for text in unseen)
    if unseen:
        note = (
            f"unseen categories of {quote(feature.name)} in {counted(unseen_count, 'row')}, "
            f"treated as missing: {listing(map(quote, unseen), 3)}"
        )
    missing_count = sum(counts[text] for text in unmatched) - unseen_count
    return EncodedColumn(feature, positions[codes], missing_count, note)
