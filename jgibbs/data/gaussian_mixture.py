"""Spherical Gaussian classes."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jgibbs.core import (
    Data,
    Model,
    Sample,
    Scalar,
    Setting,
    Weights,
    class_labels,
    count,
    is_traced,
    setting,
)
from jgibbs.core.transforms import refuse_gradient
from jgibbs.errors import InputError

_DISCRETE_CLASSES = (
    "class_prior has no gradient, as each row's class is a discrete draw that no softness "
    "relaxes. Sweep it instead"
)


class GaussianMixture(Data):
    """X | Y ~ N(Y·mean, σ²I) for Y = ±1, or one spherical Gaussian for each of K classes.

    Attributes:
        mean: the mean of class +1, or a (K, d) array with the mean of each class.
        sigma: the standard deviation σ of every feature within a class.
        mu: in place of `mean`, the mean μ·(1, …, 1). With neither, that mean has norm 1.
        d: the number of features, when there is no `mean`. By default 2.
        class_prior: the share of class +1, or K shares. By default they are equal.
    """

    mean: Setting = setting(None, ndim=2)
    sigma: Setting = setting(1.0, low=0, strict=True)
    mu: Setting = setting(None)
    d: int | None = count(None)
    class_prior: Setting = setting(None, low=0, high=1, strict=True, ndim=1)

    _sealed = ("sample",)

    def __check_init__(self) -> None:
        if self.mean is not None:
            if self.mu is not None:
                raise InputError("give mean or mu, not both: mu stands for the mean mu·(1, …, 1)")
            if self.mean.ndim == 0 or self.mean.size == 0 or self.classes < 2:
                raise InputError("mean must be a vector, or a matrix with a row for each class")
            if self.d not in (None, self.mean.shape[-1]):
                raise InputError(f"d is {self.d}, but mean has {self.mean.shape[-1]} features")
        prior = self.class_prior
        if prior is None or (prior.ndim == 0 and self.classes == 2):
            return
        if prior.shape != (self.classes,) or not (is_traced(prior) or np.isclose(prior.sum(), 1)):
            raise InputError(f"class_prior must be {self.classes} shares that add up to 1")

    @property
    def classes(self) -> int:
        return len(self.mean) if self.mean is not None and self.mean.ndim == 2 else 2

    @property
    def class_means(self) -> Float[Array, "classes features"]:
        if self.mean is not None and self.mean.ndim == 2:
            return jnp.asarray(self.mean)
        d = self.d or 2
        if self.mean is None:
            return jnp.outer(class_labels(2), jnp.full(d, d**-0.5 if self.mu is None else self.mu))
        return jnp.outer(class_labels(2), self.mean)

    @property
    def class_shares(self) -> Float[Array, " classes"]:
        prior = self.class_prior
        if prior is None:
            return jnp.full(self.classes, 1 / self.classes)
        return jnp.asarray(prior) if prior.ndim else jnp.stack([1 - prior, prior])

    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        means = self.class_means
        # One call, as each costs compile time. It is in float32, which is faster and gives both
        # precisions the same data, and by rows, so that fewer rows are a prefix of more.
        shape, above_minus_one = (rows, 1 + means.shape[1]), np.float32(-1 + 2**-24)
        uniform = jax.random.uniform(key, shape, jnp.float32, above_minus_one, 1).T
        noise = math.sqrt(2) * jax.lax.erf_inv(uniform[1:]).astype(means.dtype)
        edges = refuse_gradient(jnp.cumsum(self.class_shares)[:-1], _DISCRETE_CLASSES)
        passed = uniform[0] >= (2 * edges[:, None] - 1).astype(jnp.float32)
        if self.classes == 2:
            centres, y = (
                jnp.where(passed, means[1, :, None], means[0, :, None]),
                2.0 * passed[0] - 1,
            )
        else:
            y = passed.sum(axis=0)
            centres = means.T[:, y]
        return (centres + self.sigma * noise).T, y

    def population_loss(self, model: Model, w: Weights) -> Scalar | None:
        return self._over_classes(model.gaussian_loss, w)

    def population_error(self, model: Model, w: Weights) -> Scalar | None:
        return self._over_classes(model.gaussian_error, w)

    def _over_classes(self, expectation: Callable, w: Weights) -> Scalar | None:
        values = jax.vmap(expectation, (None, 0, None, 0))(
            w, self.class_means, self.sigma, class_labels(self.classes)
        )
        return None if values is None else self.class_shares @ values
