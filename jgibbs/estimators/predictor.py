"""What is left of a fit: all that it takes to turn features into probabilities."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from jgibbs.core import Draws, Model, Weights, log_odds
from jgibbs.core.compiling import outermost_jit, precision
from jgibbs.data.table import standard_scale
from jgibbs.errors import InputError

_ROWS_AT_ONCE = 1024
# Far beyond where probabilities saturate, and far short of where scores overflow.
_LARGEST = 1e100


class Scaling(NamedTuple):
    """(x − centre) / scale, with a last feature that is the constant `intercept`."""

    centre: np.ndarray
    scale: np.ndarray
    intercept: float

    @staticmethod
    def of(x: np.ndarray, standardize: bool, intercept: float) -> "Scaling":
        if max(x.max(), -x.min()) > _LARGEST:
            column = np.abs(x).max(axis=0).argmax()
            raise InputError(f"feature {column} has values beyond ±{_LARGEST:g}. Rescale it")
        if not standardize:
            return Scaling(np.zeros(x.shape[1]), np.ones(x.shape[1]), intercept)
        centre, scale = standard_scale(x)
        return Scaling(centre, np.maximum(scale, 1 / _LARGEST), intercept)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        scaled = np.empty((len(x), len(self.centre) + 1))
        features = x.clip(-_LARGEST, _LARGEST, out=scaled[:, :-1])
        features -= self.centre
        features /= self.scale
        scaled[:, -1] = self.intercept
        return scaled


class Predictor(NamedTuple):
    """A model's probabilities, averaged over weighted draws of its posterior."""

    scaling: Scaling
    model: Model
    draws: np.ndarray
    weights: np.ndarray

    def log_proba(self, x: np.ndarray) -> np.ndarray:
        """Of shape (rows, classes)."""
        parts = []
        with precision("float64"):
            for start in range(0, len(x), _ROWS_AT_ONCE):
                rows = self.scaling(x[start : start + _ROWS_AT_ONCE])
                padded = np.pad(rows.T, ((0, 0), (0, _ROWS_AT_ONCE - len(rows))))
                log_p = _log_proba(self.model, self.draws, self.weights, padded)
                parts.append(np.asarray(log_p).T[: len(rows)])
        return np.concatenate(parts)


def log_odds_per_score(model: Model) -> float:
    """A squared loss's score estimates 2p − 1, which near p = ½ is half the log-odds."""
    return 2.0 if model.quadratic else 1.0


@outermost_jit
def _log_proba(
    model: Model, draws: Draws, weights: Float[Array, " draws"], x: Float[Array, "features rows"]
) -> Float[Array, "classes rows"]:
    def of_draw(w: Weights) -> Float[Array, "classes rows"]:
        return jax.nn.log_sigmoid(log_odds(log_odds_per_score(model) * model.scores(w, x)))

    log_p = jax.nn.logsumexp(jax.vmap(of_draw)(draws), axis=0, b=weights[:, None, None])
    return jax.nn.log_softmax(log_p, axis=0)
