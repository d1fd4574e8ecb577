"""Labelers: how a teacher's scores become labels."""

import abc
import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgibbs.core import Part, Scalar, Setting, choice, class_labels, count, one_hot, setting
from jgibbs.core.transforms import refuse_gradient, select

PerClass = Float[Array, "classes rows"]

HARD_DECISION = (
    "this gradient passes through a hard label or threshold, where autodiff is silently wrong. "
    "Relax both with PseudoLabel(softness=0.1), or let jgibbs.tune anneal the softness"
)


@dataclasses.dataclass(frozen=True)
class Votes:
    """What a labeler sees. Rows lie along the last axis.

    Attributes:
        log_odds: the teacher's log-odds of each class against the rest.
        x: the rows' features.
        present: which rows are real, and not padding.
        labeled_shares: the share of each class among the labeled rows.
        softness: the width τ of relaxed decisions, or None for hard ones.
        true_labels: the hidden labels, only for a labeler that `needs_true_labels`.
    """

    log_odds: PerClass
    x: Float[Array, "features rows"]
    present: Bool[Array, " rows"]
    labeled_shares: Float[Array, " classes"]
    softness: Scalar | None = None
    true_labels: Float[Array, " rows"] | None = None

    @property
    def probabilities(self) -> PerClass:
        return jax.nn.sigmoid(self.log_odds)

    def step(self, margin: Array) -> Array:
        """1 where the margin is at least 0, else 0. Relaxed, it is sigmoid(margin / τ)."""
        if self.softness is None:
            return (refuse_gradient(margin, HARD_DECISION) >= 0).astype(margin.dtype)
        return jax.nn.sigmoid(margin / self.softness)

    def best(self, values: PerClass) -> PerClass:
        """One-hot at each row's largest value. Relaxed, it is a softmax at temperature τ."""
        if len(values) == 2:
            positive = self.step((values[1] - values[0]) / 2)
            return jnp.where(class_labels(2)[:, None] > 0, positive, 1 - positive)
        if self.softness is None:
            index = refuse_gradient(values, HARD_DECISION).argmax(axis=0)
            return jax.nn.one_hot(index, len(values), axis=0, dtype=values.dtype)
        return jax.nn.softmax(values / self.softness, axis=0)


class Labeler(Part):
    """A rule that labels unlabeled rows. Only `label` has to be written.

    Attributes:
        name: its name on the command line and on a sweep's `labeler` axis.
        one_label: it puts each row's mass on a single class, unless it is relaxed.
        differentiable: it decides only through `Votes.step` and `Votes.best`. If not, a
            gradient that reaches it raises an error.
        needs_true_labels: it is a baseline, to which the simulation reveals the hidden labels.
    """

    name: ClassVar[str] = "custom"
    one_label: ClassVar[bool] = False
    differentiable: ClassVar[bool] = False
    needs_true_labels: ClassVar[bool] = False

    @abc.abstractmethod
    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        """Each row's mass on each class. What is missing from 1 is rejected."""

    def law(self, votes: Votes) -> PerClass | None:
        """The distribution of each row's label, if the labels are drawn at random."""
        return None


class HardLabels(Labeler):
    """The teacher's likeliest class."""

    name = "hard"
    one_label = differentiable = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        return votes.best(votes.log_odds)


class SoftLabels(Labeler):
    """Every class, weighted by the teacher's probability.

    Attributes:
        temperature: below 1 it sharpens the probabilities. At 1 a minimiser of the log loss
            learns from them little that its teacher did not know.
    """

    temperature: Setting = setting(1.0, low=0, strict=True)

    name = "soft"
    differentiable = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        return jax.nn.softmax(jax.nn.log_sigmoid(votes.log_odds) / self.temperature, axis=0)


class SampledLabels(Labeler):
    """A class drawn from the teacher's probabilities.

    Attributes:
        noise: the chance that the drawn class is then swapped for one of the others.
    """

    noise: Setting = setting(0.0, low=0, high=1)

    name = "sampled"
    one_label = differentiable = True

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
    one_label = differentiable = needs_true_labels = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        assert votes.true_labels is not None
        return one_hot(votes.true_labels, len(votes.log_odds))


