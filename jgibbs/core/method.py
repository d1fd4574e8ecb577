"""The method interface: how unlabeled rows enter the training risk."""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jgibbs.core.model import Model, Scalar
from jgibbs.core.part import Part
from jgibbs.core.risk import Risk, Term
from jgibbs.core.rows import Rows
from jgibbs.core.sampler import Fit, Posterior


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
            `alpha` is None.
        class_shares: the population's class shares, if the data source knows them.
        true_labels: the labels of U, only for a baseline that `needs_true_labels`.
    """

    model: Model
    classes: int
    labeled: Rows
    unlabeled: Rows
    eta: Scalar
    teacher: Fit
    gibbs: Callable[[PRNGKeyArray, Risk, ArrayLike | None], Posterior]
    class_shares: Float[Array, " classes"] | None = None
    true_labels: Float[Array, " rows"] | None = None


class Prepared(eqx.Module):
    """Û: the unlabeled rows as a method has prepared them.

    Attributes:
        rows: what enters the risk.
        labels: each row's mass on each class, after each round. What is missing from 1 was
            rejected. None if the method gives no labels.
        law: the distribution that the labels were drawn from, if they are random given S and U.
        status: a `Status`.
    """

    rows: Rows
    labels: Float[Array, "rounds classes rows"] | None = None
    law: Float[Array, "classes rows"] | None = None
    status: ArrayLike = 0


class Method(Part):
    """A way to use unlabeled rows.

    It has two steps because Theorem 1 swaps S for another sample while Û stays as it was.

    Attributes:
        name: its name on the command line and on a sweep's `method` axis.
        uses_unlabeled: if not, it gets no unlabeled rows and η = 0.
        splits: its risk is [L(w, S) + η R(w, Û)] / (1 + η), so Theorem 1 splits its gen-error.
        convex: its risk is convex whenever the model's loss is.
    """

    name: ClassVar[str] = "custom"
    uses_unlabeled: ClassVar[bool] = True
    splits: ClassVar[bool] = True
    convex: ClassVar[bool] = False

    @abc.abstractmethod
    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        """Turn U into Û."""

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        """The training risk L̄(w; S, Û)."""
        return Risk.of(
            Term(model, labeled, 1 / (1 + eta)), Term(model, prepared.rows, eta / (1 + eta))
        )

    def check(self, model: Model, classes: int) -> None:
        """Raise `InputError` if the method does not suit this model or number of classes."""

    @property
    def needs_other_rows(self) -> bool:
        """Whether its teacher is trained on n labeled rows from outside S."""
        return False

    @property
    def needs_true_labels(self) -> bool:
        """Whether it is a baseline to which the simulation reveals the hidden labels."""
        return False
