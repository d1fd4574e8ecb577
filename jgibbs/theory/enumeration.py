"""Every term of Theorem 1 of He et al. (2023) in a finite world, each from its definition."""

import math
from dataclasses import dataclass, field, replace
from itertools import combinations
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float, Scalar
from scipy.special import gammaln

from jgibbs.errors import InputError
from jgibbs.theory.numerics import as_floats, check_choice

Labels = Literal["teacher", "independent", "true", "entropy"]

# Probabilities stay logarithms, so that an underflow is never mistaken for an impossible event.
# A finite stand-in for log 0 keeps 0·log 0 and its derivatives at 0.
_LOG_ZERO = -1e30
_TIE = 1e-6  # risks this close are equal but for rounding


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FiniteWorld:
    """Finitely many inputs, classes and hypotheses, with a uniform prior.

    `p_xy[x][y]` is the population and `predictions[w][x]` the class that hypothesis w gives x,
    as arrays or nested lists, under the 0-1 loss. Give `predictions[w][x][y]`, the probability of
    each class, for the log loss. The weight `eta` is m/n unless given. `labels` says how each of
    the m unlabeled rows gets its label:

    - "teacher": from a hypothesis drawn afresh from the supervised Gibbs posterior of S at
      `teacher_alpha`, which may be infinite. With chance `flip` another class replaces it.
    - "independent": the same, from an independent copy of S. Equation (8) of He et al. (2023)
      then holds.
    - "true": it keeps its own, and equation (10) holds too. `flip` does not apply.
    - "entropy": it gets none, and its loss is the entropy of the prediction, as in Corollary 3.
    """

    p_xy: Any
    predictions: Any
    n: int = field(metadata={"static": True})
    m: int = field(metadata={"static": True})
    alpha: Any
    teacher_alpha: Any = math.inf
    flip: Any = 0.0
    labels: Labels = field(default="teacher", metadata={"static": True})
    eta: Any = None


def checked(world: FiniteWorld) -> FiniteWorld:
    """The world with its tables as arrays. Values are checked unless they are being traced."""
    check_choice("labels", world.labels, get_args(Labels))
    for name, size, least in [("n", world.n, 1), ("m", world.m, 0)]:
        if not isinstance(size, Integral) or size < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {size!r}")
    try:
        p_xy, predictions = jnp.asarray(world.p_xy), jnp.asarray(world.predictions)
    except (TypeError, ValueError) as error:
        raise InputError("p_xy and predictions must be rectangular tables of numbers") from error
    if p_xy.ndim != 2 or p_xy.shape[1] < 2:
        raise InputError(f"p_xy must be (inputs, classes) with 2 classes or more, not {p_xy.shape}")
    if predictions.shape[1:] not in (p_xy.shape[:1], p_xy.shape) or predictions.size == 0:
        raise InputError(
            f"predictions must be (hypotheses, {len(p_xy)}) classes or (hypotheses, {len(p_xy)}, "
            f"{p_xy.shape[1]}) probabilities, not {predictions.shape}"
        )

    eta = world.m / world.n if world.eta is None or world.m == 0 else world.eta
    classes = range(p_xy.shape[1])
    rules: list[tuple[Any, Any, str]] = [
        (p_xy, lambda p: (p >= 0) & (abs(p.sum() - 1) < 1e-6), "p_xy must be a distribution"),
        (predictions, lambda y: np.isin(y, classes), "predictions must index p_xy's columns")
        if predictions.ndim == 2
        else (predictions, _are_chances, "predictions must be positive and add up to 1 for each x"),
        (world.alpha, lambda a: 0 < a < np.inf, "alpha must be positive and finite"),
        (world.teacher_alpha, lambda a: a >= 0, "teacher_alpha must not be negative"),
        (world.flip, lambda f: 0 <= f <= 1, "flip must be between 0 and 1"),
        (eta, lambda e: 0 <= e < np.inf, "eta must be finite and not negative"),
    ]
    for value, holds, message in rules:
        if not isinstance(value, jax.core.Tracer) and not np.all(holds(np.asarray(value))):
            raise InputError(message)
    return replace(world, p_xy=p_xy, predictions=predictions, eta=eta)


def _are_chances(p: np.ndarray) -> np.ndarray:
    return (p > 0) & (abs(p.sum(axis=-1, keepdims=True) - 1) < 1e-6)


