"""Read a labeled table, and read a later file with the same encoding."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from jgibbs.errors import InputError
from jgibbs.tables.arrays import ArrayFeature, is_npz
from jgibbs.tables.bundled import is_bundled, load_bundled
from jgibbs.tables.columns import read_label_column, read_target_column, select_columns
from jgibbs.tables.dates import DateFeature
from jgibbs.tables.encoder import EmbeddingFeature
from jgibbs.tables.features import (
    FeatureEncoding,
    each_column,
    encode_column,
    feature_matrix,
    learn_column,
    refuse_idle_encoder,
)
from jgibbs.tables.formats import FileOptions, Required, open_sheet
from jgibbs.tables.numeric import NumericFeature, with_lower_flags
from jgibbs.tables.sheet import EncodedColumn, Sheet, sheet_from_arrow
from jgibbs.tables.spelling import closest_spellings, counted, listing, quote
from jgibbs.tables.text import CategoryFeature, UnusedFeature, WordsFeature


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """A file's rows, and their features.

    Attributes:
        rows: Every column as the text that the file holds, in order, without empty rows.
        row_numbers: Each row's number as a spreadsheet shows it, or its index in an .npz.
        features: Finite float64 values of shape (rows, features), not standardised.
        feature_encoding: How the columns became features.
        summary: What was read, to show to the user.
    """

    rows: pd.DataFrame
    row_numbers: np.ndarray
    features: np.ndarray
    feature_encoding: FeatureEncoding
    summary: str


@dataclass(frozen=True, eq=False)
class LabeledTable(FeatureTable):
    """A table with a label column.

    Attributes:
        label_column: That column's name, as the file spells it.
        classes: The classes as the file spells them: numbers in order, then words.
        class_index: Each row's position in `classes`, or -1 if it is unlabeled.
    """

    label_column: str
    classes: tuple[str, ...]
    class_index: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """Each row's class, or None if it is unlabeled."""
        return np.array([*self.classes, None], dtype=object)[self.class_index]

    @property
    def is_labeled(self) -> np.ndarray:
        return self.class_index >= 0


def read_table(
    path: str | Path,
    *,
    label: str | None = None,
    ignore: str | Sequence[str] | None = None,
    unlabeled: str | None = None,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    skip_rows: int = 0,
    date_order: str | None = None,
    encoder: str | Path | None = None,
    regression: bool = False,
) -> LabeledTable:
    """Read a CSV, TSV, xlsx, Parquet or npz file, or a bundled set such as "breast-cancer".

    The first row that is not empty is the header, whose names match regardless of case and spaces.
    Empty rows and columns are passed over. A workbook gives the values that its formulas last had.
    An .npz gives its array `x` as the features, just as they are, and `y` as the labels.

    Args:
        path: The file, or the bundled set's name.
        label: The column of classes; by default the one called "label".
        ignore: Columns that are not features.
        unlabeled: The only text, besides an empty cell, that marks a row as unlabeled.
        sep: The separator of a text file; by default taken from its header.
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of a text file.
        skip_rows: The number of rows above the header.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/2024.
        encoder: A sentence-transformers model for the free text, by name or as a folder. Without
            one, its words are counted.
        regression: The labels are numbers, and `classes` are the distinct ones.

    Raises:
        InputError: The file is unreadable or ambiguous. The message says where, and what to do.
    """
    options = FileOptions(sep, decimal, encoding, skip_rows, date_order)
    label = label or ("y" if is_npz(path) else "label")
    ignore = [ignore] if isinstance(ignore, str) else ignore or []
    with _errors_naming(path):
        sheet = _open(path, options, Required([label], "Name the column of classes with --label."))
        label_column = sheet.column(label)
        if regression:
            labels = read_target_column(label_column, unlabeled, decimal)
        else:
            labels = read_label_column(label_column, unlabeled, is_array=is_npz(path))
        candidates, left_out = select_columns(sheet, label_column, ignore, labels.class_index >= 0)
        learned = each_column(
            lambda column: learn_column(column, decimal, date_order, encoder), candidates
        )
        refuse_idle_encoder(encoder, learned)
        encoded = with_lower_flags([c for c in learned if not isinstance(c.feature, UnusedFeature)])
        unused = [c.feature for c in learned if isinstance(c.feature, UnusedFeature)]
        left_out += [f"{quote(feature.name)} ({feature.reason})" for feature in unused]
        if not encoded:
            reasons = f" Left out: {listing(left_out)}." if left_out else ""
            raise InputError(f"no column besides the label can be a feature.{reasons}")
        return LabeledTable(
            rows=sheet.to_frame(),
            row_numbers=sheet.row_numbers,
            features=feature_matrix(encoded),
            feature_encoding=FeatureEncoding(tuple(column.feature for column in encoded)),
            summary=f"{_summarize(sheet, encoded, left_out)}\n{labels.summary}",
            label_column=label_column.name,
            classes=labels.classes,
            class_index=labels.class_index,
        )


