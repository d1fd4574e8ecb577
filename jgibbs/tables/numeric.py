"""Columns of numbers: how they are recognised and read, and the features that they become."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from jgibbs.errors import InputError
from jgibbs.scaling import inner_range, least_rows, rounded_outward, rounding_step
from jgibbs.tables.sheet import MIN_ROWS_TO_SPOT_ID, UNCALCULATED, Column, EncodedColumn
from jgibbs.tables.spelling import (
    NO_NUMBER,
    TRUTH_VALUES,
    code_key,
    counted,
    grouped,
    has_two_common,
    listing,
    number_pattern,
    quote,
    value_key,
)
from jgibbs.tables.text import MAX_CATEGORIES

# "1,5", "1 234.5", "(12)", "$3" and "40%": a column of these must not pass for categories.
FORMATTED_NUMBER = (
    r"^[-+−(<>~'\p{Sc}\p{Zs}]*[.,]?\p{Nd}[\p{Nd}.,．，'’\p{Zs}]*(?:[eE][+-]?[0-9]+)?"
    r"[-%)\p{Sc}\p{Zs}]*$"
)

# What surveys and instruments write for a missing number.
_NINES = [10.0**digits - 1 for digits in range(2, 8)]
_CODES = [*_NINES, 99.9, 99.99, 999.9, 999.99, 999.25, 9999.9, 9999.99, 888, 8888, 777, 7777, 32768]
MISSING_CODES = np.array([*_CODES, *np.negative(_CODES), -32767])
MOST_NUMERIC_CODES = 30
# From here on, a difference of 1 between two floats may be no more than rounding.
LONG_INTEGER = 10**14
_INTEGER = re.compile(r"[-+]?[0-9]+")
# In widths of a column's range.
_FAR = 3
# A small number, such as a count's 0 or a word's TF-IDF, is never taken for a placeholder.
_LEAST_PLACEHOLDER = 50
_MOST_PLACEHOLDERS = 3  # at each end
# Fewer distinct values than this show no range to be far from.
_LEAST_OTHERS = 5
# Scaling would take a lower flag for a measurement, and give it variance 1.
_LOWEST_FLAG = 0.1


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers, with NaN where a cell is missing or unreadable."""

    column: Column
    decimal: str
    values: np.ndarray
    unreadable: np.ndarray

    @property
    def is_mostly_numeric(self) -> bool:
        if not self.unreadable.any():
            return True
        others = self.column.trimmed().filter(self.unreadable)
        formatted = np.count_nonzero(pc.match_substring_regex(others, FORMATTED_NUMBER))
        return bool(np.isfinite(self.values).sum() + formatted >= len(others) - formatted)

    @property
    def are_categories(self) -> bool:
        """Whether the text tells values apart that floats would merge.

        That is so of 0420 and 420, if both are common, and of codes that have 18 digits.
        """
        if self.unreadable.any():
            return False
        distinct = np.unique(self.values[~np.isnan(self.values)])
        if (np.abs(distinct) >= LONG_INTEGER).any():
            exact = set(map(value_key, filter(_INTEGER.fullmatch, self.column.distinct()[0])))
            apart = 1 + int(np.sum(np.diff(distinct) > np.abs(distinct[1:]) / LONG_INTEGER))
            # Among many values, such as times in nanoseconds, a few may merge by chance.
            return len(exact) > (apart if len(exact) <= MAX_CATEGORIES else 2 * apart)
        if len(distinct) > MOST_NUMERIC_CODES:
            return False
        alike = grouped(self.column.distinct()[0], value_key)
        return any(has_two_common(grouped(spellings, code_key)) for spellings in alike)

    def checked(self, *, can_ignore: bool) -> np.ndarray:
        if self.unreadable.any():
            raise self._error(can_ignore)
        self._refuse_thousands_marks()
        return self.values

    def _refuse_thousands_marks(self) -> None:
        """No format of decimals writes both 950 and 1.200."""
        text, mark = self.column.trimmed(), f"[{self.decimal}]"

        def matching(pattern: str) -> np.ndarray:
            return np.asarray(pc.match_substring_regex(text, rf"^[-+]?[1-9]\d?\d?{pattern}$"))

        in_threes = matching(rf"{mark}\d\d\d")
        has_mark = pc.match_substring(text, self.decimal)
        if not np.array_equal(in_threes, has_mark) or not in_threes.any():
            return
        if (padded := matching(rf"{mark}\d\d0")).any() and matching("").any():
            raise self.column.error_at(
                int(padded.argmax()),
                "seems to mark thousands, as the column's smaller numbers are whole. Save the "
                "numbers without thousands marks, or all with as many decimals.",
            )

    def _error(self, can_ignore: bool) -> InputError:
        index, *others = np.flatnonzero(self.unreadable).tolist()
        text = self.column.cells[index].as_py().strip()
        if text.startswith(UNCALCULATED):
            self.column.refuse_spreadsheet_errors()
        other_mark = "," if self.decimal == "." else "."
        if re.match(number_pattern(other_mark), text) and other_mark in text:
            advice = (
                f"Pass --decimal '{other_mark}' if that is the decimal mark; "
                "if it marks thousands, save the numbers without it"
            )
        elif pc.match_substring_regex(text, FORMATTED_NUMBER).as_py():
            advice = (
                f"Save plain numbers such as -1234{self.decimal}5, without thousands marks or "
                "symbols (--decimal sets the decimal mark)"
            )
        elif index == 0:
            advice = "Correct or empty the cell (or delete the row, if it holds units)"
        else:
            advice = "Correct or empty the cell"
        if can_ignore:
            advice += f", or pass --ignore {quote(self.column.name)}"
        more = f" ({counted(len(others), 'more such cell')} below)" if others else ""
        return self.column.error_at(
            index, f"is not a finite number, in a column of numbers{more}. {advice}."
        )


