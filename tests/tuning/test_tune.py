import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgibbs as jg
from jgibbs.tuning.domain import Domain
from jgibbs.tuning.goal import Goal
from jgibbs.tuning.space import Space, Transform
from tests.helpers import assert_agrees
from tests.tuning.problems import exact, mean_problem

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def tuned():
    return jg.tune(mean_problem(), "threshold", objective="risk", starts=3)


def test_it_finds_the_exact_minimum(tuned):
    assert exact(tuned.experiment).excess_risk < 1.005 * 0.150440
    low, high, where = tuned.intervals["threshold"]
    assert 0 < low < 0.4751 < high < 0.8 and where == "inside"


@slow
@pytest.mark.parametrize("search", [{"starts": 3}, {"formula": "never"}], ids=["descent", "sweeps"])
def test_every_seed_comes_close_to_the_exact_minimum(search):
    found = [jg.tune(mean_problem(), seed=seed, **search).experiment for seed in range(8)]
    regrets = np.array([exact(experiment).excess_risk for experiment in found]) / 0.150440 - 1
    print(f"above the least excess risk by {(100 * regrets).round(3)} percent")
    assert regrets.max() < 0.002


@slow
@pytest.mark.parametrize("start", [0.1, 3])
def test_it_finds_the_exact_minimum_with_ten_features(start):
    tuned = jg.tune(mean_problem(10, 10), starts=start)
    assert exact(tuned.experiment).excess_risk < 1.005 * 0.296288


def test_the_report_scores_hard_rules(tuned):
    assert tuned.experiment.method.softness is None
    thresholds = {
        "tuned": tuned.settings["threshold"],
        "start": 3,
        "every row": 0,
        "no row": np.inf,
    }
    for rule, threshold in thresholds.items():
        truth = exact(mean_problem(threshold=threshold))
        assert_agrees(*tuned.scores.of(rule, "excess_risk"), truth.excess_risk, max_se=0.012)
        assert_agrees(*tuned.scores.of(rule, "keep_rate"), truth.keep_rate, max_se=0.008)
    assert_agrees(*tuned.scores.of("supervised", "excess_risk"), 0.4, max_se=0.008)
    assert tuned.best_extreme is None
    assert "lower than in supervised learning" in tuned.verdict
    assert "keep_rate" in repr(tuned)


def test_the_scores_are_a_view_of_a_sweeps_variables(tuned):
    scores = tuned.scores
    gaps = jg.difference(scores.dataset, {"rule": "tuned"}, {"rule": "every row"})
    assert scores.gap("tuned", "every row", "risk") == (gaps["risk"], gaps["risk_se"])
    assert scores.to_frame(against="every row").loc["tuned", "risk_se"] == gaps["risk_se"]
    assert scores.blocks["risk"].shape == (5, 64) and scores.trials == 1024
    assert pickle.loads(pickle.dumps(tuned)).to_dict() == tuned.to_dict()


def test_a_second_start_and_optimizer_compile_no_simulation(tuned, caplog):
    with jax.log_compiles():
        other = jg.tune(mean_problem(), starts=[0.2, 1], optimizer=optax.sgd(1.0), steps=20, seed=1)
    compiled = [record.message for record in caplog.records if "Compiling" in record.message]
    assert compiled and not [line for line in compiled if "_slopes" in line or "_evaluate" in line]
    assert [path[0]["threshold"] for path in other.paths] == pytest.approx([0.2, 1])
    assert other.settings["threshold"] == pytest.approx(0.475, abs=0.08)


def test_equal_seeds_give_equal_results():
    first, again, other = (jg.tune(mean_problem(), steps=10, seed=seed) for seed in (1, 1, 2))
    assert first.to_dict() == again.to_dict() != other.to_dict()


def test_it_stops_on_a_bound():
    tuned = jg.tune(mean_problem(), bounds=(1, 2), steps=30)
    assert tuned.settings["threshold"] == pytest.approx(1, abs=1e-12)
    low, high, where = tuned.intervals["threshold"]
    assert low == 1 and high < 1.2 and where == "low end" and "low end" in tuned.verdict
    assert all(1 <= step["threshold"] <= 2 for path in tuned.paths for step in path)


