"""Pseudo-labeling, for one round or several."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jgibbs.compiler.tracing import select
from jgibbs.core import (
    REAL,
    Checkpoint,
    Data,
    Method,
    Model,
    Part,
    Path,
    Pools,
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
    setting,
    slot,
    sum_classes,
    target_of,
)
from jgibbs.core.gradients import refuse_gradient
from jgibbs.core.solver import key_for_solver
from jgibbs.core.target import Predictions
from jgibbs.errors import InputError
from jgibbs.methods.augmentations import Augmentation, view
from jgibbs.methods.labelers import HardLabels, Labeler, Votes
from jgibbs.methods.rounds import Teacher, student_is_teacher, student_risk, train_student, unroll
from jgibbs.methods.supervised import Supervised
from jgibbs.methods.teachers import FixedScores, IndependentTeacher, on_features
from jgibbs.methods.teaching import Decision, Teaching

_DRAWN_TEACHER = (
    'a teacher that is a Gibbs draw has no gradient. Relax it with teacher="average", '
    "the posterior's mean prediction"
)
_POSTERIORS = ("gibbs", "average")


def _positions() -> Any:
    """A field that holds a count of features, or their positions."""

    def check(name: str, value: Any) -> None:
        items, low = (value, 0) if isinstance(value, tuple) else ((value,), 1)
        if not items or not all(isinstance(item, int) and item >= low for item in items):
            raise InputError(f"{name} must be a count, or positions from 0, not {value!r}")

    def convert(value: Any) -> Any:
        value = value if value is None else np.asarray(value).tolist()
        return tuple(value) if isinstance(value, list) else value

    metadata = {"check": check, "whole": True}
    return eqx.field(default=None, static=True, converter=convert, metadata=metadata)


class PseudoLabel(Teaching):
    """A teacher labels the unlabeled rows, and a student trains on both sets.

    Attributes:
        threshold: keep a row when the log-odds of its likeliest class reach T. With two classes
            that is |score| ≥ T. One number, one for each class, or an array of shape (rounds, 1)
            or (rounds, classes). By default every row is kept.
        confidence: the same as a probability p, with T = log(p / (1 − p)).
        abstain: a rejected row weighs nothing (`drop`), or enters with label 0 (`zero`).
        labeler: how the teacher's scores become labels.
        rounds: how often the rows are labeled afresh, each student teaching the next. Round 0 is
            the teacher.
        teacher: the `minimiser`; one `gibbs` draw; the Gibbs posterior's `average` prediction; or
            the minimiser on n `independent` rows. In Python, a function may give a row's score.
        teacher_alpha: the α of a `gibbs` or `average` teacher. By default the experiment's.
        gate: in place of a threshold, `gate(x, log_odds)` gives one row's margin, and the row
            is kept when that is at least 0. If it is an Equinox module, it can be tuned.
        softness: the width τ of sigmoids that stand in for hard labels and gates, for gradients.
        weak: an augmentation of the unlabeled rows that the teacher labels.
        strong: one of those that the student trains on. With both, this is FixMatch.
        pool: each round labels the `same` m rows, or m `fresh` ones.
        teacher_model: the first teacher's model, if it is not the student's. Its settings take a
            path, as in `teacher_model.nu`.
        teacher_features: the first teacher sees only this many features, or those at these
            positions, and any intercept.
    """

    threshold: Setting = setting(None, ndim=2, infinite=True)
    confidence: Setting = setting(None, low=0, high=1, strict=True, ndim=2)
    abstain: str = choice("drop", ["drop", "zero"])
    labeler: Labeler = slot(Labeler, HardLabels())
    rounds: int = count(1, low=0, high=10_000)
    teacher: Any = choice("minimiser", ["minimiser", "gibbs", "average", "independent"])
    teacher_alpha: Setting = setting(None, low=0, strict=True)
    gate: Callable[[Array, Array], Array] | None = None
    softness: Setting = setting(None, low=0, strict=True, option=False)
    weak: Augmentation | None = slot(Augmentation, None)
    strong: Augmentation | None = slot(Augmentation, None)
    pool: str = choice("same", ["same", "fresh"])
    teacher_model: Model | None = slot(Model, None, scoped=True)
    teacher_features: int | tuple[int, ...] | None = _positions()

    name = "pseudo-label"

    def __post_init__(self) -> None:
        if callable(self.teacher):
            if self.teacher_model is not None:
                raise InputError("give a function as teacher or a teacher_model, not both")
            self.teacher, self.teacher_model = "minimiser", FixedScores(self.teacher)

    def __check_init__(self) -> None:
        Part.__check_init__(self)  # Equinox would check each field only after this
        if self.teacher_alpha is not None and self.teacher not in _POSTERIORS:
            raise InputError('teacher_alpha needs teacher="gibbs" or teacher="average"')
        if self.teacher_model is not None and self.teacher_model.has_own_prior:
            raise InputError("teacher_model cannot be a model with a prior of its own")

    def replace(self, **changes: Any) -> Self:
        if "teacher" in changes and isinstance(self.teacher_model, FixedScores):
            changes = {"teacher_model": None} | changes
        return super().replace(**changes)

    def check(self, model: Model, classes: int) -> None:
        if self.abstain == "zero" and classes != 2:
            raise InputError('abstain="zero" needs two classes; otherwise use abstain="drop"')
        if self._has_own_teacher and self.teacher in _POSTERIORS and model.has_own_prior:
            raise InputError(
                f"a {self.teacher} teacher with another model or fewer features cannot take the "
                f"prior of {type(model).__name__}"
            )
        if self.teacher_model is not None and not isinstance(self.teacher_model, FixedScores):
            self.teacher_model.check_target(classes, "teacher_model")
        super().check(model, classes)

    @property
    def rotation_invariant(self) -> bool:  # type: ignore[override]
        reads_features = self.gate is not None or self.teacher_features is not None
        return not reads_features and self.teacher not in _POSTERIORS

    @property
    def needs_prior(self) -> bool:
        return self.teacher_alpha is not None

    @property
    def labels_at_zero_weight(self) -> bool:
        return self.splits

    @property
    def round_count(self) -> int:
        return self.rounds

    @property
    def pools(self) -> int:
        return max(1, self.rounds) if self.pool == "fresh" else 1

    @property
    def shares_run(self) -> bool:
        # Only a run of one round knows the law of its labels.
        return self._is_loop and self.rounds > self.labeler.overrides("law")

    def working_numbers(self, rows: int) -> int:
        return 2 * self.rounds * rows // self.pools if self.rounds > 1 else 0

    def as_trained(self, model: Model, alpha: Any, data: Data) -> tuple[Method, Model, Any]:
        if not self._has_own_teacher:
            first = model
        else:
            first = self.first_model(model, data.feature_count, data.has_intercept)
        if self.rounds > 0:
            return self, model, alpha
        method = IndependentTeacher() if self.teacher == "independent" else Supervised()
        if isinstance(self.teacher_model, FixedScores):
            return method, first, None
        return method, first, alpha if self.teacher_alpha is None else self.teacher_alpha

    def first_model(self, student: Model, features: int, intercept: bool) -> Model:
        """The model of round 0."""
        model = student if self.teacher_model is None else self.teacher_model
        if isinstance(model, FixedScores):
            model = model.replace(regression=student.regression)
        if self.teacher_features is None:
            return model
        return on_features(model, self.teacher_features, features, intercept)

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        if self.rounds == 0:
            raise InputError("with rounds=0 no row is labeled, so there is nothing to prepare")
        return unroll(_Recipe(self, key, trial), self.rounds, False)(None).prepared

    def unroll(self, key: PRNGKeyArray, trial: Trial, trains: bool) -> Path:
        if not self._is_loop:
            return super().unroll(key, trial, trains)
        teachers_are_students = trains and self.teacher not in _POSTERIORS
        return unroll(_Recipe(self, key, trial), self.rounds, teachers_are_students)

    @property
    def _is_loop(self) -> bool:
        """A subclass with a `prepare` of its own may do anything to the last round."""
        return type(self).prepare is PseudoLabel.prepare

    @property
    def _has_own_teacher(self) -> bool:
        return self.teacher_model is not None or self.teacher_features is not None


class _Recipe:
    """The steps of pseudo-labeling on one trial. See `rounds.Recipe`."""

    def __init__(self, method: PseudoLabel, key: PRNGKeyArray, trial: Trial) -> None:
        self._method, self._trial, self._target = method, trial, target_of(trial.classes)
        # A round's keys do not depend on the number of rounds. One is its teacher's.
        self._keys = jax.random.split(key, (method.rounds + 1, 2))
        self._thresholds = method.thresholds(trial.classes)
        size = trial.unlabeled.present.sum(dtype=jnp.int32) // method.pools
        self._pools = Pools(trial.unlabeled, trial.true_labels, method.pools, size)

    def first(self) -> tuple[Teacher, Any]:
        method, trial = self._method, self._trial
        model = method.first_model(trial.model, len(trial.labeled.x), trial.has_intercept)
        is_own = model is trial.model
        w, status = trial.teacher if is_own else trial.fit(model)  # type: ignore[misc]
        if method.teacher in _POSTERIORS:
            risk = Risk.of(Term(model, trial.labeled))
            start = (
                None
                if is_own
                else model.init(self._keys[0, 0], len(trial.labeled.x), trial.classes)
            )
            predictions, w, status = self._from_posterior(0, model, risk, start)
        else:
            predictions = self._predictor(0, model)(w)
        teacher = Teacher(predictions, self._as_student(model, w), first_failure(status))
        votes = self._votes(0, teacher)
        if method.pools > 1:
            self._refuse_state_by_row(votes)
        return teacher, method.first_state(votes)

    def label(self, index: Any, teacher: Teacher, state: Any) -> tuple[Decision, Any]:
        votes = self._method.updated(self._votes(index, teacher), state)
        decision = self._method.decide(self._keys[index, 1], votes, self._thresholds[index])
        return decision._replace(status=first_failure(teacher.status, decision.status)), votes.state

    def prepared(self, index: Any, decision: Decision, teacher: Checkpoint) -> Prepared:
        method, (pool, _) = self._method, self._pools.at(index)
        x = view(method.strong, self._keys[index, 1], pool.x, self._trial.has_intercept)
        y, kept = self._labels(decision)
        # Given S, a drawn teacher or view leaves the labels with no density to compare.
        law = None if method.teacher == "gibbs" or method.weak is not None else decision.law
        return Prepared(
            Rows(x, y, kept * pool.weight, padded=pool.padded),
            decision.mass[None],
            law,
            decision.status,
            method.keep_is_certain(self._thresholds[index]),
            teacher,
        )

    def next_teacher(self, index: Any, prepared: Prepared) -> Teacher:
        trial, model = self._trial, self._trial.model
        risk = student_risk(self._method, trial, prepared)
        if self._method.teacher not in _POSTERIORS:
            student = train_student(self.solver_key(index), trial, prepared, risk)
            predictions = self._predictor(index + 1, model)(student.w)
            return Teacher(predictions, student, first_failure(prepared.status, student.status))
        predictions, w, status = self._from_posterior(index + 1, model, risk, None)
        found, last = (predictions, self._as_student(model, w)), prepared.teacher
        if (idle := student_is_teacher(trial, prepared)) is not False:
            assert last is not None
            found = select(idle, (self._predictor(index + 1, model)(last.w), last), found)  # type: ignore[arg-type]
        return Teacher(*found, first_failure(prepared.status, status, found[1].status))

    def solver_key(self, index: Any) -> PRNGKeyArray:
        return key_for_solver(self._keys[index + 1, 0])

    def _predictor(self, index: Any, model: Model) -> Callable[[Weights], Predictions]:
        """On the view of a round's rows that its teacher sees."""
        x = self._pools.at(index)[0].x
        x = view(self._method.weak, self._keys[index, 0], x, self._trial.has_intercept)
        return lambda w: self._target.predictions(model.scores(w, x))

    def _from_posterior(
        self, index: Any, model: Model, risk: Risk, start: Weights | None
    ) -> tuple[Predictions, Weights, Array]:
        predict, alpha = self._predictor(index, model), self._method.teacher_alpha
        sample_key, pick_key = jax.random.split(self._keys[index, 0])
        posterior = self._trial.gibbs(sample_key, risk, alpha, start).as_random()
        status = first_failure(posterior.status)
        if self._method.teacher == "average":
            return (
                self._target.average(posterior.expect, predict),
                posterior.expect(lambda w: w),
                status,
            )
        draws, chances = refuse_gradient((posterior.draws, posterior.probabilities), _DRAWN_TEACHER)
        w = jax.random.choice(pick_key, draws, p=chances)
        return predict(w), w, status

    def _as_student(self, model: Model, w: Weights) -> Checkpoint:
        trial, healthy = self._trial, jnp.int32(Status.OK)
        if model is trial.model:
            return Checkpoint(w, healthy, None if trial.start is None else trial.start.state)
        assert trial.solver is not None and trial.initial is not None
        state = trial.solver.init(trial.initial)
        if model.linear_score and trial.model.linear_score and w.shape == trial.initial.shape:
            return Checkpoint(w, healthy, state)
        return Checkpoint(trial.initial, jnp.int32(Status.NO_ROW_KEPT), state)

    def _votes(self, index: Any, teacher: Teacher) -> Votes:
        pool, truth = self._pools.at(index)
        return self._method.votes(teacher.predictions, pool, self._trial.labeled, truth)

    def _refuse_state_by_row(self, votes: Votes) -> None:
        def shapes(copies: int) -> Any:
            by_row = ("log_odds", "x", "present", "true_labels")
            rows = {name: getattr(votes, name) for name in by_row}
            rows = jax.tree.map(lambda values: jnp.tile(values, copies), rows)
            return jax.tree.map(jnp.shape, self._method.first_state(votes.replace(**rows)))

        if shapes(1) != shapes(2):
            raise InputError(
                f"the labeler {self._method.labeler!r} remembers each row from round to round, so "
                'it needs pool="same"'
            )

    def _labels(self, decision: Decision) -> tuple[Array, Array]:
        """Each row's labels, and how far each is kept."""
        method, mass = self._method, decision.mass
        if len(mass) == REAL:
            assert decision.y is not None
            return decision.y, mass[0]
        values = class_labels(len(mass))
        mass = jnp.where(mass < 0, 0, mass)  # a labeler's rounding error is no negative weight
        if method.labeler.one_label and method.softness is None:
            # A rejected row gets the first class, as a loss need not be defined at other labels.
            y = values[0] + sum_classes((mass[1:] > 0) * (values[1:, None] - values[0]))
            kept = sum_classes(mass)
        else:
            y, kept = jnp.broadcast_to(values[:, None], mass.shape), mass
        if method.abstain == "zero":
            rejected = 1 - sum_classes(mass)
            y = jnp.vstack([y, jnp.zeros_like(rejected)])
            kept = jnp.vstack([kept, jnp.where(rejected < 0, 0, rejected)])
        return y, kept
