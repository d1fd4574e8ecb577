"""The data interface: where a block's rows come from, and how a stream of them can change."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jgibbs.compiler.tracing import map_in_lanes
from jgibbs.core.gaussians import Gaussians
from jgibbs.core.model import Model
from jgibbs.core.objective import Scalar, Weights
from jgibbs.core.part import Part, Setting
from jgibbs.core.rows import BLOCK_SIZE, Sample, Sizes
from jgibbs.errors import InputError

_CACHED_NUMBERS = 4096  # with more in a trial, a block's random bits overflow a CPU's cache


class DataDefaults(Part):
    """What the engine asks of a `Data`, with defaults that follow from what a user writes.

    A built-in part overrides a member to be faster or exact, or to ask the simulation for more.
    """

    _always_finite: ClassVar[bool] = False  # so its rows need no check

    if TYPE_CHECKING:

        def sample(self, key: Any, rows: int) -> Sample: ...

    @property
    def class_shares(self) -> Float[Array, " classes"] | None:
        """The population's share of each class, if it is known."""
        return None

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """Names by which another source's classes are matched. It is empty if rows have none."""
        return None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of its columns, which another source's must match, if it has any."""
        return None

    @property
    def feature_count(self) -> int:
        return eqx.filter_eval_shape(self.sample, jax.random.key(0), 1)[0].shape[-1]

    @property
    def has_intercept(self) -> bool:
        """Whether the last feature is always 1, so that no shift or noise may touch it."""
        return False

    @property
    def unlimited(self) -> bool:
        """Whether any number of rows can be drawn."""
        return True

    def block_size(self, sizes: Sizes) -> int:
        """The number of trials in a block."""
        return BLOCK_SIZE

    def precomputed(self) -> Self:
        """The same source, holding what every trial would otherwise compute from its settings."""
        return self

    def draw(self, key: PRNGKeyArray, sizes: Sizes) -> list[Sample]:
        """For each of `sizes`, one sample for each trial of a block."""
        keys = jax.random.split(key, (len(sizes), self.block_size(sizes)))
        features = self.feature_count

        def draw_each(keys: PRNGKeyArray, rows: int, stream: str) -> Sample:
            if rows == 0:
                return jnp.zeros((len(keys), 0, features)), jnp.zeros((len(keys), 0))
            one_by_one = rows * features > _CACHED_NUMBERS and jax.default_backend() == "cpu"
            lanes = 1 if one_by_one else len(keys)
            x, y = map_in_lanes(lambda key: self._sample_by_feature(key, rows, stream), keys, lanes)
            return x.swapaxes(1, 2), y

        return list(map(draw_each, keys, sizes, Sizes._fields))

    def draw_padded(self, key: PRNGKeyArray, sizes: Sizes, n: ArrayLike) -> list[Sample]:
        """Samples of these sizes that start with those which `draw` gives for n labeled rows."""
        return self.draw(key, sizes)

    def as_test_rows(self, key: PRNGKeyArray, x: Float[Array, "trials rows features"]) -> Array:
        """Each trial's labeled rows, as the block's other trials are to be tested on them."""
        return x

    @property
    def directions(self) -> Sequence[Setting]:
        """The means, of a source that `data.span.Span` can draw."""
        return ()

    @property
    def as_gaussians(self) -> Gaussians | None:
        """The population, if it is a mixture of Gaussians."""
        return None

    def population_error(self, model: Model, w: Weights) -> Scalar | None:
        """The population's 0-1 error, if it is known."""
        gaussians = self.as_gaussians
        return None if gaussians is None else gaussians.error(model, w)

    def from_raw(self, x: Array) -> Array:
        """Another source's raw features, as this one would give them."""
        if not self.has_intercept:
            return x
        return jnp.concatenate([x, jnp.ones_like(x[..., :1])], axis=-1)

    def to_raw(self, x: Array) -> Array:
        """The inverse of `from_raw`."""
        return x[..., :-1] if self.has_intercept else x

    def target_from_raw(self, y: Array) -> Array:
        """Another source's real-valued target, as this one would give it."""
        return y

    def target_to_raw(self, y: Array) -> Array:
        return y

    def for_regression(self) -> Self:
        """The source as a regression model reads it. A table's labels then become numbers."""
        return self

    def with_unlabeled_shares(self, shares: Setting) -> Self:
        """A source whose unlabeled rows come in these class shares. Its other rows go unused."""
        raise InputError(
            f"unlabeled_prior needs a source that can draw by class, and {type(self).__name__} "
            "cannot. Give unlabeled= a source of its own"
        )

    def sample_outliers(self, key: PRNGKeyArray, wanted: Bool[Array, " rows"]) -> Array:
        """Features of shape (rows, features) that belong to no class, wherever one is wanted."""
        raise NotImplementedError

    def check_outliers(self, rows: float) -> None:
        """Raise `InputError` if a trial cannot have about this many outliers."""
        if not self.overrides("sample_outliers"):
            raise InputError(f"outliers needs sample_outliers, which {type(self).__name__} lacks")

    def _sample_by_feature(self, key: PRNGKeyArray, rows: int, stream: str) -> tuple[Array, Array]:
        """With rows on the last axis, as a block holds them, so that it needs no second copy."""
        x, y = self.sample(key, rows)
        if jnp.ndim(x) != 2 or len(x) != rows or jnp.shape(y) != (rows,):
            raise InputError(
                f"the data source {type(self).__name__} must return x of shape ({rows}, features) "
                f"and y of shape ({rows},), not {jnp.shape(x)} and {jnp.shape(y)}"
            )
        return jnp.asarray(x, float).T, jnp.asarray(y, float)


