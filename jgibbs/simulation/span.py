"""Where rows may be drawn in their own span, and the world that does so.

That turns each trial's features by a rotation of its own. So every part has to declare that it
cannot tell. The choice rests on one cell and its statistics, and never on the rest of a grid.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from jgibbs.core import Data, Model, Part, Setting, Sizes
from jgibbs.data.span import Span, random_frame
from jgibbs.simulation.experiment import Experiment
from jgibbs.simulation.statistics import Selection
from jgibbs.simulation.world import Stream, World


def uses_span(experiment: Experiment, wanted: Selection) -> bool:
    """Whether rows in their own span give these statistics, and can be narrower than whole ones."""
    if not _has_span(experiment.data):
        return False
    world, learner = experiment.world, experiment.learner
    if learner.alpha is not None:  # a posterior spreads over all d dimensions
        return False
    if world.labeled.source is not None or world.unlabeled.source is not None:
        return False
    # The default statistics that swap S for another trial's are cheap only at a finite α, or with
    # labels that have a law. Neither comes here.
    asked = tuple(part for part in wanted.parts if part.name not in wanted.if_cheap)
    changes = world.labeled.changes, world.unlabeled.changes
    parts = list(_parts((learner.model, learner.method, learner.solver, changes, asked)))
    if not all(part.rotation_invariant for part in parts):
        return False
    models = [part for part in parts if isinstance(part, Model)]
    has_one_fit = learner.method.convex and all(map(_has_one_minimiser, models))
    if not (learner.solver.start_matters or (has_one_fit and not experiment.unpenalised)):
        return False
    return experiment.n + len(_directions(world)) < _dimensions(world)


def with_rows_settled(experiment: Experiment, wanted: Selection) -> Experiment:
    """The experiment, with whole rows for any baseline that is made from it if it needs them."""
    if not _has_span(experiment.data) or uses_span(experiment, wanted):
        return experiment
    return experiment.replace(data=experiment.data.replace(whole_rows=True))


def in_own_span(world: World, sizes: Sizes, room: Sizes | None = None) -> World:
    """The same world for trials of up to these sizes, in no more coordinates than they span.

    With `room`, it has the shapes that it would have for those sizes.
    """
    span, coordinates = Span.of(world.data, _directions(world), sizes, room)
    rest = iter(coordinates[len(world.data.directions) :])

    def turned(stream: Stream) -> Stream:
        changes = (c.with_directions([next(rest) for _ in c.directions]) for c in stream.changes)
        return Stream(None, tuple(changes))

    return World(span, turned(world.labeled), turned(world.unlabeled))


def span_axes(rng: np.random.Generator, world: World, sizes: Sizes) -> Float[np.ndarray, "d width"]:
    """The features of each coordinate of one trial's span. It has no intercept."""
    directions = _directions(world)
    coordinates = Span.of(world.data, directions, sizes)[1]
    return random_frame(rng, directions, _dimensions(world), coordinates)


def _has_span(data: Data) -> bool:
    return data.rotation_invariant and len(data.directions) > 0


def _has_one_minimiser(model: Model) -> bool:
    """Among several, the one that is found could depend on the coordinates.

    So does a linear solve in float32, whose jitter is as uneven as the coordinates' sizes.
    """
    return model.convex and not (model.unpenalised or model.quadratic)


def _dimensions(world: World) -> int:
    return world.data.feature_count - world.data.has_intercept


def _directions(world: World) -> list[Setting]:
    parts: tuple[Any, ...] = world.data, *world.labeled.changes, *world.unlabeled.changes
    return [direction for part in parts for direction in part.directions]


def _parts(value: Any) -> Iterator[Part]:
    """The parts in a tuple or a part, at any depth."""
    if isinstance(value, Part):
        yield value
        value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    if isinstance(value, tuple | list):
        for item in value:
            yield from _parts(item)
