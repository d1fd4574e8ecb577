"""Debiased pseudo-labeling: DeSSL, doubly robust self-training and prediction-powered inference."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import (
    REAL,
    Fit,
    Model,
    Prepared,
    Risk,
    Rows,
    Scalar,
    Setting,
    Status,
    Term,
    Trial,
    Weights,
    choice,
    class_labels,
    count,
    first_failure,
    one_hot,
    run_solver,
    setting,
    slot,
    target_of,
)
from jgibbs.errors import InputError
from jgibbs.methods.labelers import HardLabels, Labeler
from jgibbs.methods.teaching import Decision, Teaching
from jgibbs.optimize.newton import solve


class _Taught(Prepared):
    """Û, and what is needed to pass any labeled set through the same teachers and gate."""

    teachers: Float[Array, "teachers parameters"] = eqx.field(kw_only=True)
    states: Any = eqx.field(kw_only=True)
    key: PRNGKeyArray = eqx.field(kw_only=True)
    power: Scalar = eqx.field(kw_only=True)


class Debiased(Teaching):
    """The risk L(w, S) + γ (R(w, Û) − R(w, Ŝ)), where Ŝ is S labeled and gated as U was.

    Its mean is the population risk however bad the teacher is, if S and U come from the test
    population. γ = 1 is prediction-powered inference, and the default is the doubly robust risk.

    Attributes:
        power: γ. By default η/(1 + η), which is m/(n + m). With `auto`, the γ from 0 to 1 that
            gives the weights the least estimated variance (PPI++).
        teacher: `cross-fitted`, so that no row of S is labeled by a teacher that trained on it;
            the minimiser on n `independent` rows; or the `minimiser` on S, which undoes the
            correction.
        folds: the folds of a cross-fitted teacher. U gets the mean of their labels.
    """

    power: Setting = setting(None, low=0, high=1, words=["auto"])
    teacher: str = choice("cross-fitted", ["cross-fitted", "independent", "minimiser"])
    folds: int = count(5, low=2, high=1000)
    threshold: Setting = setting(None, ndim=2, infinite=True)
    confidence: Setting = setting(None, low=0, high=1, strict=True, ndim=2)
    labeler: Labeler = slot(Labeler, HardLabels())
    gate: Callable[[Array, Array], Array] | None = None
    softness: Setting = setting(None, low=0, strict=True, option=False)

    name = "debiased"
    rounds: ClassVar[int] = 1  # a later teacher would have trained on all of S

    @property
    def uses_eta(self) -> bool:  # type: ignore[override]
        return self.power is None or isinstance(self.power, str)

    @property
    def rotation_invariant(self) -> bool:  # type: ignore[override]
        return self.gate is None

    @property
    def convex(self) -> bool:
        return True

    @property
    def allows_padding(self) -> bool:
        return False  # its folds count the rows

    def check(self, model: Model, classes: int) -> None:
        super().check(model, classes)
        name = type(model).__name__
        if model.convex and not (model.linear_odd or model.bounded):
            raise InputError(
                f"debiased gives rows negative weights, which can make the risk of {name} "
                "unbounded below. Use the logistic, softmax or squared loss, or a bounded one"
            )
        if isinstance(self.power, str) and not (model.smooth and model.convex):
            raise InputError(f"power=auto needs a smooth, convex loss, and {name} is not one")

    def why_idle(self, name: str) -> str | None:
        idle = name == "folds" and self.teacher != "cross-fitted"
        return "folds has no effect unless the teacher is cross-fitted" if idle else None

    def check_sizes(self, labeled: int, unlabeled: int) -> None:
        if self.teacher == "cross-fitted" and labeled < 2:
            raise InputError("a cross-fitted teacher needs n to be at least 2")

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        model, pool = trial.model, trial.unlabeled
        thresholds, folds = self.thresholds(trial.classes)[0], self._folds(trial.labeled)
        pool_key, labeled_key, solver_key = jax.random.split(key, 3)

        def teach(fold: Array) -> tuple:
            w, status = self._teacher(solver_key, trial, fold)
            predictions = target_of(trial.classes).predictions(model.scores(w, pool.x))
            votes = self.votes(predictions, trial.unlabeled, trial.labeled, trial.true_labels)
            votes = self.updated(votes, self.first_state(votes))
            decision = self.decide(pool_key, votes, thresholds)
            return w, votes.state, decision, first_failure(status, decision.status)

        teachers, states, decisions, statuses = jax.lax.map(teach, folds)
        y, mass = _mixture(decisions, (folds @ trial.labeled.weight)[:, None])
        # With no unlabeled rows there is nothing to correct, and no teacher's failure matters.
        active = (trial.eta > 0) & pool.present.any()
        taught = _Taught(
            Rows(pool.x, y, mass * pool.weight, padded=pool.padded),
            (mass.sum(axis=0, keepdims=True) if trial.classes == REAL else mass)[None],
            status=jnp.where(active, statuses.max(), 0),
            keep_is_certain=self.keep_is_certain(thresholds),
            teachers=teachers,
            states=states,
            key=labeled_key,
            power=jnp.ones(()),
        )
        power = trial.eta / (1 + trial.eta)
        if isinstance(self.power, str):
            ratio, status = self._variance_ratio(solver_key, trial, taught)
            power = jnp.where(active, jnp.clip(power * ratio, 0, 1), 0)
            status = first_failure(taught.status, jnp.where(active, status, 0))
            return dataclasses.replace(taught, power=power, status=status)
        power = power if self.power is None else self.power
        return dataclasses.replace(taught, power=jnp.where(active, power, 0))

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        assert isinstance(prepared, _Taught)
        labeled, (y, guessed) = labeled.without_padding(), self._relabel(model, labeled, prepared)
        if model.regression:
            y = jnp.vstack([labeled.y, y])
            mass = jnp.vstack([jnp.ones_like(labeled.y), -prepared.power * guessed])
        else:
            mass = one_hot(labeled.y, len(guessed)) - prepared.power * guessed
        # A row whose two labels cancel is no padding, and carries the gradient in the power.
        corrected = Term(model, Rows(labeled.x, y, mass * labeled.weight, padded=False))
        pseudo = Term(model, prepared.rows, prepared.power)
        return Risk.of(corrected, pseudo, convex=model.linear_odd)

    def _folds(self, labeled: Rows) -> Float[Array, "teachers rows"]:
        """Which labeled rows each teacher labels."""
        rows = len(labeled.y)
        folds = min(self.folds, rows) if self.teacher == "cross-fitted" else 1
        return jax.nn.one_hot(jnp.arange(rows) % folds, folds, axis=0)

    def _teacher(self, key: PRNGKeyArray, trial: Trial, fold: Float[Array, " rows"]) -> Fit:
        if self.teacher != "cross-fitted":
            return trial.teacher
        weight = (1 - fold) * trial.labeled.weight
        rows = dataclasses.replace(trial.labeled, weight=weight / weight.sum())
        return _train(key, trial, Risk.of(Term(trial.model, rows)))

    def _relabel(self, model: Model, labeled: Rows, taught: _Taught) -> tuple[Array, Array]:
        """Ŝ's labels and their masses. Each labeler keeps the state that U gave it."""
        assert taught.labels is not None
        classes = taught.labels.shape[1]
        thresholds = self.thresholds(classes)[0]
        folds, rows = self._folds(labeled), len(labeled.y)
        if rows == taught.rows.x.shape[1]:
            # With one more row of no weight, a state that is kept by row cannot seem to fit S.
            longer = jax.tree.map(lambda v: jnp.concatenate([v, v[..., :1]], axis=-1), labeled)
            labeled = dataclasses.replace(longer, weight=longer.weight.at[-1].set(0))
        truth = labeled.y if self.needs_true_labels else None

        def label(w: Weights, state: Any) -> Decision:
            predictions = target_of(classes).predictions(model.scores(w, labeled.x))
            votes = self.votes(predictions, labeled, labeled, truth).replace(state=state)
            decision = self.decide(taught.key, votes, thresholds)
            return jax.tree.map(lambda leaf: leaf[..., :rows] if leaf.ndim else leaf, decision)

        try:
            decisions = jax.vmap(label)(taught.teachers, taught.states)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"debiased also labels S, with the state that U gave {self.labeler!r}. So its "
                f"label cannot read a state that is kept by row: {error}"
            ) from error
        return _mixture(decisions, folds)

    def _variance_ratio(
        self, key: PRNGKeyArray, trial: Trial, taught: _Taught
    ) -> tuple[Scalar, Array]:
        """tr(J⁻¹ C J⁻¹) / tr(J⁻¹ V J⁻¹) at the fit with γ = 1, and that fit's status."""
        model, labeled, pool = trial.model, trial.labeled, trial.unlabeled
        w, status = _train(key, trial, self.risk(model, labeled, taught, trial.eta))
        hessian = Term(model, labeled).derivatives(w)[1]

        def pull(x: Array, y: Array, mass: Array) -> Weights:
            """J⁻¹ times one row's gradient."""
            row = Rows(x[:, None], y[:, None], mass[:, None], padded=False)
            return solve(hessian, jax.grad(Term(model, row))(w))

        pulls, n = jax.vmap(pull, 1), len(labeled.y)
        x = jnp.hstack([labeled.without_padding().x, pool.without_padding().x])
        of_pool = taught.rows.y, taught.rows.weight / jnp.where(pool.present, pool.weight, 1)
        both = zip(self._relabel(model, labeled, taught), of_pool, strict=True)
        guessed = pulls(x, *map(jnp.hstack, both))
        true = pulls(x[:, :n], labeled.without_padding().y[None], jnp.ones_like(x[:1, :n]))
        pooled = jnp.append(labeled.present, pool.present).astype(w.dtype)
        variance = _covariance(guessed, guessed, pooled / pooled.sum())
        covariance = _covariance(true, guessed[:n], labeled.weight)
        return covariance / jnp.where(variance > 0, variance, jnp.inf), status


def _mixture(decisions: Decision, shares: Float[Array, "teachers rows"]) -> tuple[Array, Array]:
    """Each row's labels and their masses, where each teacher has a share of the row."""
    masses = decisions.mass * shares[:, None]
    if decisions.y is not None:
        return decisions.y, masses[:, 0]
    mass = masses.sum(axis=0)
    return jnp.broadcast_to(class_labels(len(mass))[:, None], mass.shape), mass


def _train(key: PRNGKeyArray, trial: Trial, risk: Risk) -> Fit:
    """Where the start matters, one that was fitted on S would leak it into every fold."""
    solver = trial.solver
    assert solver is not None and trial.initial is not None
    warm = (trial.teacher.status == Status.OK) & (trial.model.convex and not solver.start_matters)
    start = jnp.where(warm, trial.teacher.w, trial.initial)
    return Fit(*run_solver(solver, key, risk, start, solver.init(start))[:2])


def _covariance(first: Array, second: Array, weight: Float[Array, " rows"]) -> Scalar:
    """The trace of the covariance of two vectors for each row."""
    return weight @ ((first - weight @ first) * second).sum(axis=1)