class Enumeration(NamedTuple):
    """Exact values, informations in nats, with W the hypothesis and Û the pseudo-labeled rows.

    Theorem 1:     gen_error = gen_from_skl + gen_from_partition
    Its first term: skl = I_SKL(W, Û; S) − I_SKL(Û; S) where those are finite
    Equation (7):  skl = conditional_mutual + conditional_divergence
    Equation (8):  gen_error = (1 + η)/α · (conditional_mutual + conditional_lautum)
    Equation (10): gen_error_all = (mutual_all + lautum_all)/α

    `fitted`, `swapped` and `refitted` are what `minimiser_limit` takes. Ties are split evenly.
    """

    gen_error: Scalar
    train_risk: Scalar
    risk: Scalar
    excess_risk: Scalar
    # E KL(P(W | S, Û) ‖ P(W | S′, Û)), which is finite even where the lautums are not.
    skl: Scalar
    log_partition_gap: Scalar
    gen_from_skl: Scalar
    gen_from_partition: Scalar
    # Between (W, Û) and S.
    mutual_w_pseudo_labeled: Scalar
    lautum_w_pseudo_labeled: Scalar
    # Between Û and S.
    mutual_pseudo_labeled: Scalar
    lautum_pseudo_labeled: Scalar
    # Between W and S, given Û.
    conditional_mutual: Scalar
    conditional_lautum: Scalar
    # D(P(W | Û) ‖ P(W | S, Û)), averaged over independent S and Û.
    conditional_divergence: Scalar
    # E[L_P(W) − L̄(W; S, Û)], and the informations between W and (S, Û).
    gen_error_all: Scalar
    mutual_all: Scalar
    lautum_all: Scalar
    fitted: Scalar
    swapped: Scalar
    refitted: Scalar


def enumerate_world(world: FiniteWorld, max_states: int = 10_000_000) -> Enumeration:
    """Sum over every (S, Û, W), weighted by P(S) P(Û | S) exp(−α L̄(W; S, Û))/Λ(S, Û).

    The mutual information of X and Y is D(P_XY ‖ P_X P_Y), and the lautum information is the
    reverse divergence, inf if the marginals allow what the joint forbids. Rows are exchangeable,
    so a data set is enumerated by its counts, which changes no information. A world that needs
    more than `max_states` numbers in one table is refused before anything is built.
    """
    world = checked(world)
    cells, hypotheses = world.p_xy.size, len(world.predictions)
    labeled, pseudo = (math.comb(rows + cells - 1, rows) for rows in (world.n, world.m))
    if max(labeled * hypotheses * max(pseudo, cells), pseudo * cells) > max_states:
        raise InputError(
            f"this world has more than {max_states:,} states, too many to enumerate: "
            "lower n, m, or the number of inputs, classes or hypotheses"
        )
    return _enumerate(world)


@jax.jit
def _enumerate(world: FiniteWorld) -> Enumeration:
    p_xy, alpha, teacher_alpha, flip, eta = as_floats(
        world.p_xy, world.alpha, world.teacher_alpha, world.flip, world.eta
    )
    classes = p_xy.shape[1]
    chances, loss, pseudo_loss = _tables(world, p_xy)
    labeled, pseudo = _counts(world.n, p_xy.size), _counts(world.m, p_xy.size)
    errors = jnp.asarray(labeled, loss.dtype) @ loss.T
    pseudo_errors = jnp.asarray(pseudo, loss.dtype) @ pseudo_loss.T

    log_s = _log_multinomial(labeled, _log(p_xy))
    # The entropy ignores the hidden labels, so carrying them along changes no information.
    if world.labels in ("true", "entropy"):
        log_u_given_s = _log_multinomial(pseudo, _log(p_xy))
    else:
        log_teacher = _log_teacher(errors, teacher_alpha / world.n)
        log_label = _log((1 - flip) * chances + flip * (1 - chances) / (classes - 1))
        log_label = logsumexp(log_teacher[..., None, None] + log_label, axis=1)
        log_u_given_s = _log_multinomial(pseudo, _log(p_xy.sum(1, keepdims=True)) + log_label)
    if world.labels == "independent":
        log_u_given_s = logsumexp(log_s[:, None] + log_u_given_s, axis=0)

    # From here on the axes are (S, Û, W).
    log_s = log_s[:, None, None]
    labeled_risk = errors[:, None] / world.n
    training_risk = (labeled_risk + eta * pseudo_errors / max(world.m, 1)) / (1 + eta)
    log_partition = logsumexp(-alpha * training_risk, axis=2, keepdims=True) - math.log(len(loss))
    log_posterior = log_softmax(-alpha * training_risk, axis=2)
    log_su = log_s + log_u_given_s[..., None]
    log_joint = log_su + log_posterior
    log_u = logsumexp(log_su, axis=0, keepdims=True)
    log_uw = logsumexp(log_joint, axis=0, keepdims=True)
    log_w = logsumexp(log_uw, axis=1, keepdims=True)

    joint, population_risk = jnp.exp(log_joint), loss @ p_xy.ravel()
    risk, train_risk = jnp.sum(joint * population_risk), jnp.sum(joint * labeled_risk)
    swapped_log_posterior = jnp.sum(jnp.exp(log_s) * log_posterior, axis=0)
    skl = jnp.sum(joint * (log_posterior - swapped_log_posterior))
    gap = jnp.sum((jnp.exp(log_su) - jnp.exp(log_s + log_u)) * log_partition)
    log_markov = log_su + log_uw - log_u
    least = training_risk.min(axis=2, keepdims=True)
    ties = training_risk <= least + _TIE
    minimiser_joint = jnp.exp(log_su) * ties / ties.sum(axis=2, keepdims=True)
    return Enumeration(
        gen_error=risk - train_risk,
        train_risk=train_risk,
        risk=risk,
        excess_risk=risk - population_risk.min(),
        skl=skl,
        log_partition_gap=gap,
        gen_from_skl=(1 + eta) / alpha * skl,
        gen_from_partition=(1 + eta) / alpha * gap,
        mutual_w_pseudo_labeled=_divergence(log_joint, log_s + log_uw),
        lautum_w_pseudo_labeled=_divergence(log_s + log_uw, log_joint),
        mutual_pseudo_labeled=_divergence(log_su, log_s + log_u),
        lautum_pseudo_labeled=_divergence(log_s + log_u, log_su),
        conditional_mutual=_divergence(log_joint, log_markov),
        conditional_lautum=_divergence(log_markov, log_joint),
        conditional_divergence=_divergence(log_s + log_uw, log_s + log_u + log_posterior),
        gen_error_all=risk - jnp.sum(joint * training_risk),
        mutual_all=_divergence(log_joint, log_su + log_w),
        lautum_all=_divergence(log_su + log_w, log_joint),
        fitted=jnp.sum(jnp.exp(log_su) * least),
        swapped=jnp.sum(jnp.exp(log_s) * minimiser_joint.sum(axis=0) * training_risk),
        refitted=jnp.sum(jnp.exp(log_s + log_u) * least),
    )


