"""Entropy minimisation (Grandvalet and Bengio, 2005)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jgibbs.core import Features, Method, Model, Prepared, Risk, Rows, Scalar, Term, Trial, Weights


class EntropyMin(Method):
    """R(w, U) is the mean entropy of the model's predictions on U, plus the ridge.

    The risk is not convex. At α = ∞ the result is the minimum downhill from the supervised fit.
    """

    name = "entropy"

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return Prepared(trial.unlabeled)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        return Risk.of(
            Term(model, labeled, 1 / (1 + eta)),
            Term(_PredictiveEntropy(model), prepared.rows, eta / (1 + eta)),
        )


class _PredictiveEntropy(Model):
    """The entropy of another model's prediction, as a loss that ignores the label."""

    model: Model

    @property
    def linear_score(self) -> bool:  # type: ignore[override]
        return self.model.linear_score

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        score = self.model.score(w, x)
        if score.ndim == 0:
            return self.score_loss(score, y)
        log_p = jax.nn.log_softmax(score)
        return -jnp.exp(log_p) @ log_p

    def score_loss(self, score: Array, y: Array) -> Array:
        # The entropy is even, and this side of it has no cancellation.
        score = jnp.where(score > 0, -score, score)
        return jax.nn.softplus(score) - score * jax.nn.sigmoid(score)

    def penalty(self, w: Weights) -> Scalar:
        return self.model.penalty(w)
