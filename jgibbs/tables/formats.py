"""Open a CSV, TSV, xlsx, Parquet or npz file as a sheet. A library parses each format."""

import csv
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import iterparse
from zipfile import BadZipFile
from zlib import error as DecompressionError

import numpy as np
import pyarrow as pa

from jgibbs.errors import InputError
from jgibbs.tables.arrays import is_npz, read_npz
from jgibbs.tables.bundled import BUNDLED_NAMES
from jgibbs.tables.dates import ORDERS
from jgibbs.tables.sheet import UNCALCULATED, Sheet, make_sheet, sheet_from_arrow
from jgibbs.tables.spelling import counted, listing, name_key, quote

# In order of preference: a comma is the likeliest to be a mere part of a column's name.
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar"}
SEPARATORS_BY_NAME = {name: sep for sep, name in SEPARATORS.items()} | {r"\t": "\t", "space": " "}
UNSUPPORTED = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".npy", ".gz", ".zip"}
_LINES_IN_A_HEADER = 50
# Python strings take several times the memory of Arrow's, so few rows are held as such.
ROWS_PER_CHUNK = 2048
ROWS_SEARCHED_FOR_HEADER = 50
_DAMAGED = (BadZipFile, DecompressionError, LookupError, SyntaxError, TypeError, ValueError)

NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class FileOptions:
    """How a file is laid out, as `read_table` describes."""

    sep: str | None
    decimal: str
    encoding: str
    skip_rows: int
    date_order: str | None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--sep must be one character, 'tab' or 'space', not {self.sep!r}.")
        if self.decimal not in (".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.skip_rows < 0:
            raise InputError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        try:
            "text".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding must name a text encoding such as cp1252, not {self.encoding!r}."
            ) from None

    @property
    def separator(self) -> str | None:
        return None if self.sep is None else SEPARATORS_BY_NAME.get(self.sep.lower(), self.sep)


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


def open_sheet(path: Path, options: FileOptions, required: Required) -> Sheet:
    suffix = path.suffix.lower()
    try:
        if not path.exists():
            hint = "" if suffix else f" The bundled sets are {', '.join(BUNDLED_NAMES)}."
            raise InputError(f"there is no such file.{hint}")
        if suffix in UNSUPPORTED:
            raise InputError(f"{suffix} files are not read. Save it as CSV, xlsx, Parquet or npz.")
        if is_npz(path):
            return _read_arrays(path, options, required)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, options, required)
        if suffix in (".xlsx", ".xlsm"):
            return _read_workbook(path, options.decimal, options.skip_rows, required)
        with path.open(encoding=options.encoding, newline="") as file, _cells_of_any_length():
            return _read_delimited(file, options, required)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror or error}.") from error


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    # The limit is the whole process's, so it is put back.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _read_delimited(file: TextIO, options: FileOptions, required: Required) -> Sheet:
    lines = _decoded_lines(file, options.encoding)
    for header_number, header_line in enumerate(lines, 1):
        if header_number > options.skip_rows and header_line.strip():
            break
    else:
        skipped = f" after --skip-rows {options.skip_rows}" if options.skip_rows else ""
        raise InputError(f"the file is empty{skipped}.")
    ahead = list(islice(lines, _LINES_IN_A_HEADER))
    # A line break inside a quoted name does not end the header.
    joined = accumulate(ahead, initial=header_line)
    header = next((text for text in joined if text.count('"') % 2 == 0), header_line)
    sep = options.separator or _sniff_separator(" ".join(header.splitlines()))
    records = csv.reader(
        chain([header_line], ahead, lines),
        delimiter=sep,
        skipinitialspace=f"{sep} " in header_line,
        strict=True,
    )
    origin = f"{SEPARATORS.get(sep, repr(sep))}-separated"
    return _sheet_from_rows(_numbered(records, header_number), required, origin, delimited=True)


def _decoded_lines(file: TextIO, encoding: str) -> Iterator[str]:
    number = 1
    try:
        for line in file:
            yield line.removeprefix("\ufeff")
            number += 1
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            # Text is decoded a block ahead of the line being read.
            number += error.object[: error.start].count(b"\n")
        raise InputError(
            f"row {number} is not {encoding} text. Pass the file's --encoding: often cp1252 for "
            'a CSV from Excel, and utf-16 for its "Unicode Text".'
        ) from error


