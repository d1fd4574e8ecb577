"""Labelers that look at one row at a time."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.compiler.random import normal_rows
from jgibbs.core import Setting, one_hot, setting
from jgibbs.methods.labelers.base import Labeler, PerClass, Votes


class HardLabels(Labeler):
    """The teacher's likeliest class, or its prediction of a real-valued target."""

    name = "hard"
    one_label = keeps_all = differentiable = rotation_invariant = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        return votes.best(votes.log_odds)

    def impute(self, key: PRNGKeyArray, votes: Votes) -> Float[Array, " rows"]:
        return votes.log_odds[0]


class NoisyLabels(Labeler):
    """For regression: the teacher's prediction plus normal noise, as if it generated the data.

    Attributes:
        target_noise: the standard deviation of the noise in a real-valued pseudo-label.
    """

    target_noise: Setting = setting(1.0, low=0)

    name = "noisy"
    one_label = keeps_all = differentiable = True
    gives_classes = False

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        raise NotImplementedError

    def impute(self, key: PRNGKeyArray, votes: Votes) -> Float[Array, " rows"]:
        return votes.log_odds[0] + self.target_noise * normal_rows(key, 1, len(votes.present))[0]


class SoftLabels(Labeler):
    """Every class, weighted by the teacher's probability.

    Attributes:
        temperature: below 1 it sharpens the probabilities. At 1 a minimiser of the log loss
            learns from them little that its teacher did not know.
    """

    temperature: Setting = setting(1.0, low=0, strict=True)

    name = "soft"
    keeps_all = differentiable = rotation_invariant = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        return jax.nn.softmax(jax.nn.log_sigmoid(votes.log_odds) / self.temperature, axis=0)


class SampledLabels(Labeler):
    """A class drawn from the teacher's probabilities.

    Attributes:
        noise: the chance that the drawn class is then swapped for one of the others.
    """

    noise: Setting = setting(0.0, low=0, high=1)

    name = "sampled"
    one_label = keeps_all = differentiable = True

    def law(self, votes: Votes) -> PerClass:
        others = jax.nn.sigmoid(-votes.log_odds) / (len(votes.log_odds) - 1)
        return (1 - self.noise) * votes.probabilities + self.noise * others

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        law = self.law(votes)
        # Drawn as (rows, classes), so that fewer rows are a prefix of more.
        gumbel = jax.random.gumbel(key, law.shape[::-1], jnp.float32).T
        return votes.best(jnp.log(jnp.maximum(law, jnp.finfo(law.dtype).tiny)) + gumbel)


class TrueLabels(Labeler):
    """The hidden labels themselves: supervised learning on n + m rows, as a baseline."""

    name = "true"
    one_label = keeps_all = differentiable = needs_true_labels = rotation_invariant = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        assert votes.true_labels is not None
        return one_hot(votes.true_labels, len(votes.log_odds))

    def impute(self, key: PRNGKeyArray, votes: Votes) -> Float[Array, " rows"]:
        assert votes.true_labels is not None
        return votes.true_labels
