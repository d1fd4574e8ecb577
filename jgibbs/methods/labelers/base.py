"""The labeler interface: how a teacher's scores become labels, alone or in a chain."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgibbs.core import Part, Scalar, class_labels, sum_classes
from jgibbs.core.gradients import refuse_gradient
from jgibbs.errors import InputError

PerClass = Float[Array, "classes rows"]

HARD_DECISION = (
    "this gradient passes through a hard label or threshold, where autodiff is silently wrong. "
    "Relax both with PseudoLabel(softness=0.1), or let jgibbs.tune anneal the softness"
)


@dataclasses.dataclass(frozen=True)
class Votes:
    """What a labeler sees. Rows lie along the last axis.

    Attributes:
        log_odds: the teacher's log-odds of each class against the rest. For a real-valued target,
            its one row holds the teacher's predictions.
        x: the rows' features.
        present: which rows are real, and not padding.
        labeled_shares: the share of each class among the labeled rows.
        softness: the width τ of relaxed decisions, or None for hard ones.
        true_labels: the hidden labels, only for a labeler that `needs_true_labels`.
        state: the labeler's own memory, from its `init` and `update`.
    """

    log_odds: PerClass
    x: Float[Array, "features rows"]
    present: Bool[Array, " rows"]
    labeled_shares: Float[Array, " classes"]
    softness: Scalar | None = None
    true_labels: Float[Array, " rows"] | None = None
    state: Any = None

    def replace(self, **changes: Any) -> "Votes":
        return dataclasses.replace(self, **changes)

    @property
    def probabilities(self) -> PerClass:
        return jax.nn.sigmoid(self.log_odds)

    @property
    def best_log_odds(self) -> Float[Array, " rows"]:
        """Those of each row's likeliest class."""
        return jnp.maximum(*self.log_odds) if len(self.log_odds) == 2 else self.log_odds.max(axis=0)

    def mean(self, values: Float[Array, "*classes rows"]) -> Array:
        """The mean over the real rows."""
        total = jnp.where(self.present, values, 0).sum(axis=-1)
        return total / jnp.maximum(self.present.sum(dtype=total.dtype), 1)

    def reaches(self, confidence: Float[Array, " *classes"]) -> PerClass:
        """Whether each class's probability is at least its `confidence`. It is a `step`."""
        eps = jnp.finfo(self.log_odds.dtype).eps
        level = jax.scipy.special.logit(jnp.clip(confidence, eps, 1 - eps))
        return self.step(self.log_odds - level[..., None])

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

    One with memory also writes `init` and `update`. In each round `update` sees all the unlabeled
    rows, and `label` then finds what it returned in `votes.state`.

    Attributes:
        name: its name on the command line and on a sweep's `labeler` axis.
        one_label: it puts each row's mass on a single class, unless it is relaxed.
        keeps_all: it rejects no row.
        differentiable: it decides only through `Votes.step` and `Votes.best`. If not, a
            gradient that reaches it raises an error.
        needs_true_labels: it is a baseline, to which the simulation reveals the hidden labels.
        gives_classes: if not, it serves only a real-valued target.
    """

    name: ClassVar[str] = "custom"
    one_label: ClassVar[bool] = False
    keeps_all: ClassVar[bool] = False
    differentiable: ClassVar[bool] = False
    needs_true_labels: ClassVar[bool] = False
    gives_classes: ClassVar[bool] = True

    @classmethod
    def from_name(cls, name: str) -> Any:
        """Names that are joined by plus signs make a chain."""
        links: list[Any] = [super(Labeler, cls).from_name(link) for link in name.split("+")]
        if None in links:
            return None
        return chain(*links) if links[1:] else links[0]

    @abc.abstractmethod
    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        """Each row's mass on each class. What is missing from 1 is rejected."""

    def impute(self, key: PRNGKeyArray, votes: Votes) -> Float[Array, " rows"]:
        """Each row's pseudo-label for a real-valued target. Without it, regression is refused."""
        raise NotImplementedError

    def init(self, votes: Votes) -> Any:
        """The state before the first round: any tree of arrays."""
        return None

    def update(self, votes: Votes) -> Any:
        """The state for this round, from that of the last in `votes.state`."""
        return votes.state

    def adjust(self, votes: Votes) -> PerClass:
        """The log-odds that a threshold sees, and the later links of a chain."""
        return votes.log_odds

    def law(self, votes: Votes) -> PerClass | None:
        """The distribution of each row's label, if the labels are drawn at random.

        `label_skl` compares it between trials, so its labeler is not `rotation_invariant`.
        """
        return None


class LabelerChain(Labeler):
    """What `chain` returns."""

    links: tuple[Labeler, ...] = eqx.field(converter=tuple)

    rotation_invariant = True  # each link speaks for itself
    name = property(lambda self: "+".join(link.name for link in self.links))  # type: ignore[assignment]
    one_label = property(lambda self: self.links[-1].one_label)  # type: ignore[assignment]
    keeps_all = property(lambda self: all(link.keeps_all for link in self.links))  # type: ignore[assignment]
    differentiable = property(lambda self: all(link.differentiable for link in self.links))  # type: ignore[assignment]
    gives_classes = property(lambda self: all(link.gives_classes for link in self.links))  # type: ignore[assignment]
    needs_true_labels = property(lambda self: any(link.needs_true_labels for link in self.links))  # type: ignore[assignment]

    def __check_init__(self) -> None:
        if not self.links or not all(isinstance(link, Labeler) for link in self.links):
            raise InputError(f"chain takes one or more labelers, not {self.links!r}")

    def init(self, votes: Votes) -> tuple:
        states = []
        for link in self.links:
            states.append(link.init(votes))
            votes = votes.replace(log_odds=link.adjust(votes.replace(state=states[-1])))
        return tuple(states)

    def update(self, votes: Votes) -> tuple:
        states = []
        for link, state in zip(self.links, votes.state, strict=True):
            states.append(link.update(votes.replace(state=state)))
            votes = votes.replace(log_odds=link.adjust(votes.replace(state=states[-1])))
        return tuple(states)

    def adjust(self, votes: Votes) -> PerClass:
        *_, (link, seen) = self._views(votes)
        return link.adjust(seen)

    def label(self, key: PRNGKeyArray, votes: Votes) -> PerClass:
        *earlier, (last, seen) = self._views(votes)
        mass = last.label(key, seen)
        for number, (link, seen) in enumerate(earlier):
            if not link.keeps_all:
                mass *= sum_classes(link.label(jax.random.fold_in(key, number), seen))
        return mass

    def law(self, votes: Votes) -> PerClass | None:
        *_, (link, seen) = self._views(votes)
        return link.law(seen) if self.keeps_all else None

    def _views(self, votes: Votes) -> Iterator[tuple[Labeler, Votes]]:
        """Each link, with the votes as it sees them."""
        for link, state in zip(self.links, votes.state, strict=True):
            votes = votes.replace(state=state)
            yield link, votes
            votes = votes.replace(log_odds=link.adjust(votes))


def chain(*links: Labeler) -> LabelerChain:
    """Labelers in a row, as in `chain(DistributionAlignment(), FreeMatch())`.

    Each sees the log-odds as the earlier ones adjusted them, and keeps its own state. The last
    gives the labels, and a row counts as far as every link keeps it.
    """
    return LabelerChain(links)


def moving_average(old: Any, new: Any, momentum: Scalar) -> Any:
    return momentum * old + (1 - momentum) * new
