"""Ways to use unlabeled rows."""

from jgibbs.core import Method
from jgibbs.methods.entropy import EntropyMin
from jgibbs.methods.labelers import (
    ClassShares,
    HardLabels,
    Labeler,
    SampledLabels,
    SoftLabels,
    TopK,
    TrueLabels,
    Votes,
)
from jgibbs.methods.pnu import PNU, PUNU
from jgibbs.methods.pseudo_label import PseudoLabel
from jgibbs.methods.supervised import Supervised

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (PseudoLabel, EntropyMin, PNU, PUNU, Supervised)
}
LABELERS: dict[str, type[Labeler]] = {
    labeler.name: labeler
    for labeler in (HardLabels, SoftLabels, SampledLabels, TopK, ClassShares, TrueLabels)
}

__all__ = [
    "LABELERS",
    "METHODS",
    "PNU",
    "PUNU",
    "ClassShares",
    "EntropyMin",
    "HardLabels",
    "Labeler",
    "PseudoLabel",
    "SampledLabels",
    "SoftLabels",
    "Supervised",
    "TopK",
    "TrueLabels",
    "Votes",
]
