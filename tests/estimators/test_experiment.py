import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone

import jgibbs as jg
from jgibbs.estimators import ExperimentClassifier, evaluate
from jgibbs.simulation import Labeled

TRUTH = np.arange(300) % 3
X = np.random.default_rng(0).normal(size=(300, 3)) + 2 * np.eye(3)[TRUTH]
X = X * [1, 10, 0.1] + [0, 100, -5]
X[::25, 0] = -999  # the other classifiers read this as a code for a gap
THREE, TWO = jg.Table(X, TRUTH), jg.Table(X, TRUTH == 0)
BY_CLASS = jg.Experiment(
    THREE, jg.Softmax(0.03), jg.PseudoLabel(confidence=[0.5, 0.6, 0.7], rounds=2), n=12, lam=5
)
MLP = eqx.nn.MLP(2, "scalar", 3, 1, jnp.tanh, key=jax.random.key(0))
MIXTURE = jg.GaussianMixture(d=2)


def simulated_trial(experiment):
    """One trial of a sweep, and its rows as a user would hold them."""
    result = jg.sweep(experiment, trials=1, statistics=["risk"], baseline=False, progress=False)
    parts = {"data": experiment.data, "model": experiment.model, "method": experiment.method}
    trial = jg.replay_trial(result, trial=3, **parts)
    x, pool = (experiment.data.to_raw(trial[k].values) for k in ("labeled_x", "unlabeled_x"))
    return trial, (x, trial["labeled_y"].values.astype(int), pool)


def test_it_finds_the_weights_of_the_experiments_learner():
    @jax.jit
    def train(x, y):
        learner, key = BY_CLASS.learner, jax.random.key(0)
        labeled = Labeled.of(key, learner.model, jg.Rows.uniform(x[:12], y[:12]), 3)
        trial = learner.trial(labeled, jg.Rows.uniform(x[12:], 0 * y[12:]))
        return learner.train(key, trial, labeled.start).mode.w

    with jax.enable_x64(True):
        w = train(THREE.x[:72], THREE.y[:72])
    model = ExperimentClassifier(BY_CLASS).fit(X[:12], TRUTH[:12], X[12:72])
    np.testing.assert_allclose(model.predictor_.draws[0], w, atol=1e-8)
    assert 0 < (model.labeled_iter_ > 0).sum() < 60


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment",
    [
        BY_CLASS,
        jg.Experiment(TWO, jg.Squared(), jg.PseudoLabel(0.3, abstain="zero"), n=12, eta=7),
        jg.Experiment(TWO, jg.Squared(0.5), jg.PNU(0.4), n=12, lam=5),
        jg.Experiment(
            MIXTURE,
            jg.Network(module=MLP),
            jg.PseudoLabel(gate=lambda x, log_odds: log_odds.max() - x[-1], rounds=2),
            solver=jg.GradientDescent(train_steps=20, warm_start=True),
            n=12,
            eta=np.inf,
        ),
        jg.Experiment(MIXTURE, jg.GaussianKernel(np.eye(2)), jg.Laplacian(), n=12, lam=3),
    ],
)
def test_it_repeats_a_trial_of_a_sweep(experiment):
    trial, rows = simulated_trial(experiment)
    model, w = ExperimentClassifier(experiment).fit(*rows), trial["weights"].values
    np.testing.assert_allclose(model.predictor_.draws[0], w, atol=1e-5)
    scores = np.asarray(experiment.model.scores(w, trial["unlabeled_x"].values.T))
    predicted = np.searchsorted(model.classes_, model.predict(rows[2]))
    np.testing.assert_array_equal(predicted, scores > 0 if scores.ndim == 1 else scores.argmax(0))
    if "labels" in trial:
        mass = trial["labels"].values
        labels = np.where(mass.any(axis=2), mass.argmax(axis=2), -1)
        assert 0 < np.mean(labels >= 0) < 1
        np.testing.assert_array_equal(model.pseudo_labels_[:, 12:], labels)


@pytest.mark.slow
def test_a_tuned_threshold_is_used_as_it_was_tuned():
    experiment = jg.Experiment(MIXTURE, jg.MeanEstimation(), n=5, lam=10).set(abstain="zero")
    tuned = jg.tune(experiment, "threshold", formula="only")
    trial, rows = simulated_trial(tuned.experiment)
    model = ExperimentClassifier(tuned.experiment).fit(*rows)
    np.testing.assert_allclose(model.decision_function(np.eye(2)), trial["weights"], atol=1e-8)
    with pytest.raises(jg.InputError, match="such as tuned.experiment"):
        ExperimentClassifier(tuned).fit(*rows)


def test_coefficients_are_in_the_tables_units_and_survive_cloning():
    model = clone(ExperimentClassifier(BY_CLASS)).fit(X[:12], TRUTH[:12], X[12:72])
    expected = softmax(X @ model.coef_.T + model.intercept_, axis=1)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected, 1e-6)


def test_a_class_with_no_label_keeps_its_threshold():
    rows = np.flatnonzero(TRUTH != 1)[:12]
    names = np.array(["a", "b", "c"])
    only_last = BY_CLASS.set(data=jg.Table(X, names[TRUTH]), confidence=[1 - 1e-12, 1 - 1e-12, 0.4])
    model = ExperimentClassifier(only_last).fit(X[rows], names[TRUTH[rows]], X[100:160])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert set(model.transduction_[12:]) == {None, "c"}


def test_other_columns_can_be_standardised_on_their_own():
    x = X[:72, ::-1] + np.arange(72)[:, None]
    first, second = (
        ExperimentClassifier(BY_CLASS, standardize=True).fit(z[:12], TRUTH[:12], z[12:]).predict(z)
        for z in (x, 1000 * x + 5)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.slow
def test_the_report_scales_rows_as_the_experiment_does():
    x = X[:, 1:]
    labeled = np.flatnonzero(TRUTH != 0)[:20]
    y = np.where(np.isin(np.arange(300), labeled), TRUTH, -1)
    first, second = (
        evaluate(ExperimentClassifier(BY_CLASS.set(data=jg.Table(z, TRUTH))), z, y)
        for z in (x, x * [1e-3, 1e3])
    )
    assert first.log_loss == pytest.approx(second.log_loss, abs=1e-5)
    assert first.expected_error.estimate < 0.25


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        (BY_CLASS.set(labeler="true"), r"TrueLabels.*hidden labels"),
        (BY_CLASS.set(teacher="independent"), 'teacher="independent"'),
        (BY_CLASS.set(pool="fresh"), 'pool="fresh"'),
        (jg.Experiment(jg.LinearRegression(), jg.LeastSquares()), "LeastSquares"),
        (jg.Experiment(TWO, jg.Logistic()), r"2 classes \(False, True\), but .* hold 3"),
        (BY_CLASS.set(data=jg.Table(X[:, :2], TRUTH)), "X has 3 columns, but .* has 2"),
        (BY_CLASS.set(data=jg.Table(pd.DataFrame(X, columns=[*"acb"]), TRUTH)), "'b' where .* 'c'"),
    ],
)
def test_what_it_cannot_run_is_refused_by_name(experiment, message):
    y = np.where(np.arange(300) < 12, TRUTH, -1)
    with pytest.raises(jg.InputError, match=message):
        ExperimentClassifier(experiment).fit(pd.DataFrame(X, columns=[*"abc"]), y)
