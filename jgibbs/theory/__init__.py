"""The formulas, as differentiable JAX that shares no code with the simulator."""

from jgibbs.theory.mean import (
    REGIMES,
    MeanEstimate,
    SupervisedMean,
    mean_estimation,
    mean_regime,
    supervised_mean,
)

__all__ = [
    "REGIMES",
    "MeanEstimate",
    "SupervisedMean",
    "mean_estimation",
    "mean_regime",
    "supervised_mean",
]
