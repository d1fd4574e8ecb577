import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

import jgibbs as jg
from jgibbs.core import Fit
from tests.helpers import assert_agrees

pytestmark = pytest.mark.usefixtures("x64")

KEY = jax.random.key(0)


@eqx.filter_jit
def label(method, scores, labeled_y=(-1.0, 1.0)):
    """Each class's mass on rows whose features are the teacher's scores."""
    scores = jnp.atleast_2d(scores)
    classes, rows = max(2, len(scores)), scores.shape[1]
    model, w = (jg.Logistic(), jnp.ones(1)) if classes == 2 else (jg.Softmax(), jnp.eye(classes))
    labeled = jg.Rows.uniform(jnp.ones((len(labeled_y), len(scores))), jnp.asarray(labeled_y))
    pool = jg.Rows.uniform(scores.T, jnp.zeros(rows))
    trial = jg.Trial(model, classes, labeled, pool, 1.0, Fit(w.ravel(), jnp.int32(0)), None)
    return method.prepare(KEY, trial).labels[-1]


SCORES = np.array([-3.0, -1.0, -0.2, 0.5, 1.0, 2.0])


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (jg.PseudoLabel(), [-1, -1, -1, 1, 1, 1]),
        (jg.PseudoLabel(threshold=1.0), [-1, -1, 0, 0, 1, 1]),
        (jg.PseudoLabel(threshold=[2.0, 0.1]), [-1, 0, 0, 1, 1, 1]),
        (jg.PseudoLabel(confidence=expit(1.5)), [-1, 0, 0, 0, 0, 1]),
        (jg.PseudoLabel(confidence=0.3), [-1, -1, -1, 1, 1, 1]),
        (jg.PseudoLabel(labeler=jg.TopK(2)), [-1, 0, 0, 0, 0, 1]),
        (jg.PseudoLabel(labeler=jg.TopK(50)), [-1, -1, -1, 1, 1, 1]),
        (jg.PseudoLabel(labeler=jg.SoftLabels()), np.tanh(SCORES / 2)),
    ],
    ids=repr,
)
def test_two_class_labels(method, expected):
    negative, positive = label(method, SCORES)
    np.testing.assert_allclose(positive - negative, expected, atol=1e-12)


@given(st.integers(0, 1000), st.floats(0.05, 0.95))
def test_confidence_is_the_likeliest_classes_probability(seed, confidence):
    logits = 2 * np.random.default_rng(seed).normal(size=(3, 20))
    p = softmax(logits, axis=0)
    mass = label(jg.PseudoLabel(confidence=confidence), logits, (0.0, 1.0, 2.0))
    np.testing.assert_array_equal(mass, (p == p.max(axis=0)) & (p >= confidence))


@pytest.mark.parametrize(
    ("bias", "labeled_y", "counts"),
    [
        ([4.0], (-1.0, -1.0, -1.0, 1.0), [150, 50]),
        ([4.0, 0, 0], (0.0, 1.0, 2.0, 2.0), [50, 50, 100]),
    ],
)
def test_class_shares_undo_a_teachers_bias(bias, labeled_y, counts):
    scores = np.random.default_rng(0).normal(size=(len(bias), 200)) + np.c_[bias]
    mass = label(jg.PseudoLabel(labeler=jg.ClassShares()), scores, labeled_y)
    np.testing.assert_allclose(mass.sum(axis=1), counts, atol=2)


def test_sampled_labels_follow_the_teacher_with_noise():
    logits = np.array([2.0, 0.0, -1.0])
    method = jg.PseudoLabel(labeler=jg.SampledLabels(noise=0.3))
    mass = label(method, np.tile(logits[:, None], 40_000), (0.0, 1.0, 2.0))
    p = softmax(logits)
    assert_agrees(*jg.Estimate.of(mass), 0.7 * p + 0.15 * (1 - p), max_se=0.003)
