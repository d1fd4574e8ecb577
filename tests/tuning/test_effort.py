"""A search spends what its question needs: sweeps for one threshold, and descents that stop."""

import json

import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import jgibbs as jg
from jgibbs.runner.driver import Runner
from jgibbs.tuning import Scores, SearchOptions
from jgibbs.tuning.goal import Goal
from jgibbs.tuning.options import Budget
from jgibbs.tuning.schedule import AdaptiveSteps, Steps
from jgibbs.tuning.sweeps import best_rise, sweep_sizes
from jgibbs.uncertainty import standard_error
from tests.tuning.problems import exact, mean_problem

RISK = Goal.of("risk", None)


class Curve:
    """Stands in for the simulator, with a known risk for each rise and a little paired noise."""

    def __init__(self, risk):
        self.risk, self.sweeps = risk, 0

    def __call__(self, rises, trials):
        self.sweeps += 1
        shared, own = np.random.default_rng(0).normal(size=(2, trials // 16))
        rises = np.asarray(rises)[:, None]
        blocks = self.risk(rises) + 0.01 * shared + 0.001 * np.exp(-rises) * own
        columns = {
            "risk": ("rule", blocks.mean(axis=1)),
            "risk_se": ("rule", standard_error(blocks)),
            "risk_blocks": (("rule", "block"), blocks),
            "trials": ("rule", [trials] * len(rises)),
        }
        return Scores(xr.Dataset(columns, {"rule": list(map(str, rises))}), RISK)

    def regret(self, highest=32.0):
        found = best_rise(self, highest, [], sweep_sizes(128, 512))
        assert 0 <= found <= highest
        return self.risk(found) - self.risk(np.linspace(0, highest, 10_000)).min()


@settings(max_examples=15)
@given(best=st.floats(0, 3), width=st.floats(0.3, 2), highest=st.sampled_from([0.1, 1.0, 32.0]))
def test_sweeps_close_in_on_any_dip(best, width, highest):
    assert Curve(lambda rise: -np.exp(-(((rise - best) / width) ** 2))).regret(highest) < 0.01


def test_sweeps_find_the_lower_of_two_minima():
    def hill(rise):
        return (0.1 + rise) * np.exp(-rise)

    assert Curve(hill).regret() < 1e-6
    assert Curve(lambda rise: hill(rise) - 0.3 * np.exp(-25 * (rise - 0.1) ** 2)).regret() < 0.01


def test_sweeps_do_not_search_a_plateau():
    plateau = Curve(lambda rise: np.maximum(0, 3 - rise) ** 2)
    assert plateau.regret() == 0 and plateau.sweeps == 2


def test_a_shallow_dip_beside_a_plateau_is_not_lost_to_a_parabola():
    def risk(rise):
        return np.maximum(0, 3.2 - rise) ** 2 - 0.002 * np.exp(-((rise - 3.5) ** 2))

    assert Curve(risk).regret() < 0.001


def test_one_threshold_needs_no_gradient(tmp_path, monkeypatch):
    monkeypatch.delattr(jax, "vjp")
    problem = mean_problem()
    tuned = jg.tune(problem, "confidence", formula="never", out=tmp_path)
    assert exact(tuned.experiment).excess_risk < 1.002 * 0.150440
    assert len(tuned.paths[0]) == 2 and not tuned.formula
    before = sorted(tmp_path.glob("checkpoints/*"))
    assert (
        jg.tune(problem, "confidence", formula="never", out=tmp_path).to_dict() == tuned.to_dict()
    )
    assert sorted(tmp_path.glob("checkpoints/*")) == before

    page = jg.plot.tuning_overview(tuned)
    assert [ax.get_ylabel() for ax in page.axes] == ["risk", "error rate", "keep rate"]
    assert {ax.get_xscale() for ax in page.axes} == {"logit"}


def test_sweeps_stop_at_a_floor_on_the_keep_rate():
    tuned = jg.tune(mean_problem(), objective="cross_cov", min_keep_rate=0.06, formula="never")
    assert 0.058 < exact(tuned.experiment).keep_rate < 0.072
    with pytest.raises(jg.UntrustedError, match="Lower min_keep_rate"):
        jg.tune(mean_problem(), bounds=(2, 3), min_keep_rate=0.5, formula="never")


def test_sweeps_say_when_the_threshold_does_nothing():
    with pytest.raises(jg.InputError, match="threshold has no effect on the risk"):
        jg.tune(mean_problem(eta=0), formula="never")


def test_a_descent_stops_once_it_rests_on_a_bound():
    tuned = jg.tune(mean_problem(), starts=1.2, bounds=(1, 2))
    assert tuned.settings["threshold"] == pytest.approx(1) and len(tuned.paths[0]) <= 49


def epochs(slope, noise, batches=144, **options):
    """What a schedule asks for, where the gradient has this mean and this noise in one batch."""
    schedule = AdaptiveSteps(batches, (0.3, 0.04), **{"is_warm": False, "may_grow": True} | options)
    finished = []
    while epoch := schedule.after(finished):
        signs = (-1.0) ** np.arange(len(epoch.widths))[:, None]
        gradients = slope + noise * signs / epoch.batches**0.5
        finished.append(Steps(epoch, 0.1 * signs, 0.01 * signs[:, 0], gradients, 1024))
    return [steps.epoch for steps in finished]


def test_batches_grow_only_where_noise_hides_a_gain():
    assert [epoch.batches for epoch in epochs(0, 1)] == [1, 2, 4]
    assert [epoch.batches for epoch in epochs(0, 1e-6)] == [1, 1, 1]
    assert [epoch.batches for epoch in epochs(1, 0.1)] == [1] * 9
    assert {epoch.batches for epoch in epochs(0, 1, may_grow=False)} == {1}


@given(st.floats(0, 1), st.floats(0, 1), st.integers(24, 240), st.booleans())
def test_a_descent_ends_sharp_and_within_its_batches(slope, noise, batches, is_warm):
    taken = epochs(slope, noise, batches, is_warm=is_warm)
    assert taken[-1].widths[-1] == pytest.approx(0.04)
    assert sum(len(epoch.widths) * epoch.batches for epoch in taken) <= batches


def test_costly_fits_get_fewer_trials_unless_some_are_asked_for():
    def budget(experiment, **options):
        (group,) = Runner().plan([experiment], RISK.reported).groups
        return Budget.of(group, SearchOptions(**options))

    wide = jg.Experiment(jg.GaussianMixture(d=4000), jg.Logistic(), n=200, lam=10)
    cheap, costly = budget(mean_problem()), budget(wide)
    assert (cheap.trials, cheap.batch, costly.trials, costly.batch) == (1024, 1024, 128, 16)
    asked = budget(wide, trials=2000, batch=48)
    assert (asked.trials, asked.batch) == (2000, 48) and asked.sweep >= 2000


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "gains"), [(0.5, False), (0.85, True)])
def test_thresholds_for_each_class_are_held_against_the_best_single_one(prior, gains):
    problem = mean_problem(class_prior=prior)
    tuned, single = jg.tune(problem, per="class"), jg.tune(problem)
    assert tuned.best_single == pytest.approx(single.settings["threshold"], abs=0.05)
    assert tuned.scores.beats("tuned", "one threshold", "risk") == gains
    assert ("do not clearly beat the best single threshold" in tuned.verdict) != gains
    assert ("lower than with the best single threshold" in tuned.verdict) == gains


@pytest.mark.slow
def test_costly_intervals_wait_to_be_asked_for_and_then_stay(tmp_path, monkeypatch):
    def stored(**asked):
        tuned = jg.tune(mean_problem(), per="class", out=tmp_path, **asked)
        return tuned, json.loads((tmp_path / "tuned.json").read_text())["threshold_where"]

    monkeypatch.setattr(Budget, "of", lambda *_: Budget(128, 128, 128, 16, 24, probes=8))
    tuned, where = stored()
    assert where is None and "intervals=True" in repr(tuned)
    assert tuned.intervals["threshold"].where.tolist() == stored(intervals=True)[1] == stored()[1]
