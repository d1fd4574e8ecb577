"""The statistic interface: from one trial, to one block, to a run."""

import abc
import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, ArrayLike, PyTree

from jgibbs.core import Part
from jgibbs.simulation.block import Block
from jgibbs.simulation.outcome import Cell, Outcome
from jgibbs.simulation.population import Optimum
from jgibbs.simulation.world import World


class Context(NamedTuple):
    """What a statistic may read of a whole block. `values` holds those that it `needs`."""

    cell: Cell
    world: World
    block: Block
    optimum: Optimum | None
    values: Mapping[str, Array]

    @property
    def trials(self) -> int:
        return len(self.block.status)


class Statistic(Part):
    """The expectation of something measured on a trial. Only `measure` has to be written.

    Attributes:
        differentiable: it moves smoothly with the weights. If not, its gradient raises an error.
        needs: other statistics that its `reduce` or `pool` reads.
        of_labels: it describes pseudo-labels, so it is NaN where there are no rows to label.
        is_share: it lies from 0 to 1, and no control variate may move it out of that range.
        joint: a trial's value depends on the block's other training sets.
        fits_again: it runs a solver of its own.
        reported: if not, it only serves other statistics.
        has_baseline: a sweep with a baseline gives its value for supervised learning too.
        is_loss: a low value means good predictions, so the best ridge is chosen by it. Any other
            statistic's baseline has the ridge that is best for the risk.
        needs_optimum: its `reduce` reads the population's minimiser.
        needs_classes: it has no meaning for a real-valued target.
        if_no_labels: the value of one `of_labels` for a learner that labels no row.
    """

    differentiable: ClassVar[bool] = False
    needs: ClassVar[tuple["Statistic", ...]] = ()
    of_labels: ClassVar[bool] = False
    is_share: ClassVar[bool] = False
    joint: ClassVar[bool] = False
    fits_again: ClassVar[bool] = False
    reported: ClassVar[bool] = True
    has_baseline: ClassVar[bool] = True
    is_loss: ClassVar[bool] = False
    needs_optimum: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False
    if_no_labels: ClassVar[float] = 0.0

    @property
    def name(self) -> str:
        """Its name in a result. By default `MeanMargin` is `mean_margin`."""
        return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def best(self) -> str:
        """Whether its `lowest` or its `highest` value is the best, as a heat map marks it."""
        return "highest" if self.name.endswith("accuracy") else "lowest"

    @abc.abstractmethod
    def measure(self, outcome: Outcome) -> PyTree:
        """One number for a trial, or what `reduce` needs of it. None if it does not apply."""

    def reduce(self, measures: PyTree, context: Context) -> Array | None:
        """From every trial's measure to a value for each trial, or to one for the block."""
        return measures

    def pool(self, blocks: Any, others: Mapping[str, Any]) -> Any:
        """For a function of means: block values with that mean, and the delta method's spread.

        Blocks lie along the last axis. It must work on NumPy and JAX arrays alike.
        """
        return blocks

    def status(self, outcome: Outcome) -> ArrayLike | None:
        """The `Status` of any work that only this statistic rests on."""
        return None

    def chances(self, measures: PyTree, context: Context) -> ArrayLike | None:
        """How many chances a block gave to see a rare event that would move its value by 1.

        When hardly any block shows an event, this bounds the error in place of their spread.
        """
        return None

    def is_cheap(self, outcome: Outcome) -> bool:
        """Whether a default statistic is worth computing here unasked."""
        return True

    def why_no_gradient(self, outcome: Outcome) -> str | None:
        if self.differentiable:
            return None
        return (
            f"the statistic {self.name} is not marked differentiable. If it moves smoothly with "
            "the weights, set differentiable = True"
        )
