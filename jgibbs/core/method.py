"""The method interface: how unlabeled rows enter the training risk."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jgibbs.core.data import Data
from jgibbs.core.model import Model
from jgibbs.core.objective import Objective, Scalar, Weights
from jgibbs.core.part import Part
from jgibbs.core.risk import Risk
from jgibbs.core.rows import Rows
from jgibbs.core.sampler import Fit, Posterior
from jgibbs.core.solver import Checkpoint, Solver, key_for_solver
from jgibbs.core.terms import Term


@dataclasses.dataclass(frozen=True)
class Trial:
    """All that a method may see of one data set.

    Attributes:
        model: the model to train.
        classes: the number of classes.
        labeled: the labeled rows, S.
        unlabeled: the unlabeled rows, U. Their labels are 0, and padding has weight 0.
        eta: the weight η of the unlabeled rows.
        teacher: the minimiser on S, or on other rows if the method `needs_other_rows`.
        gibbs: `gibbs(key, risk, alpha)` is the posterior of a risk, at the experiment's α if
            `alpha` is None. A fourth argument gives the start for another model's risk.
        class_shares: the population's class shares, if the data source knows them.
        true_labels: the labels of U, only for a baseline that `needs_true_labels`.
        has_intercept: the last feature is always 1.
        initial: the model's initial weights, which owe nothing to any row.
        solver: how to train.
        start: where a student's training begins, unless its teacher gives a warm start.
        teacher_rows: the rows that `teacher` was trained on.
        fit: `fit(model)` trains another model on those rows, as `teacher` was trained.
        infinite_eta: η = ∞, for which `eta` holds a number so large that η/(1 + η) is 1.
    """

    model: Model
    classes: int
    labeled: Rows
    unlabeled: Rows
    eta: Scalar
    teacher: Fit
    gibbs: Callable[..., Posterior]
    class_shares: Float[Array, " classes"] | None = None
    true_labels: Float[Array, " rows"] | None = None
    has_intercept: bool = False
    initial: Weights | None = None
    solver: Solver | None = None
    start: Checkpoint | None = None
    teacher_rows: Rows | None = None
    fit: Callable[[Model], Fit] | None = None
    infinite_eta: bool = False


class Pools(NamedTuple):
    """Unlabeled rows that are split evenly between rounds, each pool following the last.

    Attributes:
        truth: their hidden labels, where those may be seen.
        size: the real rows of one pool. Padding comes after the last.
    """

    rows: Rows
    truth: Array | None
    number: int
    size: Array

    def at(self, index: Array | int) -> tuple[Rows, Any]:
        """The rows of the round with this index, and their hidden labels."""
        if self.number == 1:
            return self.rows, self.truth
        width = max(1, len(self.rows.y) // self.number)
        x, y, truth = jax.tree.map(
            lambda values: jax.lax.dynamic_slice_in_dim(values, index * self.size, width, -1),
            (self.rows.x, self.rows.y, self.truth),
        )
        weight = (jnp.arange(width) < self.size) / jnp.maximum(self.size, 1).astype(x.dtype)
        return Rows(x, y, weight, padded=self.rows.padded), truth


class Prepared(eqx.Module):
    """Û: the unlabeled rows as a method has prepared them.

    Attributes:
        rows: what enters the risk.
        labels: each row's mass on each class, after each round. What is missing from 1 was
            rejected. None if the method gives no labels.
        law: the distribution that the labels were drawn from, if they are random given S and U.
        status: a `Status`.
        keep_is_certain: all rows are kept, or none, whatever the data.
        teacher: the teacher in the student's own weights, for a warm start, and for a round that
            keeps no row at η = ∞. Its status is a failure if those weights cannot express it.
    """

    rows: Rows
    labels: Float[Array, "rounds classes rows"] | None = None
    law: Float[Array, "classes rows"] | None = None
    status: ArrayLike = 0
    keep_is_certain: ArrayLike = False
    teacher: Checkpoint | None = None


class Round(NamedTuple):
    """One round's Û, the key for its student's solver, and that student if it is trained."""

    prepared: Prepared
    key: PRNGKeyArray
    student: Checkpoint | None = None


Path = Callable[[Array | None], Round]
"""From a round's number, or None for the last, to that round."""


