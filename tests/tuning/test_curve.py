"""Curves of best settings, their intervals, and the formulas' part in them."""

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar

import jgibbs as jg
from jgibbs.runner.driver import Runner
from tests.tuning.problems import exact, mean_problem

QUICK = {"steps": 12, "formula": "never"}


def best_threshold(experiment):
    def risk(threshold):
        return exact(experiment.set(threshold=threshold)).risk

    return minimize_scalar(risk, bounds=(0, 1.5)).x


def test_a_curve_is_right_and_needs_only_its_widest_cells_programs(caplog):
    jg.tune(mean_problem(), **QUICK)
    with jax.log_compiles():
        curve = jg.tune(mean_problem(), axes={"lam": [1, 10, 3]}, steps=40, formula="never")
    compiled = " ".join(record.message for record in caplog.records)
    assert not [name for name in ("_slopes", "_evaluate", "_draw") if name in compiled]
    assert [len(cell.paths[0]) for cell in curve.cells] == [41, 11, 11]
    for cell, row in zip(curve.cells, curve.to_frame().itertuples(), strict=True):
        best = best_threshold(problem := mean_problem(lam=row.lam))
        assert row.threshold_low < best < row.threshold_high < 1.2
        least = exact(problem.set(threshold=best))
        assert exact(cell.experiment).excess_risk < 1.005 * least.excess_risk
        assert abs(row.risk - least.risk) < 4 * row.risk_se < 0.04
    ax = jg.plot.tuning_curve(curve, ax=Figure().subplots())
    assert ax.lines[0].get_xdata().tolist() == [1, 3, 10]
    ends = curve.to_frame().sort_values("lam")[["threshold_low", "threshold_high"]]
    np.testing.assert_allclose(np.array(ax.collections[-1].get_segments())[:, :, 1], ends)


def test_the_formula_alone_gives_the_exact_curve_and_simulates_nothing(monkeypatch):
    monkeypatch.delattr(Runner, "score")
    frame = jg.tune(mean_problem(), axes={"lam": [1, 100]}, formula="only").to_frame()
    expected = [best_threshold(mean_problem(lam=lam)) for lam in (1, 100)]
    np.testing.assert_allclose(frame["threshold"], expected, rtol=2e-3)
    assert frame["formula"].tolist() == ["exact"] * 2 and not frame["risk_se"].any()
    floored = jg.tune(mean_problem(), objective="cross_cov", min_keep_rate=0.06, formula="only")
    assert exact(floored.experiment).keep_rate == pytest.approx(0.06, abs=2e-4)


@pytest.mark.slow
def test_the_formula_gives_the_start_unless_there_is_one():
    assert jg.tune(mean_problem()).settings["threshold"] == pytest.approx(0.47515, abs=1e-3)
    tuned = jg.tune(mean_problem(), steps=12)
    assert tuned.formula == "exact"
    assert tuned.paths[0][0]["threshold"] == pytest.approx(0.4751, abs=0.03)
    assert jg.tune(mean_problem(), starts=2, steps=12).paths[0][0]["threshold"] == pytest.approx(2)


def test_a_cell_that_fails_costs_only_itself():
    """At σ = 1 no threshold within the bounds keeps half the rows."""
    limits = {"bounds": (1, 2), "min_keep_rate": 0.5, "formula": "only"}
    with pytest.warns(jg.UntrustedWarning, match="1 of 2 cells gave no setting"):
        curve = jg.tune(mean_problem(), axes={"sigma": [1, 2]}, **limits)
    frame = curve.to_frame()
    assert "Lower min_keep_rate" in frame["failure"][0] and frame["failure"][1] == ""
    assert frame["threshold"].isna().tolist() == [True, False]
    ax = jg.plot.tuning_curve(curve, ax=Figure().subplots())
    assert "failed" in ax.get_legend_handles_labels()[1]


@pytest.mark.slow
def test_two_axes_give_a_line_for_each_cell_of_the_second():
    axes = {"abstain": ["zero", "drop"], "lam": [10, 1, 3]}
    curve = jg.tune(mean_problem(), axes=axes, formula="only")
    cells = curve.to_dataset()
    assert cells["threshold"].sel(abstain="drop", lam=1) == curve.cells[4].settings["threshold"]
    marks = jg.plot.tuning_curve(curve, ax=Figure().subplots()).get_legend_handles_labels()[1]
    assert (cells["threshold_where"] == "low end").any() and "low end" in marks
    ax = jg.plot.tuning_curve(curve, "risk", ax=Figure().subplots())
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(lines["drop"], cells["risk"].sel(abstain="drop", lam=[1, 3, 10]))


@pytest.mark.slow
@pytest.mark.parametrize("steps", [40, None], ids=["descent", "sweeps"])
def test_the_intervals_cover_the_exact_threshold(steps):
    """With no formula, so that the tuned values themselves are rough."""
    axes = {"sigma": [0.8, 1.0], "lam": [2, 10]}
    best = [best_threshold(mean_problem(sigma=s, lam=lam)) for s in (0.8, 1.0) for lam in (2, 10)]
    options = {"axes": axes, "steps": steps, "formula": "never"}
    frames = [jg.tune(mean_problem(), seed=seed, **options).to_frame() for seed in range(25)]
    low, high = (np.array([f[f"threshold_{end}"] for f in frames]) for end in ("low", "high"))
    covered = (low <= best) & (best <= high)
    print(f"covered {covered.sum()} of {covered.size}; median width {np.median(high - low):.2f}")
    assert covered.mean() >= 0.9 and np.median(high - low) < 0.7
