"""What `confidence="auto"` tried and chose."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from jgibbs.tables.spelling import counted, quote

# From here on, the ensemble erred less in nine of ten splits of the tables that it was designed on.
_CLEAR_LEAD = 0.02


class Candidate(NamedTuple):
    """One threshold, and what the rule did with it.

    Attributes:
        threshold: as log-odds, which are infinite if no row is kept. It is one number, or one for
            each class.
        keep_rate: the share of the unlabeled rows that had a pseudo-label in the last round.
        expected_error: the error rate of its predictions on the unlabeled rows, if the ensemble's
            probabilities were true. It ranks the candidates, and is no estimate of a gain.
    """

    threshold: float | tuple[float, ...]
    keep_rate: float
    expected_error: float

    @property
    def confidence(self) -> Any:
        """The threshold as a probability."""
        return expit(self.threshold)


@dataclasses.dataclass(frozen=True, repr=False)
class ThresholdChoice:
    """How a threshold was chosen without the hidden labels. Print it.

    Attributes:
        candidates: all that were tried, the chosen one first.
        ensemble_error: the `expected_error` of the ensemble's own predictions.
        classes: their names, in the order of a threshold for each.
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
        if threshold == np.inf:
            return "Chosen: no pseudo-labels at all, which is supervised learning."
        shown = _as_probability(threshold)
        if isinstance(threshold, tuple):
            pairs = zip(threshold, self.classes, strict=True)
            shown = " and ".join(f"{_as_probability(t)} for {quote(name)}" for t, name in pairs)
        elif np.isclose(expit(threshold), 1 / len(self.classes)):
            shown += ", which every row reaches"
        return f"Chosen confidence: {shown}. The rule keeps {keep_rate:.0%} of the unlabeled rows."

    def _method(self) -> str:
        return (
            f"The rule was run with {counted(len(self.candidates), 'threshold')}, ranked here by "
            "how well its predictions on the unlabeled rows agree with the ensemble's "
            "probabilities. No hidden label was seen, so the ranking measures no gain."
        )

    def _table(self) -> list[str]:
        names = ["confidence", *(_as_probability(c.threshold) for c in self.candidates)]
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


def _as_probability(threshold: float | tuple[float, ...]) -> str:
    """With the digits that tell it from 1."""
    if isinstance(threshold, tuple):
        return ", ".join(map(_as_probability, threshold))
    if threshold == np.inf:
        return "1"
    return f"{expit(threshold):.{np.clip(3 + int(threshold / np.log(10)), 3, 16)}g}"


def _plain(threshold: float | tuple[float, ...]) -> Any:
    if isinstance(threshold, tuple):
        return list(map(_plain, threshold))
    return "inf" if threshold == np.inf else threshold