def parse_numbers(column: Column, decimal: str) -> Numbers:
    text = pc.replace_substring(column.trimmed(), "\N{MINUS SIGN}", "-")
    is_number = np.asarray(pc.match_substring_regex(text, number_pattern(decimal)))
    digits = text.filter(is_number)
    if decimal != ".":
        digits = pc.replace_substring(digits, decimal, ".")
    values = np.full(len(text), np.nan)
    values[is_number] = np.asarray(digits.cast(pa.float64()))
    unreadable = np.isinf(values)
    words = pc.utf8_lower(text.filter(~is_number)).dictionary_encode()
    spellings, codes = words.dictionary.to_pylist(), np.asarray(words.indices)
    if set(spellings) <= NO_NUMBER | TRUTH_VALUES.keys():
        values[~is_number] = np.array([TRUTH_VALUES.get(word, np.nan) for word in spellings])[codes]
    else:
        unreadable[~is_number] = np.array([word not in NO_NUMBER for word in spellings])[codes]
    return Numbers(column, decimal, values, unreadable)


@dataclass(frozen=True)
class NumericFeature:
    """Numbers, and a flag for each kind of cell that is not taken at face value.

    Attributes:
        name: the column's name.
        fill: what a gap or a code becomes.
        low: about the least value in training, without the few most extreme.
        high: about the greatest.
        codes: the usual codes for a missing number that cannot be measurements here.
        flags_gaps: whether the first flag says "was missing".
        flagged: the values that have a flag of their own. They are the codes that training
            held, and placeholders such as 2147483647, which become `low` or `high`.
        heights: each flag's value where it is not 0. A positive value may be a real one, such
            as a price of 999, so its flag holds the value itself. Scaling then lets a rare one
            stand out as it did in its column, which a flag of 1 would not.
    """

    name: str
    fill: float
    low: float = 0.0
    high: float = 0.0
    codes: tuple[float, ...] = ()
    flags_gaps: bool = False
    flagged: tuple[float, ...] = ()
    heights: tuple[float, ...] = ()

    @property
    def feature_names(self) -> list[str]:
        gaps = [f"{self.name} (missing)"] if self.flags_gaps else []
        return [self.name, *gaps, *(f"{self.name}={value:.12g}" for value in self.flagged)]

    @staticmethod
    def of(name: str, values: np.ndarray, *, are_days: bool = False) -> "NumericFeature":
        least, present = least_rows(len(values)), np.sort(values[~np.isnan(values)])
        has_gaps = len(present) < len(values)
        if has_gaps and present[0] == present[-1] != 0:  # A tick box, whose blank is 0.
            return NumericFeature(name, 0.0)
        usual = np.zeros(len(present), bool) if are_days else _is_among(present, MISSING_CODES)
        far = _placeholders(present[~usual], least, 0 if are_days else _LEAST_PLACEHOLDER)
        kept = ~np.isin(present, far)
        codes = () if are_days else _missing_codes(present[kept], usual[kept])
        kept &= ~_is_among(present, codes)
        flagged = tuple(np.unique(present[~kept]).tolist())
        fill, low, high = _rounded_summary(present[kept], least)
        heights = (1.0,) * has_gaps + tuple(max(value, 1.0) for value in flagged)
        return NumericFeature(name, fill, low, high, codes, has_gaps, flagged, heights)

    def encode(self, values: np.ndarray) -> EncodedColumn:
        gaps, coded = np.isnan(values), _is_among(values, self.codes)
        flags = [(values == value) | (coded & _is_among(values, [value])) for value in self.flagged]
        placeholders = np.any(flags, axis=0) & ~coded
        numbers = np.where(gaps | coded, self.fill, values)
        numbers[placeholders] = numbers[placeholders].clip(self.low, self.high)
        if self.flags_gaps:  # A code that training lacked counts as a gap.
            flags.insert(0, gaps | (coded & ~np.any(flags, axis=0)))
        notes = [
            f"{listing(f'{value:.10g}' for value in np.unique(values[cells]))} in "
            f"{counted(cells.sum(), 'cell')} of {quote(self.name)} is read as {meaning}"
            for cells, meaning in [(coded, "a code for missing"), (placeholders, "a placeholder")]
            if cells.any()
        ]
        features = np.column_stack([numbers, *flags]) * [1, *self.heights]
        return EncodedColumn(self, features, int(np.sum(gaps | coded)), "; ".join(notes))

    def encode_later(self, values: np.ndarray, row_numbers: np.ndarray) -> EncodedColumn:
        """With a note if the values seem to be in other units than those of training."""
        encoded = self.encode(values)
        measured = encoded.values[:, 0] == values
        notes = [encoded.note, self._note_on_units(values[measured], row_numbers[measured])]
        return replace(encoded, note="; ".join(filter(None, notes)))

    def _note_on_units(self, values: np.ndarray, row_numbers: np.ndarray) -> str:
        width = self.high - self.low
        if width <= 1e-12 * abs(self.high) or not len(values):
            return ""
        beyond = np.maximum(self.low - values, values - self.high)
        mostly = len(values) >= 5 and np.mean(beyond > 0) > 0.75
        outside = beyond > (0 if mostly else _FAR * width)
        known = f"the training range of {quote(self.name)}, about {self.low:.6g} to {self.high:.6g}"
        if outside.any():
            rows = listing(map(str, row_numbers[outside]), 5)
            return (
                f"outside {known}, in {counted(outside.sum(), 'row')} (row {rows}), such as "
                f"{values[outside][0]:.6g}: check the units"
            )
        if len(values) >= MIN_ROWS_TO_SPOT_ID and 0 < np.ptp(values) < width / 500:
            return f"all rows lie in a sliver of {known}: check the units"
        return ""