class Data(DataDefaults):
    """A source of labeled rows. Only `sample` has to be written.

    The engine derives the rest, in `DataDefaults`.
    """

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, rows: int) -> Sample:
        """Independent rows `(x, y)`. `y` is ±1, or 0, 1, 2, … for more than two classes."""

    @property
    def classes(self) -> int:
        """Their number, or 1 if the target is a real number."""
        return 2

    def population_loss(self, model: Model, w: Weights) -> Scalar | None:
        """E model.loss(w, X, Y), if it is known. Otherwise the block's other rows estimate it."""
        gaussians = self.as_gaussians
        return None if gaussians is None else gaussians.loss(model, w)


class Change(Part):
    """How the labeled or the unlabeled rows differ from the test population. Write `apply`.

    Attributes:
        stream: `labeled` or `unlabeled`, if the change has a meaning for only one of them.
        differentiable: its settings move rows smoothly, or `log_chance` covers its draws. If
            not, a gradient that reaches its settings raises an error.
        independent: it changes each row independently of the others, unlike flipping exactly a
            fifth of the labels. Control variates are used only then.
    """

    stream: ClassVar[str | None] = None
    differentiable: ClassVar[bool] = False
    independent: ClassVar[bool] = False

    @abc.abstractmethod
    def apply(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Sample:
        """One trial's rows after the change. `x` has the shape (rows, features)."""

    def redraw(self, source: Data) -> Data:
        """The source to draw from, for a change that cannot be made to rows once drawn."""
        return source

    def log_chance(self, key: PRNGKeyArray, x: Array, y: Array, data: Data) -> Scalar | None:
        """The log-probability of the discrete draws of `apply`, which gives them a gradient."""
        return None

    def move(self, gaussians: Gaussians) -> Gaussians | None:
        """A Gaussian population after the change, if it is still one. Risks then stay exact."""
        return None

    @property
    def directions(self) -> Sequence[Setting]:
        """If it is `rotation_invariant`, the vectors that a rotation has to turn too."""
        return ()

    def with_directions(self, directions: Sequence[Setting]) -> Self:
        """The change with its `directions` in other coordinates."""
        return self

    def check(self, data: Data, rows: int) -> None:
        """Raise `InputError` if the change has no meaning for this many rows of this source."""
