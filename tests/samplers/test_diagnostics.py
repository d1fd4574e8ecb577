import arviz
import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import jgibbs as jg
from jgibbs.samplers.diagnostics import effective_size, split_r_hat
from tests.experiments import LOGISTIC


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_the_effective_size_of_an_autoregression(correlation):
    trace = lfilter(
        [1], [1, -correlation], np.random.default_rng(0).normal(size=(4000, 64)), axis=0
    )
    expected = 4000 * (1 - correlation) / (1 + correlation)
    assert jax.jit(effective_size)(trace).mean() == pytest.approx(expected, rel=0.06)


def test_r_hat_sees_a_drift():
    noise = np.random.default_rng(0).normal(size=256)
    steady, drifting = jax.jit(split_r_hat)(np.c_[noise, noise + np.linspace(0, 3, 256)])
    assert steady < 1.02 < 1.15 < drifting


def test_arviz_opens_one_data_sets_posterior():
    draws = jg.posterior(LOGISTIC.set(alpha=1e4), seed=1)
    assert draws["w"].shape == (4, 512, 2)
    assert arviz.rhat(draws)["w"].max() < 1.02
    assert arviz.ess(draws)["w"].min() > 1000
    np.testing.assert_allclose(draws["w"].mean(["chain", "draw"]), draws.attrs["mode"], atol=0.005)


def test_a_minimiser_has_no_draws():
    with pytest.raises(jg.InputError, match="finite alpha"):
        jg.posterior(LOGISTIC)
