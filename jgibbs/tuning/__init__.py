"""Finding the best settings by gradient, and the best of a few labelers by simulation."""

from jgibbs.tuning.labelers import Choice, choose_labeler
from jgibbs.tuning.result import Tuned
from jgibbs.tuning.scoring import Scores
from jgibbs.tuning.search import tune

__all__ = ["Choice", "Scores", "Tuned", "choose_labeler", "tune"]