def test_a_flat_objective_says_so():
    tuned = jg.tune(mean_problem(), "method.threshold", bounds=(0.45, 0.5), steps=10)
    assert tuned.intervals["method.threshold"] == (0.45, 0.5, "flat") and "flat" in tuned.verdict


@pytest.mark.slow
def test_the_papers_objective_keeps_no_row_and_says_so():
    tuned = jg.tune(mean_problem(), objective="cross_cov", starts=0.5)
    assert tuned.scores.of("tuned", "keep_rate").mean < 0.01
    assert "Keeping no row is best for the cross_cov" in tuned.verdict
    assert "higher than in supervised learning" in tuned.verdict


@pytest.mark.slow
def test_a_floor_on_the_keep_rate_binds():
    tuned = jg.tune(mean_problem(), objective="cross_cov", starts=4, min_keep_rate=0.06)
    assert 0.058 < exact(tuned.experiment).keep_rate < 0.072
    assert tuned.best_extreme is None
    low, high, where = tuned.intervals["threshold"]
    assert where == "inside"
    for end in (low, high):  # the floor closes it, though the objective falls on beyond
        assert exact(mean_problem(threshold=end)).keep_rate == pytest.approx(0.06, abs=0.015)


def test_a_function_of_the_statistics_gets_the_delta_methods_error():
    a, b = np.random.default_rng(0).normal([[[2.0]], [[3.0]]], 0.1, (2, 1, 50))
    goal = Goal.of(lambda s: s["risk"] * s["keep_rate"], None)
    mean, se = jg.Estimate.of(goal.block_values({"risk": a, "keep_rate": b}))
    assert mean == pytest.approx(a.mean() * b.mean())
    assert se == pytest.approx(jg.Estimate.of(b.mean() * a + a.mean() * b).se)


@pytest.mark.parametrize("rate", [1e6, np.nan])
def test_a_run_that_diverges_returns_no_value(rate):
    with pytest.raises(jg.UntrustedError, match="diverged.*learning rate"):
        jg.tune(mean_problem(), starts=2, optimizer=optax.sgd(rate))


def test_a_start_that_keeps_no_row_has_no_effect(tmp_path):
    with pytest.raises(jg.InputError, match="no effect.*start lower"):
        jg.tune(mean_problem(), starts=500, out=tmp_path)
    jg.tune(mean_problem(), starts=1, steps=10, out=tmp_path)  # nothing is in its way


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"param": "n"}, "n is discrete"),
        ({}, {"param": "lam"}, "Tune eta"),
        ({}, {"param": "abstain"}, "discrete"),
        ({}, {"param": "treshold"}, "Did you mean threshold"),
        ({}, {"param": []}, "at least one"),
        ({}, {"param": "softness"}, "no effect"),
        ({}, {"param": "prior_scale"}, "no effect at alpha"),
        ({"lam": 0}, {}, "no effect without unlabeled rows"),
        ({}, {"param": "alpha"}, "finite value"),
        ({}, {"param": "gate"}, "Equinox module"),
        ({}, {"param": ["threshold", "confidence"]}, "only one"),
        ({}, {"objective": "accuracy"}, "cannot be 'accuracy'"),
        ({}, {"objective": lambda s: 1.0}, "made from the statistics"),
        ({}, {"objective": lambda s: float(s["risk"])}, "jax.numpy"),
        ({}, {"starts": -1}, "at least 0"),
        ({}, {"starts": np.nan}, "threshold must be"),
        ({}, {"starts": []}, "empty"),
        ({}, {"starts": {"eta": 1}}, "not being tuned"),
        ({}, {"starts": 3, "bounds": (0, 1)}, "outside its bounds"),
        ({}, {"bounds": (2, 1)}, "must rise"),
        ({}, {"bounds": 1}, "two numbers"),
        ({}, {"per": "row"}, "class, round"),
        ({}, {"param": "eta", "per": "class"}, "per applies"),
        ({}, {"min_keep_rate": 2}, "from 0 to 1"),
        ({}, {"steps": 0}, "steps"),
        ({}, {"trials": 0}, "trials"),
        ({}, {"formula": "always"}, "start, only or never"),
        ({}, {"axes": {"confidence": [0.6, 0.7]}}, "is being tuned"),
        ({}, {"axes": {"lam": [0, 1]}}, "no effect without unlabeled rows"),
        ({}, {"param": "eta", "formula": "only"}, "covers only eta = m/n"),
        ({}, {"per": "class", "formula": "only"}, "for each class"),
        ({}, {"softness": 0.1}, "two widths"),
        ({}, {"optimizer": optax.adam}, "optax"),
    ],
)
def test_bad_input_is_named(settings, arguments, message):
    with pytest.raises(jg.InputError, match=message):
        jg.tune(mean_problem(**settings), **arguments)


