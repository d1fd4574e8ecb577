"""The formulas' columns of a sweep's result, and their check against its simulation."""

import math
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from jgibbs import theory
from jgibbs.compiler.precision import precision
from jgibbs.core import BLOCK_SIZE
from jgibbs.errors import InputError
from jgibbs.formulas.base import ACCURACY, NoFormula
from jgibbs.formulas.choice import FORMULAS, Prediction, predict, predict_each
from jgibbs.formulas.reading import read_changes, read_world, refuse_nonzero
from jgibbs.methods import FixedScores, Supervised
from jgibbs.results import statistics_of
from jgibbs.results.names import cell_labels
from jgibbs.results.rounding import rounding_noise, with_error
from jgibbs.simulation import Experiment

_COMPARED = ("gen_error", "risk", "excess_risk", "error_rate")
_FALSE_ALARMS = 1e-4  # the chance that noise alone contradicts a formula anywhere in a sweep
_RATES = ("error_rate", "keep_rate")
# These may be all but 0, so they are judged on the scale of the whole that they belong to.
_PART_OF = dict.fromkeys(["cross_cov", "gen_from_skl", "gen_from_partition"], "gen_error")
_PART_OF |= {"shift_gap": "gen_error", "log_partition_gap": "skl"}
# The Bayes limit is off by the order of 1/d, and has no finer estimate of its error.
_FEWEST_FEATURES = 20


def formula_columns(cells: Sequence[Experiment], statistics: Collection[str]) -> dict[str, Any]:
    """`NAME_theory`, `NAME_all_labels`, `bayes_error`, `theory` and `theory_note` of each cell.

    A numeric column is left out if no formula covers it, and is NaN where that does not hold.
    """
    found = predict_each(cells, statistics)
    compared = [name for name in _COMPARED if name in statistics]
    baselines = [_with_all_labels(*pair, compared) for pair in zip(cells, found, strict=True)]
    columns: dict[str, Any] = {
        f"{name}_{suffix}": [one.values.get(name, math.nan) for one in predictions]
        for suffix, predictions in (("theory", found), ("all_labels", baselines))
        for name in statistics
        if any(name in one.covered for one in predictions)
    }
    floors = [bayes_error(cell) for cell in cells]
    if not all(map(math.isnan, floors)):
        columns["bayes_error"] = xr.Variable("cell", floors, {"reference_for": "error_rate"})
    columns["theory"] = [one.name for one in found]
    columns["theory_note"] = [one.note for one in found]
    return columns


def contradictions(result: xr.Dataset) -> list[str]:
    """Where a result's simulation and its `_theory` columns disagree, the worst first.

    They disagree if they are further apart than 5% plus the noise. The allowance for noise grows
    with the number of values compared, so a large grid raises no more false alarms than one cell.

    Returns:
        A phrase for each such value, which names its cell and gives both numbers.
    """
    names = [name for name in statistics_of(result) if f"{name}_theory" in result]
    compared = sum(int(result[f"{name}_theory"].count()) for name in names)
    trials = result["trials"].values.ravel()
    # A standard error is itself estimated from the blocks, so Student's t applies.
    errors = -stdtrit(trials // BLOCK_SIZE - 1, _FALSE_ALARMS / (2 * max(compared, 1)))
    found = []
    for name in names:
        mean, se, formula = (result[name + end].values.ravel() for end in ("", "_se", "_theory"))
        whole = result.get(_PART_OF.get(name, name), result[name]).values.ravel()
        # An event that no trial has met leaves no trace in the standard error.
        unseen = 1 / trials if name in _RATES else 0
        noise = np.hypot(se, unseen) + rounding_noise(result, name).values.ravel()
        allowed = ACCURACY * np.fmax(np.abs(mean), np.abs(whole)) + errors * noise
        gap = np.abs(formula - mean)
        cells = cell_labels(result, [str(axis) for axis in result[name].dims])
        for i in np.flatnonzero(gap > allowed):
            values = f"is {with_error(mean[i], se[i])} but {name}_theory is {formula[i]:.4g}"
            place = f" at {cells[i]}" if cells[i] else ""
            found.append((allowed[i] / gap[i], f"{name} {values}{place}"))
    return [phrase for _, phrase in sorted(found)]


def warn_of_contradictions(result: xr.Dataset) -> None:
    """One warning for a sweep's `contradictions`, which points at the sweep's caller."""
    if found := contradictions(result):
        others = f". jgibbs.formulas.contradictions lists all {len(found)}" if found[1:] else ""
        warnings.warn(f"the simulation contradicts a formula: {found[0]}{others}", stacklevel=4)


def _with_all_labels(cell: Experiment, own: Prediction, statistics: list[str]) -> Prediction:
    """Supervised learning on n + m labels."""
    try:
        twin = cell.set(method=Supervised(), n=cell.n + cell.m, lam=0, eta=None)
    except InputError:  # a table may have too few rows
        return Prediction({})
    # The cell's own formula comes first, so that the two columns err alike.
    first = predict(twin, statistics, [own.formula] if own.formula else [])
    return first if first.values else predict(twin, statistics, FORMULAS)


def bayes_error(experiment: Experiment) -> float:
    """`theory.bayes_error`, or NaN where it does not describe the problem or bound the learner."""
    try:
        world = read_world(experiment)
        read_changes(experiment).refuse_any()
        refuse_nonzero(flip=world.flip)
    except NoFormula:
        return math.nan
    method = experiment.method
    knows_more = method.needs_true_labels or method.needs_other_rows or experiment.prior is not None
    fixed_teacher = isinstance(getattr(method, "teacher_model", None), FixedScores)
    knows_more = knows_more or method.pools > 1 or fixed_teacher
    if knows_more or world.class_prior != 0.5 or world.d < _FEWEST_FEATURES:
        return math.nan
    n, lam = experiment.n, experiment.m / experiment.n
    with precision("float64"):
        return float(theory.bayes_error(n, lam, world.sigma, world.d, world.norm))
