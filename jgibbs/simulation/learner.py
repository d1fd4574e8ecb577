"""Training on one data set: teacher, labels, risk, posterior."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jgibbs.compiler.tracing import select
from jgibbs.core import (
    Checkpoint,
    Fit,
    Gibbs,
    Method,
    Model,
    Path,
    Posterior,
    Prepared,
    Prior,
    Risk,
    Round,
    Rows,
    Sampler,
    Setting,
    Solver,
    Status,
    Term,
    Trial,
    Weights,
    first_failure,
    run_solver,
)
from jgibbs.core.solver import key_for_solver
from jgibbs.errors import InputError
from jgibbs.methods.rounds import student_is_teacher, student_risk, train_student
from jgibbs.optimize import minimise
from jgibbs.samplers.default import default_sampler
from jgibbs.simulation.gibbs import draw_posterior, find_mode
from jgibbs.solvers import Descent, Minimiser

_MINIMISER = Minimiser()
CONVEX_PASSES, _OTHER_PASSES = 20, 1500  # over the rows, for one fit


class Labeled(NamedTuple):
    """A labeled set with its supervised fit, which many learners can share.

    Attributes:
        start: where a student begins. That is the fit, unless it failed or the solver must begin
            from the model's `initial` weights.
        state: the solver's, after the fit.
        seed: the data of the fit's key, so that another model can be trained alike.
    """

    rows: Rows
    fit: Fit
    start: Weights
    initial: Weights
    state: Any
    seed: Array

    @staticmethod
    def of(
        key: PRNGKeyArray, model: Model, rows: Rows, classes: int, solver: Solver = _MINIMISER
    ) -> "Labeled":
        initial = jnp.asarray(model.init(key, len(rows.x), classes), rows.x.dtype)
        risk, solver_key = Risk.of(Term(model, rows)), key_for_solver(key)
        w, status, state = run_solver(solver, solver_key, risk, initial, solver.init(initial))
        start = jnp.where(status == Status.OK, w, initial)
        if model.has_own_prior:
            # A likelihood alone may leave weights free to drift, or to grow until it rounds to 1.
            # Such a fit is no place to start from, and gives way to the posterior's mode.
            vanished = jnp.abs(risk(w)) < jnp.finfo(initial.dtype).eps ** 0.5
            absent = vanished | (status == Status.NOT_CONVERGED)
            start, status = initial, jnp.where(absent, Status.NO_MINIMISER, status)
        elif solver.start_matters:
            start = w if solver.warm_start else initial
        return Labeled(rows, Fit(w, status), start, initial, state, jax.random.key_data(key))


class Trained(NamedTuple):
    """What a learner made of one data set. The posterior's status covers every step."""

    prepared: Prepared
    risk: Risk
    mode: Fit
    posterior: Posterior