class MethodDefaults(Part):
    """What the engine asks of a `Method`, with defaults that follow from what a user writes.

    A built-in part overrides a member to be faster or exact, or to ask the simulation for more.
    """

    if TYPE_CHECKING:
        uses_unlabeled: ClassVar[bool]

        def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared: ...

    def unroll(self, key: PRNGKeyArray, trial: Trial, trains: bool) -> Path:
        """Its rounds. With `trains`, the students are the solver's, and may come with them."""
        only = Round(self.prepare(key, trial), key_for_solver(key))
        return lambda _: only

    def as_trained(self, model: Model, alpha: Any, data: Data) -> tuple[Any, Model, Any]:
        """The method, the model and the α that are scored. At round 0 they are the teacher's."""
        return self, model, alpha

    @property
    def round_count(self) -> int:
        """The students that it trains after the supervised fit."""
        return 0 if self.is_supervised else 1

    @property
    def shares_run(self) -> bool:
        """Whether a run of more `rounds` gives all that this one would."""
        return False

    @property
    def pools(self) -> int:
        """How many sets of m unlabeled rows it needs."""
        return 1

    @property
    def allows_padding(self) -> bool:
        """Whether rows of weight 0 in S leave it as it is. A user's method is never given any."""
        return True

    def check_sizes(self, labeled: int, unlabeled: int) -> None:
        """Raise `InputError` if the method cannot take this many rows."""

    def working_numbers(self, rows: int) -> int:
        """The numbers that a trial of this many rows holds at once, beyond copies of its rows."""
        return 0

    def why_idle(self, name: str) -> str | None:
        """Why one of its settings has no effect given the others, or None if it may have one."""
        return None

    def margin(self, classes: int) -> float:
        """The one threshold T on the log-odds by which it keeps rows, or NaN if it has none."""
        return math.nan

    @property
    def splits(self) -> bool:
        """Whether its risk is [L(w, S) + η R(w, Û)] / (1 + η) by construction."""
        return not self.overrides("risk")

    @property
    def is_supervised(self) -> bool:
        """Whether its risk is L(w, S) by construction."""
        return self.splits and not self.uses_unlabeled and not self.needs_other_rows

    @property
    def convex(self) -> bool:
        """Whether it is known, before tracing, that a convex loss gives it a convex risk."""
        return self.splits and not self.overrides("unlabeled_risk")

    @property
    def needs_other_rows(self) -> bool:
        """Whether its teacher is trained on n labeled rows from outside S."""
        return False

    @property
    def needs_true_labels(self) -> bool:
        """Whether it is a baseline to which the simulation reveals the hidden labels."""
        return False

    @property
    def needs_prior(self) -> bool:
        """Whether it draws from a posterior of its own, even when α is infinite."""
        return False

    @property
    def labels_at_zero_weight(self) -> bool:
        """Whether at λ = 0 it may label spare rows, which cannot reach its risk, to be measured."""
        return False


class Method(MethodDefaults):
    """A way to use unlabeled rows.

    It has two steps because Theorem 1 swaps S for another sample while Û stays as it was. Write
    `prepare`, and `unlabeled_risk` or `risk` unless Û enters through the model's own loss.
    The engine derives the rest, in `MethodDefaults`.

    Attributes:
        name: its name on the command line and on a sweep's `method` axis.
        uses_unlabeled: if not, it gets no unlabeled rows and η = 0.
        uses_eta: if not, the size of η plays no part in its risk.
        needs_classes: it has no meaning for a real-valued target.
    """

    name: ClassVar[str] = "custom"
    uses_unlabeled: ClassVar[bool] = True
    uses_eta: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False

    @abc.abstractmethod
    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        """Turn U into Û."""

    def unlabeled_risk(self, model: Model, prepared: Prepared, scale: Scalar) -> Objective:
        """scale × R(w, Û)."""
        return Term(model, prepared.rows, scale)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        """The training risk L̄(w; S, Û)."""
        unlabeled = self.unlabeled_risk(model, prepared, eta / (1 + eta))
        return Risk.of(Term(model, labeled, 1 / (1 + eta)), unlabeled)

    def check(self, model: Model, classes: int) -> None:
        """Raise `InputError` if the method does not suit this model or number of classes."""
