"""From a command's source, model and settings to an experiment, for `sweep` and `tune`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jgibbs.cli import reading
from jgibbs.cli.settings import given_settings, parse_values
from jgibbs.errors import InputError

if TYPE_CHECKING:
    from jgibbs.runner.sources import Source
    from jgibbs.simulation import Experiment
    from jgibbs.tables import LabeledTable

_OF_A_TABLE = (
    *reading.TableOptions.names(), "leave_out", "standardize", "unlabeled_file", "gaussian"
)  # fmt: skip


def _option(text: str, metavar: str, panel: str = "Models") -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


@dataclasses.dataclass
class ExperimentOptions(reading.TableOptions):
    """What a command needs beyond the parts' own settings, which are in its `context`."""

    context: typer.Context
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="mean (mean estimation, with n = 5), logistic (with mu = 0.7), regression, a "
            "labeled table's file, or a bundled set: breast-cancer, wine, digits, or a pair such "
            "as digits-3-8.",
        ),
    ]
    model: Annotated[
        str | None,
        _option(
            "A loss such as logistic, softmax or squared, or mlp. By default it suits the source. "
            "With least-squares, a table's label is a number to predict.",
            "NAME",
        ),
    ] = None
    hidden: Annotated[int, _option("The mlp's hidden units.", "N")] = 16
    activation: Annotated[str, _option("The mlp's activation.", "tanh|relu")] = "tanh"
    centres: Annotated[int | None, _option("Put the model on this many Gaussian kernels.", "N")] = (
        None
    )
    set: Annotated[
        list[str] | None,
        _option(
            "A setting by its path, as in method.class_prior=0.3,0.5.", "PATH=VALUES", "Simulation"
        ),
    ] = None
    standardize: Annotated[
        bool, typer.Option(help="Scale a table's columns.", rich_help_panel=reading.PANEL)
    ] = True
    gaussian: Annotated[
        bool,
        typer.Option(
            "--gaussian",
            help="Draw from Gaussian classes with the table's shares, means and covariances.",
            rich_help_panel=reading.PANEL,
        ),
    ] = False
    unlabeled_file: Annotated[
        str | None, _option("Draw the unlabeled rows from this table.", "FILE", reading.PANEL)
    ] = None
    leave_out: Annotated[
        str | None,
        _option("The class whose rows are the --outliers. The last.", "CLASS", reading.PANEL),
    ] = None

    @property
    def given(self) -> dict[str, list]:
        """The values of each setting that was given, in the order in which they are declared."""
        given = given_settings(self.context)
        for assignment in self.set or []:
            path, equals, values = assignment.partition("=")
            if not equals:
                raise InputError(f"--set takes PATH=VALUES, not {assignment!r}")
            given[path.replace("-", "_")] = parse_values(path.replace("-", "_"), values)
        return given

    @property
    def table_options(self) -> dict[str, Any]:
        """The keywords of `read_table`."""
        return {name: getattr(self, name) for name in reading.TableOptions.names()}

    def build(
        self, seed: int, rows: "LabeledTable | None" = None
    ) -> tuple["Experiment", dict[str, list], "Source"]:
        """The experiment, the settings that must be axes, and where its parts came from.

        `rows` spares a second reading of the source's file.
        """
        from jgibbs.runner.sources import Source

        self._refuse_idle_options()
        source = Source(
            self.source,
            self.unlabeled_file,
            reading=self.table_options,
            leave_out=self.leave_out,
            standardize=self.standardize,
            model=self.model,
            hidden=self.hidden,
            activation=self.activation.lower(),
            centres=self.centres,
            gaussian=self.gaussian,
        )
        return source.experiment(self.given, seed, print, rows)

    def was_given(self, option: str) -> bool:
        return self.context.get_parameter_source(option).name == "COMMANDLINE"  # type: ignore[union-attr]

    def _refuse_idle_options(self) -> None:
        from jgibbs.runner.sources import SIMULATED

        needs = dict.fromkeys(_OF_A_TABLE, ("a table", self.source not in SIMULATED))
        is_mlp = (self.model or "").lower() == "mlp"
        needs |= dict.fromkeys(("hidden", "activation"), ("--model mlp", is_mlp))
        for name, (need, met) in needs.items():
            if not met and self.was_given(name):
                raise InputError(f"--{name.replace('_', '-')} needs {need}")
        if self.gaussian and self.unlabeled_file is not None:
            raise InputError("give --gaussian or --unlabeled-file, not both")
        if "width" in self.given and not self.centres:
            raise InputError("--width needs --centres")
