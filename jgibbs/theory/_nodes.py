"""Quasi-Monte Carlo nodes for one row's scores over all stages, smooth in every setting.

A threshold makes the integrand jump, and fixed nodes cannot feel a jump move. So each unlabeled
node is given its pseudo-labels in advance. Its score is then drawn between the cuts that yield
that label, and its weight is multiplied by the chance of landing there (Genz's separation of
variables). Moving a cut moves weight smoothly, so autodiff finds the boundary terms.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from jgibbs.theory.numerics import Array, Scalar, arrays_for, special_for

MAX_ROUNDS = 31
# The nodes of the labeled rows, of the unlabeled ones that have a class, and of the outliers. With
# half as many unlabeled ones, three rounds can be 0.3% off, which misranks schedules of thresholds.
SIZES = LABELED, UNLABELED, OUTLIERS = 2**12, 2**14, 2**12
FLIPPED_SHARE = 1 / 4
REPLICATES = 4
# The first scores are drawn wider than they are, since a small loss comes from their tails.
_WIDTHS = (1.6, 1.4)
# Sobol's first coordinates are the most even, and go to the first stages.
_CLASS, _FLIP = 4, 5


class Draws(NamedTuple):
    """What each stage needs of each node."""

    # The new part of the score, and its weight, while the stage is solved and has no cuts yet.
    noise: Float[Array, "*stages nodes"]
    weight: Float[Array, "*stages nodes"]
    # The label with which the node enters the next stage, times its true class. 0 is rejected.
    next_label: Float[Array, "*stages nodes"]
    # The share of nodes that are given that label, among those with the same past.
    share: Float[Array, "*stages nodes"]
    # Where the score lies between the cuts of that label, from −1 to 1.
    position: Float[Array, "*stages nodes"]
    width: Float[Array, "*stages"]


class Nodes(NamedTuple):
    # Each node's place in `SIZES`.
    source: Array
    true_class: Float[Array, " nodes"]
    draws: Draws


@functools.lru_cache(8)
def nodes(stages: int, sources: int) -> Nodes:
    """Those of the first few of `SIZES`. A stage's draws do not depend on how many follow."""
    points = np.concatenate([_points(source) for source in range(sources)], 1)
    source = np.repeat(np.arange(sources), SIZES[:sources])
    given, labeled = np.where(points[_FLIP] < FLIPPED_SHARE, -1.0, 1.0), source == 0
    label, draws = np.ones(len(source)), []
    for stage, point in enumerate(np.delete(points, [_CLASS, _FLIP], 0)[:stages]):
        # Few rows change their label in a late round, so few nodes do. Sobol points split evenly
        # at powers of two.
        switch = 1 / 4 if stage < 2 else 1 / 8 if stage < 6 else 1 / 16 if stage < 14 else 1 / 64
        move = np.digitize(point, [switch, 2 * switch])
        label = np.where(labeled, given, (label + move + 2) % 3 - 1)
        share = np.where(labeled, 1, np.where(move == 2, 1 - 2 * switch, switch))
        within = np.where(labeled, point, (point - move * switch) / share)
        width, z = _WIDTHS[stage] if stage < len(_WIDTHS) else 1.0, ndtri(point)
        weight = np.exp((1 - width**2) * z**2 / 2)
        draws.append((width * z, weight, label, share, 2 * within - 1, width))
    true_class = np.where(points[_CLASS] < 0.5, -1.0, 1.0)
    return Nodes(source, true_class, Draws(*map(np.array, zip(*draws, strict=True))))  # type: ignore[arg-type]


@functools.cache
def _points(source: int) -> np.ndarray:
    """Each run of Sobol points is a quadrature rule of its own. The runs are interleaved."""
    from scipy.stats import qmc  # slow to import, and of no use to the other formulas

    points = qmc.Sobol(MAX_ROUNDS + 3, seed=0).random(SIZES[source]).T + 2.0**-31
    return points.reshape(len(points), REPLICATES, -1).mT.reshape(points.shape)


def draw_between(low: Array, high: Array, draws: Draws) -> tuple[Array, Array]:
    """A standard normal draw between two cuts, with a weight that carries their probability."""
    xp, special = arrays_for(low), special_for(low)
    low, high = special.erf(xp.stack([low, high]) / (math.sqrt(2) * draws.width))
    edge = 1 - np.finfo(low.dtype).eps
    quantile = xp.clip((low + high + draws.position * (high - low)) / 2, -edge, edge)
    z = math.sqrt(2) * special.erfinv(quantile)
    weight = (high - low) / draws.share * xp.exp((1 - draws.width**2) * z**2 / 2)
    return draws.width * z, weight


def by_replicate(terms: Float[Array, "*batch nodes"]) -> Float[Array, "*batch replicates"]:
    """A sum over the nodes, in a part for each run of Sobol points."""
    return terms @ np.tile(np.eye(REPLICATES), (terms.shape[-1] // REPLICATES, 1))


def replicate_error(parts: Float[Array, " replicates"]) -> Scalar:
    """The standard error of their sum."""
    return (REPLICATES * parts.var(ddof=1)) ** 0.5
