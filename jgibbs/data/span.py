"""Spherical Gaussian rows in their own span, at a cost that does not depend on d.

A trial's N rows and k fixed directions, such as the mean, span at most N + k of the d dimensions.
Take as coordinates the directions, and then what each row adds to the span of the earlier ones.
The noise in a row is then standard normal in the earlier coordinates, ±√χ² in its own, and 0 in
the later ones (Bartlett, 1933). That is exact, and fewer rows are still a prefix of more.
"""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgibbs.compiler.random import chi, uniform_and_named_normal_rows
from jgibbs.compiler.tracing import is_traced
from jgibbs.core import Data, Sample, Setting, Sizes
from jgibbs.core.part import delegated

# The order of the rows. U comes last, so that no other row depends on its size.
_STREAMS = ("labeled", "other", "unlabeled")
_NAMES_IN_A_STREAM = 2**24
_PROPOSALS = 4 * _NAMES_IN_A_STREAM + np.arange(5)  # the names of those for a row's χ
_NO_ROW = 2**31 - 1  # owns the coordinates that are padding
# Each direction gets this much of a coordinate of its own, so that parallel ones have gradients.
_APART = 1e-5


class Span(Data):
    """A spherical mixture's rows, each trial's in coordinates of its own.

    Attributes:
        mixture: the population in these coordinates. Its own rows have the right law only for
            weights that owe them nothing, so they serve as test rows.
        owners: for each coordinate, the place of the row that added it, or −1 for a direction.
        names: for each coordinate, a number that selects its draws whatever the sizes are.
        starts: the place of each stream's first row.
        free: the dimensions that the directions leave to the rows.
    """

    mixture: Any
    owners: Setting
    names: Setting
    starts: dict[str, Setting]
    free: Setting

    classes = delegated("mixture", "classes")
    class_shares = delegated("mixture", "class_shares")
    feature_count = delegated("mixture", "feature_count")
    has_intercept = delegated("mixture", "has_intercept")
    as_gaussians = delegated("mixture", "as_gaussians")
    _always_finite = True

    @staticmethod
    def of(
        mixture: Any, directions: Sequence[Setting], sizes: Sizes, room: Sizes | None = None
    ) -> tuple["Span", Setting]:
        """The span for trials of these sizes, and the coordinates of each direction in it.

        The directions start with the mixture's own.
        """
        d, count = mixture.noisy_features, len(directions)
        free, place, starts, names = d - count, 0, {}, [np.arange(count)]
        for number, stream in enumerate(_STREAMS, 1):
            starts[stream], rows = np.int32(place), getattr(sizes, stream)
            names.append(number * _NAMES_IN_A_STREAM + np.arange(min(rows, free - place)))
            place += rows
        all_names = np.concatenate(names).astype(np.int32)
        owners = np.maximum(np.arange(len(all_names), dtype=np.int32) - count, -1)
        spare = 0, count + min(free, sum(room or sizes)) - len(owners)
        all_names, owners = np.pad(all_names, spare), np.pad(owners, spare, constant_values=_NO_ROW)
        coordinates = _coordinates(directions, d, mixture.sigma, len(owners))
        narrow = mixture.with_directions(coordinates[: len(mixture.directions)])
        return Span(narrow, owners, all_names, starts, np.int32(free)), coordinates

    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        (uniform,), normal = uniform_and_named_normal_rows(key, 1, self.names, rows)
        return self.mixture.rows_from(uniform, normal)

    def as_test_rows(self, key: PRNGKeyArray, x: Array) -> Array:
        # Another trial's weights lie along other rows. Of this row they see the directions, and
        # otherwise only noise.
        def redrawn(key: PRNGKeyArray) -> Array:
            normal = uniform_and_named_normal_rows(key, 0, self.names, x.shape[1])[1]
            return self.from_raw(self.mixture.sigma * normal.astype(float).T)

        is_shared = jnp.append(self.owners < 0, jnp.ones(int(self.has_intercept), bool))
        return jnp.where(is_shared, x, jax.vmap(redrawn)(jax.random.split(key, len(x))))

    def with_unlabeled_shares(self, shares: Setting) -> Self:
        return self.replace(mixture=self.mixture.with_unlabeled_shares(shares))

    def sample_outliers(self, key: PRNGKeyArray, wanted: Bool[Array, " rows"]) -> Array:
        normal = self._triangular(key, len(wanted), "unlabeled")[1]
        return self.from_raw(self.mixture.sigma * normal.astype(float).T)

    def _sample_by_feature(self, key: PRNGKeyArray, rows: int, stream: str) -> tuple[Array, Array]:
        x, y = self.mixture.rows_from(*self._triangular(key, rows, stream))
        return x.T, jnp.asarray(y, float)

    def _triangular(self, key: PRNGKeyArray, rows: int, stream: str) -> tuple[Array, Array]:
        """What `rows_from` takes, for the first rows of a stream."""
        names, owners = jnp.append(_PROPOSALS, self.names), self.owners[:, None]
        uniform, normal = uniform_and_named_normal_rows(key, 2 + len(_PROPOSALS), names, rows)
        proposals, normal = jnp.split(normal, [len(_PROPOSALS)])
        places = self.starts[stream] + jnp.arange(rows)
        # The random sign gives every coordinate the mean 0, as covariances between trials need.
        own = jnp.copysign(chi(self.free - places, uniform[1:], proposals), normal)
        noise = jnp.where(owners < places, normal, jnp.where(owners == places, own, 0))
        return uniform[0], noise


def _coordinates(
    directions: Sequence[Setting], d: int, sigma: Setting, width: int
) -> Float[Array, "directions width"]:
    """Vectors with the inner products of the directions, of which one number stands for d."""
    xp: Any = jnp if is_traced((directions, sigma)) else np
    vectors, count = xp.stack(xp.broadcast_arrays(*directions)), len(directions)
    vectors = vectors.reshape(count, -1).T
    columns = xp.vstack([vectors * (d / len(vectors)) ** 0.5, _APART * sigma * xp.eye(count)])
    triangle = xp.linalg.qr(columns, mode="r").T
    return xp.pad(triangle * xp.sign(xp.diag(triangle)), ((0, 0), (0, width - count)))


def random_frame(
    rng: np.random.Generator, directions: Sequence[Setting], d: int, coordinates: Setting
) -> Float[np.ndarray, "d width"]:
    """Orthonormal axes on which the directions have these coordinates, and that are else random.

    On them, rows in their own span are distributed as whole rows.
    """
    count, width = coordinates.shape
    vectors = np.stack([np.broadcast_to(direction, d) for direction in directions], axis=1)
    left, _, right = np.linalg.svd(vectors @ coordinates[:, :count], full_matrices=False)
    others = rng.normal(size=(width - count, d)).T
    axes, triangle = np.linalg.qr(np.hstack([left @ right, others]))
    return axes * np.sign(np.diag(triangle))
