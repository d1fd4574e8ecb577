"""Entropy minimisation (Grandvalet and Bengio, 2005)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jgibbs.core import Features, Method, Model, Prepared, Scalar, Term, Trial, Weights


class EntropyMin(Method):
    """R(w, U) is the mean entropy of the model's predictions on U, plus the ridge.

    The risk is not convex. At α = ∞ the result is the minimum downhill from the supervised fit.
    """

    name = "entropy"
    needs_classes = rotation_invariant = True

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return Prepared(trial.unlabeled)

    def unlabeled_risk(self, model: Model, prepared: Prepared, scale: Scalar) -> Term:
        return Term(_PredictiveEntropy(model), prepared.rows, scale)


class _PredictiveEntropy(Model):
    """The entropy of another model's prediction, as a loss that ignores the label."""

    model: Model

    def loss(self, w: Weights, x: Features, y: Scalar) -> Scalar:
        score = self.model.score(w, x)
        if score.ndim == 0:
            return _binary_entropy(score)
        log_p = jax.nn.log_softmax(score)
        return -jnp.exp(log_p) @ log_p

    def penalty(self, w: Weights) -> Scalar:
        return self.model.penalty(w)


def _binary_entropy(score: Array) -> Array:
    # The entropy is even, and this side of it has no cancellation.
    score = jnp.where(score > 0, -score, score)
    return jax.nn.softplus(score) - score * jax.nn.sigmoid(score)
