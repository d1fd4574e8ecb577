"""SoftMatch (Chen et al., 2023), updated once a round."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.compiler.elementary import exp, sigmoid
from jgibbs.core import Scalar, Setting, setting
from jgibbs.methods.labelers.alignment import Shares, aligned
from jgibbs.methods.labelers.base import Labeler, PerClass, Votes, moving_average


class _State(NamedTuple):
    shares: Shares
    mean: Scalar
    variance: Scalar


class SoftMatch(Labeler):
    """The likeliest class, at the weight exp(−s² min(a − μ, 0)²/(2v)).

    a is a row's confidence after alignment to equal class shares, with mean μ and variance v.

    Attributes:
        momentum: the weight that the earlier rounds keep in its running means.
        n_sigma: s. The larger it is, the faster the weight falls below the mean confidence.
    """

    momentum: Setting = setting(0.0, low=0, high=1)
    n_sigma: Setting = setting(2.0, low=0)

    name = "softmatch"
    one_label = differentiable = rotation_invariant = True

    def init(self, votes: Votes) -> _State:
        one = jnp.ones(())
        return _State(votes.mean(votes.probabilities), one / len(votes.log_odds), one)

    def update(self, votes: Votes) -> _State:
        old, rows = votes.state, votes.present.sum(dtype=float)
        shares = moving_average(old.shares, votes.mean(votes.probabilities), self.momentum)
        confidence = _confidence(votes, shares)
        mean = votes.mean(confidence)
        variance = votes.mean((confidence - mean) ** 2) * rows / jnp.maximum(rows - 1, 1)
        return _State(
            shares,
            moving_average(old.mean, mean, self.momentum),
            jnp.where(rows > 1, moving_average(old.variance, variance, self.momentum), 0),
        )

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        shares, mean, variance = votes.state
        varies = variance > (4 * jnp.finfo(mean.dtype).eps) ** 2  # by more than rounding
        rate = jnp.where(varies, self.n_sigma**2 / (2 * jnp.where(varies, variance, 1)), 0)
        keep = exp(-rate * jnp.minimum(_confidence(votes, shares) - mean, 0) ** 2)
        return votes.best(votes.log_odds) * keep


def _confidence(votes: Votes, shares: Shares) -> Float[Array, " rows"]:
    balanced = votes.replace(log_odds=aligned(votes, jnp.ones_like(shares), shares))
    return sigmoid(balanced.best_log_odds)
