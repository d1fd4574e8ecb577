"""An experiment: data, a learner, and the sizes of its samples."""

import dataclasses
import difflib
import inspect
import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import equinox as eqx
import numpy as np

from jgibbs.core import (
    Data,
    GaussianPrior,
    Method,
    Model,
    Part,
    Prior,
    Sampler,
    Setting,
    Sizes,
    Status,
    count,
    is_traced,
    setting,
)
from jgibbs.core.part import python_number
from jgibbs.errors import InputError
from jgibbs.methods import PseudoLabel
from jgibbs.simulation.learner import Learner

MAX_ROWS = 10**9  # rows are counted in 32 bits


class Experiment(Part):
    """One simulated learning problem.

    Attributes:
        data: where the rows come from.
        model: the loss.
        method: how the unlabeled rows are used.
        sampler: how to draw at finite α. The default suits the model.
        n: the number of labeled rows.
        lam: λ. There are m = round(λn) unlabeled rows, halves going to even.
        eta: the weight η of the unlabeled rows' risk. By default m/n, and always 0 when m = 0.
        alpha: the inverse temperature α. At infinity the learner is the minimiser, with no prior.
        prior_scale: the prior is N(0, prior_scale² I). By default it is flat.
        prior: any other prior.
        error_softness: for gradients, where `error_rate` counts held-out rows: the width of a
            sigmoid that stands in for the 0-1 loss, as a share of the margins' size.
    """

    data: Data
    model: Model
    method: Method = PseudoLabel()
    sampler: Sampler | None = None
    n: int = count(50)
    lam: float = eqx.field(default=1.0, static=True, converter=python_number)
    eta: Setting = setting(None, low=0)
    alpha: Setting = setting(math.inf, low=0, strict=True, infinite=True)
    prior_scale: Setting = setting(None, low=0, strict=True)
    prior: Prior | None = None
    error_softness: Setting = setting(None, low=0, strict=True)
    # Facts about the leaves that pick the program, and so have to outlive tracing.
    finite_alpha: bool = eqx.field(init=False, static=True, repr=False)
    unpenalised: bool = eqx.field(init=False, static=True, repr=False)

    def __post_init__(self) -> None:
        alpha = self.alpha
        self.finite_alpha = is_traced(alpha) or not np.array_equal(alpha, math.inf)
        self.unpenalised = getattr(self.model, "unpenalised", False)

    def __check_init__(self) -> None:
        kinds = {"data": Data, "model": Model, "method": Method, "sampler": Sampler, "prior": Prior}
        for name, kind in kinds.items():
            part = getattr(self, name)
            if not isinstance(part, kind) and not (part is None and name in ("sampler", "prior")):
                raise InputError(f"{name} must be a jgibbs.{kind.__name__} object, not {part!r}")
        if is_traced(self.lam):
            raise InputError("lam is discrete, as it sets the number of rows. Differentiate eta")
        if not isinstance(self.lam, Real) or not 0 <= self.lam < math.inf:
            raise InputError(f"lam must be finite and at least 0, not {self.lam}")
        if self.n * (1 + self.lam) > MAX_ROWS:
            raise InputError(f"n and lam ask for more than {MAX_ROWS:,} rows a trial. Lower them")
        if self.prior is not None and self.prior_scale is not None:
            raise InputError("give prior or prior_scale, not both")
        if self.data.classes > 2 and not self.model.many_classes:
            raise InputError(
                f"{type(self.model).__name__} is a two-class model, but the data have "
                f"{self.data.classes} classes. Use Softmax"
            )
        if self.sampler is not None and not self.finite_alpha:
            raise InputError(
                f"the sampler {type(self.sampler).__name__} needs a finite alpha. "
                "Give alpha, or leave the sampler out to get the minimiser"
            )
        flat = self.prior is None and self.prior_scale is None
        if self.finite_alpha and flat and self.model.bounded and self.unpenalised:
            raise InputError(
                "a bounded loss with no ridge has an improper posterior under a flat prior. "
                "Raise the ridge nu (ν), or give a prior (prior_scale)"
            )
        self.method.check(self.model, self.data.classes)
        self.data.block_size(self.sizes)

    def replace(self, **changes: Any) -> Self:
        # As the argument of a jitted function, an infinite α and a zero ridge no longer look so.
        copy = super().replace(**({} if self.finite_alpha else {"alpha": math.inf}) | changes)
        if "model" not in changes:
            object.__setattr__(copy, "unpenalised", self.unpenalised)
        return copy

    @property
    def m(self) -> int:
        """The number of unlabeled rows."""
        return round(round(self.lam * self.n, 9))  # so that 0.7 × 5 is a half, as it reads

    @property
    def uses_prior(self) -> bool:
        """Whether the learner, or its teacher, has a posterior and not just a minimiser."""
        return self.finite_alpha or getattr(self.method, "teacher_alpha", None) is not None

    @property
    def sizes(self) -> Sizes:
        pool = self.m if self.method.uses_unlabeled else 0
        if self.method.uses_unlabeled and self.m == 0 and self.data.unlimited:
            pool = self.n  # they weigh nothing, and only measure the labeler
        return Sizes(self.n, pool, self.n if self.method.needs_other_rows else 0)

    @property
    def learner(self) -> Learner:
        eta = np.float64(self.m / self.n) if self.eta is None else self.eta
        prior = self.prior if self.prior_scale is None else GaussianPrior(self.prior_scale)
        return Learner(
            self.model,
            self.method,
            eta * bool(self.m and self.method.uses_unlabeled),
            self.data.classes,
            self.alpha if self.finite_alpha else None,
            prior,
            self.sampler,
            lean_on_prior=self.finite_alpha and prior is not None and self.unpenalised,
        )

    def explain(self, status: Status) -> str:
        """What a failed trial's status means, naming the part at fault."""
        return self.learner.explain(status, data=type(self.data).__name__)

    def has(self, name: str) -> bool:
        """Whether this experiment or one of its parts has a setting of that name."""
        return any(name in _fields(part) for _, part in self._parts())

    def get(self, name: str) -> Any:
        """The value of a setting, whichever part holds it."""
        return getattr(self._holder(name)[1], name)

    def field(self, name: str) -> dataclasses.Field:
        """The declaration of a setting, whose metadata hold its `bounds`."""
        return _fields(self._holder(name)[1])[name]

    def set(self, **settings: Any) -> Self:
        """A checked copy with settings changed by name, whichever part holds each.

        It works on tracers too, so `jax.grad` can reach any continuous setting:

            jax.grad(lambda nu: estimate(experiment.set(nu=nu), key)["risk"].mean)(0.01)
        """
        changes: dict[tuple[str, ...], dict[str, Any]] = {}
        parts = {name: value for name, value in settings.items() if isinstance(value, Part)}
        if parts and len(parts) < len(settings):
            # New parts bring their own settings, which the other names may then change.
            first = parts | {name: settings[name] for name in settings if name in _fields(self)}
            rest = {name: settings[name] for name in settings if name not in first}
            if rest:
                return self.set(**first).set(**rest)
        for name, value in settings.items():
            changes.setdefault(self._holder(name)[0], {})[name] = value

        def rebuild(part: Any, path: tuple[str, ...]) -> Any:
            below = {p[len(path)] for p in changes if len(p) > len(path) and p[: len(path)] == path}
            inner = {name: rebuild(getattr(part, name), (*path, name)) for name in below}
            return part.replace(**inner | changes.get(path, {}))

        return rebuild(self, ())

    def _parts(self) -> Iterator[tuple[tuple[str, ...], Part]]:
        queue: list[tuple[tuple[str, ...], Part]] = [((), self)]
        for path, part in queue:
            yield path, part
            inner = {name: getattr(part, name) for name in _fields(part)}
            queue += [
                ((*path, name), item) for name, item in inner.items() if isinstance(item, Part)
            ]

    def _holder(self, name: str) -> tuple[tuple[str, ...], Part]:
        holders = [(path, part) for path, part in self._parts() if name in _fields(part)]
        kinds = [type(part) for _, part in holders]
        # Our own parts share a name only where the first one's value serves both.
        if len(kinds) > 1 and any(_is_users_field(kind, name) for kind in kinds):
            both = " and ".join(kind.__name__ for kind in kinds)
            raise InputError(f"{both} each have a setting named {name}. Rename it in your part")
        if holders:
            return holders[0]
        known = sorted({field for _, part in self._parts() for field in _fields(part)})
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(known)}"
        raise InputError(f"this experiment has no setting named {name!r}. {hint}")


def _fields(part: Part) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(part) if field.init}


def _is_users_field(kind: type, name: str) -> bool:
    return not kind.__module__.startswith("jgibbs.") and name in inspect.get_annotations(kind)
