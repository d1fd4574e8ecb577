"""From the members' held-out scores to calibrated probabilities and a posterior over members."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from jgibbs.estimators.ensemble.training_set import MemberFit, TrainingSet
from jgibbs.folds import can_hold_out

# A slope multiplies scores whose root mean square is 1. Its logarithm has a normal prior.
_LOG_SLOPES = np.linspace(-5, 3, 33)
_SLOPE_SPREAD = 0.7
# The share of the loss that is the members' own, and not their mixture's. At 1 the weights are
# plain exponential weights, which put nearly all on one member as the labels grow.
_OWN_LOSS = 0.5
# Beyond this many rows the prior's pull is nil, and a colder posterior only converges slower.
_MOST_ROWS = 500
_FOLDS = 20


class Weighing(NamedTuple):
    """A member's probabilities are softmax(slope × score + offset).

    Attributes:
        held_out: each labeled row's log-probabilities under the mixture, where neither the members
            nor their slopes and weights saw its group's labels.
    """

    weights: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    held_out: np.ndarray


def weigh(data: TrainingSet, fits: Sequence[MemberFit]) -> Weighing:
    truth, folds = data.one_hot, data.folds(_FOLDS)
    scores = np.array([fit.held_out - fit.held_out.mean(axis=1, keepdims=True) for fit in fits])
    sizes = np.maximum(np.sqrt(np.mean(scores**2, axis=(1, 2))), 1e-6)
    scores /= sizes[:, None, None]
    # Few labels give the class shares only roughly, so half their log-odds is added back.
    share_power = np.array([[0.5 * fit.centred] for fit in fits])
    counts = data.weight @ truth + 1
    own_counts = data.same_group @ (data.weight[:, None] * truth)
    offsets = share_power[:, None] * np.log(counts - own_counts)

    weight = data.weight * can_hold_out(data.y, data.group)
    # The weights add up to Kish's effective number of groups, as copies are no further evidence.
    weight = weight * weight.sum() / (weight @ data.same_group @ weight or 1)
    # Each fold is weighed without its own rows, and a last one with all.
    used = weight * (folds != np.arange(folds.max() + 2)[:, None])
    fit_of_slope = [
        (log_softmax(slope * scores + offsets, axis=2) * truth).sum(axis=2) @ used.T
        for slope in np.exp(_LOG_SLOPES)
    ]
    log_prior = -(((_LOG_SLOPES - np.log(_prior_slope(data))) / _SLOPE_SPREAD) ** 2) / 2
    slopes = np.exp(softmax(np.transpose(fit_of_slope) + log_prior, axis=2) @ _LOG_SLOPES)

    products, log_p = [], np.empty_like(scores)
    for fold, (slope, rows) in enumerate(zip(slopes, used, strict=True)):
        of_members = log_softmax(slope[:, None, None] * scores + offsets, axis=2)
        log_p[:, folds == fold] = of_members[:, folds == fold]
        errors = ((np.exp(of_members) - truth) * np.sqrt(rows)[:, None]).reshape(len(fits), -1)
        products.append(errors @ errors.T * _MOST_ROWS / max(rows.sum(), _MOST_ROWS))
    weights = gibbs_weights(np.array(products), np.array([fit.prior for fit in fits]))
    held_out = logsumexp(log_p, axis=0, b=weights[folds].T[:, :, None])
    return Weighing(weights[-1], slopes[-1] / sizes, share_power * np.log(counts), held_out)


def _prior_slope(data: TrainingSet) -> float:
    """The slope to expect, which decides the confidence where the labels are too few to.

    What a few labels show in many features is mostly noise, so it starts near 0 there. With more
    classes, the right one must stand further out. The constants were fitted on the design tables
    and on sentence embeddings.
    """
    rivals = data.classes - 1
    noise = (16 + len(data.varying) / 4) / (rivals * len(data.y) ** 2)
    return rivals / (1 + noise)


def gibbs_weights(products: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The weights w that minimise loss(w) + KL(w ‖ prior), for each matrix of a batch.

    `products` holds the inner products of the members' errors. So its diagonal holds their Brier
    scores, and wᵀ products w is their mixture's. The loss blends the two, as in Q-aggregation
    (Dai, Rigollet and Zhang, 2012), and the answer is the Gibbs posterior of the loss's gradient.
    """
    own = np.diagonal(products, axis1=1, axis2=2)
    linear = _OWN_LOSS * own - np.log(prior)
    curvature = 2 * (1 - _OWN_LOSS) * products
    # Mirror descent. On the simplex, only the distances between members limit its step.
    distances = own[:, :, None] + own[:, None] - 2 * products
    step = 1 / (1 + (1 - _OWN_LOSS) * distances.max() / 2)
    logits = np.zeros_like(own)
    for _ in range(int(12 / step)):
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        logits -= step * (logits + linear + (curvature @ weights[:, :, None])[:, :, 0])
    return softmax(logits, axis=1)
