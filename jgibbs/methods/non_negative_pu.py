"""Learning from positive and unlabeled rows alone (Kiryo et al., 2017)."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jgibbs.core import (
    Method,
    Model,
    Penalty,
    Prepared,
    Risk,
    Rows,
    Scalar,
    Setting,
    Term,
    Trial,
    Weights,
)
from jgibbs.methods.pnu import WithPrior, assumed_prior, check_two_classes, with_prior


class NonNegativePU(Method):
    """θ R_P + max(0, R_UN − θ E_P ℓ(−g)): the PU risk, with its negatives' part kept from below 0.

    It reads only the positive rows of S. With none of those, or no unlabeled rows, its risk is the
    mean loss on all of S. The maximum makes it biased upwards, and not convex.

    Attributes:
        class_prior: the share of class +1 that the risk assumes. By default, the data's own.
    """

    class_prior: Setting = assumed_prior()

    name = "nnpu"
    needs_classes = rotation_invariant = True
    uses_eta = False

    def check(self, model: Model, classes: int) -> None:
        check_two_classes(self, classes)

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return with_prior(self, self.class_prior, trial)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        assert isinstance(prepared, WithPrior)
        labeled, pool = labeled.without_padding(), prepared.rows.without_padding()
        positive = (labeled.y > 0) * labeled.weight
        active = (eta > 0) & pool.present.any() & positive.any()
        positive *= active * prepared.class_prior / jnp.where(active, positive.sum(), 1)
        own = dataclasses.replace(labeled, weight=jnp.where(active, positive, labeled.weight))
        weight = jnp.append(-positive, active * pool.weight)
        x = jnp.hstack([labeled.x, pool.x])
        negatives = Rows(x, -jnp.ones_like(weight), weight, padded=False)
        return Risk.of(Term(model, own), Penalty(_clipped, (model, negatives)))


def _clipped(w: Weights, model: Model, rows: Rows) -> Scalar:
    """The ridge stays outside the maximum, so that it keeps its size."""
    return jnp.maximum(model.total_loss(w, rows), 0) + rows.weight.sum() * model.penalty(w)