class TopK(Labeler):
    """The likeliest class, for the `top_k` most confident rows only. Tied rows are all kept."""

    top_k: int = count(10, low=0)

    name = "top-k"
    one_label = differentiable = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        confidence = votes.log_odds.max(axis=0)
        cutoff = _cutoff(confidence, votes.present, jnp.asarray(self.top_k))
        return votes.best(votes.log_odds) * votes.step(confidence - cutoff)


class ClassShares(Labeler):
    """Labels in set class shares, so that no class can swallow the others.

    Each class's score is shifted until it wins its share of the rows.

    Attributes:
        fraction: the most confident fraction of each class's rows is kept.
        shares: those of the `labeled` rows, or those `expected` by the teacher, which are its
            mean probabilities on the unlabeled rows. These are steadier when labels are few.
        lift: a label is rejected unless the teacher finds it this many times likelier than
            chance, so that no share is filled with guesses.
    """

    fraction: Setting = setting(1.0, low=0, high=1)
    shares: str = choice("labeled", ["labeled", "expected"])
    lift: Setting = setting(None, low=0)

    name = "shares"
    one_label = differentiable = True

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        quotas = votes.labeled_shares * votes.present.sum()
        if self.shares == "expected":
            expected = jnp.where(votes.present, votes.probabilities, 0).sum(axis=1)
            quotas = refuse_gradient(expected, "expected shares count rows, so have no gradient")
        cutoffs = jax.vmap(_cutoff, (0, None, 0))

        def shift(scores: PerClass, _: None) -> tuple[PerClass, None]:
            # Half a step, as the classes move at once. With two classes that lands exactly.
            return scores - cutoffs(_leads(scores), votes.present, quotas)[:, None] / 2, None

        classes = len(quotas)
        scores = jax.nn.log_sigmoid(votes.log_odds)
        scores, _ = jax.lax.scan(shift, scores, length=1 if classes == 2 else 16)
        leads = _leads(scores)
        fraction = refuse_gradient(self.fraction, "fraction counts rows, so it has no gradient")
        cutoff = cutoffs(leads, votes.present, fraction * quotas)[:, None]
        confident = jnp.where(fraction < 1, votes.step(leads - cutoff), 1)
        if self.lift is not None:
            confident *= votes.step(classes * votes.probabilities - self.lift)
        return votes.best(scores) * confident * (quotas > 0)[:, None]


def _leads(scores: PerClass) -> PerClass:
    """How far each class is ahead of its best rival."""
    best, runner_up = scores[0], jnp.full_like(scores[0], -jnp.inf)
    for score in scores[1:]:
        best, runner_up = jnp.maximum(best, score), jnp.maximum(runner_up, jnp.minimum(best, score))
    return scores - jnp.where(scores == best, runner_up, best)


def _cutoff(values: Float[Array, " rows"], present: Bool[Array, " rows"], kept: Array) -> Scalar:
    """A level that the `kept` largest of the present values reach, and the others do not.

    It is found by bisection, as XLA sorts slowly.
    """
    clear = 1 + jnp.where(present, jnp.abs(values), 0).max()
    values = jnp.where(present, values, -2 * clear)
    kept = jnp.minimum(jnp.round(kept), present.sum())
    frozen, reach, kept = jax.lax.stop_gradient((values, clear, kept))

    def halve(state: tuple) -> tuple:
        low, width, above_low = state
        above = (frozen >= low + width / 2).sum(dtype=kept.dtype)
        return select(
            above >= kept, (low + width / 2, width / 2, above), (low, width / 2, above_low)
        )

    def too_many(state: tuple) -> Bool[Array, ""]:
        _, width, above_low = state
        return (above_low > kept) & (width > jnp.finfo(width.dtype).eps * reach)

    first = (-reach, 2 * reach, present.sum(dtype=kept.dtype))
    inside = frozen >= jax.lax.while_loop(too_many, halve, first)[0]
    return (
        jnp.where(inside, values, 2 * clear).min() + jnp.where(inside, -2 * clear, values).max()
    ) / 2
