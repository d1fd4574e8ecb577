"""What a table's columns are for: the labels that one holds, and which others may be features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jgibbs.errors import InputError
from jgibbs.tables.numeric import NumericFeature, parse_numbers
from jgibbs.tables.sheet import MIN_ROWS_TO_SPOT_ID, Column, Sheet
from jgibbs.tables.spelling import (
    NO_NUMBER,
    NO_VALUE,
    counted,
    fold,
    group_spellings,
    grouped,
    listing,
    name_key,
    quote,
    spellings_of,
    value_key,
)

MAY_MEAN_UNLABELED = {"na", ".", "unknown", "unlabeled", "unlabelled"}
# What NumPy makes of None among strings, and of −1 among unsigned integers.
CONVERTED_MARKERS = {"none", *(str(2**bits - 1) for bits in (8, 16, 32, 64))}
# What pandas and R call an index that was saved without a name.
SAVED_INDEX_NAME = re.compile(r"unnamed:0(\.\d+)?|__index_level_\d+__|\.\.\.1")
ID_NAME = re.compile(r"^(index|row|level_0)$|(^|[ _.-])id$")
PREDICTED_NAME = re.compile(r"(jgibbs_)*(row|prediction|probability(_.+)?)")


@dataclass(frozen=True)
class LabelColumn:
    classes: tuple[str, ...]
    class_index: np.ndarray
    summary: str


def read_label_column(
    column: Column, unlabeled: str | None, *, optional: bool = False, is_array: bool = False
) -> LabelColumn:
    """`optional` is for a second file, which need not hold the marker.

    An array of integers has no empty cell, so there −1 is read as the classifiers read it.
    """
    column.refuse_spreadsheet_errors()
    counts, codes = column.distinct()
    markers = _unlabeled_markers(counts, unlabeled)
    if is_array and unlabeled is None:
        sizes = grouped({text: n for text, n in counts.items() if text not in markers}, value_key)
        by_value = {value_key(next(iter(group))): group.total() for group in sizes}
        if is_minus_one_a_marker(by_value, len(codes), bool(markers), "--unlabeled ", "''"):
            markers = spellings_of("-1", counts)
    if unlabeled and not markers and not optional:
        raise InputError(
            f"--unlabeled names {quote(unlabeled)}, but the labels in {quote(column.name)} are "
            f"{listing(map(quote, counts))}."
        )
    for code, text in enumerate(counts):
        if text not in markers and (problem := _problem_with_class(text, unlabeled, is_array)):
            raise column.error_at(int(np.argmax(codes == code)), problem)
    groups = group_spellings({text: n for text, n in counts.items() if text not in markers})
    positions = {text: i for i, group in enumerate(groups) for text in group}
    class_index = np.array([positions.get(text, -1) for text in counts])[codes]
    classes = tuple(group[0] for group in groups)
    return LabelColumn(classes, class_index, _summarize(column.name, counts, groups, markers))


def read_target_column(column: Column, unlabeled: str | None, decimal: str) -> LabelColumn:
    """A real-valued target. Its `classes` are its distinct numbers, as Python writes them."""
    counts, codes = column.distinct()
    markers = set() if unlabeled is None else spellings_of(unlabeled, counts)
    marked = np.array([text in markers for text in counts], bool)[codes]
    numbers = parse_numbers(column, decimal)
    numbers = replace(numbers, unreadable=numbers.unreadable & ~marked)
    values = np.where(marked, np.nan, numbers.checked(can_ignore=False))
    known = ~np.isnan(values)
    if len(np.unique(values[known])) < 2:
        raise InputError(f"the target {quote(column.name)} needs at least two different numbers.")
    if unlabeled is None and (suspects := NumericFeature.of(column.name, values).flagged):
        raise column.error_at(
            int(np.argmax(values == suspects[0])),
            f"may be a code for a missing target. Pass --unlabeled {suspects[0]:.12g} if it is, "
            "or --unlabeled '' if it is a value.",
        )
    distinct, index = np.unique(values, return_inverse=True)
    distinct = distinct[~np.isnan(distinct)].tolist()
    summary = (
        f"Target in {quote(column.name)}: from {distinct[0]:g} to {distinct[-1]:g}; "
        f"{counted(int((~known).sum()), 'unlabeled row')}."
    )
    return LabelColumn(tuple(map(repr, distinct)), np.where(known, index, -1), summary)


def is_minus_one_a_marker(
    counts: Mapping[Any, int], rows: int, has_unlabeled: bool, option: str, no_marker: str
) -> bool:
    """It is, as in scikit-learn, where no row is unlabeled yet and that reading is safe.

    `counts` are by each label's `value_key`. The last two arguments word the message.
    """
    if -1 not in counts or counts.keys() == {-1, 1}:
        return False
    if has_unlabeled:
        if len(counts) > 2 and counts[-1] > 2 / 3 * rows:
            raise InputError(
                f"{counts[-1]:,} of {rows:,} labels are -1, though other rows have no "
                f"label at all. Pass {option}-1 if both kinds are unlabeled, or "
                f"{option}{no_marker} if -1 is a class"
            )
        return False
    if counts.keys() == {-1, 0, 1} and counts[-1] <= max(counts[0], counts[1]):
        raise InputError(
            f"the labels are -1 ({counts[-1]:,} rows), 0 ({counts[0]:,}) and 1 ({counts[1]:,}), so "
            f"either -1 or 0 may mark the unlabeled rows. Pass {option}0 or {option}-1, or "
            f"{option}{no_marker} if all three are classes"
        )
    return True


def _unlabeled_markers(counts: Mapping[str, int], unlabeled: str | None) -> set[str]:
    if unlabeled is not None:
        return spellings_of(unlabeled, counts) | (counts.keys() & {""})
    has_words = any(isinstance(key, str) and key not in NO_NUMBER for key in map(value_key, counts))
    return {text for text in counts if fold(text) in (NO_VALUE if has_words else NO_NUMBER)}


def _problem_with_class(text: str, unlabeled: str | None, is_array: bool) -> str:
    doubtful = MAY_MEAN_UNLABELED | CONVERTED_MARKERS if is_array else MAY_MEAN_UNLABELED
    if unlabeled is None and fold(text) in doubtful:
        return (
            f"may be a class or a missing label. Pass --unlabeled {text} if such rows are "
            "unlabeled, or --unlabeled '' if it is a class."
        )
    return ""


def _summarize(
    name: str, counts: Mapping[str, int], groups: list[list[str]], markers: set[str]
) -> str:
    sizes = [f"{quote(group[0])} {sum(counts[text] for text in group):,}" for group in groups]
    unlabeled = counted(sum(counts[text] for text in markers), "unlabeled row")
    if written := [f"{counts[text]:,} written {quote(text)}" for text in sorted(markers) if text]:
        unlabeled += f" ({listing(written)})"
    parts = [listing(sizes, 10) or "no classes", unlabeled]
    if merged := [" = ".join(map(quote, group)) for group in groups if len(group) > 1]:
        parts.append(f"merged {listing(merged, 4)}")
    return f"Labels in {quote(name)}: {'; '.join(parts)}."


def select_columns(
    sheet: Sheet, label: Column, ignore: Sequence[str], is_labeled: np.ndarray
) -> tuple[list[Column], list[str]]:
    """The candidates for features, and a remark on each column that was left out.

    An index or an earlier prediction is known by its name, so a user can rename it to keep it.
    """
    ignored = {column.position for entry in ignore for column in _ignored_columns(sheet, entry)}
    if label.position in ignored:
        raise InputError(f"{quote(label.name)} is the label column, so --ignore cannot name it.")
    kept, left_out = [], []
    for column in sheet.columns:
        if column is label:
            continue
        if column.position in ignored:
            left_out.append(f"{quote(column.name)} (ignored)")
        elif reason := _reason_to_leave_out(sheet, column, is_labeled):
            left_out.append(f"{quote(column.name)} ({reason})")
        elif not column.header.strip():
            raise column.error_at(
                int(column.filled().argmax()),
                "is in a column without a name. Name the column, pass --skip-rows if the header "
                f"is further down, or pass --ignore {quote(column.name)}.",
            )
        else:
            kept.append(sheet.column(column.name))
    return kept, left_out


def _ignored_columns(sheet: Sheet, entry: str) -> list[Column]:
    # A name may itself hold a comma, so the whole entry is tried before its parts.
    names = [entry] if sheet.all_named(entry) else list(filter(str.strip, entry.split(",")))
    for name in names:
        if not sheet.all_named(name):
            raise InputError(
                f"--ignore names {quote(name.strip())}, but the columns are "
                f"{listing((quote(column.name) for column in sheet.columns), 20)}."
            )
    return [column for name in names for column in sheet.all_named(name)]


def _reason_to_leave_out(sheet: Sheet, column: Column, is_labeled: np.ndarray) -> str:
    key = name_key(column.header)
    if (column is sheet.columns[0] and not key) or SAVED_INDEX_NAME.fullmatch(key):
        return "a row index"
    if ID_NAME.search(fold(column.header)) and _numbers_its_rows(column):
        return "a row index"
    if PREDICTED_NAME.fullmatch(key) and all(map(sheet.all_named, ("prediction", "probability"))):
        return "an earlier prediction"
    # Whoever labeled a row wrote it, so it gives the class away and is of no use for the rest.
    if is_labeled.any() and np.count_nonzero(~is_labeled) >= MIN_ROWS_TO_SPOT_ID:
        filled = column.filled()
        if filled[~is_labeled].mean() < 0.05 and filled[is_labeled].mean() > 0.25:
            return "empty in the unlabeled rows"
    return ""


def _numbers_its_rows(column: Column) -> bool:
    values = parse_numbers(column, ".").values
    distinct = MIN_ROWS_TO_SPOT_ID <= len(values) == len(column.distinct()[0])
    return bool(np.all(np.diff(values) == 1) or (distinct and np.all(values % 1 == 0)))
