"""Mean estimation, whose exact scores tell whether tuning found the best."""

import jax

import jgibbs as jg
from jgibbs import theory


def mean_problem(n=5, d=2, abstain="zero", **settings):
    method = jg.PseudoLabel(abstain=abstain)
    return jg.Experiment(jg.GaussianMixture(d=d), jg.MeanEstimation(), method, n=n, lam=10).set(
        **settings
    )


def exact(experiment):
    with jax.enable_x64():
        data, method = experiment.data, experiment.method
        sizes = experiment.n, experiment.m, data.sigma, data.d
        return jax.device_get(theory.mean_estimation(*sizes, method.margin(2), method.abstain))
