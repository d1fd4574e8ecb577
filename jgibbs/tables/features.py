"""How columns become features: which kind each is, the matrix they make, and their saved form."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jgibbs.errors import InputError
from jgibbs.scaling import least_rows
from jgibbs.tables.arrays import ArrayFeature
from jgibbs.tables.dates import CLOCKS, DateFeature, is_mostly_dates, read_dates
from jgibbs.tables.encoder import EmbeddingFeature
from jgibbs.tables.numeric import NumericFeature, far_codes, parse_numbers
from jgibbs.tables.sheet import MIN_ROWS_TO_SPOT_ID, Column, EncodedColumn
from jgibbs.tables.spelling import quote
from jgibbs.tables.text import (
    CategoryFeature,
    UnusedFeature,
    WordsFeature,
    learn_categories,
    learn_text,
)

MAX_ONE_HOT_BYTES = 2 * 10**9
_PROBLEMS_IN_FULL = 20

Feature = (
    NumericFeature
    | ArrayFeature
    | DateFeature
    | CategoryFeature
    | WordsFeature
    | EmbeddingFeature
    | UnusedFeature
)
_KINDS: dict[str, type] = {
    "numbers": NumericFeature,
    "array": ArrayFeature,
    "dates": DateFeature,
    "categories": CategoryFeature,
    "words": WordsFeature,
    "embedding": EmbeddingFeature,
    "unused": UnusedFeature,
}

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class FeatureEncoding:
    """What a model must save to turn a later file into the same features.

    It holds no category or word that under five rows have (under a tenth of the rows, in a
    table of up to 40), and its medians and ranges are rounded.
    """

    columns: tuple[Feature, ...]

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    def with_encoder(self, encoder: str | Path) -> "FeatureEncoding":
        """With its encoder in another place. It must be the same model, which its use checks."""
        if not any(isinstance(column, EmbeddingFeature) for column in self.columns):
            raise InputError("the model was fitted without an encoder, so leave --encoder out.")
        return FeatureEncoding(
            tuple(
                c.found_at(encoder) if isinstance(c, EmbeddingFeature) else c for c in self.columns
            )
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for `json.dumps`."""
        kinds = {kind: name for name, kind in _KINDS.items()}
        return {"columns": [{"kind": kinds[type(c)], **asdict(c)} for c in self.columns]}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "FeatureEncoding":
        """The encoding that `to_dict` gave, in this release or an earlier one."""
        try:
            current = (c if "kind" in c else _migrated(c) for c in saved["columns"])
            columns = tuple(_feature(**column) for column in current)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"The saved feature encoding is damaged ({error!r}).") from error
        if not columns:
            raise InputError("The saved feature encoding is damaged (it has no columns).")
        return cls(columns)


def _feature(kind: str, **fields: Any) -> Feature:
    if not np.isfinite(fields.get("fill", 0)):
        raise ValueError(f"the fill value of {fields['name']} is not finite")
    if kind == "dates":
        fields["days"] = _feature("numbers", **fields["days"])
    return _KINDS[kind](**{k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()})


def _migrated(column: Mapping[str, Any]) -> dict[str, Any]:
    """A column of model.json version 1 or 2, with the settings that give its features still."""
    if "categories" in column:
        return {"kind": "categories", "has_rare": False, **column}
    if "words" in column:
        return {"kind": "words", "pattern": r"[\pL\pN_]{2,}", **column}
    if "parts" in column:
        (_, *parts), (fill, *fills) = column["parts"], column["fills"]
        days = {"name": column["name"], "fill": fill}
        dates = {"days": days, "parts": parts, "fills": fills, "clocks": CLOCKS}
        return {"kind": "dates", **column, **dates}
    codes = {*column.get("codes", ()), *far_codes(column.get("low", 0), column.get("high", 0))}
    return {"kind": "numbers", **column, "codes": sorted(codes)}


