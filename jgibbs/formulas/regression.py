"""Least squares: exactly with no ridge, and otherwise in the proportional limit."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxtyping import Array

from jgibbs import theory
from jgibbs.core import Model, Setting
from jgibbs.data import LinearRegression
from jgibbs.formulas.base import Formula, NoFormula
from jgibbs.formulas.proportional import each_round, refuse_too_many, refuse_unsteady
from jgibbs.formulas.reading import is_at, refuse_nonzero, refuse_unread
from jgibbs.methods import HardLabels, NoisyLabels, PseudoLabel, Supervised
from jgibbs.models import LeastSquares
from jgibbs.simulation import Experiment
from jgibbs.theory import large_d_regression
from jgibbs.theory.numerics import Pool, floats

_READ = ["data", "model", "method", "n", "lam", "m", "held", "eta", "error_softness", "alpha"]


class Settings(NamedTuple):
    """The arguments of `theory.proportional_regression`."""

    n: Setting
    lam: Setting
    sigma: Setting
    d: Setting
    nu: Setting
    norm: Setting
    eta: Setting
    target_noise: Setting
    teacher_nu: Setting
    rounds: int
    pool: Pool


class ExactRegression(Formula[list[Setting]]):
    """`theory.collapse`: supervised learning, or any rounds at η = ∞."""

    name = "exact"

    def read(self, experiment: Experiment) -> list[Setting]:
        found, m = _read(experiment), experiment.m
        refuse_nonzero(nu=found.nu)
        refuse_nonzero(nu=found.teacher_nu)
        if found.rounds and not experiment.infinite_eta:
            raise NoFormula("covers unlabeled rows only at eta = ∞")
        if min(found.n, m if found.rounds else found.n) <= found.d + 1:
            raise NoFormula("needs more than d + 1 rows in each fit, or the mean risk is infinite")
        return floats(found.n, m, found.sigma, found.d, found.rounds, found.target_noise)

    def statistics(self, experiment: Experiment) -> set[str]:
        return set(theory.Collapse._fields)

    def evaluate(self, settings: list[Setting]) -> dict[str, Array]:
        return theory.collapse(*settings)._asdict()


class ProportionalRegression(Formula[Settings]):
    """`theory.proportional_regression`, for any ridge and η."""

    name = "proportional"

    def read(self, experiment: Experiment) -> Settings:
        settings = _read(experiment)
        refuse_too_many(settings.rounds)
        return settings

    def statistics(self, experiment: Experiment) -> set[str]:
        return set(theory.ProportionalRegression._fields) - {"converged"}

    def evaluate(self, settings: Settings) -> dict[str, Array]:
        return theory.proportional_regression(**settings._asdict())._asdict()

    def solve(self, settings: Settings) -> Iterator[tuple[Settings, dict[str, Any]]]:
        stages = large_d_regression.with_errors(large_d_regression.regression(**settings._asdict()))
        for number, values in enumerate(each_round(stages, settings.rounds)):
            yield settings._replace(rounds=number), values

    def rough_error(self, settings: Settings) -> float:
        return float(1 / settings.n)

    def withhold(self, settings: Settings, values: dict[str, float]) -> dict[str, str]:
        refuse_unsteady(values)
        return super().withhold(settings, values)


def _read(experiment: Experiment) -> Settings:
    data, model, method = experiment.data, experiment.model, experiment.method
    if type(data) is not LinearRegression or type(model) is not LeastSquares:
        raise NoFormula
    if experiment.finite_alpha:
        raise NoFormula("does not cover alpha")
    refuse_unread(experiment, _READ)
    teacher: Model = model
    rounds, noise, pool = 0, 0.0, "same"
    if type(method) is PseudoLabel:
        refuse_unread(method, ["labeler", "rounds", "pool", "teacher_model"])
        labeler, teacher = method.labeler, method.teacher_model or model
        if type(labeler) not in (HardLabels, NoisyLabels):
            raise NoFormula(f"does not cover the labeler {type(labeler).__name__}")
        if method.rounds and is_at(experiment.eta_used, 0):
            teacher = model  # whose fit owes nothing to any teacher
        else:
            rounds, noise, pool = method.rounds, getattr(labeler, "target_noise", 0.0), method.pool
    elif type(method) is not Supervised:
        raise NoFormula(f"does not cover the method {type(method).__name__}")
    if type(teacher) is not LeastSquares:
        raise NoFormula(f"does not cover the teacher {type(teacher).__name__}")
    sizes = experiment.n, experiment.m / experiment.n, data.sigma, data.d
    nu = model.nu if rounds else teacher.nu
    numbers = floats(*sizes, nu, data.norm, experiment.eta_used, noise, teacher.nu)
    return Settings(*numbers, rounds, pool)  # type: ignore[call-arg, arg-type]
