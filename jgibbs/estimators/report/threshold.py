"""What `confidence="auto"` tried and chose."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from jgibbs.tables.spelling import quote

# From here on, the ensemble erred less in nine of ten splits of the tables that it was designed on.
_CLEAR_LEAD = 0.02
_MOST_LISTED = 3


class Candidate(NamedTuple):
    """A threshold for each class, and what the rule did with them.

    Attributes:
        threshold: as log-odds, which are infinite if no row is kept.
        keep_rate: the share of the unlabeled rows that had a pseudo-label in the last round.
        expected_error: the error rate of its predictions on the unlabeled rows, if the ensemble's
            probabilities were true. It ranks the candidates, and is no estimate of a gain.
    """

    threshold: tuple[float, ...]
    keep_rate: float
    expected_error: float

    @property
    def confidence(self) -> np.ndarray:
        """The thresholds as probabilities."""
        return expit(self.threshold)


@dataclasses.dataclass(frozen=True, repr=False)
class ThresholdChoice:
    """How a threshold was chosen without the hidden labels. Print it.

    Attributes:
        candidates: all that were tried, the chosen one first.
        ensemble_error: the `expected_error` of the ensemble's own predictions.
        classes: their names, in the order of the thresholds.
    """

    candidates: tuple[Candidate, ...]
    ensemble_error: float
    classes: tuple[str, ...]

    @property
    def chosen(self) -> Candidate:
        return self.candidates[0]

    @property
    def ensemble_is_better(self) -> bool:
        """Whether `GibbsEnsembleClassifier` is likely to err less than the chosen rule."""
        return self.chosen.expected_error - self.ensemble_error >= _CLEAR_LEAD

    def named(self, names: Sequence[str] | np.ndarray) -> "ThresholdChoice":
        """With these names for the classes, in order."""
        return dataclasses.replace(self, classes=tuple(names))

    def to_frame(self) -> pd.DataFrame:
        """A row for each candidate."""
        return pd.DataFrame([{"confidence": c.confidence, **c._asdict()} for c in self.candidates])

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for `json.dumps`. An infinite threshold is "inf"."""
        candidates = [
            {"confidence": c.confidence.tolist(), **c._asdict(), "threshold": _plain(c.threshold)}
            for c in self.candidates
        ]
        return {name: candidates[0][name] for name in ("confidence", "threshold", "keep_rate")} | {
            "classes": list(self.classes),
            "chosen_by": "agreement with the ensemble",
            "candidates": candidates,
            "ensemble_is_better": self.ensemble_is_better,
        }

    def __repr__(self) -> str:
        return "\n".join([self._headline(), self._method(), *self._table(), self._advice()])

    def _headline(self) -> str:
        threshold, keep_rate, _ = self.chosen
        if min(threshold) == np.inf:
            return "Chosen: no pseudo-labels at all, which is supervised learning."
        shown = _as_probabilities(threshold)
        if np.allclose(expit(threshold), 1 / len(threshold)):
            shown += ", which every row reaches, so the labeler alone decides"
        elif len(threshold) > _MOST_LISTED:
            shown += ", depending on the class"
        else:
            pairs = zip(threshold, self.classes, strict=True)
            shown = ", ".join(f"{_as_probability(t)} for {quote(name)}" for t, name in pairs)
        return f"Chosen confidence: {shown}. The rule keeps {keep_rate:.0%} of the unlabeled rows."

    def _method(self) -> str:
        return (
            f"The rule was run with {len(self.candidates)} sets of thresholds, ranked here by "
            "how well its predictions on the unlabeled rows agree with the ensemble's "
            "probabilities. No hidden label was seen, so the ranking measures no gain."
        )

    def _table(self) -> list[str]:
        names = ["confidence", *(_as_probabilities(c.threshold) for c in self.candidates)]
        figures = ["rows kept  agreement"]
        figures += [f"{c.keep_rate:9.0%}  {1 - c.expected_error:9.1%}" for c in self.candidates]
        width = max(map(len, names))
        return [f"  {name:{width}}  {rest}" for name, rest in zip(names, figures, strict=True)]

    def _advice(self) -> str:
        if self.ensemble_is_better:
            return (
                "The ensemble itself would probably err less, as no threshold comes near its "
                "predictions. It is GibbsEnsembleClassifier, and the default of jgibbs fit."
            )
        return "This rule comes close to the ensemble, which would probably do little better."


def _as_probabilities(threshold: tuple[float, ...]) -> str:
    """Each class's, or their range if they are many or all alike."""
    if len(threshold) <= _MOST_LISTED and len(set(threshold)) > 1:
        return ", ".join(map(_as_probability, threshold))
    return " to ".join(map(_as_probability, sorted({min(threshold), max(threshold)})))


def _as_probability(threshold: float) -> str:
    """With the digits that tell it from 1."""
    if threshold == np.inf:
        return "1"
    return f"{expit(threshold):.{np.clip(3 + int(threshold / np.log(10)), 3, 16)}g}"


def _plain(threshold: tuple[float, ...]) -> list[float | str]:
    return ["inf" if value == np.inf else value for value in threshold]