def each_column(read: Callable[[Item], Result], columns: Iterable[Item]) -> list[Result]:
    """Read every column before refusing any, so that one message names all that are bad."""
    results, problems = [], []
    for column in columns:
        try:
            results.append(read(column))
        except InputError as error:
            problems.append(str(error))
    if len(problems) > 1:
        shown = problems[:_PROBLEMS_IN_FULL] + [
            p.split(": ")[0] for p in problems[_PROBLEMS_IN_FULL:]
        ]
        raise InputError("\n  ".join([f"{len(problems):,} columns cannot be read.", *shown]))
    if problems:
        raise InputError(problems[0])
    return results


def learn_column(
    column: Column, decimal: str, date_order: str | None, encoder: str | Path | None
) -> EncodedColumn:
    """Encode the column as dates or numbers if half of its values look so, or else as text."""
    if column.array is not None:
        return ArrayFeature(column.name, column.array.shape[1]).encode(column)
    numbers = parse_numbers(column, decimal)
    if numbers.unreadable.any() and is_mostly_dates(column):
        dates = read_dates(column, date_order)
        return _too_few(column.name, dates.days) or DateFeature.of(dates).encode(dates)
    if not numbers.is_mostly_numeric:
        return learn_text(column, encoder)
    if numbers.are_categories:
        return learn_categories(column)
    values = numbers.checked(can_ignore=True)
    encoded = learn_numbers(column.name, values)
    if len(values) >= MIN_ROWS_TO_SPOT_ID and np.all((np.diff(values) > 0) & (values[1:] % 1 == 0)):
        note = f"{quote(column.name)} counts upward, so --ignore it if it is an ID"
        return replace(encoded, note=note)
    return encoded


def refuse_idle_encoder(encoder: str | Path | None, columns: Iterable[EncodedColumn]) -> None:
    if encoder is not None and not any(isinstance(c.feature, EmbeddingFeature) for c in columns):
        raise InputError(
            "no column is free text, so leave --encoder out. Free text is more than ten phrases "
            "of several words, which seldom repeat."
        )


def learn_numbers(name: str, values: np.ndarray) -> EncodedColumn:
    """`values` are NaN where a cell is missing."""
    return _too_few(name, values) or NumericFeature.of(name, values).encode(values)


def _too_few(name: str, values: np.ndarray) -> EncodedColumn | None:
    """The mean of a few cells would give them away, unless they are mere ticks."""
    is_filled = ~np.isnan(values)
    if not is_filled.any():
        return UnusedFeature(name, "empty").encode(is_filled)
    if is_filled.sum() < least_rows(len(values)) and (values[is_filled] != 1).any():
        return UnusedFeature(name, "only rare values").encode(is_filled)
    return None


def encode_column(
    feature: Feature, column: Column, decimal: str, date_order: str | None
) -> EncodedColumn:
    if column.array is not None and not isinstance(feature, ArrayFeature):
        raise InputError(f"{quote(column.name)} has many values in each row, but one in training.")
    if isinstance(feature, NumericFeature):
        values = parse_numbers(column, decimal).checked(can_ignore=False)
        return feature.encode_later(values, column.row_numbers)
    if isinstance(feature, DateFeature):
        return feature.encode(read_dates(column, date_order, feature.order))
    if isinstance(feature, UnusedFeature):
        return feature.encode(column.filled())
    return feature.encode(column)


def feature_matrix(columns: Sequence[EncodedColumn]) -> np.ndarray:
    row_count, widths = columns[0].values.shape[0], [c.values.shape[1] for c in columns]
    texts = [c for c in columns if not isinstance(c.values, np.ndarray)]
    one_hot_bytes = 8 * row_count * sum(text.values.shape[1] for text in texts)
    if one_hot_bytes > MAX_ONE_HOT_BYTES:
        widest = max(texts, key=lambda text: text.values.shape[1]).feature
        raise InputError(
            f"its text would take {one_hot_bytes / 1e9:.1f} GB as features. Use fewer rows, "
            f"or fewer text columns: --ignore {quote(widest.name)} saves the most."
        )
    matrix = np.empty((row_count, sum(widths)))
    for column, part in zip(columns, np.split(matrix, np.cumsum(widths[:-1]), 1), strict=True):
        values = column.values
        part[:] = values if isinstance(values, np.ndarray) else values.toarray()
    return matrix
