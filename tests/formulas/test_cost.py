"""Work that a sweep's formulas must not repeat."""

import logging

import jax
import pytest

import jgibbs as jg
from jgibbs.formulas import predict, predict_each

LARGE_D = jg.Experiment(jg.GaussianMixture(norm=1.5, d=50), jg.Logistic(nu=0.1), n=50, lam=4)
REGRESSION = jg.Experiment(jg.LinearRegression(d=50), jg.LeastSquares(nu=0.3), n=80, lam=4)


def counting(experiment):
    """A new formula like the experiment's own, and a list of its solves."""
    solves = []

    class Counting(type(predict(experiment).formula)):
        def solve(self, settings):
            solves.append(settings)
            return super().solve(settings)

    return [Counting()], solves


@pytest.mark.parametrize(("experiment", "runs"), [(LARGE_D, 2), (REGRESSION, 1)])
def test_one_run_serves_every_count_of_rounds_with_the_values_of_its_own(experiment, runs):
    cells = [experiment.set(rounds=rounds) for rounds in range(5)]
    formulas, solves = counting(experiment)
    together = predict_each(cells, formulas=formulas)
    assert len(solves) == runs  # a classifier's round 0 is solved apart
    alone = predict(cells[2], formulas=counting(experiment)[0])
    assert "risk" in alone.values and together[2].values == alone.values


def test_new_sizes_and_settings_compile_nothing(caplog):
    large_n = LARGE_D.set(d=2, n=1000)
    predict_each([LARGE_D, large_n])
    cells = [one.set(n=n) for one in (LARGE_D, large_n) for n in (10, 60, 160)]
    cells += [LARGE_D.set(d=d, correlation=0.2, rounds=2) for d in (30, 31)]
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        found = predict_each(cells)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text
    assert {one.name for one in found} >= {"proportional", "large-n limit"}
