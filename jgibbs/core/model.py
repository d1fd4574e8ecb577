"""The model interface: a loss and a score."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jgibbs.compiler.linalg import dot
from jgibbs.core.objective import Features, Hessian, Scalar, Weights, autodiff_derivatives
from jgibbs.core.part import Part
from jgibbs.core.rows import Rows
from jgibbs.core.target import REAL
from jgibbs.errors import InputError


class ModelDefaults(Part):
    """What the engine asks of a `Model`, with defaults that follow from what a user writes.

    A built-in part overrides a member to be faster or exact, or to ask the simulation for more.
    """

    if TYPE_CHECKING:
        regression: ClassVar[bool]
        many_classes: ClassVar[bool]

        def loss(self, w: Any, x: Any, y: Any) -> Any: ...
        def score(self, w: Any, x: Any) -> Any: ...

    def check_target(self, classes: int, role: str = "model") -> None:
        """Raise `InputError` if it cannot predict this many classes, or a real number."""
        name = type(self).__name__
        if self.regression and classes != REAL:
            raise InputError(
                f"the {role} {name} predicts a real number, but the data have {classes} classes"
            )
        if classes == REAL and not self.regression:
            raise InputError(
                f"the {role} {name} predicts classes, but the target is a real number. "
                "Use LeastSquares (least-squares)"
            )
        if classes > 2 and not self.many_classes:
            raise InputError(
                f"{name} is a two-class model, but the data have {classes} classes. Use Softmax"
            )

    def own_prior(self, features: int, classes: int) -> Any:
        """The `Prior` that is part of the model, if it has one."""
        return None

    def minimiser(self, risk: Any) -> Weights | None:
        """The minimiser of a `Risk` made only of this model's loss, if it has a closed form."""
        return None

    @property
    def linear_score(self) -> bool:
        """Whether the score is linear in the weights and in the features."""
        return not self.overrides("score")

    @property
    def has_own_prior(self) -> bool:
        return self.overrides("own_prior")

    @property
    def linear_in_weights(self) -> bool:
        """Whether the score is linear in the weights, whatever it does to the features."""
        return self.linear_score

    @property
    def has_score_loss(self) -> bool:
        """Whether `total_score_loss` is its loss, with scores that are linear in the weights."""
        return False

    @property
    def least_curvature(self) -> ArrayLike:
        """A lower bound on the eigenvalues of the penalty's Hessian."""
        return 0.0

    @property
    def unpenalised(self) -> bool:
        """Whether the penalty is known to be zero, which may leave the risk with no minimiser."""
        return not self.overrides("penalty")

    # The rest work on many rows at once. A model replaces them only to be faster.

    def scores(self, w: Weights, x: Float[Array, "features rows"]) -> Float[Array, "*classes rows"]:
        return jax.vmap(self.score, (None, 1), -1)(w, x)

    def total_loss(self, w: Weights, rows: Rows) -> Scalar:
        """Σ weight × loss."""
        each = jax.vmap(self.loss, (None, 1, 0))
        values = (jax.vmap(each, (None, None, 0)) if rows.y.ndim == 2 else each)(w, rows.x, rows.y)
        if values.shape != rows.y.shape:
            raise InputError(
                f"the loss of the model {type(self).__name__} must return one number for a row, "
                f"not an array of shape {values.shape[rows.y.ndim :]}"
            )
        return dot(rows.weight, values)

    def total_score_loss(self, scores: Float[Array, "*classes rows"], rows: Rows) -> Scalar:
        """`total_loss`, from the rows' scores."""
        raise NotImplementedError

    def loss_derivatives(self, w: Weights, rows: Rows) -> tuple[Weights, Hessian]:
        """The gradient and the Hessian of `total_loss`."""
        return autodiff_derivatives(lambda w: self.total_loss(w, rows), w)


class Model(ModelDefaults):
    """A loss on one row. Only `loss` has to be written.

    The engine derives the rest from these four methods, in `ModelDefaults`.

    Attributes:
        convex: the loss is convex in `w`. It then has one minimum and a log-concave posterior.
        smooth: Newton's method is to be tried. At a kink it fails, and says so.
        quadratic: the loss is quadratic in `w`, so the posterior is Gaussian.
        bounded: the loss is bounded, so the posterior needs a ridge or a prior.
        many_classes: the model takes more than two classes.
        regression: its target is a real number, and its score is the prediction.
        symmetric: the losses of the two labels add up to 1.
        linear_odd: the losses of any two labels differ by a linear function of `w`, so a
            negative weight on one of them keeps a risk convex.
    """

    convex: ClassVar[bool] = False
    smooth: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    bounded: ClassVar[bool] = False
    many_classes: ClassVar[bool] = False
    regression: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False
    linear_odd: ClassVar[bool] = False

    @abc.abstractmethod
    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        """One row's loss, without the penalty. `y` is ±1, or 0, 1, 2, … for more classes."""

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        """The log-odds of class +1, or one logit for each of more than two classes."""
        return w @ x

    def penalty(self, w: Weights) -> Scalar:
        """The part of every row's loss that depends on the weights alone, such as a ridge."""
        return jnp.zeros((), w.dtype)

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        """Where a fit starts. Its length is the number of parameters."""
        return jnp.zeros(features)
