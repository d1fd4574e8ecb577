"""The names of the statistics, and how block values become estimates."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jgibbs.core import Status, is_traced
from jgibbs.core.status import DOUBTFUL
from jgibbs.errors import InputError

RISKS = ("gen_error", "train_risk", "risk", "excess_risk", "error_rate")
LABELER = ("keep_rate", "pseudo_label_accuracy", "cross_cov", "label_skl")
INFORMATION = ("skl", "log_partition_gap", "gen_from_skl", "gen_from_partition")
STATISTICS = (*RISKS, *LABELER, *INFORMATION, "gen_error_all")

# Among many healthy chains a few fail any cut-off, and so few cannot move a mean.
TOLERATED_SHARE = 1e-3

Selection = tuple[str, ...] | None
"""The statistics asked for, or None for those that apply and come cheaply."""


class Estimate(NamedTuple):
    """A Monte Carlo mean with its standard error."""

    mean: Any
    se: Any

    @staticmethod
    def of(block_values: Any) -> "Estimate":
        """From independent blocks along the last axis, in NumPy or JAX."""
        variance = block_values.var(axis=-1, ddof=1) / block_values.shape[-1]
        return Estimate(block_values.mean(axis=-1), variance**0.5)

    def __repr__(self) -> str:
        if is_traced(tuple(self)) or np.ndim(self.mean):
            return f"Estimate(mean={self.mean!r}, se={self.se!r})"
        return f"Estimate({float(self.mean):.6g} ± {float(self.se):.2g})"


def select_statistics(names: str | Iterable[str] | None) -> Selection:
    """Check the names, and put the gen-error and the risk beside them."""
    if names is None:
        return None
    chosen = {names} if isinstance(names, str) else set(names)
    if unknown := chosen - {*STATISTICS, "all"}:
        raise InputError(
            f"statistics has no {', '.join(sorted(unknown))}. "
            f"Choose from {', '.join(STATISTICS)}, or all"
        )
    if "pseudo_label_accuracy" in chosen:
        chosen.add("keep_rate")
    chosen |= {"gen_error", "risk"}
    return tuple(name for name in STATISTICS if name in chosen or "all" in chosen)


def accuracy_values(correct: Any, kept: Any) -> Any:
    """Block values whose mean is the pooled ratio, and whose spread is the delta method's.

    A ratio for each block would be biased, and undefined where a block keeps no row.
    """
    mean_kept = kept.mean(axis=-1, keepdims=True)
    ratio = correct.mean(axis=-1, keepdims=True) / mean_kept
    return ratio + (correct - ratio * kept) / mean_kept


def is_trusted(status_counts: Any) -> Any:
    """Whether a cell may give numbers, from how many of its trials ended in each status."""
    total = status_counts.sum(axis=-1)
    tolerated = sum(status_counts[..., int(status)] for status in DOUBTFUL)
    healthy = status_counts[..., int(Status.OK)]
    return (healthy + tolerated == total) & (tolerated <= TOLERATED_SHARE * total)
