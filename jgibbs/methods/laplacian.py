"""Manifold regularisation (Belkin et al., 2006): scores should vary little along a graph."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgibbs.core import (
    Method,
    Model,
    Pairwise,
    Prepared,
    Risk,
    Rows,
    Scalar,
    Setting,
    Term,
    Trial,
    count,
    setting,
)
from jgibbs.core.gradients import refuse_gradient
from jgibbs.errors import InputError

MAX_ROWS = 10_000  # each trial holds the distances between all its rows
_DISCRETE_GRAPH = (
    "a nearest-neighbour graph jumps as the rows move, so laplacian has no gradient in the data's "
    "settings. Sweep them instead"
)


class Laplacian(Method):
    """The risk L(w, S) + `graph_weight` · η/(1 + η) · fᵀΔf/N, with f the scores of all N rows.

    Δ is the Laplacian of a graph on S and U. Each row is joined to its nearest neighbours with
    the weight exp(−4r²/d²), d being the distance to the last of them, and the weights in the two
    directions are averaged.

    Attributes:
        graph_weight: the weight of the graph penalty.
        neighbours: the neighbours of each row.
    """

    graph_weight: Setting = setting(0.1, low=0)
    neighbours: int = count(10, high=1000)

    name = "laplacian"
    rotation_invariant = True

    @property
    def convex(self) -> bool:
        return True

    def check_sizes(self, labeled: int, unlabeled: int) -> None:
        if labeled + unlabeled > MAX_ROWS:
            raise InputError(
                f"laplacian's graph of {labeled + unlabeled:,} rows is too large for memory, and "
                f"the limit is {MAX_ROWS:,}. Lower n or lam"
            )

    def working_numbers(self, rows: int) -> int:
        return 2 * rows**2

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return Prepared(trial.unlabeled)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        both = labeled.without_padding(), prepared.rows.without_padding()
        x, present = jnp.hstack([rows.x for rows in both]), jnp.hstack([r.present for r in both])
        pairs, weight = neighbour_graph(x, present, self.neighbours)
        # Each pair is listed in one direction, which averaging the two directions halves.
        scale = self.graph_weight * eta / (1 + eta) / (2 * present.sum())
        return Risk.of(Term(model, labeled), Pairwise(model, x, pairs, scale * weight))


def neighbour_graph(
    x: Float[Array, "features rows"], present: Bool[Array, " rows"], neighbours: int
) -> tuple[Int[Array, "2 pairs"], Float[Array, " pairs"]]:
    """Each row paired with its nearest others, and the pairs' weights. Padding weighs nothing.

    `jgibbs.kernels.nearest_neighbours` keeps ties, so its number of pairs depends on the rows'
    values. A traced program needs that number in advance.
    """
    x, rows = refuse_gradient(x, _DISCRETE_GRAPH), jnp.arange(len(present))
    x = x - x[:, :1]  # or a large offset would cancel the digits that matter
    closeness = 2 * x.T @ x - (x * x).sum(axis=0)
    closeness = jnp.where(present & (rows != rows[:, None]), closeness, -jnp.inf)
    # XLA has a fast top-k for float32 only.
    found, nearest = jax.lax.top_k(closeness.astype(jnp.float32), min(neighbours, len(rows) - 1))
    joined = jnp.isfinite(found) & present[:, None]
    squares = jnp.where(joined, ((x[:, nearest] - x[..., None]) ** 2).sum(axis=0), 0)
    reach = squares.max(axis=1, keepdims=True)
    weight = jnp.where(joined, jnp.exp(-4 * squares / jnp.where(reach > 0, reach, 1)), 0)
    return jnp.stack([jnp.repeat(rows, nearest.shape[1]), nearest.ravel()]), weight.ravel()
