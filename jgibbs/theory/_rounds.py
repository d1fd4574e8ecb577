"""The stages of self-training one after another, whatever is learned."""

import abc
from collections.abc import Iterator
from typing import Any, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ScalarLike

from jgibbs.compiler.precision import fresh_view
from jgibbs.compiler.tracing import is_traced
from jgibbs.errors import InputError
from jgibbs.theory import _cavity as cavity
from jgibbs.theory._cavity import Problem, Solved, State
from jgibbs.theory._nodes import MAX_ROUNDS
from jgibbs.theory._weights import Classes
from jgibbs.theory.numerics import Array, Pool, Scalar, arrays_for, check_choice, floats, in_numpy


class Task(eqx.Module):
    """What is learned: how a stage's rows answer a fit, and how they get their next labels."""

    problem: Problem

    @property
    @abc.abstractmethod
    def most_rounds(self) -> int: ...

    @abc.abstractmethod
    def first_state(self) -> State: ...

    @abc.abstractmethod
    def solve(self, state: State) -> Solved: ...

    @abc.abstractmethod
    def relabel(self, solved: Solved) -> State:
        """What the next stage starts from."""

    @abc.abstractmethod
    def risks(self, solved: Solved) -> Any:
        """The stage's statistics, under its own model."""


def make_problem(
    classes: Classes,
    n: ScalarLike,
    lam: ScalarLike,
    d: ScalarLike,
    nu: ScalarLike,
    teacher_nu: ScalarLike,
    eta: ScalarLike | None,
    pool: Pool,
    *,
    is_valid: Any,
    intercept: ScalarLike = 0,
    rejected_ridge: bool = False,
    origin: ScalarLike = 0,
) -> Problem:
    """With n as NaN if any setting is outside the model."""
    check_choice("pool", pool, get_args(Pool))
    settings = floats(n, lam, d, nu, teacher_nu, lam if eta is None else eta)
    xp, (n, lam, d, nu, teacher_nu, eta) = arrays_for(settings, is_valid), settings
    is_valid &= (n > 0) & (d > 0) & (lam >= 0) & (nu >= 0) & (teacher_nu >= 0) & (eta >= 0)
    n, eta = xp.where(is_valid, n, np.nan), xp.where(lam > 0, eta, lam)
    costs = xp.where(xp.isinf(eta), 1, eta), xp.isfinite(eta)
    settings = floats(n, lam * n, d, nu, teacher_nu, *costs, intercept, rejected_ridge, origin)
    return Problem(classes, *settings, pool == "fresh")  # type: ignore[call-arg, arg-type]


def check_rounds(rounds: Any) -> int:
    rounds = rounds.item() if hasattr(rounds, "item") else rounds
    if not isinstance(rounds, int) or rounds < 0:
        raise InputError(f"rounds must be a whole number, at least 0, not {rounds!r}")
    if rounds > MAX_ROUNDS:
        raise InputError(f"the formula follows at most {MAX_ROUNDS} rounds, not {rounds}")
    return rounds


def stages(task: Task) -> Iterator[tuple[Solved, State]]:
    """Each stage of a concrete task, and what it leaves. None depends on how many follow."""
    state = task.first_state()
    for _ in range(task.most_rounds + 1):
        solved = task.solve(state)
        state = cavity.with_room(task.relabel(solved), 1)
        yield solved, state


def train(task: Task, last: Array) -> tuple[Any, State]:
    """The risks of stage `last`, and the state that it leaves. At −1 that is the first state."""
    if not is_traced(task):
        found = None, task.first_state()
        for _, (solved, state) in zip(range(last + 1), stages(task), strict=False):
            found = task.risks(solved), state
        return found

    @jax.jit  # so that it is traced once
    def run(state: State) -> tuple[Any, State]:
        solved = task.solve(state)
        return task.risks(solved), task.relabel(solved)

    def advance(past: tuple[Any, State], stage: Array) -> tuple[tuple[Any, State], None]:
        return jax.lax.cond(stage <= last, lambda: run(past[1]), lambda: past), None

    state = jax.tree.map(jnp.asarray, cavity.with_room(task.first_state(), task.most_rounds))
    unknown = jax.tree.map(lambda leaf: jnp.full_like(leaf, jnp.nan), run.eval_shape(state)[0])
    return jax.lax.scan(advance, (unknown, state), jnp.arange(task.most_rounds + 1))[0]


def in_numpy_or_jax(function: Any) -> Any:
    """A function that gives JAX arrays, and is compiled only for arguments that are traced."""
    compiled = jax.jit(function)

    def call(*arguments: Any) -> Any:
        if is_traced(arguments):
            return compiled(*jax.tree.map(fresh_view, arguments))
        with in_numpy():
            return jax.tree.map(jnp.asarray, function(*arguments))

    return call


def unless_failed(values: list[Scalar], is_valid: Any = True) -> list[Array]:
    """The values and True, or as many NaN and False."""
    xp = arrays_for(values)
    converged = xp.isfinite(xp.stack(values)).all() & is_valid
    return [*xp.where(converged, xp.stack(values), np.nan), converged]
