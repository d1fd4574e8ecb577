"""Experiments that many tests use, so that they share their compiled programs."""

import jgibbs as jg

MEAN = jg.Experiment(
    jg.GaussianMixture(), jg.MeanEstimation(), jg.PseudoLabel(threshold=0.0), n=5, lam=4
)
LOGISTIC = jg.Experiment(
    jg.GaussianMixture(mu=0.7, d=2),
    jg.Logistic(nu=0.05),
    jg.PseudoLabel(threshold=0.0),
    n=10,
    lam=2,
)
