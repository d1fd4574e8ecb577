"""Write a CSV file that is either whole or absent, and that runs no formula when opened."""

import csv
import re
from pathlib import Path

import pandas as pd

from jgibbs.files import atomic
from jgibbs.tables.spelling import number_pattern

NUMBER = re.compile(number_pattern(".,"))
ROWS_PER_CHUNK = 4096


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 with commas and no index, replacing any file at `path` in one step.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with atomic(Path(path)) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_defuse, frame.columns))
        for start in range(0, len(frame), ROWS_PER_CHUNK):
            chunk = frame.iloc[start : start + ROWS_PER_CHUNK]
            cells = chunk.astype(object).where(chunk.notna(), "").to_numpy().tolist()
            writer.writerows(map(_defuse, row) for row in cells)


def _defuse(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    is_formula = text.startswith(("=", "+", "-", "@")) and not NUMBER.match(text)
    return f"'{cell}" if is_formula else cell
