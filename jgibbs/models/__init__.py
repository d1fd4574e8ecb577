"""Losses."""

from jgibbs.models.base import LinearModel, RidgeModel
from jgibbs.models.logistic import Logistic
from jgibbs.models.mean_estimation import MeanEstimation
from jgibbs.models.network import Network
from jgibbs.models.sigmoid import Sigmoid
from jgibbs.models.softmax import Softmax

__all__ = [
    "LinearModel",
    "Logistic",
    "MeanEstimation",
    "Network",
    "RidgeModel",
    "Sigmoid",
    "Softmax",
]
