"""Three streams of rows: the test population, the labeled rows and the unlabeled rows."""

import functools
import zlib
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jgibbs.core import (
    NO_CLASS,
    REAL,
    Change,
    Data,
    Gaussians,
    Rows,
    Sample,
    Sizes,
    class_labels,
    one_hot,
)
from jgibbs.core.gradients import freeze, gradient_only, refuse_gradients
from jgibbs.errors import InputError


class Stream(eqx.Module):
    """How some rows differ from the test population: by a source of their own, or by changes."""

    source: Data | None
    changes: tuple[Change, ...]

    @staticmethod
    def of(name: str, given: Any) -> "Stream":
        items = () if given is None else given if isinstance(given, tuple) else (given,)
        source = items[0] if items and isinstance(items[0], Data) else None
        changes = items[source is not None :]
        for change in changes:
            if not isinstance(change, Change):
                raise InputError(
                    f"{name} must be a data source, changes such as FlipLabels and Shift, or a "
                    f"source followed by changes, not {change!r}"
                )
            if change.stream not in (None, name):
                raise InputError(f"{change!r} acts on the {change.stream} rows, and not the {name}")
        return Stream(source, changes)

    @property
    def is_plain(self) -> bool:
        return self.source is None and not self.changes

    def origin(self, data: Data) -> Data:
        """What its rows are drawn from."""
        first = data if self.source is None else self.source
        return functools.reduce(lambda source, change: change.redraw(source), self.changes, first)


class Drawn(NamedTuple):
    """A block's samples.

    Attributes:
        test: rows of the test population for each trial, or None if S is such rows.
        log_chance: zeros, whose derivative is that of the log-probability of each trial's
            discrete draws. None if the world makes none.
    """

    labeled: Sample
    unlabeled: Sample
    other: Sample
    test: Sample | None
    log_chance: Float[Array, " trials"] | None


class World(eqx.Module):
    """Where all of a block's rows come from.

    Attributes:
        data: the test population.
        n: the real rows of each labeled set, if more are drawn as padding.
    """

    data: Data
    labeled: Stream = Stream(None, ())
    unlabeled: Stream = Stream(None, ())
    n: ArrayLike | None = None

    @property
    def allows_padding(self) -> bool:
        """Whether `n` can be set, and leave every real row as it was."""
        one_source = self.labeled.source is None and self.unlabeled.source is None
        return one_source and (self.unlimited or self.unlabeled.origin(self.data) is self.data)

    @property
    def unlimited(self) -> bool:
        """Whether any number of unlabeled rows can be drawn, without changing the other rows."""
        return self.unlabeled.origin(self.data).unlimited

    @property
    def knows_hidden_labels(self) -> bool:
        return self.unlabeled.source is None or self.unlabeled.source.class_names != ()

    @property
    def labeled_rows_are_independent(self) -> bool:
        plainly_drawn = not self.labeled.origin(self.data).overrides("draw")
        return plainly_drawn and all(change.independent for change in self.labeled.changes)

    @property
    def labeled_gaussians(self) -> Gaussians | None:
        """The population of the labeled rows, if it and the test one are mixtures of Gaussians."""
        data, source = self.data, self.labeled.origin(self.data)
        if data.as_gaussians is None or source.has_intercept != data.has_intercept:
            return None
        gaussians = source.as_gaussians
        for change in self.labeled.changes:
            gaussians = None if gaussians is None else change.move(gaussians)
        return gaussians

    def precomputed(self) -> "World":
        """For use in a loop over trials, out of which XLA would not move a Cholesky factor."""

        def is_source(part: Any) -> bool:
            return isinstance(part, Data)

        return jax.tree.map(
            lambda part: part.precomputed() if is_source(part) else part, self, is_leaf=is_source
        )

    def check(self, sizes: Sizes) -> None:
        """Raise `InputError` if a setting has no meaning for its source, or asks too much of it."""
        if self.data.class_names == ():
            raise InputError("data is the test population, so its table needs labels")
        for name, rows in (("labeled", sizes.labeled), ("unlabeled", sizes.unlabeled)):
            stream: Stream = getattr(self, name)
            if stream.source is not None:
                _check_source(name, stream, self.data)
            for change in stream.changes:
                change.check(self.data, rows)
        self.block_size(sizes)

    def block_size(self, sizes: Sizes) -> int:
        """The number of trials in a block."""
        return min(source.block_size(share) for source, share in self._sources(sizes))

    def draw(self, key: PRNGKeyArray, sizes: Sizes) -> Drawn:
        trials, (test_source, *sources) = self.block_size(sizes), self._sources(sizes)
        base = self._draw_from(self.data, key, test_source[1])
        samples, chances = list(base), []
        streams = (self.labeled, (0, 2)), (self.unlabeled, (1,))
        for (stream, positions), (source, share) in zip(streams, sources, strict=True):
            # A changed source sees the same key, so that its rows are paired with the unchanged.
            own_key = key if stream.source is None else jax.random.fold_in(key, 2 + positions[0])
            drawn = base if source is self.data else self._draw_from(source, own_key, share)
            for position in positions:
                x, y = (values[:trials] for values in drawn[position])
                if stream.source is not None:
                    x, y = self.data.from_raw(source.to_raw(x)), _matched(y, source, self.data)
                if sizes[position]:
                    change_key = jax.random.fold_in(key, 4 + position)
                    x, y, more = _changed(change_key, x, y, stream.changes, self.data)
                    chances += more
                samples[position] = x, y
        test = None if self.labeled.is_plain else (base[0][0][:trials], base[0][1][:trials])
        return Drawn(*samples, test, sum(chances) if chances else None)  # type: ignore[call-arg, arg-type]

    def as_rows(self, sample: Sample) -> Rows:
        """Each trial's labeled set, weighted so that a sum is the mean over its real rows."""
        rows = jax.vmap(Rows.uniform)(*sample)
        if self.n is None:
            return rows
        is_real = jnp.broadcast_to(jnp.arange(rows.y.shape[1]) < self.n, rows.y.shape)
        return Rows(rows.x, rows.y, is_real / jnp.asarray(self.n, rows.x.dtype), padded=False)

    def _draw_from(self, source: Data, key: PRNGKeyArray, sizes: Sizes) -> list[Sample]:
        return source.draw(key, sizes) if self.n is None else source.draw_padded(key, sizes, self.n)

    def _sources(self, sizes: Sizes) -> list[tuple[Data, Sizes]]:
        """The source of the test, the labeled and the unlabeled rows, and what is asked of each."""
        n, m, other = sizes
        own_labeled, own_unlabeled = (s.source is not None for s in (self.labeled, self.unlabeled))
        shared = Sizes(n, 0 if own_unlabeled else m, 0 if own_labeled else other)
        return [
            (self.data, shared),
            (self.labeled.origin(self.data), Sizes(n, 0, other) if own_labeled else shared),
            (self.unlabeled.origin(self.data), Sizes(0, m) if own_unlabeled else shared),
        ]