def _sniff_separator(header_line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(header_line, "".join(SEPARATORS)).delimiter
    except csv.Error:
        # A header of one column has no separator.
        return ","


def _numbered(records: Iterable[list[str]], number: int) -> Iterator[NumberedRow]:
    try:
        for cells in records:
            yield number, cells
            number += 1
    except csv.Error as error:
        raise InputError(
            f"row {number} cannot be split into cells ({error}). Look for a stray or unclosed "
            "quotation mark, or pass --sep if the separator is another."
        ) from error


def _read_arrays(path: Path, options: FileOptions, required: Required) -> Sheet:
    if options.skip_rows:
        raise InputError("--skip-rows does not apply to an .npz, which has no title rows.")
    sheet = read_npz(path, options.decimal)
    names = [column.name for column in sheet.columns]
    if absent := required.absent_from(names):
        raise InputError(
            f"it gives {listing(map(quote, names))}, but not {listing(map(quote, absent))}. "
            "Of an .npz, only the features x and the labels y are read."
        )
    return sheet


def _read_parquet(path: Path, options: FileOptions, required: Required) -> Sheet:
    from pyarrow.parquet import ParquetFile

    if options.skip_rows:
        raise InputError("--skip-rows does not apply to Parquet, which has no title rows.")
    try:
        with path.open("rb") as file:
            table = ParquetFile(file).read()
    except pa.ArrowException as error:
        raise InputError(f"it is not a readable Parquet file ({error}).") from error
    required.check(table.column_names)
    return sheet_from_arrow(table, options.decimal, "Parquet")


def _sheet_from_rows(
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


def _read_workbook(path: Path, decimal: str, skip_rows: int, required: Required) -> Sheet:
    from openpyxl import load_workbook

    # pandas.read_excel would turn an error cell such as #DIV/0! into a missing value.
    try:
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            path.open("rb") as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            worksheet = [tab for tab in workbook.worksheets if tab.sheet_state == "visible"][0]
            # Some programs record a wrong size, which would cut the table short.
            worksheet.reset_dimensions()
            rows = (row for row in _worksheet_rows(worksheet, decimal) if row[0] > skip_rows)
            return _sheet_from_rows(rows, required, f"sheet {worksheet.title!r}", delimited=False)
    except InputError:
        raise
    except _DAMAGED as error:
        raise InputError(f"it is not a readable xlsx workbook ({error}).") from error


def _worksheet_rows(worksheet: Any, decimal: str) -> Iterator[NumberedRow]:
    """Each cell of a merged range has the range's value."""
    ranges = _ranges_to_fill(worksheet)
    running: list[tuple[Any, str]] = []
    for number, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        cells = [_cell_text(value, decimal) for value in values]
        for area, text in ranges.get(number, []):
            running.append((area, text or "".join(cells[area.min_col - 1 : area.min_col])))
        running = [(area, text) for area, text in running if text and area.max_row >= number]
        for area, text in running:
            cells += [""] * (area.max_col - len(cells))
            cells[area.min_col - 1 : area.max_col] = [text] * area.size["columns"]
        yield number, cells


def _ranges_to_fill(worksheet: Any) -> dict[int, list[tuple[Any, str]]]:
    """By first row, the formulas that have no value and then the merged ranges.

    openpyxl shows these only for a workbook that it holds whole in memory, and never both a
    formula and its value.
    """
    from openpyxl.worksheet.cell_range import CellRange

    ranges: dict[int, list[tuple[Any, str]]] = {}
    with worksheet._get_source() as source:
        for _, element in iterparse(source):
            tag, text = element.tag.rpartition("}")[2], ""
            if tag == "row":
                element.clear()
            if tag == "c" and element.find("{*}f") is not None:
                if element.findtext("{*}v") or element.get("t") in ("str", "inlineStr"):
                    continue
                text = f"{UNCALCULATED} {element.get('r')}"
            if text or tag == "mergeCell":
                area = CellRange(element.get("r" if text else "ref"))
                ranges.setdefault(area.min_row, []).append((area, text))
    return ranges


def _cell_text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
