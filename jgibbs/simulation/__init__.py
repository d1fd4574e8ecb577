"""An experiment, one block of its trials, and their statistics."""

from jgibbs.simulation.estimate import Blocks, estimate, simulate
from jgibbs.simulation.experiment import Experiment
from jgibbs.simulation.learner import Labeled, Learner, Trained
from jgibbs.simulation.statistics import STATISTICS, Estimate

__all__ = [
    "STATISTICS",
    "Blocks",
    "Estimate",
    "Experiment",
    "Labeled",
    "Learner",
    "Trained",
    "estimate",
    "simulate",
]