def read_features(
    path: str | Path,
    feature_encoding: FeatureEncoding,
    *,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    skip_rows: int = 0,
    date_order: str | None = None,
    encoder: str | Path | None = None,
) -> FeatureTable:
    """Read a file into the features of an earlier table. The options are those of `read_table`.

    Columns are found by name, and others are passed over. A category that the earlier table
    lacked counts as one of its rare ones, or else as missing, and the summary says so.
    Free text goes through the earlier table's encoder, so give `encoder` only if that has moved.
    """
    options = FileOptions(sep, decimal, encoding, skip_rows, date_order)
    if encoder is not None:
        feature_encoding = feature_encoding.with_encoder(encoder)
    with _errors_naming(path):
        return _encode_again(path, options, feature_encoding)[1]


def read_like(
    path: str | Path,
    first: LabeledTable,
    *,
    unlabeled: str | None = None,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    skip_rows: int = 0,
    date_order: str | None = None,
) -> LabeledTable:
    """Read more rows, with the features and the classes of `first`.

    Without the label column, all its rows are unlabeled. Classes that `first` lacks come after
    those that it has. The options are those of `read_table`.
    """
    options = FileOptions(sep, decimal, encoding, skip_rows, date_order)
    with _errors_naming(path):
        sheet, table = _encode_again(path, options, first.feature_encoding)
        classes, index = list(first.classes), np.full(len(table.features), -1)
        if sheet.all_named(first.label_column):
            column = sheet.column(first.label_column)
            labels = read_label_column(column, unlabeled, optional=True, is_array=is_npz(path))
            positions = np.array([*closest_spellings(labels.classes, classes), -1])
            for new in np.flatnonzero(positions[:-1] < 0):
                positions[new] = len(classes)
                classes.append(labels.classes[new])
            index = positions[labels.class_index]
            table = replace(table, summary=f"{table.summary}\n{labels.summary}")
    return LabeledTable(
        **vars(table), label_column=first.label_column, classes=tuple(classes), class_index=index
    )


def _encode_again(
    path: str | Path, options: FileOptions, encoding: FeatureEncoding
) -> tuple[Sheet, FeatureTable]:
    names = [feature.name for feature in encoding.columns]
    sheet = _open(path, options, Required(names, "It needs every feature of the first table."))
    encoded = each_column(
        lambda kind: encode_column(
            kind, sheet.column(kind.name), options.decimal, options.date_order
        ),
        encoding.columns,
    )
    summary = _summarize(sheet, encoded, left_out=[])
    features = feature_matrix(encoded)
    return sheet, FeatureTable(sheet.to_frame(), sheet.row_numbers, features, encoding, summary)


@contextmanager
def _errors_naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


def _open(path: str | Path, options: FileOptions, required: Required) -> Sheet:
    if not is_bundled(path):
        return open_sheet(Path(path), options, required)
    table = load_bundled(str(path))
    required.check(table.column_names, "A bundled set's classes are in 'label'.")
    return sheet_from_arrow(table, options.decimal, "bundled with scikit-learn")


def _summarize(sheet: Sheet, encoded: Sequence[EncodedColumn], left_out: Sequence[str]) -> str:
    numeric = sum(isinstance(c.feature, NumericFeature) for c in encoded)
    numeric += sum(c.feature.width for c in encoded if isinstance(c.feature, ArrayFeature))
    kinds = [counted(numeric, "numeric column")]
    nouns = {
        CategoryFeature: "text",
        DateFeature: "date",
        WordsFeature: "free-text",
        EmbeddingFeature: "embedded text",
    }
    types = [(column.feature.name, type(column.feature)) for column in encoded]
    for kind, noun in nouns.items():
        if names := [quote(name) for name, found in types if found is kind]:
            kinds.append(f"{counted(len(names), f'{noun} column')} ({listing(names, 5)})")
    parts = [
        ", ".join([*kinds, counted(sum(c.missing_count for c in encoded), "missing cell")]),
        *(column.note for column in encoded if column.note),
    ]
    if empty := [
        quote(c.feature.name) for c in encoded if c.missing_count == len(sheet.row_numbers)
    ]:
        parts.append(f"no values at all in {listing(empty)}")
    if left_out:
        parts.append(f"left out {listing(left_out)}")
    return f"Read {counted(len(sheet.row_numbers), 'row')} ({sheet.origin}): {'; '.join(parts)}."
