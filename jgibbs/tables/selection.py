"""Choose the columns that may become features."""

import re
from collections.abc import Sequence

import numpy as np

from jgibbs.errors import InputError
from jgibbs.tables.numeric import parse_numbers
from jgibbs.tables.sheet import Column, Sheet
from jgibbs.tables.spelling import listing, name_key, quote

# What pandas calls an index that it saved without a name.
SAVED_INDEX_NAME = re.compile(r"unnamed:0(\.\d+)?|__index_level_\d+__")
ROW_COUNTER_NAMES = {"id", "index", "row"}


def select_columns(
    sheet: Sheet, label: Column, ignore: Sequence[str]
) -> tuple[list[Column], list[str]]:
    """The candidates for features, and a remark on each column that was left out."""
    ignored = {column.position for entry in ignore for column in _ignored_columns(sheet, entry)}
    if label.position in ignored:
        raise InputError(f"{quote(label.name)} is the label column, so --ignore cannot name it.")
    kept, left_out = [], []
    for column in sheet.columns:
        if column is label:
            continue
        if column.position in ignored:
            left_out.append(f"{quote(column.name)} (ignored)")
        elif _is_row_index(column, is_first=column is sheet.columns[0]):
            left_out.append(f"{quote(column.name)} (a row index)")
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


def _is_row_index(column: Column, *, is_first: bool) -> bool:
    key = name_key(column.header)
    if key in ROW_COUNTER_NAMES:
        return bool(np.all(np.diff(parse_numbers(column, ".").values) == 1))
    return (is_first and not key) or bool(SAVED_INDEX_NAME.fullmatch(key))
