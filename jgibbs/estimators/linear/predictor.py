"""What is left of a fit: all that it takes to turn features into probabilities."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from jgibbs.compiler.precision import precision
from jgibbs.compiler.programs import outermost_jit
from jgibbs.core import Draws, Model, Weights, log_odds
from jgibbs.errors import InputError
from jgibbs.models import GaussianKernel, Logistic, Softmax, Squared
from jgibbs.scaling import Bounds, Scaling

_ROWS_AT_ONCE = 1024
_LINEAR: dict[str, type[Model]] = {"logistic": Logistic, "softmax": Softmax, "squared": Squared}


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

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for `json.dumps`.

        The model sees z = (bounds(x) − `centre`)/`scale`, followed by the constant `intercept`.
        `draws` holds its weight vectors w, and `weights` the share of each in the probabilities.
        The second class's log-odds are w·z for the `kind` logistic, 2w·z for squared, and
        2 Σ w_b exp(−‖z − centre_b‖²/(2 width²)) for gaussian-kernel. For softmax, w holds a row
        of coefficients for each class, end to end.
        """
        return {
            "centre": self.scaling.centre.tolist(),
            "scale": self.scaling.scale.tolist(),
            "bounds": np.array(self.scaling.bounds).tolist(),
            "intercept": self.scaling.intercept,
            "model": _describe(self.model),
            "draws": self.draws.tolist(),
            "weights": self.weights.tolist(),
        }

    @staticmethod
    def from_dict(content: dict[str, Any], features: int, classes: int) -> "Predictor":
        kind = content["model"]["kind"]

        def array(values: Any, *shape: int) -> np.ndarray:
            return np.array(values, np.float64).reshape(shape)

        model: Model
        if kind == "gaussian-kernel":
            centres = array(content["model"]["centres"], -1, features + 1)
            model, parameters = GaussianKernel(centres, content["model"]["width"]), len(centres)
        else:
            model = _LINEAR[kind]()
            parameters = (features + 1) * (classes if model.many_classes else 1)
        centre, scale = (array(content[name], features) for name in ("centre", "scale"))
        weights = array(content["weights"], -1)
        draws = array(content["draws"], len(weights), parameters)
        bounds = Bounds(*array(content["bounds"], 3, features))
        scaling = Scaling(centre, scale, float(content["intercept"]), bounds)
        return Predictor(scaling, model, draws, weights)


class Fitted(NamedTuple):
    """A predictor, and each round's pseudo-labels on the way to it, with −1 for none."""

    predictor: Predictor
    pseudo_labels: np.ndarray


def _describe(model: Model) -> dict[str, Any]:
    if isinstance(model, GaussianKernel) and type(model.head) is Squared:
        centres, width = model.centres.tolist(), float(model.width)
        return {"kind": "gaussian-kernel", "centres": centres, "width": width}
    for kind, known in _LINEAR.items():
        if type(model) is known:
            return {"kind": kind}
    raise InputError(f"the model {model!r} cannot be saved as plain data. Pickle the classifier")


def log_odds_per_score(model: Model) -> float:
    """A squared loss's score estimates 2p − 1, which near p = ½ is half the log-odds."""
    head = model.head if isinstance(model, GaussianKernel) else model
    return 2.0 if isinstance(head, Squared) else 1.0


@outermost_jit
def _log_proba(
    model: Model, draws: Draws, weights: Float[Array, " draws"], x: Float[Array, "features rows"]
) -> Float[Array, "classes rows"]:
    def of_draw(w: Weights) -> Float[Array, "classes rows"]:
        return jax.nn.log_sigmoid(log_odds(log_odds_per_score(model) * model.scores(w, x)))

    log_p = jax.nn.logsumexp(jax.vmap(of_draw)(draws), axis=0, b=weights[:, None, None])
    return jax.nn.log_softmax(log_p, axis=0)
