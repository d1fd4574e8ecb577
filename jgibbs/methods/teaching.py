"""What the methods with a teacher share: a labeler, and a threshold or gate after it."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgibbs.compiler.linalg import dot
from jgibbs.compiler.tracing import in_memory, is_traced
from jgibbs.core import (
    REAL,
    Method,
    Model,
    Rows,
    Status,
    one_hot,
    status_unless,
    sum_classes,
)
from jgibbs.core.gradients import refuse_gradients
from jgibbs.errors import InputError
from jgibbs.methods.labelers import Labeler, PerClass, Votes

_ROUNDING = 1e-4


class Decision(NamedTuple):
    """Each row's mass on each class, its law if it has one, and a `Status`.

    For a real-valued target, the one row of `mass` says how far a row is kept, with the label `y`.
    """

    mass: PerClass
    law: PerClass | None
    status: Int[Array, ""]
    y: Float[Array, " rows"] | None = None


class Teaching(Method):
    """A method with the fields `threshold`, `confidence`, `labeler`, `gate` and `softness`."""

    if TYPE_CHECKING:  # each subclass declares its fields, in an order of its own

        def __getattr__(self, name: str) -> Any: ...

    _spellings = ("threshold", "confidence")

    def __check_init__(self) -> None:
        if sum(rule is not None for rule in (self.threshold, self.confidence, self.gate)) > 1:
            raise InputError("give only one of threshold, confidence and gate")
        if not (self.gate is None or callable(self.gate)):
            raise InputError(
                f"gate must be a function of a row and its log-odds, not {self.gate!r}"
            )

    def check(self, model: Model, classes: int) -> None:
        name = "threshold" if self.confidence is None else "confidence"
        value, rounds = getattr(self, name), self.rounds
        if classes == REAL:
            self._check_regression(name)
        elif not self.labeler.gives_classes:
            raise InputError(f"the labeler {self.labeler.name} needs a real-valued target")
        if value is None or rounds == 0:
            return
        if value.shape == (rounds,) == (classes,):
            raise InputError(
                f"{name} is ambiguous with {rounds} rounds and {classes} classes. Write "
                f"{_spelled(value, (1, -1))} for one for each class, or "
                f"{_spelled(value, (-1, 1))} for one for each round"
            )
        shape = (1,) * (2 - value.ndim) + value.shape
        if shape[0] not in (1, rounds) or shape[1] not in (1, classes):
            raise InputError(
                f"{name} must be one number, {classes} (one for each class), or of shape "
                f"({rounds}, 1) or ({rounds}, {classes}) for rounds, not {value.shape}"
            )
        if classes == 2 and not is_traced(value) and np.any(value < 0):
            raise InputError(f"threshold must be at least 0 with two classes, not {value}")

    def _check_regression(self, cutoff: str) -> None:
        if getattr(self, cutoff) is not None:
            raise InputError(
                f"a real-valued prediction has no confidence, so {cutoff} does not apply. "
                "A gate can read the row and the prediction"
            )
        if not self.labeler.overrides("impute"):
            raise InputError(
                f"the labeler {self.labeler!r} needs classes, but the target is a real number. "
                "Use hard, noisy or true"
            )

    @property
    def needs_other_rows(self) -> bool:
        return self.teacher == "independent"

    @property
    def needs_true_labels(self) -> bool:
        return self.labeler.needs_true_labels

    def margin(self, classes: int) -> float:
        by_parts = np.ndim(self.threshold) or np.ndim(self.confidence)
        if self.gate is not None or by_parts or classes == REAL:
            return math.nan
        value = -math.inf if self.threshold is None else float(self.threshold)
        if self.confidence is not None:
            value = math.log(self.confidence / (1 - self.confidence))
        return max(0.0, value) if classes == 2 else value

    def thresholds(self, classes: int) -> Float[Array, "rounds classes"]:
        value = -jnp.inf if self.threshold is None else self.threshold
        if self.confidence is not None:
            value = jax.scipy.special.logit(self.confidence)
        return jnp.broadcast_to(value, (self.rounds, classes))

    def votes(self, log_odds: PerClass, rows: Rows, labeled: Rows, truth: Array | None) -> Votes:
        """A teacher's log-odds on some rows, as the labeler sees them before it has a state."""
        shares = one_hot(labeled.y, len(log_odds)) @ labeled.weight
        log_odds, x = self._guarded((log_odds, rows.x))
        return Votes(log_odds, x, rows.present, shares, self.softness, truth)

    def first_state(self, votes: Votes) -> Any:
        return jax.tree.map(jnp.asarray, self._guarded(self.labeler).init(votes))

    def updated(self, votes: Votes, state: Any) -> Votes:
        """The votes with the labeler's state for this round."""
        return votes.replace(state=self._guarded(self.labeler).update(votes.replace(state=state)))

    def decide(self, key: PRNGKeyArray, votes: Votes, thresholds: Array) -> Decision:
        labeler: Labeler = self._guarded(self.labeler)
        if len(votes.log_odds) == REAL:
            return self._impute(key, labeler, votes, thresholds)
        mass = jnp.asarray(labeler.label(key, votes), votes.x.dtype)
        if mass.shape != votes.log_odds.shape:
            raise InputError(
                f"the labeler {type(labeler).__name__} must return shape (classes, rows) = "
                f"{votes.log_odds.shape}, not {mass.shape}"
            )
        gate = self._gate(votes.replace(log_odds=labeler.adjust(votes)), thresholds)
        # Each of its many readers would otherwise compile and compute it again.
        mass = in_memory(
            lambda: jnp.where(votes.present, mass if gate is None else mass * gate, 0),
            votes.present[0].astype(int),
        )
        # NaN fails this too. A sum of misses vectorises, unlike `all`.
        total = sum_classes(jnp.where(mass >= -_ROUNDING, mass, jnp.inf))
        misses = jnp.where(total <= 1 + _ROUNDING, 0, jnp.ones_like(total)).sum()
        # Given S, a gate leaves the labels with no density to compare.
        law = labeler.law(votes) if gate is None else None
        return Decision(mass, law, status_unless(misses == 0, Status.LABELS_INVALID))

    def _impute(
        self, key: PRNGKeyArray, labeler: Labeler, votes: Votes, thresholds: Array
    ) -> Decision:
        y = jnp.asarray(labeler.impute(key, votes), votes.x.dtype)
        if y.shape != votes.present.shape:
            raise InputError(
                f"the labeler {type(labeler).__name__} must impute shape (rows,) = "
                f"{votes.present.shape}, not {y.shape}"
            )
        gate = self._gate(votes, thresholds)
        kept = jnp.where(votes.present, jnp.ones_like(y) if gate is None else gate, 0)
        y = jnp.where(votes.present, y, 0)
        return Decision(
            kept[None], None, status_unless(jnp.isfinite(dot(kept, y)), Status.LABELS_INVALID), y
        )

    def keep_is_certain(self, thresholds: Float[Array, " classes"]) -> Bool[Array, ""]:
        hard = self.gate is None and self.softness is None
        # The likeliest of K classes has a probability of at least 1/K.
        keeps_all = (
            thresholds.max() <= -math.log(max(1, len(thresholds) - 1))
        ) & self.labeler.keeps_all
        return (thresholds.min() == jnp.inf) | (keeps_all & hard)

    def _guarded(self, tree: Any) -> Any:
        if self.labeler.differentiable:
            return tree
        return refuse_gradients(
            tree,
            f"the labeler {type(self.labeler).__name__} is not marked differentiable. Let it "
            "decide through Votes.step and Votes.best, which softness relaxes, and mark it so",
        )

    def _gate(self, votes: Votes, thresholds: Array) -> Float[Array, " rows"] | None:
        if self.gate is not None:
            margin = jax.vmap(self.gate, (1, 1))(votes.x, votes.log_odds)
            if margin.size != len(votes.present):
                raise InputError(f"the gate must return one number, not shape {margin.shape[1:]}")
            # A hard step would read NaN as a rejection.
            return jnp.where(jnp.isnan(margin.ravel()), jnp.nan, votes.step(margin.ravel()))
        if self.threshold is None and self.confidence is None:
            return None
        passes = votes.step(votes.log_odds - thresholds[:, None])
        return sum_classes(votes.best(votes.log_odds) * passes)


def _spelled(value: Any, shape: tuple[int, int]) -> str:
    if is_traced(value):
        return f"the shape {np.empty(value.shape).reshape(shape).shape}"
    return str(value.reshape(shape).tolist()).replace(".0]", "]").replace(".0,", ",")
