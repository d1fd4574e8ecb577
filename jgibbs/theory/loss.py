"""A convex loss of the margin, as a table.

The equations then hold no code of the user's, and the slope that a row has once it has pulled on
the weights needs no root finding. The table's margins are 0.002 apart near 0, and reach ±8,000.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jgibbs.theory.numerics import Array, arrays_for, check_choice, floats

MarginLoss = Callable[[Array], Array]

MARGIN_LOSSES: dict[str, MarginLoss] = {
    "logistic": lambda margin: jax.nn.softplus(-margin),
    "squared": lambda margin: (1 - margin) ** 2 / 4,
    "hinge": lambda margin: jnp.maximum(1 - margin, 0),
}

_SIZE = 4097
_MEDIAN = 4.0  # half of the margins lie within this of 0
_LARGEST = 1e15  # an exponential loss overflows long before the table ends


def margins(size: int = _SIZE) -> np.ndarray:
    return _margins(size).view()  # JAX would remember a cached array's first precision


@functools.cache
def _margins(size: int) -> np.ndarray:
    even = np.linspace(-1, 1, size + 2)[1:-1]
    return _MEDIAN * even / (1 - abs(even))


def _interval(margin: Array, size: int) -> Array:
    place = margin / (_MEDIAN + abs(margin)) * ((size + 1) / 2) + (size - 1) / 2
    return arrays_for(margin).clip(place.astype(int), 0, size - 2)


def look_up(table: Float[Array, "*tables size"], margin: Array, row: Array | int = 0) -> Array:
    """Linear interpolation in each margin's `row`, which is carried on past the table's ends."""
    xp, size = arrays_for(table, margin), table.shape[-1]
    grid = margins(size)
    slope = (table[..., 1:] - table[..., :-1]) / np.diff(grid)
    at_zero = table[..., :-1] - slope * grid[:-1]
    index = _interval(margin, size) + row * (size - 1)
    return xp.take(at_zero, index) + xp.take(slope, index) * margin


class Loss(NamedTuple):
    """ℓ and ℓ′ at the `margins`. Between them ℓ′ is linear."""

    values: Float[Array, " size"]
    slopes: Float[Array, " size"]

    def __call__(self, margin: Array) -> Array:
        xp, grid, index = arrays_for(self, margin), margins(), _interval(margin, _SIZE)
        bends = xp.diff(self.slopes) / (2 * np.diff(grid))
        start, value, slope, bend = (xp.take(part, index) for part in (grid, *self, bends))
        past = margin - start
        return value + past * (slope + past * bend)

    def slope(self, margin: Array) -> Array:
        return look_up(self.slopes, margin)

    def proximal_slopes(self, steps: Float[Array, " tables"], size: int = _SIZE) -> Array:
        """For each step, a table of the root s of s = ℓ′(margin − step·s)."""
        xp, slopes = arrays_for(self, steps), self.slopes
        return xp.stack([xp.interp(margins(size), margins() + t * slopes, slopes) for t in steps])

    def integrated(self) -> "Loss":
        """The same but for a constant, with values that follow from the slopes to rounding."""
        xp = arrays_for(self)
        rises = (self.slopes[1:] + self.slopes[:-1]) * np.diff(margins()) / 2
        below, above = xp.split(rises, 2)
        values = [-xp.cumsum(below[::-1])[::-1], np.zeros(1), xp.cumsum(above)]
        return Loss(xp.concatenate(values), self.slopes)


def tabulate(loss: MarginLoss) -> Loss:
    """In JAX, for use inside a compiled function."""
    grid = jnp.asarray(margins())
    parts = jax.jvp(loss, (grid,), (jnp.ones_like(grid),))
    return Loss(*(jnp.clip(part, -_LARGEST, _LARGEST) for part in parts))


_tabulate = jax.jit(tabulate, static_argnums=0)


def as_table(loss: str | MarginLoss | Loss) -> Loss:
    if isinstance(loss, str):
        check_choice("loss", loss, MARGIN_LOSSES)
        loss = MARGIN_LOSSES[loss]
    return Loss(*floats(*(loss if isinstance(loss, Loss) else _tabulate(loss))))
