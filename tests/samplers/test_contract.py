import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgibbs as jg
from jgibbs.core import Status
from tests.experiments import LOGISTIC
from tests.helpers import assert_agrees, rows_at
from tests.samplers.targets import expectations, sample_copies, squared_loss_with_prior

pytestmark = pytest.mark.usefixtures("x64")

SAMPLERS = jg.Sampler.by_name()


def assert_moments(posteriors, mean, variance, *, rtol):
    moments = expectations(posteriors, lambda w: jnp.stack([w[0], (w[0] - mean) ** 2]))
    expected = np.array([mean, variance])
    assert_agrees(*jg.Estimate.of(moments.T), expected, max_se=rtol / 4 * expected)


@pytest.mark.parametrize("kind", SAMPLERS.values(), ids=SAMPLERS)
def test_alpha_tempers_the_risk_and_not_the_prior(kind):
    posteriors = sample_copies(kind(), squared_loss_with_prior(), 1024)
    assert not posteriors.status.any()
    assert len(np.unique(posteriors.as_random().draws[:, 0])) > 1000, "each key has its own draws"
    assert_moments(posteriors, 8 / 9, 1 / 9, rtol=0.035)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 3, 64])
def test_minibatches_keep_the_weights_of_the_two_sets(batch_size):
    prepared = jg.Prepared(rows_at(4.0, 4.0, 4.0, 4.0))
    risk = jg.PseudoLabel().risk(jg.MeanEstimation(), rows_at(0.0, 2.0), prepared, 1.0)
    posteriors = sample_copies(jg.SGLD(batch_size=batch_size), jg.Gibbs(risk, 2.0), 1024)
    assert_moments(posteriors, 2.5, 0.25, rtol=0.03)


def test_a_users_prior_is_sampled():
    class Tilt(jg.Prior):
        convex = smooth = True

        def log_density(self, w):
            return -2 * w.sum()

    target = jg.Gibbs(squared_loss_with_prior().risk, 4.0, Tilt())
    assert_moments(sample_copies(jg.HMC(), target, 1024), 0.75, 1 / 8, rtol=0.035)


def test_a_posterior_that_is_flat_in_one_direction_is_an_error():
    rng = np.random.default_rng(0)
    table = jg.Table(np.c_[rng.normal(size=900), np.ones(900)], rng.choice(2, 900))
    experiment = jg.Experiment(table, jg.Logistic(nu=0), sampler=jg.Laplace(), alpha=5.0, lam=0)
    with pytest.raises(jg.UntrustedError, match=r"improper.*nu \(ν\).*prior"):
        jg.sweep(experiment, trials=32, statistics="risk")


def test_a_bounded_loss_needs_a_ridge_or_a_prior():
    with pytest.raises(jg.InputError, match="improper"):
        LOGISTIC.set(model=jg.Sigmoid(nu=0), alpha=10.0)


def test_the_gaussian_sampler_refuses_a_loss_that_is_not_quadratic():
    with pytest.raises(jg.InputError, match="needs a quadratic loss"):
        jg.sweep(LOGISTIC.set(alpha=10.0, sampler=jg.Gaussian()), trials=32)


class Sticky(jg.HMC):
    """One chain in about fifty never leaves its start."""

    def sample(self, key, target, mode):
        stuck = jax.random.uniform(jax.random.fold_in(key, 9)) < 0.02
        return _Frozen(stuck=stuck).sample(key, target, mode)


class _Frozen(jg.HMC):
    stuck: bool = False

    def advance(self, key, space, z, attempt):
        segment = super().advance(key, space, z, attempt)
        energy = jnp.where(self.stuck, space.energy(z), segment.energy)
        return segment._replace(z=jnp.where(self.stuck, z, segment.z), energy=energy)


@pytest.mark.slow
def test_a_few_stuck_chains_cost_the_cell_its_number(tmp_path):
    experiment = LOGISTIC.set(alpha=10.0, sampler=Sticky())
    with pytest.raises(jg.UntrustedError, match="Sticky did not mix"):
        jg.sweep(experiment, trials=256, statistics="risk", out=tmp_path)
    result = jg.load(tmp_path)
    unmixed = result["status"] == Status.UNMIXED
    assert 0 < result["failed"] == unmixed.sum() < 20
    assert (result["ess"].isnull() == unmixed).all()


@pytest.mark.slow
def test_a_hundred_thousand_healthy_chains_give_a_number():
    experiment = LOGISTIC.set(alpha=10.0, prior_scale=2.0)
    result = jg.sweep(experiment, trials=100_000, statistics="risk")
    print(f"{(result['status'] != 0).sum().item()} doubtful chains")
    assert np.isfinite(result["gen_error"])
