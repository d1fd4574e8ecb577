"""The formulas, as differentiable JAX that shares no code with the simulator."""

from jgibbs.theory._nodes import MAX_ROUNDS
from jgibbs.theory.bounds import (
    Interval,
    MinimiserLimit,
    independent_labels_bound,
    minimiser_limit,
    partition_bound,
    proposition_1,
    proposition_3,
)
from jgibbs.theory.enumeration import Enumeration, FiniteWorld, enumerate_world
from jgibbs.theory.expansion import (
    BestLam,
    TwoStage,
    best_lam,
    estimate_two_stage,
    logistic_loss,
    logistic_two_stage,
    two_stage,
)
from jgibbs.theory.large_d import Proportional, bayes_error, proportional, proportional_mixture
from jgibbs.theory.large_d_gibbs import ProportionalGibbs, proportional_gibbs
from jgibbs.theory.large_d_regression import ProportionalRegression, proportional_regression
from jgibbs.theory.mean import (
    REGIMES,
    MeanEstimate,
    SupervisedMean,
    mean_estimation,
    mean_regime,
    supervised_mean,
)
from jgibbs.theory.numerics import Abstain
from jgibbs.theory.pnu import BestGamma, pnu_best_gamma, pnu_error_bound, pnu_variance
from jgibbs.theory.printed import (
    PrintedExcess,
    PrintedMean,
    printed_corollary_1,
    printed_corollary_2,
    printed_equation_13,
    printed_equation_139,
)
from jgibbs.theory.regression import Collapse, collapse

__all__ = [
    "MAX_ROUNDS",
    "REGIMES",
    "Abstain",
    "BestGamma",
    "BestLam",
    "Collapse",
    "Enumeration",
    "FiniteWorld",
    "Interval",
    "MeanEstimate",
    "MinimiserLimit",
    "PrintedExcess",
    "PrintedMean",
    "Proportional",
    "ProportionalGibbs",
    "ProportionalRegression",
    "SupervisedMean",
    "TwoStage",
    "bayes_error",
    "best_lam",
    "collapse",
    "enumerate_world",
    "estimate_two_stage",
    "independent_labels_bound",
    "logistic_loss",
    "logistic_two_stage",
    "mean_estimation",
    "mean_regime",
    "minimiser_limit",
    "partition_bound",
    "pnu_best_gamma",
    "pnu_error_bound",
    "pnu_variance",
    "printed_corollary_1",
    "printed_corollary_2",
    "printed_equation_13",
    "printed_equation_139",
    "proportional",
    "proportional_gibbs",
    "proportional_mixture",
    "proportional_regression",
    "proposition_1",
    "proposition_3",
    "supervised_mean",
    "two_stage",
]
