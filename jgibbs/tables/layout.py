"""From the rows of a CSV file or a workbook to a sheet: header, empty rows and ragged rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa

from jgibbs.errors import InputError
from jgibbs.tables.sheet import Sheet, make_sheet
from jgibbs.tables.spelling import counted, listing, name_key, quote

NumberedRow = tuple[int, list[str]]

# Python strings take several times the memory of Arrow's, so few rows are held as such.
ROWS_PER_CHUNK = 2048
ROWS_SEARCHED_FOR_HEADER = 50


@dataclass(frozen=True)
class Required:
    """The columns that the header must hold, and what to tell the user if it does not."""

    names: Sequence[str]
    advice: str

    def absent_from(self, header: Iterable[str]) -> list[str]:
        keys = {name_key(name) for name in header}
        return [name for name in self.names if name_key(name) not in keys]

    def check(self, header: Sequence[str], layout_advice: str = "") -> None:
        if absent := self.absent_from(header):
            found = listing(quote(name.strip()) for name in header if name.strip())
            raise InputError(
                f"no column is called {listing(map(quote, absent), 20)}. The header has {found}. "
                f"{self.advice} {layout_advice}".strip()
            )


def sheet_from_rows(
    rows: Iterable[NumberedRow], required: Required, origin: str, *, delimited: bool
) -> Sheet:
    filled = (row for row in rows if any(map(str.strip, row[1])))
    header = _take_header(filled, required, origin, delimited)
    numbers: list[int] = []
    widths: list[int] = []
    chunks: list[list[pa.Array]] = []
    while chunk := list(islice(filled, ROWS_PER_CHUNK)):
        for number, cells in chunk:
            if delimited and any(map(str.strip, cells[len(header) :])):
                raise _ragged_error(number, len(cells), f"the header has {len(header)}")
            numbers.append(number)
            widths.append(len(cells))
        transposed = zip_longest(*(cells for _, cells in chunk), fillvalue="")
        chunks.append([pa.array(column, pa.large_string()) for column in transposed])
    if delimited and widths:
        _check_widths(header, np.array(widths), numbers)
    columns = [_join_chunks(chunks, i) for i in range(max([len(header), *widths]))]
    return make_sheet(header, columns, np.array(numbers), origin)


def _take_header(
    rows: Iterator[NumberedRow], required: Required, origin: str, delimited: bool
) -> list[str]:
    number, header = next(rows, (0, []))
    if not header:
        raise InputError(f"there are no rows to read ({origin}).")
    if required.absent_from(header):
        for later, cells in islice(rows, ROWS_SEARCHED_FOR_HEADER):
            if not required.absent_from(cells):
                raise InputError(
                    f"row {number} has no column called {quote(required.absent_from(header)[0])}, "
                    f"but row {later} has. If that is the header, pass --skip-rows {later - 1}."
                )
    other_cause = "--sep sets the separator" if delimited else "only the first sheet is read"
    required.check(
        header,
        f"Row {number} was taken as the header ({origin}): --skip-rows skips a title, "
        f"and {other_cause}.",
    )
    return header


def _check_widths(header: list[str], widths: np.ndarray, numbers: list[int]) -> None:
    # Rows may all differ from the header by trailing separators. One that differs from the
    # other rows may have lost or gained a cell anywhere, so it is never padded.
    named = max(i for i, name in enumerate(header, 1) if name.strip())
    usual = int(np.bincount(widths).argmax())
    as_header = np.count_nonzero(widths == len(header)) >= np.count_nonzero(widths == usual)
    if as_header or usual < named:
        expected, rule = len(header), f"the header has {len(header)}"
    else:
        expected, rule = usual, f"most rows have {usual}"
    if (ragged := np.flatnonzero(widths != expected)).size:
        raise _ragged_error(numbers[ragged[0]], int(widths[ragged[0]]), rule)


def _ragged_error(number: int, width: int, rule: str) -> InputError:
    return InputError(
        f"row {number} has {counted(width, 'cell')}, but {rule}. An empty cell needs its "
        "separator, and a cell that holds the separator needs quotes. Correct or delete the row, "
        "or pass --sep if the separator is another."
    )


def _join_chunks(chunks: list[list[pa.Array]], index: int) -> pa.ChunkedArray:
    empty = pa.scalar("", pa.large_string())
    parts = [
        chunk[index] if index < len(chunk) else pa.repeat(empty, len(chunk[0])) for chunk in chunks
    ]
    return pa.chunked_array(parts, pa.large_string())
