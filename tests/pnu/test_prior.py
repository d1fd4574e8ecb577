import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

import jgibbs as jg
from jgibbs import pnu
from tests.helpers import assert_agrees
from tests.pnu.reference import draw


def test_it_is_the_ratio_of_energy_distances():
    p, n, u = draw(np.random.default_rng(0), 20, 30, 80)
    p_n, p_p, n_n = cdist(p, n).mean(), pdist(p).mean(), pdist(n).mean()
    expected = (cdist(n, u).mean() - cdist(p, u).mean() + p_n - n_n) / (2 * p_n - p_p - n_n)
    assert pnu.class_prior(p, n, u).estimate == pytest.approx(expected)
    assert pnu.class_prior(p + 1e8, n + 1e8, u + 1e8).estimate == pytest.approx(expected, abs=1e-6)


def test_it_ignores_the_labeled_share_and_its_interval_covers():
    rng = np.random.default_rng(1)
    draws = [pnu.class_prior(*draw(rng, 70, 30, 200, prior=0.3, d=4)) for _ in range(500)]
    estimate, low, high = np.transpose(draws)
    assert_agrees(*jg.Estimate.of(estimate), 0.3, max_se=0.004)
    assert_agrees(*jg.Estimate.of(1.0 * ((low <= 0.3) & (high >= 0.3))), 0.95, max_se=0.012)
    assert np.mean(high - low) < 1.25 * 2 * 1.96 * estimate.std()


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(2, 9), st.integers(1, 20))
def test_swapping_the_classes_mirrors_it(seed, positives, negatives, unlabeled):
    p, n, u = draw(np.random.default_rng(seed), positives, negatives, unlabeled)
    estimate, low, high = pnu.class_prior(p, n, u)
    assert 0 <= low <= estimate <= high <= 1
    assert pnu.class_prior(n, p, u) == pytest.approx((1 - estimate, 1 - high, 1 - low), abs=1e-6)


def test_classes_that_look_alike_leave_it_open():
    x = np.ones((5, 2))
    assert pnu.class_prior(x, x, x) == (0.5, 0, 1)
    with pytest.raises(jg.InputError, match="2 or more negative rows, not 1"):
        pnu.class_prior(x, x[:1], x)


def test_memory_is_linear_in_the_rows():
    rows = draw(np.random.default_rng(2), 300, 300, 100_000)
    tracemalloc.start()
    prior = pnu.class_prior(*rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # one class's distances to the unlabeled rows would take 240 MB
    assert prior.low < 0.4 < prior.high < prior.low + 0.2
