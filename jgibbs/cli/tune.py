"""`jgibbs tune`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jgibbs
from jgibbs.cli import options, output, tune_table
from jgibbs.cli.experiment import ExperimentOptions
from jgibbs.errors import InputError

if TYPE_CHECKING:
    from jgibbs.tuning import Tuned, TunedCurve


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Tuning")


@options.with_option_groups
def tune(
    settings: ExperimentOptions,
    param: Annotated[str, _option("The continuous settings to tune.", "NAMES")] = "threshold",
    objective: Annotated[
        str, _option("risk, error_rate, gen_error, cross_cov or another statistic.", "NAME")
    ] = "risk",
    start: Annotated[
        str | None,
        _option("Where the first setting starts; a list gives a run from each.", "NUMBERS"),
    ] = None,
    bounds: Annotated[str | None, _option("The first setting's range.", "LOW,HIGH")] = None,
    per: Annotated[
        str | None, _option("A threshold for each class, round or both.", "class,round")
    ] = None,
    min_keep_rate: Annotated[
        float | None, _option("The least share of the unlabeled rows to keep.")
    ] = None,
    formula: Annotated[
        str, _option("Where a formula holds, use it for the start, only, or never.", "USE")
    ] = "start",
    steps: Annotated[
        int | None, _option("Steps of descent from each start. By default, as many as gain.")
    ] = None,
    batch: Annotated[
        int | None, _option("Fresh data sets in each step. By default, as the noise needs.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(help="Data sets for each score. 1,024, or fewer for costly fits.")
    ] = None,
    intervals: Annotated[
        bool,
        typer.Option(
            "--intervals",
            help="Find the intervals of several numbers even if that is costly.",
            rich_help_panel="Tuning",
        ),
    ] = False,
    seed: options.Seed = 0,
    dtype: options.Dtype = "float64",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the best threshold, or other continuous settings, by sweeps or by gradient.

    The tuned hard rule is scored on --trials fresh data sets, and given a 95% interval. A list for another setting, such as --lam 2,4,8, gives a curve. The same command with the same --out resumes.

    On a partly labeled file, with no --n, --lam or --m, nothing is simulated. The threshold is chosen on the file's own rows, which are then classified as by jgibbs fit.
    """  # noqa: E501
    from jgibbs import tuning
    from jgibbs.results.storage import TABLE
    from jgibbs.tuning.driver import FIGURE, RESULT

    jgibbs.use_cache()
    starts, limits = _numbers("start", start), _numbers("bounds", bounds)
    table = tune_table.read_unless_simulated(settings, param)
    if table and tune_table.is_partly_labeled(table, settings):
        tune_table.run(table, settings, seed, out, overwrite)
        return
    experiment, axes, _ = settings.build(seed, table)
    folder = output.folder_or_new(out, "tune")
    try:
        tuned = tuning.tune(
            experiment,
            options.names_in(param),
            objective.replace("-", "_"),
            axes=axes or None,
            per=options.names_in(per or ""),
            starts=starts,
            bounds=limits,  # type: ignore[arg-type]
            min_keep_rate=min_keep_rate,
            intervals=intervals,
            formula=formula,
            steps=steps,
            batch=batch,
            trials=trials,
            seed=seed,
            dtype=dtype,
            out=folder,
            overwrite=overwrite,
        )
    except KeyboardInterrupt:
        print(f"\nStopped. To resume, repeat the command with --out {folder}", file=sys.stderr)
        raise
    from jgibbs import plot  # here, so that bad input does not wait for Matplotlib

    output.save_figure(plot.tuning_overview(tuned), folder / FIGURE)
    # Last, since a closed pipe would stop the command here.
    (_print_curve if axes else _print_result)(tuned)
    print(f"Wrote {', '.join([TABLE] * bool(axes) + [RESULT, FIGURE])} to {folder}")


def _numbers(option: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"--{option} takes numbers and commas, not {text!r}") from None


def _print_result(tuned: "Tuned") -> None:
    scores, objective = tuned.scores, tuned.objective
    names, (best, *others) = scores.shown(objective), scores.rules
    gaps = [""] + [output.with_error(*scores.gap(rule, best, objective)) for rule in others]
    rows = [
        [rule, *(output.with_error(*scores.of(rule, name)) for name in names), gap]
        for rule, gap in zip(scores.rules, gaps, strict=True)
    ]
    print(f"Tuned: {tuned.headline}", *tuned.interval_lines, sep="\n")
    output.print_table(["rule", *names, f"{objective} − tuned, paired"], rows)
    print(_source(tuned))
    print(tuned.verdict)
    _print_failures(tuned)


def _print_curve(curve: "TunedCurve") -> None:
    from jgibbs.results.names import value_labels

    frame, first = curve.to_frame(), next(filter(None, curve.cells))
    columns = [(name, value_labels(frame[name].to_numpy())) for name in curve.axes]
    for name in curve.tuned_columns:
        entries = frame[[name, f"{name}_low", f"{name}_high", f"{name}_where"]].dropna()
        texts = {index: _entry(*entry) for index, *entry in entries.itertuples()}
        columns.append((f"{name} (95% interval)", [texts.get(i, "–") for i in frame.index]))
    gap = f"{curve.objective}_minus_supervised"
    for name in [*first.scores.shown(curve.objective), gap]:
        values = list(map(output.with_error, frame[name], frame[f"{name}_se"]))
        columns.append((name.replace("_minus_", " − "), values))
    if "supervised_nu" in frame:
        columns.append(("supervised ν", value_labels(frame["supervised_nu"].to_numpy())))
    header, cells = zip(*columns, strict=True)
    output.print_table(header, zip(*cells, strict=True))
    print(_source(first))
    if frame[gap].isna().all():
        _print_failures(first)
    for index in frame.index[frame["failure"] != ""]:
        cell = ", ".join(f"{name} = {labels[index]}" for name, labels in columns[: len(curve.axes)])
        print(f"No setting at {cell}: {frame['failure'][index]}.", file=sys.stderr)


def _print_failures(tuned: "Tuned") -> None:
    for rule, reason in tuned.scores.failures.items():
        print(f"No number for {rule}: {reason}.", file=sys.stderr)


def _entry(value: float, low: float, high: float, where: str) -> str:
    from jgibbs.tuning.result import in_digits

    first, last = in_digits(low), in_digits(high)
    notes = [f"{first} to {last}"] * (first != last)
    notes += [where] * (where != "inside")
    return in_digits(value) + f" ({', '.join(notes)})" * bool(notes)


def _source(tuned: "Tuned") -> str:
    if not tuned.scores.trials:
        return f"From the formula “{tuned.formula}” alone, with no simulation."
    ridge = " Supervised learning has its best ridge ν, chosen on other trials."
    source = f"Hard rules on {tuned.scores.trials:,} fresh trials; ± is one standard error."
    return source + ridge * bool(tuned.scores.ridges)
