"""The data interface: where a block's rows come from."""

import abc
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core.model import Model, Scalar, Weights
from jgibbs.core.part import Part
from jgibbs.core.transforms import map_in_lanes
from jgibbs.errors import InputError

BLOCK_SIZE = 16
_CACHED_ROWS = 2048  # with more, a whole block's random bits overflow a CPU's cache

Sample = tuple[Float[Array, "*trials rows features"], Float[Array, "*trials rows"]]


class Sizes(NamedTuple):
    """The rows that each trial needs: S, U, and labeled rows for an independent teacher."""

    labeled: int
    unlabeled: int
    other: int = 0


class Data(Part):
    """A source of labeled rows. Only `sample` has to be written."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        """Independent rows `(x, y)`. `y` is ±1, or 0, 1, 2, … for more than two classes."""

    @property
    def classes(self) -> int:
        return 2

    @property
    def class_shares(self) -> Float[Array, " classes"] | None:
        """The population's share of each class, if it is known."""
        return None

    @property
    def unlimited(self) -> bool:
        """Whether any number of rows can be drawn."""
        return True

    def block_size(self, sizes: Sizes) -> int:
        """The number of trials in a block."""
        return BLOCK_SIZE

    def draw(self, key: PRNGKeyArray, sizes: Sizes) -> list[Sample]:
        """For each of `sizes`, one sample for each trial of a block."""
        keys = jax.random.split(key, (len(sizes), self.block_size(sizes)))

        def draw_each(keys: PRNGKeyArray, rows: int) -> Sample:
            one_by_one = rows > _CACHED_ROWS and jax.default_backend() == "cpu"
            lanes = 1 if one_by_one else len(keys)
            return map_in_lanes(lambda key: self._checked_sample(key, rows), keys, lanes)

        return list(map(draw_each, keys, sizes))

    def population_loss(self, model: Model, w: Weights) -> Scalar | None:
        """E model.loss(w, X, Y), if it is known. Otherwise the block's other rows estimate it."""
        return None

    def population_error(self, model: Model, w: Weights) -> Scalar | None:
        """The population's 0-1 error, if it is known."""
        return None

    def _checked_sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        x, y = self.sample(key, rows)
        if jnp.ndim(x) != 2 or len(x) != rows or jnp.shape(y) != (rows,):
            raise InputError(
                f"the data source {type(self).__name__} must return x of shape ({rows}, features) "
                f"and y of shape ({rows},), not {jnp.shape(x)} and {jnp.shape(y)}"
            )
        return jnp.asarray(x, float), jnp.asarray(y, float)
