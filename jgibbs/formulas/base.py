"""What a formula has to say about itself."""

import abc
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, TypeVar

from jaxtyping import Array

from jgibbs.compiler.programs import outermost_jit
from jgibbs.errors import InputError
from jgibbs.simulation import Experiment

Settings = TypeVar("Settings")

ACCURACY = 0.05  # the relative error within which a formula's value is shown
UNSTEADY = "the fit varies too much from trial to trial"


class NoFormula(InputError):
    """Why a formula does not apply. With no message, it is one for other data or models."""


class Formula(abc.ABC, Generic[Settings]):
    """A formula for an experiment's statistics. A new one is a file, and a line in `FORMULAS`.

    Attributes:
        name: what a sweep calls it in the column `theory`.
    """

    name: ClassVar[str]

    @abc.abstractmethod
    def read(self, experiment: Experiment) -> Settings:
        """The arguments of `evaluate`, as a pytree whose numbers are arrays and may be traced.

        Raises:
            NoFormula: the experiment has a setting that the formula does not describe.
        """

    @abc.abstractmethod
    def statistics(self, experiment: Experiment) -> set[str]:
        """The statistics that it gives for an experiment that it can read."""

    @abc.abstractmethod
    def evaluate(self, settings: Settings) -> dict[str, Array]:
        """The statistics, in differentiable JAX."""

    def solve(self, settings: Settings) -> Iterator[tuple[Settings, dict[str, Any]]]:
        """The statistics at concrete settings, and anything else that `withhold` needs.

        These settings come last. Before them come any that were solved on the way, such as those
        of fewer rounds. A limit may give `NAME_correction`, which is added to a statistic, and
        `NAME_bias`: how far that may then be from its mean at these sizes.
        """
        yield settings, _compiled(self, settings)

    def rough_error(self, settings: Settings) -> float:
        """The order of its relative error. Formulas are asked in ascending order of this."""
        return 0.0

    def check(self, settings: Settings) -> None:
        """Raise `NoFormula` where it is not worth solving."""
        return

    def withhold(self, settings: Settings, values: dict[str, float]) -> dict[str, str]:
        """The statistics that may be over 5% off, with reasons. Raise `NoFormula` for all."""
        reasons = {}
        for name, value in values.items():
            bias = values.get(f"{name}_bias", 0.0)
            if bias <= ACCURACY * abs(value) or math.isnan(value):
                continue
            if bias < abs(value):
                percent = math.ceil(100 * bias / abs(value))
                reasons[name] = f"it may be {percent}% off at these sizes"
            else:
                reasons[name] = UNSTEADY
        return reasons


@outermost_jit
def _compiled(formula: Formula, settings: Any) -> dict[str, Array]:
    return formula.evaluate(settings)
