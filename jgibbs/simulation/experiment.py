"""An experiment: data, a learner, and the sizes of its samples."""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, Self

import equinox as eqx
import numpy as np

from jgibbs.compiler.digest import is_foreign
from jgibbs.compiler.tracing import is_traced
from jgibbs.core import (
    REAL,
    Change,
    Data,
    GaussianPrior,
    Method,
    Model,
    Part,
    Prior,
    Sampler,
    Setting,
    Sizes,
    Solver,
    Status,
    count,
    setting,
    slot,
)
from jgibbs.core.part import as_count, python_number
from jgibbs.errors import InputError, whole_number
from jgibbs.methods import PseudoLabel
from jgibbs.simulation import catalogue, paths
from jgibbs.simulation.learner import Learner
from jgibbs.simulation.world import Stream, World
from jgibbs.solvers import Minimiser

MAX_ROWS = 10**9  # rows are counted in 32 bits
_NUMBER = {"option": True}
_DERIVED = {"settable": False}
# In place of ∞, so that η/(1 + η) is 1 and 1/(1 + η) negligible, in any method's risk.
_LARGEST_ETA = 2.0**100


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _unlabeled_rows(lam: Any, n: int) -> int:
    return round(round(float(lam) * n, 9))  # so that 0.7 × 5 is a half, as it reads


