"""Asking each formula in turn."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jaxtyping import Array

from jgibbs.errors import InputError
from jgibbs.formulas.base import Formula, NoFormula
from jgibbs.formulas.mean_estimation import ExactMean
from jgibbs.formulas.proportional import ProportionalGibbs, ProportionalLimit
from jgibbs.formulas.regression import ExactRegression, ProportionalRegression
from jgibbs.formulas.solving import solution
from jgibbs.formulas.two_stage import TwoStageLimit
from jgibbs.simulation import Experiment

FORMULAS: list[Formula] = [
    ExactMean(),
    ExactRegression(),
    TwoStageLimit(),
    ProportionalLimit(),
    ProportionalGibbs(),
    ProportionalRegression(),
]

_WORTH_ASKING = 0.3  # the largest rough error of a formula that is asked for a second opinion

Reasons = list[tuple[str, str]]  # a formula's name, and why it does not apply


class Prediction(NamedTuple):
    """What the formulas say of one experiment.

    Attributes:
        values: the statistics that a formula gives to about 5%.
        formula: that formula, or None.
        note: why there is none, or why it withholds a statistic.
        covered: the statistics that a formula could give, whether or not it holds here.
        corrections: the part of each value that makes up for finite sizes.
    """

    values: dict[str, float]
    formula: Formula | None = None
    note: str = ""
    covered: frozenset[str] = frozenset()
    corrections: Mapping[str, float] = {}

    @property
    def name(self) -> str:
        return "" if self.formula is None else self.formula.name


def predict(
    experiment: Experiment,
    statistics: Collection[str] | None = None,
    formulas: Sequence[Formula] | None = None,
) -> Prediction:
    """The values of the best formula that holds for an experiment, in float64.

    Args:
        experiment: the experiment.
        statistics: only these are of interest. By default all are.
        formulas: only these are asked. By default all of `FORMULAS` are.

    Example:
        >>> import jgibbs as jg
        >>> experiment = jg.Experiment(jg.GaussianMixture(d=2), jg.Logistic(), n=10)
        >>> print(predict(experiment).note.split("; ")[0])
        proportional: the fit varies too much from trial to trial
    """
    readers, refusals = _read(experiment, FORMULAS if formulas is None else formulas)
    offers = {formula: formula.statistics(experiment) for formula in readers}
    if statistics is not None:
        offers = {formula: names & set(statistics) for formula, names in offers.items()}

    def rank(formula: Formula) -> tuple[float, int]:
        # Between equals, a later one has to give more of what was asked for.
        return formula.rough_error(readers[formula]), -len(offers[formula]) if statistics else 0

    failures: Reasons = []
    best, covered = Prediction({}), frozenset[str]()
    for formula in sorted(readers, key=rank):
        if not offers[formula] or formula.name in (best.name, *dict(failures)):
            continue
        # Another is asked only for the sake of what the best so far withholds.
        withheld = offers[formula] & best.covered - best.values.keys()
        if best.values and not (withheld and rank(formula)[0] < _WORTH_ASKING):
            continue
        covered |= offers[formula]
        try:
            found = _prediction(formula, readers[formula], offers[formula])
        except NoFormula as error:
            failures.append((formula.name, str(error)))
            continue
        if not best.values or _merit(found, best) > _merit(best, found):
            best = found
    if best.values:
        return best
    return Prediction({}, None, _note(experiment, refusals + failures), covered)


def predict_each(
    experiments: Sequence[Experiment],
    statistics: Collection[str] | None = None,
    formulas: Sequence[Formula] | None = None,
) -> list[Prediction]:
    """As `predict`. The longest runs are solved first, since they hold the shorter ones."""
    order = sorted(range(len(experiments)), key=lambda i: -experiments[i].method.round_count)
    found = {i: predict(experiments[i], statistics, formulas) for i in order}
    return [found[i] for i in range(len(experiments))]


def as_function(experiment: Experiment, *names: str) -> Callable[..., dict[str, Array]]:
    """The formula that holds for an experiment, as a differentiable function of some settings.

    Validity and the correction for finite sizes are those of the experiment as it is given, so ask
    `predict` again at an optimum. The function follows its caller's precision, works under `jit`,
    and gives NaN where no fixed point is found. For a few settings, `jax.jacfwd` compiles twice as
    fast as `jax.grad`.

    Args:
        experiment: the experiment.
        names: the settings that will move. Each must have a value in the experiment.

    Returns:
        A function that takes those settings by keyword, and returns the statistics by name.

    Raises:
        NoFormula: none both holds here and follows those settings. The message says why.

    Example:
        >>> import jgibbs as jg
        >>> mean = jg.Experiment(jg.GaussianMixture(d=2), jg.MeanEstimation(), n=5, lam=10)
        >>> formula = as_function(mean.set(threshold=0.5, abstain="zero"), "threshold")
        >>> print(f"{jax.grad(lambda t: formula(threshold=t)['risk'])(0.5):.4f}")
        0.0064
    """
    start = {name: experiment.get(name) for name in names}
    if unset := [name for name, value in start.items() if value is None]:
        raise InputError(f"{unset[0]} has no value in this experiment. Set one to start from")
    followers: list[Formula] = []
    refusals: Reasons = []

    def probe(settings: dict[str, Any]) -> None:
        # A formula that assumes a setting's present value refuses it once it is traced.
        readers, reasons = _read(experiment.set(**settings), FORMULAS)
        followers.extend(readers)
        refusals.extend(reasons)

    jax.eval_shape(probe, start)
    found = predict(experiment, formulas=followers)
    if (formula := found.formula) is None:
        raise NoFormula(found.note if followers else _note(experiment, refusals))

    def function(**settings: Any) -> dict[str, Array]:
        if extra := settings.keys() - start.keys():
            raise InputError(f"{min(extra)} is not among the settings that were named to move")
        values = formula.evaluate(formula.read(experiment.set(**settings)))
        return {name: values[name] + found.corrections[name] for name in found.values}

    return function


def _merit(one: Prediction, other: Prediction) -> tuple[bool, int]:
    """How much it shows of what both could, with the gen-error first."""
    shown = one.values.keys() & other.covered
    return "gen_error" in shown, len(shown)


def _read(
    experiment: Experiment, formulas: Sequence[Formula]
) -> tuple[dict[Formula, Any], Reasons]:
    """The settings of each formula that covers the experiment, and why the others do not."""
    readers, refusals = {}, []
    for formula in formulas:
        try:
            readers[formula] = formula.read(experiment)
        except NoFormula as error:
            refusals += [(formula.name, str(error))] if str(error) else []
    return readers, refusals


def _note(experiment: Experiment, reasons: Reasons) -> str:
    # Two forms of one formula share a name. The later is the more general, and has the last word.
    lines = [f"{name}: {reason}" for name, reason in dict(reasons).items()]
    model, data = type(experiment.model).__name__, type(experiment.data).__name__
    return "; ".join(lines) or f"no formula covers {model} on this {data}"


def _prediction(formula: Formula, settings: Any, names: set[str]) -> Prediction:
    formula.check(settings)
    values = solution(formula, settings)
    corrections = {name: values.get(f"{name}_correction", 0.0) for name in names & values.keys()}
    values = values | {name: values[name] + more for name, more in corrections.items()}
    doubts = {
        name: why for name, why in formula.withhold(settings, values).items() if name in names
    }
    given = {name: values[name] for name in sorted(names - doubts.keys())}
    given = {name: value for name, value in given.items() if math.isfinite(value)}
    if not given:
        raise NoFormula(next(iter(doubts.values()), "it gives no number here"))
    note = "; ".join(f"no {name}: {why}" for name, why in doubts.items())
    return Prediction(given, formula, note, frozenset(names), corrections)
