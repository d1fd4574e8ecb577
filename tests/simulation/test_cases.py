"""Inputs that break simulators of this kind."""

import gc
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgibbs as jg
from tests.experiments import LOGISTIC, MEAN


@pytest.fixture
def compilations():
    events = []

    def listen(event, *_, **__):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def test_a_threshold_that_keeps_no_row_gives_the_supervised_result():
    result = jg.sweep(LOGISTIC, {"lam": [0, 2], "threshold": [1e6, math.inf]}, trials=64)
    for name in ("gen_error", "risk", "error_rate"):
        assert np.isfinite(result[name]).all()
        np.testing.assert_allclose(result[name].sel(lam=2), result[name].sel(lam=0), rtol=1e-7)
    assert (result["keep_rate"] == 0).all()


@pytest.mark.slow
def test_two_labeled_rows_give_finite_results_with_no_trial_redrawn():
    result = jg.sweep(LOGISTIC.set(n=2), trials=256)
    assert np.isfinite(result["gen_error_blocks"]).all()
    assert (result["trials"], result["failed"]) == (256, 0)


def test_separable_rows_without_a_ridge_are_an_error_that_names_the_cure():
    with pytest.raises(jg.UntrustedError, match=r"no minimiser.*nu \(ν\).*prior"):
        jg.sweep(LOGISTIC.set(mu=5.0, nu=0.0), trials=32)


def test_a_failed_cell_gives_no_number_and_the_others_are_kept():
    with pytest.warns(jg.UntrustedWarning, match="1 of 2 cells gave no number"):
        result = jg.sweep(LOGISTIC, {"nu": [0.0, 0.05]}, trials=64)
    assert result["gen_error"].isnull().values.tolist() == [True, False]
    assert 0 < result["failed"][0] < 64
    assert "no minimiser" in result["failure"].values[0]


def test_new_thresholds_and_temperatures_compile_nothing(compilations):
    def live_arrays_after(values):
        for value in values:
            jg.sweep(MEAN, {"threshold": [value], "alpha": [10 * value]}, trials=32)
        gc.collect()
        return len(jax.live_arrays())

    arrays = live_arrays_after([1.0])
    compilations.clear()
    assert live_arrays_after(np.linspace(0.1, 3, 20)) <= 2 * arrays + 20
    assert not compilations
    jax.jit(lambda x: x + 1)(1.0)
    assert compilations, "the listener sees no compilation at all"


@pytest.mark.parametrize("x64", [False, True])
def test_a_sweep_leaves_the_callers_precision_alone(x64):
    with jax.enable_x64(x64):
        before = jnp.ones(1).dtype
        result = jg.sweep(MEAN, trials=32)
        assert jnp.ones(1).dtype == before
    assert result["gen_error"].dtype == np.float64


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"n": [0]}, "n must be a whole number"),
        ({"n": [2.5]}, "n must be a whole number"),
        ({"lam": [-1]}, "lam must be"),
        ({"lam": [math.nan]}, "lam must be"),
        ({"alpha": [0]}, "alpha must be above 0"),
        ({"sigma": [math.nan]}, "sigma must be finite"),
        ({"threshold": [-1]}, "threshold must be at least 0"),
        ({"class_prior": [1.2]}, "class_prior must be"),
        ({"abstain": ["skip"]}, "abstain must be one of"),
        ({"treshold": [1]}, "no setting named 'treshold'. Did you mean threshold"),
        ({"lam": [1, 2, 1.0]}, "lam repeats the value 1"),
        ({"lam": []}, "lam has no values"),
        ({"sampler": ["nuts"]}, "needs a finite alpha"),
        ({"lam": range(400), "threshold": range(400)}, "the limit is 100,000"),
        ({"lam": [1e30]}, "n and lam ask for more than"),
        ({"lam": [1e8]}, r"needs about .* GB.*Lower lam"),
    ],
)
def test_a_bad_setting_is_refused_by_name_before_anything_compiles(axes, message, compilations):
    with pytest.raises(jg.InputError, match=message):
        jg.sweep(MEAN, axes)
    assert not compilations


@pytest.mark.parametrize(
    "option",
    [{"trials": 0}, {"seed": -1}, {"dtype": "half"}, {"statistics": ["gap"]}, {"rtol": 0}],
    ids=lambda option: next(iter(option)),
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(jg.InputError, match=next(iter(option))):
        jg.sweep(MEAN, **option)


def test_a_two_class_model_refuses_three_classes():
    with pytest.raises(jg.InputError, match="Logistic is a two-class model.*3 classes"):
        LOGISTIC.set(data=jg.GaussianMixture(np.eye(3)))


def test_estimate_is_pure_and_sees_the_data_of_a_sweep(x64):
    def gen_error(threshold):
        return jg.estimate(MEAN.set(threshold=threshold), jax.random.key(3), 64)["gen_error"]

    found = jax.jit(jax.vmap(gen_error))(jnp.array([0.0, 1.0]))
    result = jg.sweep(MEAN, {"threshold": [0, 1]}, trials=64, seed=3)
    # Rows are drawn in float32, and two programs may round a few of them differently.
    np.testing.assert_allclose(found, [result["gen_error"], result["gen_error_se"]], rtol=1e-7)


def test_a_parts_name_works_wherever_the_part_does():
    assert LOGISTIC.set(model="squared", nu=0.3).model == jg.Squared(0.3)
    assert LOGISTIC.set(model="logistic").model is LOGISTIC.model
    method = jg.PseudoLabel(labeler="aligned+freematch", strong="dropout")
    named = jg.Experiment(jg.GaussianMixture(), "ramp", method, "sgld", alpha=5)
    assert repr(named.model) == "Ramp()" and isinstance(named.sampler, jg.SGLD)
    assert [type(link) for link in method.labeler.links] == [jg.DistributionAlignment, jg.FreeMatch]
    assert named.set(sampler="none").sampler is None
    with pytest.raises(jg.InputError, match="model must be one of .*logistic.*, not 'tree'"):
        LOGISTIC.set(model="tree")
    with pytest.raises(jg.InputError, match="data must be a jgibbs.Data object, not 'moons'"):
        LOGISTIC.set(data="moons")
