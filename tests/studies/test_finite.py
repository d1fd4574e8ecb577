import json
from dataclasses import replace

import jax
import numpy as np
import pytest

import jgibbs as jg
from jgibbs import theory
from jgibbs.studies import finite_experiment
from tests.helpers import REFERENCE, assert_agrees

pytestmark = pytest.mark.usefixtures("x64")

SAVED = json.loads((REFERENCE / "finite_world.json").read_text())
WORLD = theory.FiniteWorld(**SAVED["world"])
TERMS = ("gen_error", "risk", "skl", "log_partition_gap", "gen_error_all")


def test_a_sweep_agrees_with_the_reference():
    result = jg.sweep(finite_experiment(WORLD), trials=2**16, statistics="all")
    values = SAVED["values"]
    expected = {name: values[name] for name in ("gen_error", "skl", "log_partition_gap")}
    expected["label_skl"] = values["mutual_pseudo_labeled"] + values["lautum_pseudo_labeled"]
    expected["gen_error_all"] = float(theory.enumerate_world(WORLD).gen_error_all)
    for name, value in expected.items():
        assert_agrees(result[name], result[f"{name}_se"], value, max_se=0.01 * value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "log_loss", "changes"),
    [
        (3, False, {"teacher_alpha": np.inf, "flip": 0.0}),
        (3, True, {"eta": 0.5}),
        (3, True, {"labels": "entropy"}),
        (2, True, {"labels": "independent", "teacher_alpha": np.inf}),
        (2, False, {"m": 0}),
    ],
)
def test_random_worlds_agree_with_their_enumeration(classes, log_loss, changes):
    rng = np.random.default_rng(0)
    p_xy = rng.dirichlet(np.full(3 * classes, 2)).reshape(3, classes)
    chances = rng.dirichlet(np.ones(classes), size=(5, 3))
    predictions = chances if log_loss else chances.argmax(axis=2)
    world = replace(WORLD, p_xy=p_xy, predictions=predictions, **changes)
    exact = theory.enumerate_world(world)
    simulated = jg.estimate(finite_experiment(world), jax.random.key(1), 2**17, TERMS)
    for name in TERMS:
        value = getattr(exact, name)
        assert_agrees(*simulated[name], value, max_se=0.012 * max(abs(value), exact.skl))


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"labels": "independent"}, "teacher_alpha"), ({"p_xy": np.ones((3, 2))}, "distribution")],
)
def test_refuses_a_world_that_it_cannot_simulate(changes, message):
    with pytest.raises(jg.InputError, match=message):
        finite_experiment(replace(WORLD, **changes))
