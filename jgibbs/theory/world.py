"""A learning problem small enough to enumerate."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jgibbs.errors import InputError
from jgibbs.theory._numerics import check_choice

Labels = Literal["teacher", "independent", "true", "entropy"]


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