def _changed(
    key: PRNGKeyArray, x: Array, y: Array, changes: tuple[Change, ...], data: Data
) -> tuple[Array, Array, list[Array]]:
    """Every trial's rows after the changes, and the `log_chance` of those that have one."""
    chances, names = [], []
    for change in changes:
        # Keyed by its class, so that adding one change leaves the others' draws alone.
        names.append(name := type(change).__name__)
        number = zlib.crc32(f"{name} {names.count(name)}".encode())
        keys = jax.random.split(jax.random.fold_in(key, np.uint32(number)), len(y))
        if not change.differentiable:
            reason = f"the change {name} is not marked differentiable. Sweep its settings instead"
            change = refuse_gradients(change, reason)
        if change.overrides("log_chance"):
            chances.append(gradient_only(_log_chances, (change, freeze((keys, x, y, data)))))
        new = jax.vmap(functools.partial(change.apply, data=data))(keys, x, y)
        if jax.tree.map(jnp.shape, tuple(new)) != (x.shape, y.shape):
            raise InputError(f"the change {name} must return x and y in the shapes that it got")
        x, y = (jnp.asarray(values, float) for values in new)
    return x, y, chances


def _log_chances(inputs: tuple) -> Float[Array, " trials"]:
    change, (*rows, data) = inputs
    return jax.vmap(functools.partial(change.log_chance, data=data))(*rows)


def _matched(y: Array, source: Data, data: Data) -> Array:
    """A second source's labels as those of the test population, by name where both have names."""
    names, known = source.class_names, data.class_names
    if source.classes == REAL:
        return data.target_from_raw(source.target_to_raw(y))
    if not names or known is None:
        return y
    labels = class_labels(data.classes)
    lookup = jnp.array([labels[known.index(n)] if n in known else NO_CLASS for n in names])
    return (lookup @ one_hot(y.ravel(), len(names))).reshape(y.shape)


def _check_source(name: str, stream: Stream, data: Data) -> None:
    source = stream.source
    assert source is not None
    ours, theirs = (part.feature_count - part.has_intercept for part in (data, source))
    if ours != theirs:
        raise InputError(f"the {name} rows have {theirs} features, but the data have {ours}")
    columns = source.feature_names, data.feature_names
    if None not in columns and columns[0] != columns[1]:
        raise InputError(
            f"the {name} rows have the columns {columns[0]}, but the data {columns[1]}"
        )
    names, known = source.class_names, data.class_names
    if names and known and names != known and any(c.overrides("redraw") for c in stream.changes):
        raise InputError(
            f"the {name} rows can be drawn by class (unlabeled_prior) only if their classes "
            f"{list(names)} are those of the data, {list(known)}"
        )
    if names == () and name == "unlabeled":
        return
    if names is None or known is None:
        if source.classes != data.classes:
            raise InputError(
                f"the {name} rows have {source.classes} classes, but the data have {data.classes}"
            )
    elif not set(names) & set(known) or (name == "labeled" and set(names) - set(known)):
        raise InputError(f"the {name} rows' classes {list(names)} are not among {list(known)}")
