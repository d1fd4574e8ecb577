"""`jgibbs predict`."""

from pathlib import Path
from typing import Annotated

import typer

import jgibbs
from jgibbs.cli import options, output, reading


@options.with_option_groups
def predict(
    model: Annotated[
        Path, typer.Argument(help="The folder that jgibbs fit wrote, or its model.json.")
    ],
    file: Annotated[str, typer.Argument(help="A table with the columns that the model needs.")],
    layout: reading.FileOptions,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Classify a table's rows with a model that jgibbs fit saved."""
    from jgibbs.estimators import SavedModel
    from jgibbs.estimators.ensemble.mixture import Mixture
    from jgibbs.estimators.table_fit import PREDICTIONS, count_predictions, write_predictions
    from jgibbs.files import refuse_to_overwrite
    from jgibbs.tables import read_features

    if out is not None and not overwrite:  # before an encoder takes minutes to read the table
        refuse_to_overwrite(out, [PREDICTIONS])
    saved = SavedModel.load(model)
    if not isinstance(saved.predictor, Mixture):
        jgibbs.use_cache()
    table = read_features(file, saved.feature_encoding, **vars(layout))
    print(table.summary)
    with output.output_folder(out, "predict", [PREDICTIONS], overwrite) as folder:
        probabilities = saved.predict_proba(table.features)
        write_predictions(table, saved.classes, probabilities, folder / PREDICTIONS)
        print(count_predictions(saved.classes, probabilities))
