"""Distribution alignment (Berthelot et al., 2020)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import Setting, log_odds, setting
from jgibbs.methods.labelers.base import Labeler, PerClass, Votes, moving_average

Shares = Float[Array, " classes"]


class DistributionAlignment(Labeler):
    """Rescale each class's probability by its labeled share over its mean on the unlabeled rows.

    Alone it gives the likeliest class after that. In a `chain` it goes before any labeler.

    Attributes:
        momentum: the weight that the earlier rounds keep in its running means.
    """

    momentum: Setting = setting(0.0, low=0, high=1)

    name = "aligned"
    one_label = keeps_all = differentiable = rotation_invariant = True

    def init(self, votes: Votes) -> Shares:
        return votes.mean(votes.probabilities)

    def update(self, votes: Votes) -> Shares:
        return moving_average(votes.state, votes.mean(votes.probabilities), self.momentum)

    def adjust(self, votes: Votes) -> PerClass:
        return aligned(votes, votes.labeled_shares, votes.state)

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        return votes.best(self.adjust(votes))


def aligned(votes: Votes, target: Shares, mean: Shares) -> PerClass:
    """The log-odds of probabilities proportional to p × target / mean."""
    floor = jnp.finfo(mean.dtype).tiny ** 0.5  # a class with no labeled row has a target of 0
    tilt = jnp.log(jnp.maximum(target, floor)) - jnp.log(jnp.maximum(mean, floor))
    if len(mean) == 2:
        return log_odds(votes.log_odds[1] + tilt[1] - tilt[0])
    return log_odds(jax.nn.log_sigmoid(votes.log_odds) + tilt[:, None])
