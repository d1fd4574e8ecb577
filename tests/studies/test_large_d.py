import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import jgibbs as jg
from jgibbs.studies.large_d import best_schedule
from tests.studies.commands import run

pytestmark = pytest.mark.slow


def test_a_schedule_tuned_on_the_formula_is_no_worse_than_a_simulated_grid():
    data = jg.GaussianMixture(mu=1.5 / 40**0.5, d=40)
    experiment = jg.Experiment(data, jg.Logistic(nu=0.1), jg.PseudoLabel(rounds=3), n=40, lam=4)
    grid = {str(point): point for point in itertools.product([0, 0.5, 1, 1.5, 2], repeat=3)}
    schedules = grid | {"tuned": best_schedule(experiment)}
    axis = {name: np.reshape(schedule, (3, 1)) for name, schedule in schedules.items()}
    result = jg.sweep(experiment, {"threshold": axis}, trials=256, statistics="risk")
    best = result["risk"].sel(threshold=list(grid)).idxmin().item()
    gap = jg.difference(result, {"threshold": "tuned"}, {"threshold": best})
    assert gap["risk"] < 2 * gap["risk_se"] < 0.0005


def test_the_study(tmp_path):
    assert run("reproduce", "proportional", "--out", tmp_path) == 0
    assert imread(tmp_path / "result.png").std() > 0.05
    table = pd.read_csv(tmp_path / "result.csv")
    assert (table.error_rate_se < 0.015 * table.error_rate).all()
    np.testing.assert_allclose(table.error_rate_theory, table.error_rate, rtol=0.04)
    assert (table.bayes_error < table.error_rate).all()
    tuned_for = table.query("n == 60 and lam == 4").set_index("method")
    assert tuned_for.error_rate.idxmin() == "best schedule"
    assert (tuned_for.error_rate < tuned_for.error_rate_best_supervised).all()
