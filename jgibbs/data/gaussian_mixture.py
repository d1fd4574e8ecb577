"""Gaussian classes, with one covariance for all or one for each."""

import math
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgibbs.compiler.random import (
    categorical,
    normal_rows,
    uniform_and_named_normal_rows,
    uniform_and_normal_rows,
)
from jgibbs.compiler.tracing import in_memory, is_traced
from jgibbs.core import Data, Gaussians, Part, Sample, Setting, class_labels, count, flag, setting
from jgibbs.core.gradients import freeze, refuse_gradient
from jgibbs.errors import InputError

MAX_CORRELATED_FEATURES = 5000  # their covariance is held as a dense matrix
_MOST_COVARIANCES = 2 * MAX_CORRELATED_FEATURES**2  # entries, over all classes
# A singular covariance is factored with each variance raised by √d times this share of itself,
# which outweighs the rounding of its entries to float32.
_JITTER = 1e-6
_FEW_FEATURES = 4  # up to here a product that is written out fuses with the draw
_WIDE = 256  # with fewer features, whole rows cost too little to draw them in their own span
_DISCRETE_CLASSES = (
    "class_prior has no gradient, as each row's class is a discrete draw that no softness "
    "relaxes. Sweep it instead"
)


class GaussianMixture(Data):
    """X | Y ~ N(Y·mean, Σ) for Y = ±1, or one Gaussian for each of K classes. By default Σ = σ²I.

    Attributes:
        mean: the mean of class +1, or a (K, d) array with the mean of each class.
        sigma: the standard deviation σ of every feature within a class.
        mu: the mean is μ·(1, …, 1). With no `mean`, `mu` or `norm`, its norm is 1.
        d: the number of features. By default 2.
        class_prior: the share of class +1, or K shares. By default they are equal.
        norm: the length of that mean, in place of `mu`.
        correlation: ρ, which gives features i and j the correlation ρ^|i − j| within a class.
        covariance: in place of `correlation`, any positive semidefinite matrix, or one for each
            class in sorted order. Σ is σ² times it.
        intercept: add a last feature that is always 1, under the ridge like the others.
        whole_rows: draw all d features, even where wide rows could be drawn in their own span.
    """

    mean: Setting = setting(None, ndim=2, option=False)
    sigma: Setting = setting(1.0, low=0, strict=True)
    mu: Setting = setting(None)
    d: int | None = count(None, high=10**7)
    class_prior: Setting = setting(None, low=0, high=1, strict=True, ndim=1)
    norm: Setting = setting(None, low=0)
    correlation: Setting = setting(None, low=-1, high=1, strict=True)
    covariance: Setting = setting(None, ndim=3, option=False)
    intercept: bool = flag(False)
    whole_rows: bool = flag(False)
    _known_root: Array | None = eqx.field(default_factory=lambda: None, init=False, repr=False)

    _sealed = ("sample",)
    _always_finite = True
    _spellings = ("mu", "norm")

    def __check_init__(self) -> None:
        Part.__check_init__(self)  # Equinox would check each field only after this
        if sum(value is not None for value in (self.mean, self.mu, self.norm)) > 1:
            raise InputError("give mean or mu or norm, not two of them: each sets the mean")
        if self.mean is not None:
            if self.mean.ndim == 0 or self.mean.size == 0 or self.classes < 2:
                raise InputError("mean must be a vector, or a matrix with a row for each class")
            if self.d not in (None, self.mean.shape[-1]):
                raise InputError(f"d is {self.d}, but mean has {self.mean.shape[-1]} features")
        if self.covariance is not None:
            self._check_covariance()
        if self.class_prior is not None:
            check_shares("class_prior", self.class_prior, self.classes)
        if self.correlation is not None and self.noisy_features > MAX_CORRELATED_FEATURES:
            raise InputError(f"correlation needs d to be at most {MAX_CORRELATED_FEATURES:,}")

    @property
    def classes(self) -> int:
        return len(self.mean) if self.mean is not None and self.mean.ndim == 2 else 2

    @property
    def noisy_features(self) -> int:
        """d, which leaves out the intercept."""
        if self.mean is not None:
            return self.mean.shape[-1]
        return self.d or (self.covariance.shape[-1] if np.ndim(self.covariance) else 2)

    @property
    def feature_count(self) -> int:
        return self.noisy_features + self.intercept

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @property
    def class_means(self) -> Float[Array, "classes d"]:
        if self.mean is not None:
            two_classes = self.mean.ndim == 1
            return jnp.outer(class_labels(2), self.mean) if two_classes else jnp.asarray(self.mean)
        return jnp.outer(class_labels(2), jnp.full(self.noisy_features, self.directions[0], float))

    @property
    def class_shares(self) -> Float[Array, " classes"]:
        if self.class_prior is None:
            return jnp.full(self.classes, 1 / self.classes)
        return jnp.asarray(as_shares(self.class_prior))

    @property
    def as_gaussians(self) -> Gaussians:
        means, labels = self.from_raw(self.class_means), class_labels(self.classes)
        shares = jnp.diag(self.class_shares)
        return Gaussians(means, labels, shares, self.sigma, self._root, self.noisy_features)

    @property
    def rotation_invariant(self) -> bool:  # type: ignore[override]
        return self._is_wide_and_spherical and not self.whole_rows

    @property
    def _is_wide_and_spherical(self) -> bool:
        return self.covariance is None and self.correlation is None and self.noisy_features >= _WIDE

    @property
    def directions(self) -> Sequence[Setting]:
        if self.mean is not None:
            return [self.mean] if self.mean.ndim == 1 else list(self.mean)
        norm = np.float64(1) if self.norm is None else self.norm
        return [norm * self.noisy_features**-0.5 if self.mu is None else self.mu]

    def with_directions(self, directions: Float[Array, "directions d"]) -> Self:
        """The mixture with its `directions` in other coordinates, which may be fewer."""
        mean = directions if len(directions) > 1 else directions[0]
        return self.replace(mean=mean, mu=None, norm=None, d=None)

    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        d = self.noisy_features
        if not self._is_wide_and_spherical:
            return self.rows_from(*uniform_and_normal_rows(key, d, rows))
        # A row's class and its noise along the mean are those that it has in its own span, which
        # partly pairs the cells that can use that with those that cannot.
        (uniform,), drawn = uniform_and_named_normal_rows(key, 1, np.arange(1 + d), rows)
        # Fused with the product below, they would be computed twice, and not vectorised.
        along, normal = in_memory(lambda: (drawn[0], drawn[1:]), jax.random.key_data(key)[0])
        axis = jnp.broadcast_to(jax.lax.stop_gradient(self.directions[0]), d)
        axis /= jnp.abs(axis).max()  # so that no square underflows. A mean of 0 has no axis
        axis = jnp.nan_to_num(axis / jnp.linalg.norm(axis)).astype(normal.dtype)
        return self.rows_from(uniform, normal + axis[:, None] * (along - axis @ normal))

    def rows_from(self, uniform: Float[Array, " rows"], normal: Float[Array, "d rows"]) -> Sample:
        """The rows whose classes and noise these random numbers give."""
        shares = refuse_gradient(self.class_shares, _DISCRETE_CLASSES)
        means, index = self.class_means, categorical(uniform, shares)
        if self.classes == 2:
            centres, y = jnp.where(index, means[1, :, None], means[0, :, None]), 2.0 * index - 1
        else:
            centres, y = means.T[:, index], index
        root = self._root
        if root is None or root.ndim == 2:
            noise = self._noise(normal, root)
        else:
            each_class = [self._noise(normal, own) for own in root]
            noise = jax.lax.select_n(jnp.broadcast_to(index, normal.shape).astype(int), *each_class)
        return self.from_raw((centres + noise).T), y

    def with_unlabeled_shares(self, shares: Setting) -> Self:
        changed = self.replace(class_prior=freeze(shares) if is_traced(shares) else shares)
        return changed._with_root(self._known_root)

    def precomputed(self) -> Self:
        return self._with_root(self._root)

    def sample_outliers(self, key: PRNGKeyArray, wanted: Bool[Array, " rows"]) -> Array:
        """N(0, Σ), with the average of the classes' covariances."""
        root = _cholesky(self.covariance.mean(0)) if np.ndim(self.covariance) == 3 else self._root
        normal = normal_rows(key, self.noisy_features, len(wanted))
        return self.from_raw(self._noise(normal, root).T)

    def _noise(
        self, normal: Float[Array, "d rows"], root: Float[Array, "d d"] | None
    ) -> Float[Array, "d rows"]:
        normal = normal.astype(float)
        if root is not None and len(root) <= _FEW_FEATURES:
            normal = sum(root[:, k, None] * normal[k] for k in range(len(root)))  # type: ignore[assignment]
        elif root is not None:
            normal = root @ normal
        return self.sigma * normal

    @property
    def _root(self) -> Float[Array, "*classes d d"] | None:
        """The Cholesky factor of Σ/σ², or None for the identity."""
        if self._known_root is not None:
            return self._known_root
        if self.covariance is not None:
            return _cholesky(self.covariance)
        if self.correlation is None:
            return None
        index, rho = jnp.arange(self.noisy_features), self.correlation
        # A running product, since a power has no derivative at ρ = 0.
        powers, lag = jnp.cumprod(jnp.where(index > 0, rho, 1)), index[:, None] - index
        return jnp.tril(powers[jnp.abs(lag)]) * jnp.where(index > 0, jnp.sqrt(1 - rho**2), 1)

    def _with_root(self, root: Array | None) -> Self:
        return eqx.tree_at(lambda data: data._known_root, self, root, is_leaf=lambda x: x is None)

    def _check_covariance(self) -> None:
        matrix = self.covariance
        if self.correlation is not None:
            raise InputError("give correlation or covariance, not both")
        square = (self.noisy_features,) * 2
        if matrix.size == 0 or matrix.shape not in (square, (self.classes, *square)):
            raise InputError(
                f"covariance must be a d × d matrix or one for each class, of shape {square} or "
                f"{(self.classes, *square)}, not {matrix.shape}"
            )
        check_covariance_size(matrix.shape)
        if is_traced(matrix):
            return
        if np.abs(matrix - matrix.mT).max() > 1e-6 * np.abs(matrix).max():
            raise InputError("covariance must be symmetric")
        constant = np.diagonal(matrix, axis1=-2, axis2=-1) == 0
        try:
            np.linalg.cholesky(matrix + _jitter(matrix) / 2)
            is_valid = not matrix[constant].any()
        except np.linalg.LinAlgError:
            is_valid = False
        if not is_valid:
            raise InputError("covariance must be positive definite or semidefinite")


