"""`jgibbs predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jgibbs.cli import options, output, reading

if TYPE_CHECKING:
    from jgibbs.estimators import SavedModel
    from jgibbs.tables import FeatureTable

PREDICTIONS = "predictions.csv"


def predict(
    model: Annotated[
        Path, typer.Argument(help="The folder that jgibbs fit wrote, or its model.json.")
    ],
    file: Annotated[str, typer.Argument(help="A table with the columns that the model needs.")],
    sep: reading.Sep = None,
    decimal: reading.Decimal = ".",
    encoding: reading.Encoding = "utf-8",
    skip_rows: reading.SkipRows = 0,
    seed: Annotated[int, typer.Option(help="It has no effect, as nothing here is random.")] = 0,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Classify a table's rows with a model that jgibbs fit saved."""
    from jgibbs.estimators import SavedModel
    from jgibbs.tables import read_features

    output.use_compilation_cache()
    saved = SavedModel.load(model)
    table = read_features(
        file,
        saved.feature_encoding,
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        skip_rows=skip_rows,
    )
    print(table.summary)
    with output.output_folder(out, "predict", [PREDICTIONS], overwrite) as folder:
        write_predictions(saved, table, folder)


def write_predictions(model: "SavedModel", table: "FeatureTable", folder: Path) -> None:
    """The user's rows as they were, then each one's class and probabilities."""
    import numpy as np
    import pandas as pd

    from jgibbs.tables import write_csv
    from jgibbs.tables.spelling import listing, name_key, quote

    probabilities = model.predict_proba(table.features)
    likeliest = probabilities.argmax(axis=1)
    added = {
        "prediction": np.array(model.classes, object)[likeliest],
        "probability": probabilities.max(axis=1),
        **{f"probability_{name}": probabilities[:, i] for i, name in enumerate(model.classes)},
    }
    while set(map(name_key, added)) & set(map(name_key, table.rows.columns)):
        added = {f"jgibbs_{name}": values for name, values in added.items()}
    write_csv(pd.concat([table.rows, pd.DataFrame(added)], axis=1), folder / PREDICTIONS)
    counts = zip(model.classes, np.bincount(likeliest, minlength=len(model.classes)), strict=True)
    print(f"Predicted: {listing((f'{quote(name)} {count:,}' for name, count in counts), 10)}.")