def with_lower_flags(columns: Sequence[EncodedColumn]) -> list[EncodedColumn]:
    """The flags for missing cells of all numeric columns, lowered to weigh as one column's do.

    Gaps are often mere noise, and many flags of 1 would then drown the numbers. A value that is
    flagged in several columns is surely a code, so it counts as missing here.
    """
    heights = [c.feature.heights if isinstance(c.feature, NumericFeature) else () for c in columns]
    repeats = Counter(height for each in heights for height in each)
    lowered = max(_LOWEST_FLAG, max(sum(map(bool, heights)), 1) ** -0.5)

    def lower(column: EncodedColumn) -> EncodedColumn:
        old = column.feature.heights
        new = tuple(lowered if height == 1 or repeats[height] > 1 else height for height in old)
        values = np.c_[column.values[:, 0], (column.values[:, 1:] != 0) * new]
        return replace(column, feature=replace(column.feature, heights=new), values=values)

    return [lower(c) if each else c for c, each in zip(columns, heights, strict=True)]


def _rounded_summary(ordered: np.ndarray, least: int) -> tuple[float, float, float]:
    """The median and the range, in a form that gives no row's value away."""
    first, median, third = np.quantile(ordered, [0.25, 0.5, 0.75])
    if first < third:
        step = rounding_step(third - first)
        median = np.round(median / step) * step
    low, high = inner_range(ordered, min(least - 1, len(ordered) // 4))
    if low < high:
        low, high = rounded_outward(low, high)
    return float(median), float(low), float(high)


def _placeholders(values: np.ndarray, least: int, smallest: float) -> np.ndarray:
    """The values at either end that `least` rows share, and that lie far from all the others.

    Taken at face value, such as the date 9999-12-31, they would flatten the rest of the column.
    """
    distinct, counts = np.unique(values, return_counts=True)
    possible = (counts >= max(least, 3)) & (np.abs(distinct) >= smallest)
    below, above = (
        int(np.cumprod(ends[:_MOST_PLACEHOLDERS]).sum()) for ends in (possible, possible[::-1])
    )
    for start, end in sorted(product(range(below + 1), range(above + 1)), key=sum, reverse=True):
        rest = distinct[start : len(distinct) - end]
        if len(rest) >= _LEAST_OTHERS:
            reach = _FAR * (rest[-1] - rest[0])
            far = distinct[(distinct < rest[0] - reach) | (distinct > rest[-1] + reach)]
            if len(far) == start + end:
                return far
    return distinct[:0]


def _missing_codes(ordered: np.ndarray, usual: np.ndarray) -> tuple[float, ...]:
    """Those of the usual codes that are far from the other values, or pile up among them."""
    if usual.all():
        return ()
    others, repeats = np.unique(ordered[~usual], return_counts=True)
    seen, counts = np.unique(ordered[usual], return_counts=True)
    piled = seen[(seen <= -999) & (counts >= 5 * repeats[others != 0].max(initial=1))]
    return tuple(sorted({*far_codes(others[0], others[-1]), *piled.tolist()}))


def far_codes(low: float, high: float) -> list[float]:
    """The usual codes that lie far outside a range, or are negative where it is not."""
    width = high - low
    far = ((0 if low >= 0 else low - width) > MISSING_CODES) | (high + 2 * width < MISSING_CODES)
    return MISSING_CODES[far].tolist() if width else []


def _is_among(values: np.ndarray, wanted: ArrayLike) -> np.ndarray:
    # Single precision may have rounded a code such as −999.9.
    with np.errstate(over="ignore"):
        values, wanted = values.astype(np.float32), np.asarray(wanted, np.float32)
    # Each costs a pass over the column, and most are far beyond its values.
    largest = np.fmax.reduce(np.abs(values), initial=0)
    return np.isin(values, wanted[np.abs(wanted) <= largest])