def _tables(world: FiniteWorld, p_xy: Array) -> tuple[Array, Array, Array]:
    """Each hypothesis's chance of each class, and its loss on a labeled and an unlabeled (x, y)."""
    if world.predictions.ndim == 2:
        chances = jax.nn.one_hot(world.predictions, p_xy.shape[1], dtype=p_xy.dtype)
        loss = 1 - chances
    else:
        chances = world.predictions.astype(p_xy.dtype)
        loss = -jnp.log(chances)
    entropy = jnp.broadcast_to(jnp.sum(chances * loss, axis=2, keepdims=True), loss.shape)
    pseudo_loss = entropy if world.labels == "entropy" else loss
    return chances, loss.reshape(len(loss), -1), pseudo_loss.reshape(len(loss), -1)


def _counts(rows: int, cells: int) -> np.ndarray:
    """Every way to deal the rows into cells, as the gaps between cells − 1 dividers."""
    slots = rows + cells - 1
    dividers = np.array(list(combinations(range(slots), cells - 1)))
    return np.diff(dividers, prepend=-1, append=slots) - 1


def _log_multinomial(
    counts: np.ndarray, log_p: Float[Array, "*batch inputs classes"]
) -> Float[Array, "*batch sets"]:
    log_orderings = gammaln(counts.sum(1) + 1) - gammaln(counts + 1).sum(1)
    log_p = log_p.reshape(*log_p.shape[:-2], -1)
    return log_p @ jnp.asarray(counts.T, log_p.dtype) + jnp.asarray(log_orderings, log_p.dtype)


def _log_teacher(
    errors: Float[Array, "sets hypotheses"], penalty: Scalar
) -> Float[Array, "sets hypotheses"]:
    extra = errors - errors.min(axis=1, keepdims=True)
    among_ties = jnp.where(extra <= _TIE, 0, _LOG_ZERO)
    tempered = -extra * jnp.minimum(penalty, -_LOG_ZERO)
    return log_softmax(jnp.where(jnp.isinf(penalty), among_ties, tempered), axis=1)


def _log(p: Array) -> Array:
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), _LOG_ZERO)


def _divergence(log_p: Array, log_q: Array) -> Scalar:
    unsupported = jnp.any((log_p > _LOG_ZERO / 2) & (log_q < _LOG_ZERO / 2))
    # Rounding can leave a true 0 slightly negative, and the bounds take its square root.
    divergence = jnp.maximum(jnp.sum(jnp.exp(log_p) * (log_p - log_q)), 0)
    return jnp.where(unsupported, jnp.inf, divergence)