def test_one_number_starts_every_class_of_a_threshold_for_each():
    domain = Domain.of(mean_problem(threshold=[0.0, 0.0]), ["threshold"], None, 1.0, ())
    assert domain.starts[0]["threshold"].tolist() == [1, 1]


@given(
    name=st.sampled_from(["threshold", "confidence", "eta", "alpha", "mix"]),
    value=st.floats(0.01, 0.99),
    move=st.floats(-15, 15),
)
def test_coordinates_round_trip_and_stay_in_bounds(name, value, move):
    experiment = mean_problem(method=jg.PNU()) if name == "mix" else mean_problem()
    space = Space((name,), (Transform.of(np.asarray(0.5), experiment.field(name), (0.005, 0.995)),))
    point = space.point({name: np.asarray(value)})
    assert space.settings(point)[name] == pytest.approx(value)
    assert 0.005 <= space.settings(point + move)[name] <= 0.995


@slow
def test_it_says_when_keeping_every_row_is_best():
    experiment = mean_problem(n=10, abstain="drop", sigma=0.6)
    risks = [exact(experiment.set(threshold=t)).risk for t in (0, 0.1, 0.5, 1, 2, np.inf)]
    assert np.argmin(risks) == 0
    tuned = jg.tune(experiment, dtype="float32")
    assert tuned.settings["threshold"] < 0.05
    assert "Keeping every row is best for the risk" in tuned.verdict


@slow
def test_a_confidence_with_a_line_search_and_an_objective_of_ones_own():
    tuned = jg.tune(
        mean_problem(),
        "confidence",
        lambda s: jnp.log(s["excess_risk"]),
        starts=0.8,
        optimizer=optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(8)),
        steps=60,
    )
    assert exact(tuned.experiment).excess_risk < 1.005 * 0.150440
    assert_agrees(*tuned.scores.of("tuned", "objective"), np.log(0.150440), max_se=0.05)


@slow
def test_thresholds_for_each_class_and_round_with_eta():
    experiment = mean_problem(rounds=2, class_prior=0.8)
    single = jg.tune(experiment, starts=0.5, batch=256, steps=60)
    joint = jg.tune(
        experiment, ["threshold", "eta"], per=["class", "round"], starts=0.5, batch=256, steps=60
    )
    assert joint.settings["threshold"].shape == (2, 2)
    assert joint.profile.index.name == "step"
    gain = jg.Estimate.of(single.scores.blocks["risk"][0] - joint.scores.blocks["risk"][0])
    assert gain.mean > 4 * gain.se


class LinearGate(eqx.Module):
    weight: jax.Array
    bias: jax.Array

    def __call__(self, x, log_odds):
        return self.weight * log_odds.max() + self.bias


