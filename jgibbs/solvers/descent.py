"""Training by a fixed number of steps of an optax optimizer."""

import inspect
import math
import sys
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jgibbs.compiler.tracing import is_traced, select
from jgibbs.core import (
    Checkpoint,
    Fit,
    Objective,
    Setting,
    Solver,
    Status,
    Weights,
    count,
    flag,
    setting,
    status_unless,
)
from jgibbs.errors import InputError

_MOST_STEPS = 10**7
_USUAL_RATE = 0.01
_BLOW_UP = 10  # times the risk at the start, and that of no weights at all
# Under a square root it moves no step, but keeps the derivative finite where a gradient is 0.
_EPS_ROOT = 1e-30


def _optimizer(default: str) -> Any:
    return eqx.field(default=default, static=True, metadata={"option": False})


class Descent(Solver):
    """Steps of any optax optimizer. Gradients pass through them, with memory of order √steps.

    Attributes:
        optimizer: a function of the learning rate, such as `optax.adam`, or its name in optax.
            One that is built already, such as `optax.adam(0.01)`, keeps its own rate.
        learning_rate: the size of a step. An optax schedule may stand in its place.
        train_steps: the steps of each fit, the teacher's included.
        batch_size: the rows that a step draws from S, and as many from the unlabeled ones.
        warm_start: each round goes on from the last one's weights and optimizer state.
        schedule: a function of the step's number, by which the learning rate is multiplied.

    Example:
        >>> import optax
        >>> Descent(optax.adamw, learning_rate=0.003, train_steps=500, batch_size=64)
        Descent(optimizer='adamw', learning_rate=0.003, train_steps=500, batch_size=64)
    """

    optimizer: Any = _optimizer("sgd")
    learning_rate: Setting = setting(_USUAL_RATE, low=0, strict=True)
    train_steps: int = count(100, high=_MOST_STEPS)
    batch_size: int | None = count(None)
    warm_start: bool = flag(False)
    schedule: Callable[[Array], Array] | None = eqx.field(default=None, static=True)

    differentiable = True

    def __post_init__(self) -> None:
        # By its name, an optimizer of optax's own can be stored and replayed.
        name = getattr(self.optimizer, "__name__", "")
        if getattr(sys.modules.get("optax"), name, None) is self.optimizer is not None:
            self.optimizer = name
        if callable(self.learning_rate):
            self.schedule, self.learning_rate = self.learning_rate, 1.0

    def __check_init__(self) -> None:
        if isinstance(self.optimizer, str) and self.optimizer not in ("sgd", "adam"):
            import optax

            if "learning_rate" not in _parameters(getattr(optax, self.optimizer, None)):
                raise InputError(f"optax has no optimizer named {self.optimizer!r}")
        elif self._is_built:
            rate = self.learning_rate
            if self.schedule is not None or not (is_traced(rate) or rate == _USUAL_RATE):
                raise InputError(
                    "this optimizer has its learning rate built in, so learning_rate would have "
                    "no effect. Give a function of the rate, such as optax.adam"
                )
        elif not (isinstance(self.optimizer, str) or callable(self.optimizer)):
            raise InputError(f"optimizer must be one such as optax.adam, not {self.optimizer!r}")

    @property
    def rotation_invariant(self) -> bool:  # type: ignore[override]
        """Plain steps are. Adam and its like scale each weight on its own."""
        return self.optimizer == "sgd"

    def solve(self, key: PRNGKeyArray, risk: Objective, start: Weights) -> Fit:
        return Fit(*self.resume(key, risk, start, self.init(start))[:2])

    def init(self, start: Weights) -> Any:
        return self._transformation().init(start)

    def resume(self, key: PRNGKeyArray, risk: Objective, start: Weights, state: Any) -> Checkpoint:
        optimizer, steps = self._transformation(), self.train_steps
        root = math.isqrt(steps)
        leg = next((k for k in range(root, 2 * root) if steps % k == 0), root)

        def step(carry: tuple[Weights, Any], number: Array) -> tuple[tuple[Weights, Any], None]:
            w, state = carry
            batch = risk
            if self.batch_size is not None:
                batch = risk.minibatch(jax.random.fold_in(key, number), self.batch_size)
            value, gradient = jax.value_and_grad(batch)(w)
            update, state = optimizer.update(
                gradient, state, w, value=value, grad=gradient, value_fn=batch.__call__
            )
            moved = w + update, state
            return (select(number < steps, moved, carry) if steps % leg else moved), None

        # The backward pass holds the start of each leg, and the steps of one leg at a time.
        run_leg = jax.checkpoint(lambda carry, numbers: jax.lax.scan(step, carry, numbers))
        numbers = jnp.arange(math.ceil(steps / leg) * leg).reshape(-1, leg)
        (w, state), _ = jax.lax.scan(run_leg, (start, state), numbers)
        end, *levels = jax.lax.map(risk.__call__, jnp.stack([w, start, 0 * start]))
        bounded = end <= _BLOW_UP * jnp.fmax(*map(jnp.abs, levels))
        return Checkpoint(w, status_unless(bounded & jnp.isfinite(end), Status.DIVERGED), state)

    def in_one_go(self, fits: int) -> Self:
        if not self.warm_start:
            return self
        return self.replace(train_steps=fits * self.train_steps, warm_start=False)

    def rows_a_step(self, rows: int) -> int:
        return rows if self.batch_size is None else min(rows, 2 * self.batch_size)

    def advice(self) -> str:
        if self._is_built:
            return "Lower its optimizer's learning rate"
        return f"Lower the learning rate (learning_rate = {float(self.learning_rate):g})"

    @property
    def _is_built(self) -> bool:
        return hasattr(self.optimizer, "update")

    def _transformation(self) -> Any:
        import optax  # here, so that other sweeps do not wait for it

        make, schedule = self.optimizer, self.schedule
        if self._is_built:
            return optax.with_extra_args_support(make)
        make = getattr(optax, make) if isinstance(make, str) else make
        eps_root = _parameters(make).get("eps_root")
        options = {"eps_root": _EPS_ROOT} if eps_root and eps_root.default == 0 else {}
        rate = self.learning_rate
        scheduled = rate if schedule is None else lambda number: rate * schedule(number)
        return optax.with_extra_args_support(make(scheduled, **options))


class GradientDescent(Descent):
    """w ← w − `learning_rate` · ∇L̄(w), on all the rows."""

    learning_rate: Setting = setting(0.1, low=0, strict=True)

    name = "gd"
    rotation_invariant = Descent.rotation_invariant

    def __check_init__(self) -> None:
        if self.batch_size is not None:
            raise InputError("gd steps on all the rows. For a batch_size, use the solver sgd")


class SGD(Descent):
    """Plain steps on minibatches."""

    learning_rate: Setting = setting(0.1, low=0, strict=True)
    batch_size: int | None = count(32)

    name = "sgd"
    rotation_invariant = Descent.rotation_invariant


class Adam(Descent):
    """Adam (Kingma and Ba, 2015) on minibatches."""

    optimizer: Any = _optimizer("adam")
    batch_size: int | None = count(32)

    name = "adam"


def _parameters(function: Any) -> Any:
    return inspect.signature(function).parameters if callable(function) else {}
