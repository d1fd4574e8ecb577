"""Rows in their own span: used only where nothing can tell, and then as good as whole rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jgibbs as jg
from jgibbs.compiler.random import chi
from jgibbs.runner.baseline import LabeledOnly
from jgibbs.runner.driver import Runner
from jgibbs.runner.keys import experiment_ids
from jgibbs.simulation.statistics import select_statistics
from tests.helpers import assert_agrees

D = 256
WIDE = jg.Experiment(jg.GaussianMixture(norm=2.5, d=D), jg.Logistic(nu=0.5), n=12, lam=2)


class Lasso(jg.Logistic):
    def penalty(self, w):
        return self.nu * jnp.abs(w).sum()


class Declared(jg.Logistic):
    rotation_invariant = True


class FirstWeight(jg.Statistic):
    def measure(self, outcome):
        return outcome.expect(lambda w: w[0])


def planned(experiment, statistics=None):
    return Runner().plan([experiment], select_statistics(statistics)).groups[0]


@pytest.mark.parametrize(
    ("settings", "features"),
    [
        ({}, 37),
        ({"d": 10**7}, 37),
        ({"lam": 100}, D),
        ({"intercept": True, "flip": 0.1, "outliers": 0.1, "unlabeled_prior": 0.2}, 38),
        ({"unlabeled_shift": 0.1}, 38),
        ({"teacher": "independent"}, 49),
        ({"rounds": 2, "pool": "fresh", "labeler": "freematch+top-k"}, 61),
        ({"method": "entropy", "solver": "sgd"}, 37),
        ({"method": "debiased", "model": "softmax"}, 37),
        ({"model": Declared()}, 37),
        ({"method": LabeledOnly(5, 0.1)}, 13),
    ],
)
def test_a_trial_has_as_many_features_as_it_has_rows_and_directions(settings, features):
    assert planned(WIDE.set(**settings)).world.data.feature_count == features


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 10.0},
        {"teacher": "gibbs", "teacher_alpha": 10.0},
        {"solver": "adam"},
        {"weak": "gaussian-noise"},
        {"strong": "dropout"},
        {"gate": lambda x, log_odds: x[0]},
        {"teacher_features": 3},
        {"method": jg.PseudoLabel(teacher=lambda x: x[0])},
        {"teacher_model": Lasso()},
        {"model": Lasso()},
        {"model": "mean"},
        {"labeler": "freematch+sampled"},
        {"method": "entropy"},
        {"nu": 0.0},
        {"whole_rows": True},
        {"correlation": 0.3},
        {"unlabeled": jg.GaussianMixture(d=D, sigma=2)},
    ],
    ids=lambda settings: ",".join(settings),
)
def test_rows_stay_whole_where_a_part_could_tell(settings):
    assert planned(WIDE.set(**settings)).features == D


@pytest.mark.parametrize("statistic", ["gen_from_skl", "label_skl", FirstWeight()])
def test_rows_stay_whole_where_a_statistic_could_tell(statistic):
    assert planned(WIDE, statistic).features == D


def test_a_declaration_enters_a_stored_cells_key(monkeypatch):
    arguments = [WIDE], select_statistics("risk"), "float32"
    declared = experiment_ids(*arguments)
    monkeypatch.setattr(jg.Logistic, "rotation_invariant", False)
    assert experiment_ids(*arguments) != declared


@pytest.mark.parametrize("freedom", [1, 2, 7, 1000, 10**7])
def test_the_length_of_a_rows_own_part_has_the_chi_law(freedom):
    rng, rows = np.random.default_rng(0), 50_000
    uniform, normal = rng.random((6, rows), np.float32), rng.standard_normal((5, rows), np.float32)
    lengths = jax.jit(chi)(np.full(rows, freedom), uniform, normal)
    assert stats.kstest(np.asarray(lengths, float), stats.chi(freedom).cdf).pvalue > 1e-3


RNG = np.random.default_rng(0)
CHANGED = WIDE.set(
    data=jg.GaussianMixture(
        mean=RNG.normal(size=D) / 6, sigma=1.2, class_prior=0.4, intercept=True
    ),
    flip=0.1,
    unlabeled_prior=0.6,
    outliers=0.2,
    unlabeled_shift=RNG.normal(size=D) / 10,
    teacher="independent",
    pool="fresh",
    rounds=2,
    threshold=0.2,
)
THREE_CLASSES = WIDE.set(
    data=jg.GaussianMixture(mean=3 * (np.eye(3, D) - np.eye(3, D).mean(axis=0))),
    model=jg.Softmax(nu=0.5),
    lam=22,  # more rows than features
)
ON_REQUEST = ["default", "gen_error_all", "log_loss", "brier", "balanced_error"]


@pytest.mark.slow
@pytest.mark.parametrize("experiment", [CHANGED, THREE_CLASSES], ids=["changed", "three classes"])
def test_every_statistic_agrees_with_whole_rows(experiment):
    wanted = select_statistics(ON_REQUEST)
    found = Runner(2048, seed=0).score([experiment], wanted).squeeze()
    expected = Runner(2048, seed=1).score([experiment.set(whole_rows=True)], wanted).squeeze()
    for name in [name for name in expected if f"{name}_se" in expected]:
        assert_agrees(
            found[name],
            found[f"{name}_se"],
            float(expected[name]),
            expected_se=float(expected[f"{name}_se"]),
            max_se=0.04 if name == "cross_cov" else 0.004,
        )


@pytest.mark.slow
def test_a_cell_has_the_same_blocks_in_any_grid():
    runner, wanted = Runner(128), select_statistics("risk")
    alone, among = (runner.score([WIDE], wanted, beside=more) for more in ([], [WIDE.set(lam=12)]))
    for name in ("risk_blocks", "gen_error_blocks"):
        np.testing.assert_allclose(among[name], alone[name], atol=1e-4)


@pytest.mark.slow
def test_the_baseline_of_a_cell_with_whole_rows_has_those_rows():
    experiment = WIDE.set(strong="dropout", eta=0.0)
    result = jg.sweep(experiment, trials=128, statistics="risk", baseline=True, progress=False)
    np.testing.assert_allclose(result["risk_supervised_blocks"], result["risk_blocks"], atol=1e-4)


@pytest.mark.slow
def test_a_replayed_trial_has_whole_rows_and_the_weights_that_fit_them():
    data = jg.GaussianMixture(norm=2.5, d=20_000, intercept=True)
    result = jg.sweep(WIDE.set(data=data, unlabeled_shift=0.03), trials=128, progress=False)
    trial = jg.replay_trial(result, trial=3)
    x = np.vstack([trial["labeled_x"], trial["unlabeled_x"]])
    y = np.append(trial["labeled_y"], trial["hidden_y"])
    noise = x[:, :-1] - np.outer(y, np.full(20_000, 2.5 / 20_000**0.5))
    noise[12:] -= 0.03
    assert np.all(x[:, -1] == 1)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(noise.sum(axis=1) / 20_000**0.5, "norm").pvalue > 1e-3
    w, labels = (
        trial["weights"].values,
        np.append(y[:12], np.sign(x[12:] @ trial["teacher"].values)),
    )
    pull = (labels / (1 + np.exp(labels * (x @ w)))) @ x / len(x)
    np.testing.assert_allclose(0.5 * w, pull, atol=0.01 * np.abs(pull).max())


@pytest.mark.slow
def test_the_gradient_in_a_mean_vector_is_that_of_a_finite_difference():
    mean, step = CHANGED.get("mean"), CHANGED.get("mean") + CHANGED.get("unlabeled_shift")

    @jax.jit
    @jax.value_and_grad
    def risk(t):
        experiment = WIDE.set(data=jg.GaussianMixture(mean + t * step), method="supervised")
        return jg.estimate(experiment, jax.random.key(0), 128, "risk")["risk"].mean

    with jax.enable_x64():
        (below, _), (_, slope), (above, _) = map(risk, (-0.01, 0.0, 0.01))
        np.testing.assert_allclose(slope, (above - below) / 0.02, rtol=0.01)