def check_covariance_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > _MOST_COVARIANCES:
        raise InputError(
            f"a covariance of shape {shape} is too large to hold. It may have "
            f"{_MOST_COVARIANCES:,} entries, as two classes of {MAX_CORRELATED_FEATURES:,} "
            "features do"
        )


@jax.jit
def _cholesky(covariance: Setting) -> Float[Array, "*classes d d"]:
    """A lower triangular root, even of a singular matrix. A constant feature stays constant."""
    covariance = jnp.asarray(covariance, float)
    if covariance.ndim == 3:  # on a batch of large matrices, jaxlib's LAPACK calls can deadlock
        return jax.lax.map(_cholesky, covariance)
    is_singular = jnp.isnan(jnp.linalg.cholesky(jax.lax.stop_gradient(covariance))).any()
    root = jnp.linalg.cholesky(covariance + is_singular * _jitter(covariance))
    return root * (jnp.diag(covariance) > 0)[:, None]


def _jitter(covariance: Setting) -> Setting:
    xp, d = covariance.__array_namespace__(), covariance.shape[-1]
    variances = xp.linalg.diagonal(covariance)
    return xp.eye(d) * (_JITTER * d**0.5 * variances + (variances == 0))[..., None]


def as_shares(prior: Setting) -> Setting:
    """One share for each class, from those or from the share of class +1."""
    return prior if prior.ndim else np.array([1, 0]) + prior * np.array([-1, 1])


def check_shares(name: str, prior: Setting, classes: int) -> None:
    if prior.ndim == 0 and classes == 2:
        return
    if prior.shape != (classes,) or not (is_traced(prior) or np.isclose(prior.sum(), 1)):
        raise InputError(f"{name} must be {classes} shares that add up to 1, one for each class")
