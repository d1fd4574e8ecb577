"""Sweeps against values from a separate implementation."""

import numpy as np
import pytest

import jgibbs as jg
from tests.experiments import MEAN
from tests.helpers import assert_agrees, assert_matches, reference

SETTINGS = ["n", "lam", "sigma", "d", "threshold", "abstain", "alpha"]
MEAN_ROWS = [row for _, row in reference("mean_estimation").iterrows()]


def cell_of(row, **options):
    return jg.sweep(MEAN.set(**row[SETTINGS]), **options)


def name_of(row):
    return ",".join(map(str, row[SETTINGS]))


@pytest.mark.parametrize("row", [row for row in MEAN_ROWS if row.n == 5], ids=name_of)
def test_mean_estimation_and_its_formulas(row):
    cell = cell_of(row, trials=2**13 if row.threshold < 3 else 2**14)
    statistics = row.drop(SETTINGS).dropna()
    assert_matches(cell, row, {"gen_error", "excess_risk", "skl"} & {*statistics.index}, rtol=0.025)
    assert cell["theory"] == "exact"
    for name, value in statistics.items():
        assert cell[f"{name}_theory"] == pytest.approx(value, rel=1e-6, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("row", MEAN_ROWS, ids=name_of)
def test_mean_estimation_to_two_percent(row):
    names = ["gen_error", "excess_risk", "cross_cov", "keep_rate"]
    # The cross-covariance is tiny where the teacher is nearly always right.
    tiny = row.cross_cov < 0.01 and row.n == 5 and row.threshold < 7
    cell = cell_of(row, trials=2**21 if tiny else 2**18, statistics=names)
    for name in names:
        cap = 1e-3 if row.threshold == 7 else 0.02 * row[name]
        assert_agrees(cell[name], cell[f"{name}_se"], row[name], max_se=cap)
        assert cell[f"{name}_theory"] == pytest.approx(row[name], rel=1e-6, abs=1e-12)


def test_logistic_minimisers():
    rows = reference("logistic_erm")
    for (mu, nu), group in rows.groupby(["mu", "nu"]):
        experiment = jg.Experiment(jg.GaussianMixture(mu=mu), jg.Logistic(nu), n=1000)
        result = jg.sweep(experiment, {"lam": group.lam}, trials=2048)
        for _, row in group.iterrows():
            names = ["gen_error", "excess_risk", "error_rate"]
            assert_matches(result.sel(lam=row.lam), row, names, rtol=0.02)


def test_a_table_drawn_from_a_mixture_gives_the_mixtures_values():
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 200_000)
    x = y[:, None] * 0.5**0.5 + rng.normal(size=(len(y), 2))
    table = jg.Table(x, y, standardize=False, intercept=False)
    result = jg.sweep(MEAN.set(data=table), trials=8192)
    row = reference("mean_estimation").query("lam == 4 and n == 5 and sigma == 1").iloc[0]
    assert_matches(result, row, ["gen_error"], rtol=0.025)
    assert "excess_risk" not in result


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"rtol": 0.02}], ids=["default", "rtol"])
def test_the_95_percent_interval_covers_the_exact_value(options):
    results = (jg.sweep(MEAN, seed=seed, **options) for seed in range(1000))
    covered = [abs(r.gen_error - r.gen_error_theory) <= 1.96 * r.gen_error_se for r in results]
    print(f"coverage {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.97
