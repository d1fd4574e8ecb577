"""The options of every command that reads a table. Each goes to the reader as it is."""

import dataclasses
from typing import Annotated, Any

import typer

PANEL = "Reading the table"


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=PANEL)


@dataclasses.dataclass(kw_only=True)
class FileOptions:
    """How a file is read. These are the keywords of `read_features`."""

    sep: Annotated[
        str | None,
        _option(
            "--sep",
            "CHARACTER",
            "The separator: one character, 'tab' or 'space'. By default taken from the header.",
        ),
    ] = None
    decimal: Annotated[str, _option("--decimal", "MARK", "The decimal mark: '.' or ','.")] = "."
    encoding: Annotated[
        str, _option("--encoding", "NAME", "The text file's encoding, such as cp1252 or utf-16.")
    ] = "utf-8"
    skip_rows: Annotated[
        int, _option("--skip-rows", "N", "The number of rows above the header, such as a title.")
    ] = 0
    date_order: Annotated[
        str | None,
        _option(
            "--date-order",
            "ORDER",
            "dmy, mdy or ymd, for dates such as 01/02/2024 that do not show it.",
        ),
    ] = None
    encoder: Annotated[
        str | None,
        _option(
            "--encoder",
            "NAME_OR_FOLDER",
            "A pretrained model for free text, such as sentence-transformers/all-MiniLM-L6-v2. "
            "predict and replay need it only if it has moved.",
        ),
    ] = None

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(field.name for field in dataclasses.fields(cls))


@dataclasses.dataclass(kw_only=True)
class TableOptions(FileOptions):
    """Also which columns are the labels and the features. These are those of `read_table`."""

    label: Annotated[
        str | None,
        _option(
            "--label",
            "COLUMN",
            "The column of classes; by default the one called 'label', or y in an .npz.",
        ),
    ] = None
    ignore: Annotated[
        list[str] | None,
        _option(
            "--ignore",
            "COLUMNS",
            "Columns that are not features, such as IDs. Separate with commas, or repeat.",
        ),
    ] = None
    unlabeled: Annotated[
        str | None,
        _option(
            "--unlabeled",
            "TEXT",
            "The label that marks a row as unlabeled, as an empty cell does: NA or -1, say.",
        ),
    ] = None
