"""The terms of a member's score. Each is plain arrays, so that it can be saved as data.

A term is called with new rows and with the ensemble's own rows, both in the term's `view`, and
gives each new row a score for each class.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from jgibbs.kernels import gaussian_kernel, nearest_neighbours

NEIGHBOURS = 10


class Linear(NamedTuple):
    """x · coefficients."""

    view: str
    coefficients: np.ndarray

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return x @ self.coefficients


class Kernel(NamedTuple):
    """Σ coefficients_i exp(−‖T(x − row_i)‖), in the L1 norm for `power` 1 or squared for 2.

    `transform` T is a matrix, or a vector that scales each feature.
    """

    view: str
    transform: np.ndarray
    power: int
    coefficients: np.ndarray

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        centres = rows[: len(self.coefficients)]
        return similarity(x, centres, self.transform, self.power) @ self.coefficients


class Neighbours(NamedTuple):
    """A weighted mean of the nearest rows' `values`."""

    view: str
    values: np.ndarray

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights = neighbour_weights(x, rows[: len(self.values)])
        return weights @ self.values / weights.sum(axis=1)[:, None]


class Forest(NamedTuple):
    """The mean class shares of the leaves that a row reaches.

    Attributes:
        roots: each tree's first node.
        feature: what each node tests, or −1 for a leaf.
        threshold: a row goes to the first of the `children` if its feature is at most this.
        children: of shape (nodes, 2). They come after their parent.
        leaves: of shape (2, shares): the node and the class of each of the `shares`.
    """

    view: str
    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    leaves: np.ndarray
    shares: np.ndarray
    classes: int

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        trees, cells = len(self.roots), x.astype(np.float32).ravel()  # as the trees were grown
        node, start = np.tile(self.roots, len(x)), np.repeat(np.arange(len(x)) * x.shape[1], trees)
        moving = np.flatnonzero(self.feature[node] >= 0)
        while len(moving):
            here = node[moving]
            right = cells[start[moving] + self.feature[here]] > self.threshold[here]
            node[moving] = there = self.children.ravel()[2 * here + right]
            moving = moving[(self.feature[there] >= 0) & (there > here)]
        nodes = len(self.feature)
        ends = np.arange(0, len(node) + 1, trees)
        reached = sparse.csr_array((np.full(len(node), 1 / trees), node, ends), (len(x), nodes))
        shares = sparse.csr_array((self.shares, tuple(self.leaves)), (nodes, self.classes))
        return (reached @ shares).toarray()


Term = Linear | Kernel | Neighbours | Forest
KINDS: dict[str, type] = {
    kind.__name__.lower(): kind for kind in (Linear, Kernel, Neighbours, Forest)
}


def as_saved(term: Term) -> Term:
    """With its arrays in C order. A product's last digit can depend on their layout."""
    fields: Any = (np.ascontiguousarray(v) if isinstance(v, np.ndarray) else v for v in term)
    return type(term)(*fields)


def similarity(x: np.ndarray, centres: np.ndarray, transform: np.ndarray, power: int) -> np.ndarray:
    x, centres = (
        rows @ transform if transform.ndim == 2 else rows * transform for rows in (x, centres)
    )
    if power == 1:
        return np.exp(-cdist(x, centres, "cityblock"))
    return gaussian_kernel(x, centres, width=0.5**0.5)


def neighbour_weights(x: np.ndarray, among: np.ndarray | None = None) -> sparse.csr_array:
    """exp(−4 r²/d²) for the nearest rows, the furthest being d away (Calder et al., 2020)."""
    row, neighbour, squares, furthest = nearest_neighbours(x, NEIGHBOURS, among)
    shape = len(x), len(x if among is None else among)
    return sparse.csr_array((np.exp(-4 * squares / furthest), (row, neighbour)), shape)
