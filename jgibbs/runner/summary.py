"""From raw block values to each cell's estimates, and its reason if it gives none."""

from typing import NamedTuple

import numpy as np

from jgibbs.core import Status
from jgibbs.runner.controls import subtract_controls
from jgibbs.runner.plan import Plan
from jgibbs.runner.worker import NO_TRIAL, Values
from jgibbs.simulation import STATISTICS, Experiment
from jgibbs.simulation.statistics import accuracy_values, is_trusted

_SHARES = ("keep_rate", "pseudo_label_accuracy")  # left as plain counts, so they stay in [0, 1]


class Summary(NamedTuple):
    """One row for each distinct cell of a plan."""

    blocks: Values
    status: np.ndarray
    trials: np.ndarray
    trusted: np.ndarray

    def failed(self) -> np.ndarray:
        return np.where(self.trusted, 0, (self.status > Status.OK).sum(axis=(1, 2)))

    def failure(self, row: int, experiment: Experiment) -> str:
        """Why a cell gives no number, or nothing if it gives one."""
        if self.trusted[row]:
            return ""
        statuses = self.status[row][self.status[row] != NO_TRIAL]
        cause = Status(statuses[statuses != Status.OK].min())
        hit = np.flatnonzero(statuses == cause)
        explanation = experiment.explain(cause)
        return f"in {len(hit)} of {len(statuses)} trials (first in trial {hit[0]}), {explanation}"


def summarise(plan: Plan, raw: Values) -> Summary:
    status = raw["status"]
    counts = np.stack([(status == code).sum(axis=(1, 2)) for code in Status], axis=-1)
    trusted = is_trusted(counts)
    blocks = {
        name: np.where(trusted[:, None], raw[name], np.nan) for name in STATISTICS if name in raw
    }
    for group in plan.groups if "controls" in raw else []:
        rows = [row for program in group.programs for row in program.rows]
        for name in blocks.keys() - _SHARES:
            blocks[name][rows] = subtract_controls(blocks[name][rows], raw["controls"][rows[0]])
    if "pseudo_label_accuracy" in blocks:
        with np.errstate(invalid="ignore", divide="ignore"):  # no row kept, so no accuracy
            accuracy = accuracy_values(blocks["pseudo_label_accuracy"], blocks["keep_rate"])
        blocks["pseudo_label_accuracy"] = accuracy
    return Summary(blocks, status, counts.sum(axis=-1), trusted)
