"""Every term of Theorem 1 of He et al. (2023) in a finite world, each from its definition."""

import math
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float, Scalar
from scipy.special import gammaln

from jgibbs.errors import InputError
from jgibbs.theory._numerics import as_floats
from jgibbs.theory.world import FiniteWorld, checked

# Probabilities stay logarithms, so that an underflow is never mistaken for an impossible event.
# A finite stand-in for log 0 keeps 0·log 0 and its derivatives at 0.
_LOG_ZERO = -1e30
_TIE = 1e-6  # risks this close are equal but for rounding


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
