"""Which formula of `jgibbs.theory` describes an experiment, and whether it holds there."""

from jgibbs.formulas.base import Formula, NoFormula
from jgibbs.formulas.choice import FORMULAS, Prediction, as_function, predict, predict_each
from jgibbs.formulas.columns import (
    bayes_error,
    contradictions,
    formula_columns,
    warn_of_contradictions,
)

__all__ = [
    "FORMULAS",
    "Formula",
    "NoFormula",
    "Prediction",
    "as_function",
    "bayes_error",
    "contradictions",
    "formula_columns",
    "predict",
    "predict_each",
    "warn_of_contradictions",
]
