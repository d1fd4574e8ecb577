"""`jgibbs tune` on a partly labeled file, which has no hidden labels to simulate with."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jgibbs.cli import options, output
from jgibbs.cli.experiment import ExperimentOptions
from jgibbs.errors import InputError

if TYPE_CHECKING:
    from jgibbs.tables import LabeledTable

_METHOD = "self-training"
_THRESHOLDS = ("threshold", "confidence")
_OWN_OPTIONS = ("source", "param", "model", "standardize", "seed", "out", "overwrite")
_IMPLIED = {"objective": "error_rate", "per": "class"}  # what the choice does anyway
# A labeled table with a few gaps is still one to simulate on.
_LEAST_UNLABELED = 20


def read_unless_simulated(settings: ExperimentOptions, param: str) -> "LabeledTable | None":
    """The source's table, unless the command asks for a simulation whatever that holds."""
    from jgibbs.runner.sources import SIMULATED
    from jgibbs.tables import read_table

    draws_rows = settings.given.keys() & {"n", "lam", "m"} or settings.gaussian
    if settings.source in SIMULATED or draws_rows or settings.unlabeled_file:
        return None
    if not set(options.names_in(param)) <= set(_THRESHOLDS):
        return None
    return read_table(settings.source, **settings.table_options)


def is_partly_labeled(table: "LabeledTable", settings: ExperimentOptions) -> bool:
    from jgibbs.estimators.table_fit import labels_of

    return (~labels_of(table, settings.unlabeled is None).known).sum() >= _LEAST_UNLABELED


def run(
    table: "LabeledTable", settings: ExperimentOptions, seed: int, out: Path | None, overwrite: bool
) -> None:
    from jgibbs.estimators.saving import FILE_NAME, saved_data
    from jgibbs.estimators.table_fit import FILES, checked_labels, fit_table
    from jgibbs.files import locked, refuse_to_overwrite, replacing
    from jgibbs.tuning.driver import FIGURE, RESULT

    print(table.summary, flush=True)
    rule, labels = _rule(settings), checked_labels(table, settings.unlabeled is None)
    with locked(folder := output.folder_or_new(out, "tune")):
        refuse_to_overwrite(folder, () if overwrite else (RESULT, FIGURE, *FILES))
        fitted = fit_table(table, labels, _METHOD, rule | {"confidence": "auto"}, seed)
        assert fitted.choice is not None
        with replacing(folder, [FIGURE, *saved_data(folder / FILE_NAME)]) as new:
            written = [RESULT, *fitted.save(new)]
            (new / RESULT).write_text(json.dumps(fitted.choice.to_dict(), indent=2) + "\n")
    print(fitted)
    print(f"Wrote {', '.join(written)} to {folder}")
    print(f"To classify more rows by this rule: jgibbs predict {folder} FILE")


def _rule(settings: ExperimentOptions) -> dict[str, Any]:
    """The classifier's parameters. An option that only a simulation has is refused."""
    from jgibbs.estimators.table_fit import settings_of

    given, context = settings.given, settings.context
    if given.get("method") == ["pseudo-label"]:
        del given["method"]
    own = {*_OWN_OPTIONS, *settings.table_options}
    for name, value in _IMPLIED.items():
        if options.names_in(context.params[name] or "") == [value]:
            own.add(name)
    taken = settings_of(_METHOD).keys() - set(_THRESHOLDS)
    refused = [name for name in context.params if settings.was_given(name) and name not in own]
    refused += [name for name in given if name not in taken]
    refused += [f"{name} with several values" for name in given if len(given[name]) > 1]
    model = settings.model and settings.model.lower()
    refused += ["model mlp"] if model == "mlp" else []
    if refused:
        raise InputError(
            f"--{refused[0].replace('_', '-')} does not apply to a partly labeled file, whose "
            "threshold is chosen on its own rows. To simulate on the labeled rows alone, give --n"
        )
    rule = {name: values[0] for name, values in given.items()}
    if rule.get("eta") == 0:
        raise InputError("with --eta 0 the unlabeled rows weigh nothing, so no threshold is best")
    return rule | {"model": model, "standardize": settings.standardize}