@slow
def test_a_gate_learns_the_best_threshold(tmp_path):
    experiment = mean_problem(gate=LinearGate(jnp.array(1.0), jnp.array(-2.0)))
    tuned = jg.tune(experiment, "gate", out=tmp_path)
    gate = tuned.settings["gate"]
    assert exact(mean_problem(threshold=-gate.bias / gate.weight)).excess_risk < 1.005 * 0.150440
    assert tuned.to_dict()["gate"]["type"] == "LinearGate"
    assert jg.tune(experiment, "gate", out=tmp_path).to_dict() == tuned.to_dict()
    assert jg.plot.tuning_overview(tuned).axes[0].get_xlabel() == "step"


@slow
def test_a_setting_that_runs_off_or_does_nothing_is_an_error():
    experiment = mean_problem(method=jg.Supervised(), alpha=1.0)
    with pytest.raises(jg.UntrustedError, match="keeps falling as alpha grows"):
        jg.tune(experiment, "alpha")
    assert jg.tune(experiment, "alpha", bounds=(0.1, 50)).settings["alpha"] == pytest.approx(50)
    with pytest.raises(jg.InputError, match="eta has no effect"):
        jg.tune(experiment, ["alpha", "eta"], bounds=(0.1, 50))
    with pytest.raises(jg.InputError, match="has no cross_cov"):
        jg.tune(experiment, "alpha", "cross_cov")


@slow
def test_a_failed_trial_says_why():
    separable = jg.Experiment(jg.GaussianMixture(mu=5.0), jg.Logistic(nu=0), n=5)
    with pytest.raises(jg.UntrustedError, match="no minimiser"):
        jg.tune(separable)


def gap_to_grid(tuned, name, grid, trials, statistic="risk"):
    """The tuned value's score less the grid's best, both on random numbers new to the tuner."""
    values = {"tuned": tuned.settings[name]} | {f"{value:.3g}": value for value in grid}
    result = jg.sweep(tuned.experiment, {name: values}, trials=trials, statistics=statistic)
    best = result[statistic].drop_sel({name: "tuned"}).idxmin().item()
    gap = jg.difference(result, {name: "tuned"}, {name: best})
    mean, se = gap[statistic].item(), gap[f"{statistic}_se"].item()
    spread = np.ptp(result[statistic].values)
    print(f"tuned {values['tuned']:.3f}, grid {best}: {mean:.2g} ± {se:.2g} of {spread:.2g}")
    assert se < 0.05 * spread
    return mean, se


@slow
def test_logistic_regression_with_nuts_is_as_good_as_a_grid():
    data, sampler = jg.GaussianMixture(mu=0.7, d=2), jg.NUTS(draws=64)
    experiment = jg.Experiment(data, jg.Logistic(), sampler=sampler, n=10, lam=4, alpha=50.0)
    tuned = jg.tune(experiment, starts=1.0, trials=256)
    mean, se = gap_to_grid(tuned, "threshold", np.linspace(0, 7.8, 40), 128)
    assert mean <= 2 * se


@slow
@pytest.mark.parametrize("objective", ["risk", "error_rate"])
def test_a_table_is_as_good_as_a_grid(data_folder, objective):
    rows = pd.read_csv(data_folder / "waveform.csv")
    table = jg.Table(rows.drop(columns="label"), rows["label"])
    experiment = jg.Experiment(table, jg.Logistic(nu=0.1), n=20, lam=5)
    tuned = jg.tune(experiment, objective=objective, starts=2.0, trials=512)
    mean, se = gap_to_grid(tuned, "threshold", np.linspace(0, 5.85, 40), 512, objective)
    assert mean <= 2 * se


@slow
def test_the_mix_of_pnu_is_as_good_as_a_grid():
    data = jg.GaussianMixture(mu=0.7, d=2, class_prior=0.7)
    experiment = jg.Experiment(data, jg.Squared(nu=0.1), jg.PNU(), n=20, lam=10)
    tuned = jg.tune(experiment, "mix")
    assert tuned.scores.rules == ["tuned", "start", "supervised"]
    mean, se = gap_to_grid(tuned, "mix", np.linspace(-1, 1, 21), 1024)
    assert mean <= 2 * se
