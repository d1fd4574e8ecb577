import math

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.stats import chisquare

import jgibbs as jg
from jgibbs.core import Sizes
from jgibbs.data.shuffle import shuffled
from tests.helpers import assert_agrees

KEY = jax.random.key(0)


@eqx.filter_jit
def sample(data, rows):
    return data.sample(KEY, rows)


def test_a_mixture_has_its_prior_means_and_spread():
    data = jg.GaussianMixture([[1.0, 0], [0, 2], [-3, 0]], sigma=2.0, class_prior=[0.2, 0.3, 0.5])
    x, y = jax.device_get(sample(data, 100_000))
    noise = (x - data.mean[y.astype(int)]).T
    assert_agrees(*jg.Estimate.of(y == np.arange(3)[:, None]), data.class_prior, max_se=0.002)
    assert_agrees(*jg.Estimate.of(noise), 0, max_se=0.01)
    assert_agrees(*jg.Estimate.of(noise**2), 4, max_se=0.02)


def test_fewer_rows_are_a_prefix_and_both_precisions_see_them():
    few, _ = sample(jg.GaussianMixture(), 3)
    with jax.enable_x64():
        many, _ = sample(jg.GaussianMixture(), 50)
    np.testing.assert_allclose(few, np.asarray(many)[:3], atol=1e-6)


def test_a_tables_labeled_sets_are_disjoint_and_outside_every_pool():
    table = jg.Table(np.arange(100)[:, None], np.arange(100) % 2, standardize=False)
    samples = eqx.filter_jit(table.draw)(KEY, Sizes(7, 30, 7))
    labeled, pools, others = (np.asarray(x)[..., 0] for x, _ in samples)
    assert labeled.shape == (9, 7)
    for pool, other in zip(pools, others, strict=True):
        assert len({*labeled.ravel(), *pool, *other}) == 100


@pytest.mark.parametrize("size", [2, 5, 6])
def test_the_shuffle_makes_every_order_equally_likely(size):
    keys = jax.random.split(KEY, 200_000)
    orders = jax.jit(jax.vmap(lambda key: shuffled(key, size, np.arange(size))))(keys)
    assert (np.sort(orders) == np.arange(size)).all()
    _, counts = np.unique(np.asarray(orders) @ size ** np.arange(size), return_counts=True)
    assert len(counts) == math.factorial(size)
    assert chisquare(counts).pvalue > 1e-3


def test_a_table_standardises_offset_and_constant_features():
    table = jg.Table([[1e8, 5], [1e8 + 1, 5], [1e8 + 2, 5]], ["no", "yes", "no"])
    np.testing.assert_allclose(table.x, [[-(1.5**0.5), 0, 1], [0, 0, 1], [1.5**0.5, 0, 1]])
    assert table.y.tolist() == [-1, 1, -1]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1], [np.nan]], [0, 1], r"x\[1, 0\] is nan"),
        ([["a"], ["b"]], [0, 1], "numeric"),
        ([[1], [2]], [0, None], r"y\[1\] is missing"),
        ([[1], [2]], [1, 1], "two classes"),
        ([[1], [2]], [1], "one label for each"),
    ],
)
def test_a_bad_table_is_refused(x, y, message):
    with pytest.raises(jg.InputError, match=message):
        jg.Table(x, y)


def test_a_table_too_small_for_two_labeled_sets_is_refused():
    with pytest.raises(jg.InputError, match="Lower n or lam"):
        jg.Experiment(jg.Table(np.eye(20), np.arange(20) % 2), jg.Logistic(), n=8, lam=1)
