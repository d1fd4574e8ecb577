"""`jgibbs fit`."""

import functools
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import jgibbs
from jgibbs.cli import options, output, reading
from jgibbs.cli.settings import documented
from jgibbs.errors import InputError

_OPTIONS, _GIVEN = "jgibbs.fit.options", "jgibbs.fit.settings"


class FitCommand(TyperCommand):
    """It has an option for each parameter of the classifiers, with its docstring as the help.

    Most classifiers import JAX, so one is looked at only while some option is still unknown.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        from jgibbs.estimators.table_fit import METHODS

        found: dict[str, Any] = ctx.meta.setdefault(_OPTIONS, {})
        flags = {arg.partition("=")[0] for arg in args if arg.startswith("--")}
        for method in METHODS:
            known = [*self.params, *found.values()]  # --help is not among them, so it lists all
            if flags.difference(*(option.opts + option.secondary_opts for option in known)):
                for option in _options_of(method):
                    found.setdefault(option.name, option)
        return super().parse_args(ctx, args)

    def get_params(self, ctx: Any) -> list:
        return [*super().get_params(ctx), *ctx.meta.get(_OPTIONS, {}).values()]


@options.with_option_groups
def fit(
    context: typer.Context,
    file: Annotated[
        str,
        typer.Argument(help="A CSV, TSV, xlsx, Parquet or npz file. An empty label is unlabeled."),
    ],
    layout: reading.TableOptions,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="ensemble (the default), self-training, entropy, pnu or supervised.",
        ),
    ] = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a classifier to a partly labeled table, and report how good it is.

    Write a list as 0.2,0.8 and a dict as no=0.2,yes=0.8.
    """
    from jgibbs.estimators.table_fit import DATA, FILES, checked_labels, chosen_method, fit_table
    from jgibbs.files import locked, refuse_to_overwrite
    from jgibbs.tables import read_table

    kept = () if overwrite else FILES
    if out is not None:  # An encoder can take minutes to read the table, so this comes first.
        refuse_to_overwrite(out, kept)
    table = read_table(file, **vars(layout))
    print(table.summary, flush=True)
    labels, settings = checked_labels(table, layout.unlabeled is None), context.meta.get(_GIVEN, {})
    method = chosen_method(method and method.lower(), settings, labels)
    if method != "ensemble":
        jgibbs.use_cache()
    with locked(folder := output.folder_or_new(out, "fit")):
        refuse_to_overwrite(folder, kept)
        fitted = fit_table(table, labels, method, settings, seed)
        print(fitted)
        written = fitted.save(folder)
    print(f"Wrote {', '.join(written)} to {folder}")
    if DATA in written:
        print(f"{DATA} holds rows and labels, which this model needs. Guard it like the table.")


@functools.cache
def _options_of(method: str) -> list:
    from jgibbs.estimators.table_fit import classifier_for, settings_of

    def option(name: str, is_flag: bool) -> Any:
        declared = typer.Option(
            help=documented(type(classifier_for(method)), name).replace("[", r"\["),
            metavar=None if is_flag else "VALUE",
            rich_help_panel="The classifier",
            show_default=False,
            expose_value=False,
            callback=lambda context, value: _keep(context, name, value),
        )
        return Annotated[bool | None, declared] if is_flag else Annotated[str | None, declared]

    defaults = settings_of(method).items()
    return options.declare({name: option(name, isinstance(v, bool)) for name, v in defaults})


def _keep(context: typer.Context, name: str, value: str | bool | None) -> None:
    if value is not None:
        parsed = value if isinstance(value, bool) else _parse(name, value)
        context.meta.setdefault(_GIVEN, {})[name] = parsed


def _parse(name: str, text: str) -> Any:
    """A word, a number, a list such as "0.2,0.8", or a dict such as "no=0.2,yes=0.8"."""
    try:
        if "=" in text:
            pairs = (part.rsplit("=", 1) for part in text.split(","))
            return {key.strip(): float(value) for key, value in pairs}
        if "," in text:
            return [float(part) for part in text.split(",")]
    except ValueError:
        flag = f"--{name.replace('_', '-')}"
        raise InputError(f"{flag} must be numbers, as in yes=0.05, not {text!r}") from None
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text.strip().lower()
