"""Solving a formula once for each of its settings, since cells share baselines and first rounds."""

import threading
from collections.abc import Hashable
from typing import Any

import equinox as eqx
import jax

from jgibbs.compiler.digest import array_digest, holds_foreign_code
from jgibbs.compiler.precision import precision
from jgibbs.compiler.programs import current_run
from jgibbs.formulas.base import Formula
from jgibbs.theory.numerics import in_numpy

_MOST_KEPT = 2**14

_kept: dict[Hashable, dict[str, float]] = {}  # the most recently used is last
_lock = threading.Lock()


def solution(formula: Formula, settings: Any) -> dict[str, float]:
    """What `formula.solve` gives for these settings, in float64."""
    run = current_run() if holds_foreign_code(settings) else ""  # a user's loss may have changed

    def key(settings: Any) -> Hashable:
        leaves, structure = jax.tree.flatten(settings)
        return formula, run, structure, tuple(map(_hashable, leaves))

    wanted = key(settings)
    if (found := _kept.get(wanted)) is None:
        with precision("float64"), in_numpy():
            for solved, values in formula.solve(settings):
                found = {name: float(value) for name, value in values.items()}
                _keep(key(solved), found)
    assert found is not None
    _keep(wanted, found)
    return found


def _keep(key: Hashable, values: dict[str, float]) -> None:
    with _lock:
        _kept.pop(key, None)
        _kept[key] = values
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]


def _hashable(leaf: Any) -> Hashable:
    return (leaf.shape, array_digest(leaf)) if eqx.is_array(leaf) else leaf
