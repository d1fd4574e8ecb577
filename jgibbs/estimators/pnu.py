"""PNU learning as a scikit-learn classifier."""

import math
from typing import Any

import numpy as np
from sklearn.utils import Tags

from jgibbs import pnu
from jgibbs.core import Method, Model, Sampler
from jgibbs.errors import InputError
from jgibbs.estimators.base import SemiSupervisedClassifier
from jgibbs.estimators.training import Problem
from jgibbs.methods import PNU
from jgibbs.models import GaussianKernel, Squared
from jgibbs.models.kernel import pick_centres

_BASES = ("linear", "gaussian")
# The class prior costs labeled rows × all rows, and more than these hardly sharpen it.
_MOST_ROWS_FOR_PRIOR = 4000
# A linear model's ν times n. Cross-validating it on 20 to 50 labels did worse.
_LINEAR_RIDGE = 15


class PNUClassifier(SemiSupervisedClassifier):
    """Two classes, learned from an unbiased risk that needs no pseudo-labels.

    The default model is linear, with the squared loss and ν = 15/n. Five-fold cross-validation
    chooses `mix`, and the kernels' `nu` and `relative_width`, where they are not given.
    `SemiSupervisedClassifier` describes the parameters that are not listed here.

    Args:
        mix: from −1 (the NU risk) through 0 (PN, supervised) to 1 (PU). With a `model`, or a
            class of one label, it is by default the mix of least variance.
        class_prior: the share of the second class, `classes_[1]`. By default it is the labeled
            rows' share, moved into the 95% interval that energy distances give for the others.
        basis: "linear", or "gaussian" for kernels on up to 500 rows.
        relative_width: the kernels' width, as a multiple of the median distance between them.

    Attributes:
        class_prior_: the class prior that the risk assumed.
        mix_: its mix.
    """

    _intercept = 1.0  # as in the cross-validation

    def __init__(
        self,
        *,
        mix: float | None = None,
        class_prior: float | None = None,
        basis: str = "linear",
        relative_width: float | None = None,
        model: Model | None = None,
        nu: float | None = None,
        alpha: float = math.inf,
        prior_scale: float | None = None,
        sampler: Sampler | None = None,
        standardize: bool = True,
        unlabeled: Any = "auto",
        random_state: Any = 0,
    ) -> None:
        self.mix, self.class_prior = mix, class_prior
        self.basis, self.relative_width, self.model, self.nu = basis, relative_width, model, nu
        self.alpha, self.prior_scale, self.sampler = alpha, prior_scale, sampler
        self.standardize, self.unlabeled, self.random_state = standardize, unlabeled, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _parts(self, problem: Problem, seed: int) -> tuple[Model, Method, Any]:
        if problem.classes > 2:
            raise InputError(
                "Only binary classification is supported by PNU, but the labeled rows hold "
                f"{problem.classes} classes. Use self-training or entropy minimisation"
            )
        if self.basis not in _BASES or (self.model is not None and self.basis != "linear"):
            raise InputError(f"basis must be linear, or gaussian with no model, not {self.basis!r}")
        if self.relative_width is not None and self.basis == "linear":
            raise InputError('relative_width is the width of kernels, so needs basis="gaussian"')
        x, y, pool, _ = problem
        samples = [rows[:, :-1] for rows in (x[y == 1], x[y == 0], pool)]
        prior = _estimate_prior(samples, seed) if self.class_prior is None else self.class_prior
        mix = pnu.best_mix(prior, *map(len, samples)) if self.mix is None else self.mix
        if self.model is None:
            model, mix = self._choose(samples, prior, mix, seed)
        else:
            model = self._given_model()
        method = PNU(mix, prior)
        self.class_prior_, self.mix_ = float(prior), float(mix)
        return model, method, None

    def _choose(
        self, samples: list[np.ndarray], prior: float, mix: float, seed: int
    ) -> tuple[Model, float]:
        """The squared loss's model and mix."""
        positive, negative, pool = samples
        given: dict[str, Any] = {
            name: value
            for name in ("mix", "nu", "relative_width")
            if (value := getattr(self, name)) is not None
        }
        if self.basis == "linear":
            given.setdefault("nu", _LINEAR_RIDGE / (len(positive) + len(negative)))
        shared: dict[str, Any] = {"class_prior": prior, "basis": self.basis, "seed": seed}
        if min(len(positive), len(negative)) > 1:
            classifier, settings, _ = pnu.select(positive, negative, pool, **shared, **given)
        else:
            settings = {"mix": mix, "nu": Squared().nu} | given
            classifier = pnu.fit(positive, negative, pool, **{**shared, **settings})
        head, (centres, width) = Squared(settings["nu"]), classifier.basis
        if width is None:
            return head, settings["mix"]
        centres = np.column_stack([centres, np.full(len(centres), self._intercept)])
        return GaussianKernel(centres, width, head), settings["mix"]


def _estimate_prior(samples: list[np.ndarray], seed: int) -> float:
    positives, negatives, unlabeled = map(len, samples)
    share = positives / (positives + negatives)
    if min(positives, negatives) < 2 or not unlabeled:
        return share
    _, low, high = pnu.class_prior(*(pick_centres(x, _MOST_ROWS_FOR_PRIOR, seed) for x in samples))
    if low <= share <= high:
        return share
    one_row = 1 / (unlabeled + 2)  # the risk needs a prior strictly inside (0, 1)
    return float(np.clip(np.clip(share, low, high), one_row, 1 - one_row))
