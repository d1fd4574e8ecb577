"""FreeMatch (Wang et al., 2023), updated once a round and without its fairness term."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import Scalar, Setting, setting
from jgibbs.methods.labelers.base import Labeler, PerClass, Votes, moving_average


class _State(NamedTuple):
    confidence: Scalar
    shares: Float[Array, " classes"]


class FreeMatch(Labeler):
    """Keep a row whose confidence reaches the mean confidence, scaled down for rarer classes.

    The bar for class k is t · p̄(k)/max p̄, with t the mean confidence and p̄ the mean probabilities.

    Attributes:
        momentum: the weight that the earlier rounds keep in its running means.
    """

    momentum: Setting = setting(0.0, low=0, high=1)

    name = "freematch"
    one_label = differentiable = rotation_invariant = True

    def init(self, votes: Votes) -> _State:
        chance = jnp.full(len(votes.log_odds), 1 / len(votes.log_odds))
        return _State(chance[0], chance)

    def update(self, votes: Votes) -> _State:
        confidence = jax.nn.sigmoid(votes.best_log_odds)
        means = _State(votes.mean(confidence), votes.mean(votes.probabilities))
        return _State(*map(moving_average, votes.state, means, [self.momentum] * 2))

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        confidence, shares = votes.state
        scale = shares / jnp.maximum(shares.max(), 1 / (2 * len(shares)))  # U may be empty
        return votes.best(votes.log_odds) * votes.reaches(confidence * scale)
