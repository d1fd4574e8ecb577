"""FlexMatch (Zhang et al., 2021), updated once a round."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import Setting, setting, sum_classes
from jgibbs.methods.labelers.base import Labeler, PerClass, Votes


class _State(NamedTuple):
    marks: PerClass
    progress: Float[Array, " classes"]


class FlexMatch(Labeler):
    """A lower bar for the classes that have been learned less: τ β/(2 − β).

    A row that reaches τ is marked with its class, and any other keeps its old mark. β is a
    class's count of marks, over the largest such count or that of the unmarked rows.

    Attributes:
        tau: τ, the confidence that the best-learned class must reach.
    """

    tau: Setting = setting(0.95, low=0, high=1, strict=True)

    name = "flexmatch"
    one_label = differentiable = rotation_invariant = True

    def init(self, votes: Votes) -> _State:
        return _State(jnp.zeros_like(votes.log_odds), jnp.zeros(len(votes.log_odds)))

    def update(self, votes: Votes) -> _State:
        fresh = votes.best(votes.log_odds) * votes.reaches(self.tau)
        marks = fresh + (1 - sum_classes(fresh)) * votes.state.marks
        shares = votes.mean(marks)
        return _State(marks, shares / jnp.maximum(shares.max(), 1 - shares.sum()))

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        beta = votes.state.progress
        return votes.best(votes.log_odds) * votes.reaches(self.tau * beta / (2 - beta))
