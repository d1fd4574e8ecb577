"""Finding the best settings, and the best of a few labelers, by simulation."""

from jgibbs.tuning.driver import tune
from jgibbs.tuning.interval import Interval
from jgibbs.tuning.labelers import Choice, choose_labeler
from jgibbs.tuning.options import SearchOptions
from jgibbs.tuning.result import Tuned, TunedCurve
from jgibbs.tuning.scoring import Scores

__all__ = [
    "Choice",
    "Interval",
    "Scores",
    "SearchOptions",
    "Tuned",
    "TunedCurve",
    "choose_labeler",
    "tune",
]
