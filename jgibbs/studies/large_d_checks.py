"""The proportional limit and the Bayes limit, against simulation."""

from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from jgibbs import theory
from jgibbs.compiler.precision import precision
from jgibbs.data import GaussianMixture
from jgibbs.methods import PseudoLabel
from jgibbs.models import Logistic, Squared
from jgibbs.runner.sweep import sweep
from jgibbs.simulation import Experiment
from jgibbs.studies.claim import Claim, claim_of

_D, _NORM = 50, 1.5
_SLACK = 1 / _D  # the order of the formulas' own error


def proportional_claims(seed: int = 0) -> list[Claim]:
    """Two rounds of self-training at n = d, Theorem 1's terms there, and the Bayes limit."""
    data = GaussianMixture(mu=_NORM / _D**0.5, d=_D)
    rounds = Experiment(data, Logistic(nu=0.1), PseudoLabel(threshold=1, rounds=2), n=_D, lam=3)
    gibbs = Experiment(data, Squared(nu=0.1), n=_D, lam=3, alpha=1000.0)
    options: dict[str, Any] = {"trials": 4096, "seed": seed, "progress": False}
    risks = ("gen_error", "risk", "excess_risk", "error_rate", "keep_rate")
    result = sweep(rounds, statistics=risks, **options)
    claims = [claim_of("Two rounds, n = d", result, name, slack=_SLACK) for name in risks]

    # A sweep shows the terms only at a larger d, as each may have the whole error of their sum.
    with precision("float64"):
        limit = theory.proportional_gibbs(
            _D, 3, 1, _D, 0.1, norm=_NORM, alpha=1000.0, loss="squared"
        )._asdict()
    terms = ("risk", "skl", "log_partition_gap")
    result = sweep(gibbs, statistics=terms, **options)
    claims += [
        claim_of("α = 1,000, n = d", result, name, limit[name], slack=_SLACK) for name in terms
    ]
    return [*claims, bayes_claim(seed)]


def bayes_claim(seed: int = 0) -> Claim:
    """The formula against the Bayes classifier itself, where unlabeled rows halve the error."""
    n, m, d = 16, 320, 80
    errors = _bayes_errors(np.random.default_rng(seed), n, m, d, trials=768)
    with precision("float64"):
        formula = float(theory.bayes_error(n, m / n, 1, d, _NORM))
    se = errors.std(ddof=1) / len(errors) ** 0.5
    return Claim("Bayes limit: error_rate", formula, errors.mean(), se, slack=_SLACK)


def _bayes_errors(rng: np.random.Generator, n: int, m: int, d: int, trials: int) -> np.ndarray:
    """The error of μ's posterior mean, by Gibbs sampling of μ and the hidden labels in turn.

    The prior N(0, ‖μ‖²I/d) is, at large d, that of a direction drawn at random.
    """
    warm_up, draws, precision_of_mean = 30, 100, n + m + d / _NORM**2
    errors = np.empty(trials)
    for trial in range(trials):
        # Rows are multiplied by their class, which the posterior cannot tell. μ is the first axis.
        x = rng.standard_normal((n + m, d)) + _NORM * np.eye(d)[0]
        total = labeled = x[:n].sum(0)
        mean, estimate = total / (n + d / _NORM**2), np.zeros(d)
        for step in range(warm_up + draws):
            chance = expit(2 * x[n:] @ mean)
            total = labeled + np.where(rng.random(m) < chance, 1.0, -1.0) @ x[n:]
            mean = total / precision_of_mean + rng.standard_normal(d) / precision_of_mean**0.5
            estimate += total * (step >= warm_up)
        errors[trial] = ndtr(-_NORM * estimate[0] / np.linalg.norm(estimate))
    return errors
