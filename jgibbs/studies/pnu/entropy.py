"""Entropy minimisation on a fixed basis, for a whole grid of settings at once.

It is `EntropyMin`'s risk. The table needs 58,000 fits with 350 weights each, which only
sharing one preconditioner and one matrix product between the candidates makes affordable.
"""

import numpy as np
from jaxtyping import Float

from jgibbs.pnu import Basis
from jgibbs.pnu.inputs import Samples

MAX_STEPS = 300
_TOLERANCE = 1e-4  # on the root mean square of a step's change in the scores
# The largest second derivatives, in the score, of the logistic loss and of the entropy.
_LOGISTIC_CURVATURE, _ENTROPY_CURVATURE = 0.25, 0.08


def entropy_minimisers(
    basis: Basis, samples: Samples, class_prior: float, etas: np.ndarray, ridges: np.ndarray
) -> Float[np.ndarray, "etas ridges basis"]:
    """Descend from 0 on [PN logistic risk + η · mean entropy on U] / (1 + η) + (ν/2)‖w‖²."""
    counts = [len(x) for x in samples]
    n = counts[0] + counts[1]
    weight = np.repeat(np.divide([1 - class_prior, class_prior, 1], counts), counts)
    bound = weight * np.repeat(
        [_LOGISTIC_CURVATURE, _ENTROPY_CURVATURE * etas.max()], [n, counts[2]]
    )
    features = basis(np.concatenate(samples))
    scaled = features * np.sqrt(bound)[:, None]
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    felt = values > 1e-5 * ridges.min()
    values, vectors = values[felt], vectors[:, felt]
    eta, ridge = (axis.reshape(-1, 1) for axis in np.meshgrid(etas, ridges, indexing="ij"))
    y = np.repeat([-1, 1], counts[:2])
    arrays = (features @ vectors, y, weight, values, eta, (1 + eta) * ridge)
    w = _descend(*(array.astype(np.float32) for array in arrays))
    return (w @ vectors.T).reshape(len(etas), len(ridges), -1)


def _descend(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    curvature: np.ndarray,
    eta: np.ndarray,
    ridge: np.ndarray,
) -> np.ndarray:
    """Nesterov's method with restarts. A candidate leaves the batch when it has settled."""
    n, x_t = len(y), np.ascontiguousarray(x.T)
    result = np.zeros((len(eta), len(curvature)), x.dtype)
    active, w, velocity = np.arange(len(eta)), result.copy(), result.copy()
    age = np.zeros_like(eta)
    for _ in range(MAX_STEPS):
        ahead = w + age / (age + 3) * velocity
        score = ahead @ x_t
        tanh = np.tanh(score / 2)
        slope = eta * score * (tanh * tanh - 1) / 4
        slope[:, :n] = (tanh[:, :n] - y) / 2
        gradient = (slope * weight) @ x + ridge * ahead
        velocity = ahead - gradient / (curvature + ridge) - w
        result[active] = w = w + velocity
        age = (age + 1) * (np.vecdot(gradient, velocity)[:, None] < 0)
        moving = np.vecdot(velocity, (curvature + ridge) * velocity) > _TOLERANCE**2
        if not moving.all():
            state = (active, w, velocity, age, eta, ridge)
            active, w, velocity, age, eta, ridge = (part[moving] for part in state)
        if not len(active):
            break
    return result
