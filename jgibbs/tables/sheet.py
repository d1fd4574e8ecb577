"""A table as named columns of text, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jgibbs.errors import InputError
from jgibbs.tables.spelling import name_key, quote, unescaped

SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"]
# Stands in the cell until its column is used, so that a column of such formulas can be ignored.
UNCALCULATED = "#UNCALCULATED"
# With fewer rows than this, a column that never repeats a value need not be an ID.
MIN_ROWS_TO_SPOT_ID = 20


@dataclass(frozen=True)
class Column:
    """With an `array`, each of the `cells` only stands for one of its rows of numbers."""

    header: str
    position: int
    cells: pa.ChunkedArray
    row_numbers: np.ndarray
    array: np.ndarray | None = None

    @property
    def name(self) -> str:
        return unescaped(self.header) or f"column {self.position}"

    def trimmed(self) -> pa.Array:
        return pc.utf8_trim_whitespace(self.cells).combine_chunks()

    def filled(self) -> np.ndarray:
        return np.asarray(pc.not_equal(self.trimmed(), ""))

    def distinct(self) -> tuple[dict[str, int], np.ndarray]:
        """How often each text occurs, and each row's position among those texts."""
        # This undoes the apostrophe that `write_csv` puts before what looks like a formula.
        text = pc.replace_substring_regex(self.trimmed(), r"^'\s*([-=+@])", r"\1")
        encoded = text.dictionary_encode()
        codes = np.asarray(encoded.indices)
        counts = zip(encoded.dictionary.to_pylist(), np.bincount(codes).tolist(), strict=True)
        return dict(counts), codes

    def refuse_spreadsheet_errors(self) -> None:
        text = self.trimmed()
        if not pc.any(pc.starts_with(text, "#")).as_py():
            return
        if (index := pc.index(pc.starts_with(text, UNCALCULATED), True).as_py()) >= 0:
            raise self.error_at(
                index,
                "is a formula that was never calculated. Open the workbook in a spreadsheet "
                "program, and save it again.",
            )
        errors = pc.is_in(text, pa.array(SPREADSHEET_ERRORS, text.type))
        if (index := pc.index(errors, True).as_py()) >= 0:
            raise self.error_at(index, "is a spreadsheet error. Correct or empty the cell.")

    def error_at(self, index: int, problem: str) -> InputError:
        text = quote(self.cells[index].as_py().strip())
        return InputError(
            f"row {self.row_numbers[index]}, column {quote(self.name)}: {text} {problem}"
        )


@dataclass(frozen=True)
class EncodedColumn:
    """A column's features. `values` has a row for each cell, and may be sparse."""

    feature: Any
    values: Any
    missing_count: int
    note: str = ""


@dataclass(frozen=True)
class Sheet:
    columns: list[Column]
    row_numbers: np.ndarray
    origin: str

    @cached_property
    def _columns_by_key(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(name_key(column.name), []).append(column)
        return found

    def all_named(self, name: str) -> list[Column]:
        return self._columns_by_key.get(name_key(name), [])

    def column(self, name: str) -> Column:
        first, *others = self.all_named(name)
        if others:
            raise InputError(
                f"columns {first.position} and {others[0].position} are both called {quote(name)}, "
                "as case and spaces do not count. Rename one of them."
            )
        return first

    def to_frame(self) -> pd.DataFrame:
        text = {
            i: pd.arrays.ArrowStringArray(column.cells) for i, column in enumerate(self.columns)
        }
        frame = pd.DataFrame(text, copy=False)
        frame.columns = pd.Index([column.header for column in self.columns])
        return frame


def make_sheet(
    header: Sequence[str], cells: Sequence[pa.ChunkedArray], row_numbers: np.ndarray, origin: str
) -> Sheet:
    """Pair names with cells, and drop the columns that have neither."""
    if len(row_numbers) == 0:
        raise InputError("there is a header, but no row of data below it.")
    columns = [
        Column(header[i] if i < len(header) else "", i + 1, column, row_numbers)
        for i, column in enumerate(cells)
    ]
    used = [column for column in columns if column.header.strip() or column.filled().any()]
    return Sheet(used, row_numbers, origin)


def sheet_from_arrow(table: pa.Table, decimal: str, origin: str) -> Sheet:
    cells = [_as_text(column, decimal) for column in table.columns]
    return make_sheet(table.column_names, cells, np.arange(1, len(table) + 1), origin)


def _as_text(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    try:
        text = column.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Lists and raw bytes have no cast, but must survive so that they can be ignored.
        values = [None if value is None else str(value) for value in column.to_pylist()]
        text = pa.chunked_array([values], pa.large_string())
    if decimal != "." and (pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
        text = pc.replace_substring(text, ".", decimal)
    return text.fill_null("")
