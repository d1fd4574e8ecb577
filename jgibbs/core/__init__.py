"""The four interfaces (data, model, method, sampler) and the records that pass between them."""

from jgibbs.core.data import BLOCK_SIZE, Data, Sample, Sizes
from jgibbs.core.gibbs import GaussianPrior, Gibbs, Prior
from jgibbs.core.method import Method, Prepared, Trial
from jgibbs.core.model import Features, Model, Scalar, Weights
from jgibbs.core.part import Part, Setting, choice, count, is_traced, setting
from jgibbs.core.risk import Hessian, Objective, Risk, Term
from jgibbs.core.rows import Rows, class_labels, log_odds, one_hot, sum_classes
from jgibbs.core.sampler import Diagnostics, Draws, Fit, LogPartition, Posterior, Sampler
from jgibbs.core.status import Status, first_failure, status_unless

__all__ = [
    "BLOCK_SIZE", "Data", "Diagnostics", "Draws", "Features", "Fit", "GaussianPrior", "Gibbs",
    "Hessian", "LogPartition", "Method", "Model", "Objective", "Part", "Posterior", "Prepared",
    "Prior", "Risk", "Rows", "Sample", "Sampler", "Scalar", "Setting", "Sizes", "Status", "Term",
    "Trial", "Weights", "choice", "class_labels", "count", "first_failure", "is_traced",
    "log_odds", "one_hot", "setting", "status_unless", "sum_classes",
]  # fmt: skip