class Learner(eqx.Module):
    """A model, a method, a solver and a temperature: an experiment without its data.

    Attributes:
        alpha: None stands for infinity, which is static since it picks the program.
        sampler: None picks the default for the posterior's shape.
        teacher_uses_prior: the model has no ridge, so a teacher's minimiser may not exist. Where it
            does not, the mode of the supervised posterior teaches.
        infinite_eta: see `Trial`.
    """

    model: Model
    method: Method
    eta: Setting
    classes: int = eqx.field(static=True)
    alpha: Setting = None
    prior: Prior | None = None
    sampler: Sampler | None = None
    teacher_uses_prior: bool = eqx.field(default=False, static=True)
    solver: Solver = _MINIMISER
    infinite_eta: bool = eqx.field(default=False, static=True)

    @property
    def is_smooth_and_convex(self) -> bool:
        """Whether what it minimises is known, before tracing, to be smooth and convex."""
        prior = self.prior is None or (self.prior.convex and self.prior.smooth)
        return prior and self.method.convex and self.model.convex and self.model.smooth

    @property
    def runs_chains(self) -> bool:
        return self.alpha is not None and (self.sampler is not None or not self.model.quadratic)

    @property
    def passes(self) -> int:
        """About how often a trial reads its rows, or a batch of them. Its cost follows this."""
        if isinstance(self.solver, Descent):
            each = self.solver.train_steps
        elif self.is_smooth_and_convex and not (self.runs_chains or self.solver.start_matters):
            each = CONVEX_PASSES
        else:
            each = _OTHER_PASSES
        # Each round reads only its own among the fresh pools.
        return each * max(1, self.method.round_count // self.method.pools)

    def unroll(self, key: PRNGKeyArray, trial: Trial) -> Path:
        """The method's rounds, for `train` with the same key."""
        return self.method.unroll(jax.random.split(key)[0], trial, trains=self.alpha is None)

    def train(
        self, key: PRNGKeyArray, trial: Trial, start: Weights, found: Round | None = None
    ) -> Trained:
        """The student of one round, by default the last. `start` is a guess at its weights."""
        prepared, solver_key, student = self.unroll(key, trial)(None) if found is None else found
        risk = student_risk(self.method, trial, self._checked(prepared))
        if self.alpha is not None:
            mode = self.mode(risk, start)
            posterior = self._posterior(jax.random.split(key)[1], self.target(risk), mode)
            if (idle := student_is_teacher(trial, prepared)) is not False:
                posterior = _replaced_by(prepared.teacher, idle, posterior)
        else:
            # Supervised learning has been done already, so a baseline compiles no solver.
            fit: Any = trial.teacher if self.method.is_supervised else student
            mode = Fit(*(fit or train_student(solver_key, trial, prepared, risk, start))[:2])
            posterior = Posterior(mode.w[None], status=mode.status)
        earlier = trial.teacher.status if self.solver.warm_start and prepared.teacher is None else 0
        status = first_failure(earlier, prepared.status, risk.status, posterior.status)
        return Trained(prepared, risk, mode, eqx.tree_at(lambda p: p.status, posterior, status))

    def trial(
        self,
        labeled: Labeled,
        unlabeled: Rows,
        *,
        other: Labeled | None = None,
        class_shares: Float[Array, " classes"] | None = None,
        true_labels: Float[Array, " rows"] | None = None,
        has_intercept: bool = False,
    ) -> Trial:
        """What the method may see. `other` and `true_labels` reach only a method that asks."""
        source = other if self.method.needs_other_rows else labeled
        if source is None or (self.method.needs_true_labels and true_labels is None):
            raise InputError(f"{self.method!r} needs labels that only a simulation can supply")
        teacher = source.fit
        if self.teacher_uses_prior:
            mode = self.mode(Risk.of(Term(self.model, source.rows)), source.start)
            teacher = select(teacher.status == Status.NO_MINIMISER, mode, teacher)

        def fit(model: Model) -> Fit:
            key = jax.random.wrap_key_data(source.seed)
            return Labeled.of(key, model, source.rows, self.classes, self.solver).fit

        def gibbs(
            key: PRNGKeyArray, risk: Risk, alpha: ArrayLike | None, start: Weights | None = None
        ) -> Posterior:
            if alpha is None and self.alpha is None:
                raise InputError("a Gibbs teacher needs a finite alpha or teacher_alpha")
            target = Gibbs(risk, self.alpha if alpha is None else alpha, self.prior)
            return self._posterior(
                key, target, find_mode(target, source.start if start is None else start)
            )

        origin = source if self.solver.warm_start else labeled
        revealed = true_labels if self.method.needs_true_labels else None
        return Trial(
            self.model,
            self.classes,
            labeled.rows,
            unlabeled,
            self.eta,
            teacher,
            gibbs,
            class_shares,
            revealed,
            has_intercept,
            labeled.initial,
            self.solver,
            Checkpoint(origin.start, origin.fit.status, origin.state),
            source.rows,
            fit,
            self.infinite_eta,
        )

    def prepare(self, key: PRNGKeyArray, trial: Trial, number: Array | None = None) -> Prepared:
        """Û of the round with this number, by default the last."""
        return self._checked(self.method.unroll(key, trial, trains=False)(number).prepared)

    def risk(self, labeled: Rows, prepared: Prepared) -> Risk:
        return self.method.risk(self.model, labeled, prepared, self.eta)

    def labeled_weight(self, labeled: Rows, prepared: Prepared) -> Setting | None:
        """c, if the risk is c · L(w, S) plus terms that do not read S. Theorem 1 needs that."""
        if self.infinite_eta and self.method.splits:
            return None
        if self.method.splits:
            return 1 / (1 + self.eta)

        def split(rows: Rows) -> tuple[list, list]:
            terms = self.risk(rows, prepared).terms
            own = [t for t in terms if getattr(t, "rows", None) is rows and t.model is self.model]  # type: ignore[attr-defined]
            others = [t for t in terms if not any(t is term for term in own)]
            return [term.scale for term in own], eqx.filter(others, eqx.is_array)  # type: ignore[attr-defined]

        # vmap refuses to give an output without a batch axis if it depends on the mapped input.
        try:
            jax.eval_shape(jax.vmap(split, out_axes=None), jax.tree.map(lambda x: x[None], labeled))
        except ValueError:
            return None
        scales = split(labeled)[0]
        return sum(scales) if scales else None

    def target(self, risk: Risk) -> Gibbs:
        return Gibbs(risk, self.alpha, self.prior)

    def mode(self, risk: Risk, start: Weights) -> Fit:
        start = jax.lax.stop_gradient(start)
        return minimise(risk, start) if self.alpha is None else find_mode(self.target(risk), start)

    def sampler_for(self, target: Gibbs, parameters: int) -> Sampler:
        return self.sampler or default_sampler(target, parameters)

    def explain(self, status: Status, data: str = "") -> str:
        """What a failed fit's status means, naming the part at fault."""
        own_prior = self.prior is not None and not self.prior.quadratic
        return status.explain(
            data=data,
            model=type(self.model).__name__,
            method=repr(self.method),
            sampler=type(self.sampler).__name__ if self.sampler else "(the default)",
            solver=type(self.solver).__name__,
            advice=self.solver.advice(),
            prior=f" or the prior {type(self.prior).__name__}" if own_prior else "",
        )

    def _posterior(self, key: PRNGKeyArray, target: Gibbs, mode: Fit) -> Posterior:
        return draw_posterior(key, self.sampler_for(target, len(mode.w)), target, mode)

    def _checked(self, prepared: Any) -> Prepared:
        if not isinstance(prepared, Prepared):
            raise InputError(f"the method {type(self.method).__name__} must return a Prepared")
        return prepared


def _replaced_by(teacher: Any, condition: ArrayLike, posterior: Posterior) -> Posterior:
    """With every draw at the teacher's weights, where the condition holds."""
    draws, samples = jax.tree.map(
        lambda w: jnp.where(condition, teacher.w, w), (posterior.draws, posterior.samples)
    )
    status = jnp.where(condition, teacher.status, posterior.status)
    return dataclasses.replace(posterior, draws=draws, samples=samples, status=status)
