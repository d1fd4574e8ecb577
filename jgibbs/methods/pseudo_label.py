"""Pseudo-labeling, for one round or several."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.core import (
    Method,
    Model,
    Posterior,
    Prepared,
    Risk,
    Rows,
    Setting,
    Status,
    Term,
    Trial,
    Weights,
    choice,
    class_labels,
    count,
    first_failure,
    is_traced,
    log_odds,
    one_hot,
    setting,
    status_unless,
    sum_classes,
)
from jgibbs.core.transforms import refuse_gradient
from jgibbs.errors import InputError
from jgibbs.methods.labelers import HardLabels, Labeler, PerClass, Votes
from jgibbs.optimize import minimise

_ROUNDING = 1e-4
_DRAWN_TEACHER = (
    'a teacher that is a Gibbs draw has no gradient. Relax it with teacher="average", '
    "the posterior's mean prediction"
)


class _Teacher(NamedTuple):
    log_odds: PerClass
    w: Weights
    status: Int[Array, ""]


class PseudoLabel(Method):
    """A teacher labels the unlabeled rows, and a student trains on both sets.

    Attributes:
        threshold: keep a row when the log-odds of its likeliest class reach T. With two classes
            that is |score| ≥ T. One number, one for each class, or an array of shape (rounds, 1)
            or (rounds, classes). By default every row is kept.
        confidence: the same as a probability p, with T = log(p / (1 − p)).
        abstain: a rejected row weighs nothing (`drop`), or enters with label 0 (`zero`).
        labeler: how the teacher's scores become labels.
        rounds: how often the rows are labeled afresh, each student teaching the next.
        teacher: the `minimiser`; one `gibbs` draw; the Gibbs posterior's `average` prediction; or
            the minimiser on n `independent` rows.
        teacher_alpha: the α of a `gibbs` or `average` teacher. By default the experiment's.
        gate: in place of a threshold, `gate(x, log_odds)` gives one row's margin, and the row
            is kept when that is at least 0. If it is an Equinox module, it can be tuned.
        softness: the width τ of sigmoids that stand in for hard labels and gates, for gradients.
    """

    threshold: Setting = setting(None, ndim=2, infinite=True)
    confidence: Setting = setting(None, low=0, high=1, strict=True, ndim=2)
    abstain: str = choice("drop", ["drop", "zero"])
    labeler: Labeler = HardLabels()
    rounds: int = count(1)
    teacher: str = choice("minimiser", ["minimiser", "gibbs", "average", "independent"])
    teacher_alpha: Setting = setting(None, low=0, strict=True)
    gate: Callable[[Array, Array], Array] | None = None
    softness: Setting = setting(None, low=0, strict=True)

    name = "pseudo-label"
    convex = True

    def __check_init__(self) -> None:
        if sum(rule is not None for rule in (self.threshold, self.confidence, self.gate)) > 1:
            raise InputError("give only one of threshold, confidence and gate")
        if not isinstance(self.labeler, Labeler):
            raise InputError(f"labeler must be a jgibbs.Labeler, not {self.labeler!r}")
        if self.teacher_alpha is not None and self.teacher not in ("gibbs", "average"):
            raise InputError('teacher_alpha needs teacher="gibbs" or teacher="average"')

    def replace(self, **changes: Any) -> Self:
        if changes.keys() & {"threshold", "confidence"}:  # two spellings of one setting
            changes = {"threshold": None, "confidence": None} | changes
        return super().replace(**changes)

    def check(self, model: Model, classes: int) -> None:
        if self.abstain == "zero" and classes > 2:
            raise InputError('abstain="zero" needs two classes; with more, use abstain="drop"')
        name = "threshold" if self.confidence is None else "confidence"
        value = getattr(self, name)
        if value is None:
            return
        shape = (1,) * (2 - value.ndim) + value.shape
        if shape[0] not in (1, self.rounds) or shape[1] not in (1, classes):
            raise InputError(
                f"{name} must be one number, {classes} (one for each class), or of shape "
                f"({self.rounds}, 1) or ({self.rounds}, {classes}) for rounds, not {value.shape}"
            )
        if classes == 2 and not is_traced(value) and np.any(value < 0):
            raise InputError(f"threshold must be at least 0 with two classes, not {value}")

    @property
    def needs_other_rows(self) -> bool:
        return self.teacher == "independent"

    @property
    def needs_true_labels(self) -> bool:
        return self.labeler.needs_true_labels

    def margin(self, classes: int) -> float:
        """The rule as one threshold T, or NaN if it is a gate or has several."""
        if self.gate is not None or np.ndim(self.threshold) or np.ndim(self.confidence):
            return math.nan
        value = -math.inf if self.threshold is None else float(self.threshold)
        if self.confidence is not None:
            value = math.log(self.confidence / (1 - self.confidence))
        return max(0.0, value) if classes == 2 else value

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        keys = jax.random.split(key, (self.rounds, 2))
        thresholds = self._thresholds(trial.classes)

        def relabel(teacher: _Teacher, index: Array) -> tuple[_Teacher, Array]:
            prepared = self._label(keys[index, 1], trial, teacher, thresholds[index])
            risk = self.risk(trial.model, trial.labeled, prepared, trial.eta)
            student = self._teach(keys[index + 1, 0], trial, risk, teacher.w)
            assert prepared.labels is not None
            status = first_failure(prepared.status, student.status)
            return student._replace(status=status), prepared.labels[0]

        teacher = self._teach(keys[0, 0], trial, None, trial.teacher.w)
        if self.rounds == 1:
            return self._label(keys[0, 1], trial, teacher, thresholds[0])
        teacher, earlier = jax.lax.scan(relabel, teacher, jnp.arange(self.rounds - 1))
        last = self._label(keys[-1, 1], trial, teacher, thresholds[-1])
        assert last.labels is not None
        return Prepared(last.rows, jnp.concatenate([earlier, last.labels]), status=last.status)

    def _thresholds(self, classes: int) -> Float[Array, "rounds classes"]:
        value = -jnp.inf if self.threshold is None else self.threshold
        if self.confidence is not None:
            value = jax.scipy.special.logit(self.confidence)
        return jnp.broadcast_to(value, (self.rounds, classes))

    def _teach(
        self, key: PRNGKeyArray, trial: Trial, risk: Risk | None, start: Weights
    ) -> _Teacher:
        """Train a teacher on a risk, or on the labeled rows if there is none yet."""

        def predict(w: Weights) -> PerClass:
            return log_odds(trial.model.scores(w, trial.unlabeled.x))

        if self.teacher in ("minimiser", "independent"):
            w, status = trial.teacher if risk is None else minimise(risk, start)
            return _Teacher(predict(w), w, status)
        sample_key, pick_key = jax.random.split(key)
        risk = risk or Risk.of(Term(trial.model, trial.labeled))
        posterior: Posterior = trial.gibbs(sample_key, risk, self.teacher_alpha).as_random()
        status = first_failure(posterior.status)
        if self.teacher == "gibbs":
            draws, chances = refuse_gradient(
                (posterior.draws, posterior.probabilities), _DRAWN_TEACHER
            )
            return _Teacher(predict(jax.random.choice(pick_key, draws, p=chances)), start, status)
        for_and_against = posterior.expect(
            lambda w: jax.nn.sigmoid(jnp.stack([predict(w), -predict(w)]))
        )
        log_p = jnp.log(jnp.maximum(for_and_against, jnp.finfo(start.dtype).tiny))
        return _Teacher(log_p[0] - log_p[1], start, status)

    def _label(
        self, key: PRNGKeyArray, trial: Trial, teacher: _Teacher, thresholds: Array
    ) -> Prepared:
        pool, labeled, odds = trial.unlabeled, trial.labeled, teacher.log_odds
        x, labeler = pool.x, self.labeler
        if not labeler.differentiable:
            reason = (
                f"the labeler {type(labeler).__name__} is not marked differentiable. Let it decide "
                "through Votes.step and Votes.best, which softness relaxes, and mark it so"
            )
            odds, x, labeler = jax.tree.map(
                lambda leaf: refuse_gradient(leaf, reason) if is_traced(leaf) else leaf,
                (odds, x, labeler),
            )
        shares = one_hot(labeled.y, trial.classes) @ labeled.weight
        votes = Votes(odds, x, pool.present, shares, self.softness, trial.true_labels)
        mass = jnp.asarray(labeler.label(key, votes), x.dtype)
        if mass.shape != odds.shape:
            raise InputError(
                f"the labeler {type(labeler).__name__} must return shape (classes, rows) = "
                f"{odds.shape}, not {mass.shape}"
            )
        gate = self._gate(votes, thresholds)
        mass = jnp.where(pool.present, mass if gate is None else mass * gate, 0)
        # NaN fails this too. A sum of misses vectorises, unlike `all`.
        total = sum_classes(jnp.where(mass >= -_ROUNDING, mass, jnp.inf))
        misses = jnp.where(total <= 1 + _ROUNDING, 0, jnp.ones_like(total)).sum()
        valid = status_unless(misses == 0, Status.LABELS_INVALID)
        # Given S, a gate or a drawn teacher leaves the labels with no density to compare.
        law = labeler.law(votes) if gate is None and self.teacher != "gibbs" else None
        return Prepared(
            self._rows(pool, mass), mass[None], law, first_failure(teacher.status, valid)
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

    def _rows(self, pool: Rows, mass: PerClass) -> Rows:
        values = class_labels(len(mass))
        if self.labeler.one_label and self.softness is None:
            y, kept = sum_classes((mass > 0) * values[:, None]), sum_classes(mass)
        else:
            y, kept = jnp.broadcast_to(values[:, None], mass.shape), mass
        if self.abstain == "zero":
            y = jnp.vstack([y, jnp.zeros_like(pool.weight)])
            kept = jnp.vstack([kept, 1 - sum_classes(mass)])
        return Rows(pool.x, y, kept * pool.weight)