def _for_regression(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return tuple(map(_for_regression, given))
    return given.for_regression() if isinstance(given, Data) else given


class Experiment(Part):
    """One simulated learning problem.

    Attributes:
        data: the test population, from which the other rows come too unless they are changed.
        model: the loss.
        method: how the unlabeled rows are used.
        sampler: how to draw at finite α. The default suits the model.
        n: the number of labeled rows.
        lam: λ. There are m = round(λn) unlabeled rows, halves going to even.
        eta: the weight η of the unlabeled rows' risk. By default m/n, and always 0 when m = 0.
            At infinity the student sees the pseudo-labels alone.
        alpha: the inverse temperature α. At infinity the learner is the minimiser, with no prior.
        prior_scale: the prior is N(0, prior_scale² I). By default it is flat.
        prior: any other prior.
        error_softness: for gradients, where `error_rate` counts held-out rows: the width of a
            sigmoid that stands in for the 0-1 loss, as a share of the margins' size.
        labeled: how the labeled rows differ from `data`: a change such as `FlipLabels`, a source
            of their own, or a list of a source and changes.
        unlabeled: the same for the unlabeled rows.
        solver: how to train at α = ∞. By default, to the minimum.
        m: the number of unlabeled rows, in place of `lam`. It then stays as it is when n changes.
    """

    data: Data = slot(Data)
    model: Model = slot(Model, option=False)
    method: Method = slot(Method, PseudoLabel())
    sampler: Sampler | None = slot(Sampler, None)
    n: int = count(50)
    lam: float = eqx.field(default=1.0, static=True, converter=python_number, metadata=_NUMBER)
    eta: Setting = setting(None, low=0, infinite=True)
    alpha: Setting = setting(math.inf, low=0, strict=True, infinite=True)
    prior_scale: Setting = setting(None, low=0, strict=True)
    prior: Prior | None = slot(Prior, None)
    error_softness: Setting = setting(None, low=0, strict=True, option=False)
    labeled: Any = eqx.field(default=None, converter=_as_tuple)
    unlabeled: Any = eqx.field(default=None, converter=_as_tuple)
    solver: Solver = slot(Solver, Minimiser())
    m: int = count(None, low=0, repr=False)
    # Which of `lam` and `m` was given. The other follows from it.
    held: str | None = eqx.field(default=None, static=True, repr=False, metadata=_DERIVED)
    # Static, because they select a code path and jit hides the values they come from.
    finite_alpha: bool = eqx.field(init=False, static=True, repr=False)
    infinite_eta: bool = eqx.field(init=False, static=True, repr=False)
    unpenalised: bool = eqx.field(init=False, static=True, repr=False)

    def __post_init__(self) -> None:
        alpha = self.alpha
        self.finite_alpha = is_traced(alpha) or not np.array_equal(alpha, math.inf)
        self.infinite_eta = not is_traced(self.eta) and np.array_equal(self.eta, math.inf)
        model = Model.from_name(self.model) if isinstance(self.model, str) else self.model
        self.unpenalised = isinstance(model, Model) and model.unpenalised
        if isinstance(model, Model) and model.regression:
            sources = self.data, self.labeled, self.unlabeled
            self.data, self.labeled, self.unlabeled = _for_regression(sources)
        self._count_rows()

    def _count_rows(self) -> None:
        n, lam, m = (python_number(value) for value in (self.n, self.lam, self.m))
        for name, value in (("n", n), ("lam", lam), ("m", m)):
            if is_traced(value):
                raise InputError(
                    f"{name} is discrete, as it sets the number of rows. Differentiate eta"
                )
        n = whole_number("n", as_count(n))
        if self.held is None:
            if m is not None and lam != 1:
                raise InputError("give lam or m, not both: each sets the number of unlabeled rows")
            self.held = "lam" if m is None else "m"
        if self.held == "m":
            self.lam = lam = whole_number("m", as_count(m), 0) / n
        if not isinstance(lam, Real) or not 0 <= float(lam) < math.inf:
            raise InputError(f"lam must be finite and at least 0, not {lam}")
        if self.held == "lam":
            self.m = _unlabeled_rows(lam, n)

    def __check_init__(self) -> None:
        Part.__check_init__(self)  # Equinox would check each field only after this
        if self.n + self.method.pools * self.m > MAX_ROWS:
            raise InputError(f"n and lam ask for more than {MAX_ROWS:,} rows a trial. Lower them")
        if self.prior is not None and self.prior_scale is not None:
            raise InputError("give prior or prior_scale, not both")
        self._check_world()
        self.model.check_target(self.data.classes)
        if self.method.needs_classes and self.data.classes == REAL:
            raise InputError(
                f"the method {self.method.name} needs classes, but the target is a real number"
            )
        if self.solver.start_matters and self.finite_alpha:
            raise InputError(
                f"the solver {type(self.solver).__name__} trains at alpha = ∞. At a finite alpha "
                "the learner is a posterior, and the sampler sgld is the one that takes steps"
            )
        if self.sampler is not None and not self.finite_alpha:
            raise InputError(
                f"the sampler {type(self.sampler).__name__} needs a finite alpha. "
                "Give alpha, or leave the sampler out to get the minimiser"
            )
        flat = self.prior is None and self.prior_scale is None
        if self.model.has_own_prior and not (flat and self.finite_alpha):
            raise InputError(
                f"this {type(self.model).__name__} has a prior of its own, so it needs a finite "
                "alpha, and takes no prior or prior_scale. alpha = n + m is Bayes's rule"
            )
        if self.model.has_own_prior:
            flat = self.learner.prior is None  # the model checks its prior as it builds it
        if self.finite_alpha and flat and self.model.bounded and self.unpenalised:
            raise InputError(
                "a bounded loss with no ridge has an improper posterior under a flat prior. "
                "Raise the ridge nu (ν), or give a prior (prior_scale)"
            )
        self.method.check(self.model, self.data.classes)
        self.method.check_sizes(self.n, self.m)
        if self.method.needs_true_labels and not self.world.knows_hidden_labels:
            raise InputError(f"{self.method!r} needs the labels of the unlabeled rows' table")

    def _check_world(self) -> None:
        try:
            self.world.check(self.sizes)
        except InputError as error:
            if self.method.pools == 1:
                raise
            self.world.check(self.sizes._replace(unlabeled=self.m))
            raise InputError(
                f'pool="fresh" takes {self.m:,} new rows in each of {self.method.pools} rounds, '
                f"which together count as m: {error}, or rounds"
            ) from None

    def replace(self, **changes: Any) -> Self:
        given = [name for name in ("lam", "m") if changes.get(name) is not None]
        if len(given) > 1:
            raise InputError("give lam or m, not both: each sets the number of unlabeled rows")
        # As the argument of a jitted function, an infinity and a zero ridge no longer look so.
        infinite = {"alpha": not self.finite_alpha, "eta": self.infinite_eta}
        known: dict[str, Any] = {name: math.inf for name in infinite if infinite[name]}
        held = given[0] if given else "lam" if "m" in changes else self.held
        copy = super().replace(**known | changes | {"held": held})
        if "model" not in changes:
            object.__setattr__(copy, "unpenalised", self.unpenalised)
        return copy

    @property
    def uses_prior(self) -> bool:
        """Whether the learner, or its teacher, has a posterior and not just a minimiser."""
        return self.finite_alpha or self.method.needs_prior

    @property
    def world(self) -> World:
        labeled = Stream.of("labeled", self.labeled)
        return World(self.data, labeled, Stream.of("unlabeled", self.unlabeled))

    @property
    def sizes(self) -> Sizes:
        return self.sizes_with_room(self.n)

    def sizes_with_room(self, n: int) -> Sizes:
        """The sizes that it would have with this many labeled rows."""
        method = self._as_trained()[0]
        pool = self.m if self.held == "m" else _unlabeled_rows(self.lam, n)
        pool = pool if method.uses_unlabeled else 0
        if self.m == 0 and method.labels_at_zero_weight and self.world.unlimited:
            pool = n
        return Sizes(n, method.pools * pool, n if method.needs_other_rows else 0)

    @property
    def block_size(self) -> int:
        """The number of trials in a block."""
        return self.world.block_size(self.sizes)

    @property
    def eta_used(self) -> Setting:
        """η, with its default filled in."""
        if not (self.m and self.method.uses_unlabeled):
            return np.float64(0)
        if self.infinite_eta:
            return np.float64(math.inf)
        return np.float64(self.m / self.n) if self.eta is None else self.eta

    @property
    def learner(self) -> Learner:
        method, model, alpha = self._as_trained()
        eta = self.eta_used if method.uses_unlabeled else np.float64(0)
        infinite_eta = self.infinite_eta and bool(eta)
        prior = self.prior if self.prior_scale is None else GaussianPrior(self.prior_scale)
        if model.has_own_prior:
            prior = model.own_prior(self.data.feature_count, self.data.classes)
        return Learner(
            model,
            method,
            np.float64(_LARGEST_ETA) if infinite_eta else eta,
            self.data.classes,
            alpha,
            prior,
            self.sampler,
            teacher_uses_prior=self.finite_alpha and prior is not None and self.unpenalised,
            solver=self.solver,
            infinite_eta=infinite_eta,
        )

    def _as_trained(self) -> tuple[Method, Model, Setting]:
        alpha = self.alpha if self.finite_alpha else None
        return self.method.as_trained(self.model, alpha, self.data)

    def explain(self, status: Status) -> str:
        """What a failed trial's status means, naming the part at fault."""
        return self.learner.explain(status, data=type(self.data).__name__)

    def has(self, name: str) -> bool:
        """Whether a name, or a dotted path such as `method.class_prior`, is one of its settings."""
        return bool(catalogue.change_for(name)) or paths.locate(self._places(), name) is not None

    def get(self, name: str) -> Any:
        """The value of a setting, whichever part holds it. A change that is absent has none."""
        place = paths.locate(self._places(), name)
        if place is None and not catalogue.change_for(name):
            raise self._unknown(name)
        return None if place is None else place.value

    def path(self, name: str) -> tuple[str, ...] | None:
        """The steps from the experiment to a setting, or None if it has no such setting."""
        place = paths.locate(self._places(), name)
        return None if place is None else place.path

    def field(self, name: str) -> dataclasses.Field:
        """The declaration of a setting, whose metadata hold its `bounds`."""
        self.get(name)
        place = paths.locate(self._places(), name)
        if place is not None:
            return place.field
        return catalogue.change_for(name).__dataclass_fields__[name.rpartition(".")[2]]

    def set(self, **settings: Any) -> Self:
        """A checked copy with settings changed by name, whichever part holds each.

        A built-in part may be given by its name, and a setting such as `flip` brings its change
        with it. It works on tracers too, so `jax.grad` can reach any continuous setting:

            jax.grad(lambda nu: estimate(experiment.set(nu=nu), key)["risk"].mean)(0.01)
        """
        experiment, unused = self.set_known(settings)
        if unused:
            raise experiment._unknown(unused[0])
        return experiment

    def set_known(self, settings: dict[str, Any]) -> tuple[Self, list[str]]:
        """As `set`, but the names that are not its settings are returned, and raise no error."""
        everywhere = self._places()
        # New parts go in first, outermost first, since they decide which other settings there are.
        slots = {place.field.name for place in everywhere if "kind" in place.field.metadata}
        holds_part = [
            name
            for name, value in settings.items()
            if name.rpartition(".")[2] in {*slots, "labeled", "unlabeled"}
            or isinstance(value, Part)
        ]
        parts = _located(everywhere, holds_part)
        if parts:
            depth = min(len(place.path) for place in parts.values())
            own = [name for name in settings if depth == 1 and name in self.__dataclass_fields__]  # type: ignore[attr-defined]
            now = _located(everywhere, [n for n in parts if len(parts[n].path) == depth] + own)
        else:
            now = _located(everywhere, settings)
        if len({place.path for place in now.values()}) < len(now):
            raise InputError(f"two of {', '.join(now)} name the same setting")
        changes = {place.path: _resolved(place, settings[name]) for name, place in now.items()}
        experiment = paths.replaced(self, changes)
        rest = {name: value for name, value in settings.items() if name not in now}
        if parts and rest:
            return experiment.set_known(rest)
        for name in [name for name in rest if catalogue.change_for(name)]:
            if (value := rest.pop(name)) is not None:
                change = catalogue.change_for(name)(**{name.rpartition(".")[2]: value})
                experiment = experiment._with_change(change)
        return experiment, list(rest)

    def why_idle(self, name: str) -> str | None:
        """Why a setting has no effect here, or None if it may have one."""
        if name in ("prior", "prior_scale") and not self.uses_prior:
            return f"{name} has no effect at alpha = ∞. It needs a finite --alpha (alpha=)"
        if name == "eta" and not self.method.uses_eta and not np.array_equal(self.eta, 0):
            return f"eta has no effect on {self.method!r}"
        if name in ("threshold", "confidence") and self.data.classes == REAL:
            return f"a real-valued prediction has no confidence, so {name} does not apply"
        return self.method.why_idle(name)

    def _places(self) -> list[paths.Place]:
        return list(paths.places(self))

    def _with_change(self, change: Change) -> Self:
        """Built-in changes keep one order, so that the order of the keywords does not matter."""
        name, order = str(change.stream), list(catalogue.CHANGES.values())
        given = getattr(self, name)
        items = [] if given is None else list(given) if isinstance(given, tuple) else [given]
        later = order[order.index(type(change)) :]
        items.insert(next((i for i, x in enumerate(items) if type(x) in later), len(items)), change)
        return self.replace(**{name: items if len(items) > 1 else change})

    def _unknown(self, name: str) -> InputError:
        known = sorted({place.field.name for place in self._places()} | catalogue.CHANGES.keys())
        hint = f"It has {', '.join(known)}"
        if needed := catalogue.needed_for(name):
            hint = f"--{name.replace('_', '-')} needs {needed}"
        elif close := difflib.get_close_matches(name, known, n=1):
            hint = f"Did you mean {close[0]}?"
        return InputError(f"this experiment has no setting named {name!r}. {hint}")


def refuse_idle(experiments: Sequence[Experiment], names: Iterable[str]) -> None:
    """Raise `InputError` if a setting that was asked for has no effect on any experiment."""
    for name in names:
        if all(experiment.why_idle(name) for experiment in experiments):
            raise InputError(experiments[0].why_idle(name))


def _located(places: list[paths.Place], names: Iterable[str]) -> dict[str, paths.Place]:
    return {name: place for name in names if (place := paths.locate(places, name))}


def _resolved(place: paths.Place, value: Any) -> Any:
    """A part that is there already under that name keeps its settings."""
    current = place.value
    is_ours = isinstance(current, Part) and not is_foreign(current)
    is_there = is_ours and isinstance(value, str) and getattr(current, "name", None) == value
    return current if is_there else value
