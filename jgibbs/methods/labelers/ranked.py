"""Labelers that rank the rows against each other. Their state is this round's cut-offs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgibbs.compiler.tracing import select
from jgibbs.core import Scalar, Setting, choice, count, setting
from jgibbs.core.gradients import refuse_gradient
from jgibbs.methods.labelers.base import Labeler, PerClass, Votes


class TopK(Labeler):
    """The likeliest class, for the most confident rows only. Tied rows are all kept.

    Attributes:
        top_k: the number of rows to keep.
    """

    top_k: int = count(10, low=0)

    name = "top-k"
    one_label = differentiable = rotation_invariant = True

    def init(self, votes: Votes) -> Scalar:
        return jnp.zeros(())

    def update(self, votes: Votes) -> Scalar:
        return _cutoff(votes.best_log_odds, votes.present, jnp.asarray(self.top_k))

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        cutoff = self.update(votes) if votes.state is None else votes.state
        return votes.best(votes.log_odds) * votes.step(votes.best_log_odds - cutoff)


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
    one_label = differentiable = rotation_invariant = True

    def init(self, votes: Votes) -> Float[Array, "3 classes"]:
        return jnp.zeros((3, len(votes.log_odds)))

    def update(self, votes: Votes) -> Float[Array, "3 classes"]:
        """Each class's quota of rows, the shift of its score, and the least lead that is kept."""
        quotas = votes.labeled_shares * votes.present.sum()
        if self.shares == "expected":
            expected = jnp.where(votes.present, votes.probabilities, 0).sum(axis=1)
            quotas = refuse_gradient(expected, "expected shares count rows, so have no gradient")
        scores = jax.nn.log_sigmoid(votes.log_odds)

        def cutoffs(shifts: Array, kept: Array) -> Array:
            leads = _leads(scores - shifts[:, None])
            return jax.vmap(_cutoff, (0, None, 0))(leads, votes.present, kept)

        # Half a step, as the classes move at once. With two classes that lands exactly.
        shifts, _ = jax.lax.scan(
            lambda shifts, _: (shifts + cutoffs(shifts, quotas) / 2, None),
            jnp.zeros_like(quotas),
            length=1 if len(quotas) == 2 else 16,
        )
        fraction = refuse_gradient(self.fraction, "fraction counts rows, so it has no gradient")
        return jnp.stack([quotas, shifts, cutoffs(shifts, fraction * quotas)])

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        state = self.update(votes) if votes.state is None else votes.state
        quotas, shifts, cutoffs = state[..., None]
        scores = jax.nn.log_sigmoid(votes.log_odds) - shifts
        confident = jnp.where(self.fraction < 1, votes.step(_leads(scores) - cutoffs), 1)
        if self.lift is not None:
            confident *= votes.step(len(scores) * votes.probabilities - self.lift)
        return votes.best(scores) * confident * (quotas > 0)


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
    largest = jnp.where(present, jnp.abs(values), 0).max()
    clear = jnp.where(largest > 0, 2 * largest, 1)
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
