"""Theorem 1's terms for one trial, from swapping its labeled set for the next trial's."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import rel_entr
from jaxtyping import Array, Int, PRNGKeyArray

from jgibbs.core import Prepared, Rows, Scalar, first_failure
from jgibbs.simulation.gibbs import log_partition
from jgibbs.simulation.learner import Labeled, Learner, Trained


class Information(NamedTuple):
    """The two terms over α, which stay finite as α → ∞."""

    divergence: Scalar
    gap: Scalar
    status: Int[Array, ""]


def information(
    key: PRNGKeyArray, learner: Learner, trained: Trained, swapped: Labeled
) -> Information:
    """KL(P(W | S, Û) ‖ P(W | S′, Û)) and log Λ(S, Û) − log Λ(S′, Û), with S′ = `swapped`.

    Both estimates of log Λ take the same key, so that most of their error cancels.
    """
    risk, mode = trained.risk, trained.mode
    other_risk = learner.risk(swapped.rows, trained.prepared)
    other_mode = learner.mode(other_risk, mode.w if other_risk.convex else swapped.start)
    if learner.alpha is None:
        gap, status = other_risk(other_mode.w) - risk(mode.w), other_mode.status
    else:
        targets = learner.target(risk), learner.target(other_risk)
        sampler = learner.sampler_for(targets[0], len(mode.w))
        own = log_partition(key, sampler, targets[0], mode.w)
        other = log_partition(key, sampler, targets[1], other_mode.w)
        gap = (own.value - other.value) / learner.alpha
        status = first_failure(other_mode.status, own.status, other.status)
    rise = trained.posterior.expect(lambda w: other_risk(w) - risk(w))
    return Information(rise - gap, gap, status)


def label_divergence(prepared: Prepared, swapped: Prepared, unlabeled: Rows) -> Scalar:
    """The mean over rows of KL(label given S ‖ label given S′). Times m, it is I_SKL(Û; S)."""
    assert prepared.law is not None and swapped.law is not None
    tiny = jnp.finfo(prepared.law.dtype).tiny
    own, other = jax.tree.map(lambda law: jnp.maximum(law, tiny), (prepared.law, swapped.law))
    return rel_entr(own, other).sum(axis=0) @ unlabeled.weight
