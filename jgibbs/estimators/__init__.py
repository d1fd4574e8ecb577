"""scikit-learn classifiers for partly labeled rows, and a verdict on whether the others helped."""

from jgibbs.estimators.base import SemiSupervisedClassifier
from jgibbs.estimators.classifiers import EntropyMinClassifier, SelfTrainingClassifier
from jgibbs.estimators.gain import Gain, Verdict, estimate_gain
from jgibbs.estimators.pnu import PNUClassifier
from jgibbs.estimators.saving import SavedModel
from jgibbs.estimators.splitting import LabeledKFold

__all__ = [
    "EntropyMinClassifier",
    "Gain",
    "LabeledKFold",
    "PNUClassifier",
    "SavedModel",
    "SelfTrainingClassifier",
    "SemiSupervisedClassifier",
    "Verdict",
    "estimate_gain",
]
