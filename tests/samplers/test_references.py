"""Whole sweeps at finite α against posteriors integrated on a grid, and against closed forms."""

import pytest

import jgibbs as jg
from tests.experiments import LOGISTIC, MEAN
from tests.helpers import assert_matches, reference

TERMS = ["gen_error", "skl", "log_partition_gap"]
CHAINS = [jg.HMC(), jg.SGLD(), jg.NUTS()]
TRIALS = 24_576


def check_logistic(sampler, rows, trials, rtol):
    experiment = LOGISTIC.set(alpha=10.0, prior_scale=2.0, sampler=sampler)
    for _, row in rows.iterrows():
        cell = jg.sweep(experiment.set(lam=row.lam, threshold=row.threshold), trials=trials)
        print(describe(cell, row, [*TERMS, "excess_risk"]))
        assert_matches(cell, row, ["gen_error", "skl"], rtol=rtol)
        assert_matches(cell, row, ["excess_risk"], rtol=0.3 * rtol)
        if row.lam:
            assert_matches(cell, row, ["log_partition_gap"], rtol=rtol)
        else:
            assert abs(cell["log_partition_gap"]) < 1e-9


def describe(cell, row, names):
    return ", ".join(
        f"{name} {cell[name]:.4f} ± {cell[f'{name}_se']:.4f} ({row[name]:.4f})" for name in names
    )


def test_the_default_sampler_on_a_skewed_posterior():
    check_logistic(None, reference("logistic_gibbs")[:1], trials=4096, rtol=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", CHAINS, ids=repr)
def test_each_chain_on_skewed_posteriors(sampler):
    check_logistic(sampler, reference("logistic_gibbs"), trials=TRIALS, rtol=0.01)


@pytest.mark.slow
def test_laplace_fails_the_same_test():
    with pytest.raises(AssertionError, match="expected"):
        check_logistic(jg.Laplace(), reference("logistic_gibbs"), trials=TRIALS, rtol=0.01)


class OpaqueMean(jg.Model):
    """Mean estimation that does not say it is quadratic, so that no closed form is used."""

    convex = True

    def loss(self, w, x, y):
        return jg.MeanEstimation().loss(w, x, y)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", CHAINS, ids=repr)
def test_each_chain_on_mean_estimation(sampler):
    row = reference("mean_estimation").query("n == 5 and lam == 1 and sigma == 1").iloc[0]
    experiment = MEAN.set(model=OpaqueMean(), lam=1, alpha=10.0, sampler=sampler)
    cell = jg.sweep(experiment, trials=8192)
    print(describe(cell, row, TERMS))
    assert_matches(cell, row, ["gen_error", "skl"], rtol=0.02)
    assert_matches(cell, row, ["log_partition_gap"], rtol=0.05)
    assert_matches(cell, {"risk": row.excess_risk + 2}, ["risk"], rtol=0.01)
