"""The model interface: a loss, a score, and the capabilities that unlock fast paths."""

import abc
from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core.part import Part
from jgibbs.core.rows import class_labels
from jgibbs.errors import InputError

if TYPE_CHECKING:
    from jgibbs.core.risk import Risk

Weights = Float[Array, " parameters"]
Features = Float[Array, " features"]
Scalar = Float[Array, ""]


class Model(Part):
    """A loss on one row. Only `loss` has to be written.

    Attributes:
        convex: the loss is convex in `w`. It then has one minimum and a log-concave posterior.
        smooth: the loss has a continuous second derivative, so Newton's method applies.
        quadratic: the loss is quadratic in `w`, so the posterior is Gaussian.
        bounded: the loss is bounded, so the posterior needs a ridge or a prior.
        linear_score: the loss is `score_loss(w @ x, y)`.
        many_classes: the model takes more than two classes.
        symmetric: the losses of the two labels add up to 1.
        linear_odd: the losses of the two labels differ by a linear function of `w`, so a
            negative weight on one of them keeps a risk convex.
    """

    convex: ClassVar[bool] = False
    smooth: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    bounded: ClassVar[bool] = False
    linear_score: ClassVar[bool] = False
    many_classes: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False
    linear_odd: ClassVar[bool] = False

    @abc.abstractmethod
    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        """One row's loss, without the penalty. `y` is ±1, or 0, 1, 2, … for more classes."""

    def penalty(self, w: Weights) -> Scalar:
        """The part of every row's loss that depends on the weights alone, such as a ridge."""
        return jnp.zeros((), w.dtype)

    def score(self, w: Weights, x: Features) -> Float[Array, "*classes"]:
        """The log-odds of class +1, or one logit for each of more than two classes."""
        return w @ x

    def init(self, key: PRNGKeyArray, features: int, classes: int) -> Weights:
        """Where a fit starts. Its length is the number of parameters."""
        return jnp.zeros(features)

    @property
    def unpenalised(self) -> bool:
        """Whether the penalty is known to be zero, which may leave the risk with no minimiser."""
        return False

    def score_loss(self, score: Array, y: Array) -> Array:
        """The loss as an elementwise function of the score, for a model with a `linear_score`."""
        raise NotImplementedError

    def minimiser(self, risk: "Risk") -> Weights | None:
        """The minimiser of a risk made of this model's loss, if it has a closed form."""
        return None

    def gaussian_loss(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar | None:
        """E loss(w, X, y) for X ~ N(mean, σ²I), if that can be had without sampling."""
        return None

    def gaussian_error(self, w: Weights, mean: Features, sigma: Scalar, y: Scalar) -> Scalar | None:
        """The chance that such a row is misclassified, if that can be had without sampling."""
        return None

    def scores(self, w: Weights, x: Float[Array, "features rows"]) -> Float[Array, "*classes rows"]:
        return jax.vmap(self.score, (None, 1), -1)(w, x)

    def losses(
        self, w: Weights, x: Float[Array, "features rows"], y: Float[Array, "*labels rows"]
    ) -> Float[Array, "*labels rows"]:
        if y.ndim == 2:
            return jax.vmap(self.losses, (None, None, 0))(w, x, y)
        values = jax.vmap(self.loss, (None, 1, 0))(w, x, y)
        if values.shape != y.shape:
            raise InputError(
                f"the loss of the model {type(self).__name__} must return one number for a row, "
                f"not an array of shape {values.shape[1:]}"
            )
        return values

    def mistakes(
        self, w: Weights, x: Float[Array, "features rows"], y: Float[Array, " rows"]
    ) -> Float[Array, " rows"]:
        """The 0-1 loss of each row. A two-class score of exactly 0 counts as half a mistake."""
        scores = self.scores(w, x)
        if scores.ndim == 1:
            return (1 - jnp.sign(y * scores)) / 2
        return (class_labels(len(scores))[scores.argmax(axis=0)] != y).astype(x.dtype)

    def soft_mistakes(
        self, w: Weights, x: Float[Array, "features rows"], y: Float[Array, " rows"], width: Scalar
    ) -> Float[Array, " rows"]:
        """`mistakes` with a sigmoid for its step. Like them, it ignores the scores' scale."""
        scores = self.scores(w, x)
        margins = y * scores
        if scores.ndim == 2:
            own = class_labels(len(scores))[:, None] == y
            margins = (own * scores).sum(axis=0) - jnp.where(own, -jnp.inf, scores).max(axis=0)
        size = jnp.sqrt(jnp.mean(margins**2) + jnp.finfo(margins.dtype).tiny ** 0.5)
        return jax.nn.sigmoid(-margins / (width * size))
