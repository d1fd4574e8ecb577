"""A training risk: the sum of any terms."""

import dataclasses
import functools
import operator

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jgibbs.core.objective import Hessian, Objective, Scalar, Shape, Weights
from jgibbs.core.rows import Rows
from jgibbs.core.status import Status, status_unless
from jgibbs.core.terms import Term


class Risk(Objective):
    """A sum of terms. Build one with `Risk.of`."""

    terms: tuple[Objective, ...]
    convex: bool | None = eqx.field(default=None, static=True)

    @staticmethod
    def of(*terms: Objective, convex: bool | None = None) -> "Risk":
        """The sum of `Term`, `Pairwise`, `Penalty` or your own `Objective` objects.

        Where rows have negative weights, `convex` must say whether convex terms keep the sum so.
        """
        return Risk(terms, convex)

    def __call__(self, w: Weights) -> Scalar:
        return functools.reduce(jnp.add, [term(w) for term in self.terms])

    @property
    def shape(self) -> Shape:
        shape = functools.reduce(operator.add, [term.shape for term in self.terms])
        return dataclasses.replace(shape, convex=False) if self.convex is False else shape

    @property
    def least_curvature(self) -> ArrayLike:
        return sum(term.least_curvature for term in self.terms)

    @property
    def status(self) -> Int[Array, ""] | int:
        """A failure if its convexity rests on weights being positive, and some are not."""
        if self.convex is not None or not self.shape.convex or not self._row_terms:
            return 0
        lowest = [jnp.min(term.scale * term.rows.weight) for term in self._row_terms]
        return status_unless(~(jnp.stack(lowest).min() < 0), Status.NEGATIVE_WEIGHTS)

    def derivatives(self, w: Weights) -> tuple[Weights, Hessian]:
        gradients, hessians = zip(*[term.derivatives(w) for term in self.terms], strict=True)
        return functools.reduce(jnp.add, gradients), functools.reduce(jnp.add, hessians)

    def minimiser(self) -> Weights | None:
        terms = self._row_terms
        one_loss = len(terms) == len(self.terms) and len({type(t.model) for t in terms}) == 1
        return terms[0].model.minimiser(self) if one_loss else None

    def joined(self) -> "Risk":
        terms = self._row_terms
        kinds = {(id(term.model), term.rows.y.shape[:-1], term.rows.padded) for term in terms}
        if len(terms) < len(self.terms) or len(kinds) > 1 or terms[0].rows.padded:
            return self
        parts = [(term.rows.x, term.rows.y, term.scale * term.rows.weight) for term in terms]
        x, y, weight = (jnp.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        return Risk((Term(terms[0].model, Rows(x, y, weight, padded=False)),), self.convex)

    @property
    def has_scores(self) -> bool:
        return all(term.has_scores for term in self.terms)

    def scores(self, w: Weights) -> list:
        return [term.scores(w) for term in self.terms]

    def given_scores(self, w: Weights, scores: list) -> Scalar:
        pairs = zip(self.terms, scores, strict=True)
        return functools.reduce(jnp.add, [term.given_scores(w, own) for term, own in pairs])

    def minibatch(self, key: PRNGKeyArray, size: int) -> "Risk":
        """Each term gets a batch of its own, so that their weights stay right."""
        keys = jax.random.split(key, len(self.terms))
        batches = [term.minibatch(key, size) for term, key in zip(self.terms, keys, strict=True)]
        whole = all(map(operator.is_, batches, self.terms))
        return self if whole else Risk(tuple(batches), self.convex)

    @property
    def _row_terms(self) -> list[Term]:
        return [term for term in self.terms if isinstance(term, Term)]
