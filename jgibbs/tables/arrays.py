"""NumPy's .npz files, whose `x` holds the features and `y` the labels. No pickle is opened."""

from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as DecompressionError

import numpy as np
import pyarrow as pa

from jgibbs.errors import InputError
from jgibbs.tables.sheet import Column, EncodedColumn, Sheet, sheet_from_arrow
from jgibbs.tables.spelling import counted, listing, quote

_HOW_TO_SAVE = "Save it with numpy.savez(file, x=features, y=labels)."
_DAMAGED = (BadZipFile, DecompressionError, EOFError, MemoryError, RuntimeError, ValueError)


@dataclass(frozen=True)
class ArrayFeature:
    """Rows of `width` numbers, such as embeddings, which are features as they are."""

    name: str
    width: int

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.width)]

    def encode(self, column: Column) -> EncodedColumn:
        width = 1 if column.array is None else column.array.shape[1]
        if column.array is None or width != self.width:
            raise InputError(
                f"{quote(self.name)} has {counted(width, 'value')} in each row, but had "
                f"{self.width:,} in training. Give an .npz whose x was made in the same way."
            )
        return EncodedColumn(self, column.array, 0)


def is_npz(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".npz"


def read_npz(path: Path, decimal: str) -> Sheet:
    """The columns x and, if the file has it, y. Rows are numbered from 0, as in NumPy."""
    arrays, others = _load(path)
    if "x" not in arrays:
        held = listing(map(quote, [*arrays, *others])) or "nothing"
        raise InputError(f"it holds {held}, but no array called x. {_HOW_TO_SAVE}")
    x = arrays["x"]
    if not x.ndim or not x.size:
        raise InputError(f"x has the shape {x.shape}, so it holds no rows. {_HOW_TO_SAVE}")
    if "y" in arrays and arrays["y"].shape not in ((len(x),), (len(x), 1)):
        raise InputError(
            f"y has the shape {arrays['y'].shape}, but must hold one label for each of the "
            f"{len(x):,} rows of x. Mark an unlabeled row with NaN, '' or -1, and turn one-hot "
            "rows into classes."
        )
    matrix = _matrix(x) if x.size > len(x) else None
    if matrix is not None:  # What we write points to each row, and does not repeat its numbers.
        arrays["x"] = np.array([f"x[{row}]" for row in range(len(x))])
    table = pa.table({name: _cells(name, arrays[name]) for name in sorted(arrays)})
    origin = f"npz, without its {listing(map(quote, others))}" if others else "npz"
    rows = np.arange(len(x))
    columns = [
        replace(column, row_numbers=rows, array=matrix if column.name == "x" else None)
        for column in sheet_from_arrow(table, decimal, origin).columns
    ]
    return Sheet(columns, rows, origin)


def _load(path: Path) -> tuple[dict[str, np.ndarray], list[str]]:
    """Those of x and y that it holds, in either case, and the names of its other arrays."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            names = {name.lower(): name for name in sorted(stored.files) if name in [*"xyXY"]}
            arrays = {key: np.asarray(stored[name]) for key, name in names.items()}
            return arrays, [name for name in stored.files if name not in names.values()]
    except _DAMAGED as error:
        if "allow_pickle" in str(error):
            raise InputError(
                "x or y holds Python objects, and opening those could run code. Save arrays of "
                "numbers or of text, as numpy.array(labels, str) is, with '' for no label."
            ) from None
        raise InputError(f"it is not a readable .npz file ({error}). {_HOW_TO_SAVE}") from error


def _matrix(x: np.ndarray) -> np.ndarray:
    """An image's pixels become one row."""
    if x.dtype.kind not in "biuf":
        raise InputError(f"x must hold real numbers, or one text for each row, not {x.dtype}.")
    x = x.reshape(len(x), -1)
    if len(bad := np.argwhere(~np.isfinite(x))):
        row, column = bad[0]
        raise InputError(
            f"x is not finite in {counted(len(bad), 'cell')}, such as {x[row, column]} in row "
            f"{row}. Fill them, or save the table as Parquet or CSV, whose gaps are filled for you."
        )
    return x


def _cells(name: str, values: np.ndarray) -> pa.Array:
    if values.dtype.kind not in "biufSU":
        raise InputError(f"{name} must hold real numbers or text, not {values.dtype}.")
    kind = pa.uint64() if values.dtype.kind == "u" else None
    return pa.array(values.ravel().tolist(), kind, from_pandas=True)  # NaN is an empty cell
