import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax, xlogy
from sklearn.datasets import make_circles, make_moons
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import ThreadpoolController

import jgibbs
from jgibbs import InputError
from jgibbs.estimators import CellWarning, SavedModel, evaluate, inputs, label_next
from jgibbs.estimators import GibbsEnsembleClassifier as Ensemble
from jgibbs.estimators.ensemble import classifier, kernels, members, weights
from jgibbs.estimators.ensemble.training_set import LabeledRows, MemberFit, TrainingSet
from jgibbs.estimators.ensemble.views import Views


def mixture(rows, share=0.5, seed=0, gap=2.0):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share) * 1
    return rng.normal(size=(rows, 2)) + gap * y[:, None], y


def hide(y, labels):
    return np.where(np.arange(len(y)) < labels, y, -1)


def problem_of(x, y, groups=None):
    views, nothing = Views.of(x, x, True).of_rows, LabeledRows(x[:0], y[:0], np.ones(0), y[:0])
    groups = np.arange(len(y)) if groups is None else groups
    return TrainingSet(views, y, np.ones(len(y)), groups, y.max() + 1, None, nothing, 0)


def scores(fit, problem):
    rows = problem.views
    return sum(term(rows[term.view], rows[term.view]) for term in fit.terms) + fit.intercept


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_all_pass():
    results = check_estimator(Ensemble(), on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(result["status"] == "passed" for result in results) > 60


@pytest.mark.parametrize("learn", (members.SUPERVISED | members.SEMI_SUPERVISED).values())
def test_a_groups_own_labels_do_not_reach_its_held_out_scores(learn, monkeypatch):
    monkeypatch.setattr(TrainingSet, "folds", lambda self, count: self.group % count)
    (x, y), groups = mixture(80), np.r_[0, :19]
    flipped = np.r_[1 - y[:2], y[2:20]]
    first, second = (learn(problem_of(x, labels, groups)).held_out for labels in (y[:20], flipped))
    np.testing.assert_allclose(first[:2], second[:2], atol=1e-8)
    assert np.abs(first[2:] - second[2:]).max() > 0.01


@pytest.mark.parametrize(
    "learn", [kernels.laplacian_kernel, kernels.whitened_linear, kernels.principal_kernel]
)
@pytest.mark.parametrize("size", [1, 3])
def test_the_closed_form_is_a_fit_without_that_group(learn, size):
    (x, y), group = mixture(60), slice(14, 14 + size)
    problem = problem_of(x, y[: 14 + size], np.r_[:14, [14] * size])
    without = problem_of(x, y[:14])
    fit, expected = learn(problem), scores(learn(without), without)
    centre = fit.centred * expected[group.stop :].mean(axis=0)
    np.testing.assert_allclose(fit.held_out[group], expected[group] - centre)


def test_the_saved_forest_predicts_as_scikit_learns_trees_do(monkeypatch):
    grown, fit = [], ExtraTreeClassifier.fit

    def record(self, x, *args, **kwargs):
        grown.append((fit(self, x, *args, **kwargs), x))
        return self

    monkeypatch.setattr(ExtraTreeClassifier, "fit", record)
    x, y = mixture(40, gap=1)
    problem = problem_of(x.round(), y + (x[:, 0] > 1.5))
    found = scores(members.extra_trees(problem), problem)
    np.testing.assert_allclose(found, np.mean([t.predict_proba(x) for t, x in grown], axis=0))


@given(st.integers(0, 100), st.integers(2, 5), st.integers(3, 300))
@settings(max_examples=8)
def test_the_weights_minimise_their_objective(seed, count, rows):
    errors = np.random.default_rng(seed).uniform(-0.5, 0.7, size=(count, rows))
    products, prior = errors @ errors.T, np.arange(1.0, count + 1)

    def objective(w):
        return (w @ np.diag(products) + w @ products @ w) / 2 + xlogy(w, w / prior).sum()

    best = softmax(minimize(lambda logits: objective(softmax(logits)), np.zeros(count)).x)
    np.testing.assert_allclose(weights.gibbs_weights(products[None], prior)[0], best, atol=1e-3)


def test_choosing_among_useless_members_does_not_flatter_the_held_out_error():
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    problem, errors = problem_of(rng.normal(size=(20, 1)), y), []
    for _ in range(40):
        fits = [MemberFit(rng.normal(size=(20, 2)), (), np.zeros(2)) for _ in range(30)]
        errors.append(np.mean(weights.weigh(problem, fits).held_out.argmax(axis=1) != y))
    standard_error = np.std(errors) / 40**0.5
    assert standard_error < 0.03 and abs(np.mean(errors) - 0.5) < 4 * standard_error


def test_equally_many_labels_of_each_class_in_wide_noise_do_not_give_themselves_away():
    rng, y = np.random.default_rng(0), np.arange(8) % 2
    for _ in range(3):
        assert evaluate(Ensemble(), rng.normal(size=(8, 100)), y).expected_error.high > 0.5


@pytest.mark.slow
def test_two_labels_a_class_of_embeddings_make_it_no_surer_than_it_is_right(data_folder):
    with np.load(data_folder / "embeddings" / "sst2.npz") as stored:
        x, y = stored["x"].astype(float), stored["y"]
    gaps = []
    for draw in range(8):
        rows = np.concatenate([np.flatnonzero(y == k)[2 * draw :][:2] for k in (0, 1)])
        p = Ensemble().fit(x[rows], y[rows], x[100:160]).predict_proba(x[200:700])
        gaps.append(np.mean(p.max(axis=1) - (p.argmax(axis=1) == y[200:700])))
    standard_error = np.std(gaps, ddof=1) / 8**0.5
    assert standard_error < 0.025 and abs(np.mean(gaps)) < 4 * standard_error


def test_soft_k_means_finds_clusters_that_two_labels_a_class_only_hint_at():
    errors = []
    for seed in range(8):
        y = np.arange(300) % 4
        x = 3.5 * np.eye(4, 80)[y] + np.random.default_rng(seed).normal(size=(300, 80))
        x = x @ np.linalg.qr(np.random.default_rng(0).normal(size=(80, 80)))[0]
        problem = problem_of(x, y[:8])
        fits = members.soft_k_means(problem), members.soft_k_means(problem.without_unlabeled())
        errors.append([np.mean(scores(fit, problem).argmax(axis=1) != y) for fit in fits])
    both, alone = np.mean(errors, axis=0)
    assert both < alone / 3


def test_unlabeled_rows_trace_the_moons():
    accuracies = []
    for seed in range(4):
        x, y = make_moons(900, noise=0.08, random_state=seed)
        fits = [Ensemble().fit(x[:rows], hide(y, 20)[:rows]) for rows in (400, 20)]
        accuracies.append([model.score(x[400:], y[400:]) for model in fits])
    both, alone = 1 - np.mean(accuracies, axis=0)
    assert both < alone / 2
    assert sum(fits[0].weights_.values()) == pytest.approx(1)


def test_the_probabilities_are_near_the_true_ones():
    x, y = mixture(2300, gap=1)
    found = Ensemble().fit(x[:300], y[:300]).predict_proba(x[300:])[:, 1]
    assert np.abs(found - expit(x[300:].sum(axis=1) - 1)).mean() < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_order_and_units_change_nothing(seed):
    rng = np.random.default_rng(seed)
    x, y = mixture(80, seed=seed)
    x, y = np.c_[x, rng.integers(2, 5, size=80)], hide(y, 20)
    other, rows = np.c_[x[:, ::-1] * [1, 1e-6, 1e6] + 3, np.full(80, 0.1)], rng.permutation(80)
    expected = Ensemble().fit(x, y).predict_proba(x)
    found = Ensemble().fit(other[rows], y[rows]).predict_proba(other)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_it_fits_and_predicts_on_one_thread_and_gives_the_others_back(monkeypatch):
    """Threads that wait for a busy core made it several times slower."""
    seen, exp = set(), np.exp

    def threads():
        return max(pool["num_threads"] for pool in pools.info())

    pools, (x, y) = ThreadpoolController().select(user_api="blas"), mixture(30)
    monkeypatch.setattr(np, "exp", lambda *a, **k: seen.add(threads()) or exp(*a, **k))
    with pools.limit(limits=2):
        before = threads()
        Ensemble().fit(x[:20], y[:20], x[20:]).predict(x)
        assert seen == {1} and threads() == before


def test_more_labels_than_the_kernels_hold_all_reach_the_trees(monkeypatch):
    monkeypatch.setattr(classifier, "MOST_LABELED", 30)
    x = np.random.default_rng(0).uniform(0, 4, size=(1600, 2))
    y = x.astype(int).sum(axis=1) % 2
    model = Ensemble().fit(x[:800], y[:800])
    assert model.score(x[800:], y[800:]) > 0.8 and model.verdict().held_out == 30


@pytest.mark.parametrize("prior", [0.05, {1: 0.05}, [0.95, 0.05], "estimate", "auto"])
def test_five_labels_of_each_class_from_a_table_with_few_positives(prior):
    (x, y), (pool, truth) = mixture(100, gap=1.7), mixture(500, 0.05, seed=1, gap=1.7)
    rows = np.r_[np.flatnonzero(y)[:5], np.flatnonzero(1 - y)[:5]]
    model, naive = (Ensemble(class_prior=p).fit(x[rows], y[rows], pool) for p in (prior, "labeled"))
    assert model.score(pool, truth) > naive.score(pool, truth) + 0.05
    assert model.predict_proba(pool)[:, 1].mean() == pytest.approx(model.class_prior_[1], abs=1e-3)
    assert len(model.verdict().suspects) <= 1
    assert model.verdict().commonest_class_error == pytest.approx(model.class_prior_[1])


def test_weights_on_classes_and_rows():
    x, y = mixture(60, gap=1)
    plain, costly = (Ensemble(class_weight=w).fit(x, y) for w in (None, {1: 5}))
    np.testing.assert_allclose(costly.decision_function(x), plain.decision_function(x) + np.log(5))
    heavy = Ensemble().fit(x, y, sample_weight=1 + 4 * y)
    assert heavy.predict(x).mean() > plain.predict(x).mean() + 0.1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"class_prior": 1.2}, "class_prior must be"),
        ({"class_prior": "guess"}, "class_prior must be"),
        ({"class_prior": [0.2, 0.3, 0.5]}, "class_prior must be"),
        ({"class_prior": {"yes": 0.1}}, "class_prior names 'yes', but the classes are 0, 1"),
        ({"class_prior": "estimate"}, "needs 20 unlabeled rows"),
        ({"class_weight": {0: -1}}, "class_weight must be"),
        ({"class_weight": {0: "heavy"}}, "class_weight must be"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(InputError, match=message):
        Ensemble(**given).fit(*mixture(12))


@pytest.mark.parametrize("x", [[[0], [1]], [[1], [1]], [[0, 0], [0, 0], [0, 0]]])
@pytest.mark.filterwarnings("ignore::jgibbs.estimators.CellWarning")
def test_the_least_of_tables(x):
    model = Ensemble().fit(x, [0, 1, 1][: len(x)])
    assert (model.verdict().to_dict()["expected_error"] is None) == (len(x) == 2)
    p = model.predict_proba([[1e300] * len(x[0])])
    assert np.isfinite(p).all() and p.sum() == pytest.approx(1)


def frame(rows=150):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    filler = rng.choice(["the", "my", "card", "was", "today", "again", "please"], (rows, 4))
    words = np.c_[filler, np.array(["stolen", "late"])[y]]
    columns = {
        "day": pd.Timestamp("2024-01-01")
        + pd.to_timedelta(rng.integers(90, size=rows) + 99 * y, "D"),
        "ward": pd.Categorical(np.array([[1, 3], [2, 4]])[y, rng.integers(2, size=rows)]),
        "town": np.array(["Oslo", "Rome"])[y],
        "note": [" ".join(row) for row in words],
        "flag": pd.Series(y > 0, dtype=object),
        "count": pd.array(y + 5, "Int64"),
    }
    return pd.DataFrame(columns).mask(rng.random((rows, 6)) < 0.04), y


@pytest.mark.parametrize("column", frame()[0].columns)
def test_each_kind_of_column_in_a_data_frame_is_learned_from(column):
    x, y = frame()
    x = x[[column]].assign(noise=np.random.default_rng(1).normal(size=150), empty=None)
    model = Ensemble().fit(x[:40], y[:40], x[40:100])
    assert pickle.loads(pickle.dumps(model)).score(x[100:], y[100:]) > 0.88


def test_a_sparse_matrix_is_its_dense_twin_up_to_a_size(monkeypatch):
    x, y = mixture(60)
    x = np.c_[x, np.eye(60, 3)]
    dense, twin = (Ensemble().fit(rows, y).predict_proba(rows) for rows in (x, sparse.csc_array(x)))
    np.testing.assert_array_equal(twin, dense)
    monkeypatch.setattr(inputs, "MOST_SPARSE_CELLS", 120)
    monkeypatch.setattr(inputs, "LEAST_SPARSE_COLUMNS", 1)
    with pytest.warns(CellWarning, match="only the 2 fullest of the sparse matrix's 5 columns"):
        assert Ensemble().fit(sparse.csc_array(x), y).score(x, y) > 0.85


def test_rows_to_label_are_doubtful_and_spread_out():
    x, truth = make_circles(300, noise=0.2, factor=0.3, random_state=0)
    y = hide(truth, 30)
    model = Ensemble().fit(x, y)
    rows, sureness = label_next(model, x, y, 10), model.predict_proba(x).max(axis=1)
    assert len(set(rows)) == 10 and rows.min() >= 30
    assert sureness[rows].mean() < np.quantile(sureness, 0.3)
    assert len(np.unique(x[rows] > 0, axis=0)) == 4


def test_fit_reports_and_advises_and_predict_repeats_it(run):
    x, y = frame()
    y[7] = 1 - y[7]
    x.assign(label=np.array(["no", "yes", ""])[hide(y, 40)]).to_csv("t.csv", index=False)
    said = run("fit t.csv --out fitted --class-prior yes=0.5")
    assert "1 date column" in said and "1 free-text column" in said and "Weights: " in said
    verdict = json.loads(Path("fitted/verdict.json").read_text())
    assert [result["name"] for result in verdict["by_class"]] == ["no", "yes"]
    assert (
        verdict["expected_error"]["high"] < verdict["commonest_class_error"] == pytest.approx(0.5)
    )
    assert pd.read_csv("fitted/suspect_labels.csv")["row"].tolist() == [9]
    advised = pd.read_csv("fitted/label_next.csv")
    assert len(advised) == 30 and advised["label"].isna().all()
    assert advised["note"].tolist() == x["note"][advised["row"] - 2].tolist()
    run("predict fitted t.csv --out new")
    assert Path("new/predictions.csv").read_text() == Path("fitted/predictions.csv").read_text()
    assert json.loads(Path("fitted/model.json").read_text())["version"] == 4


def save(labels):
    pd.DataFrame(mixture(400, 0.3)[0]).assign(label=labels).to_csv("t.csv", index=False)


@pytest.mark.parametrize("option", ["", "--class-prior 0.25", "--class-prior ham=0.25"])
def test_labels_of_one_class(run, option):
    truth = mixture(400, 0.3)[1]
    save(np.where(hide(truth, 150) > 0, "ham", ""))
    assert "No label can confirm that error" in run(f"fit t.csv --out fitted {option}")
    run("predict fitted t.csv --out new")
    error = np.mean((pd.read_csv("new/predictions.csv")["prediction"] == "ham") != truth)
    verdict = json.loads(Path("fitted/verdict.json").read_text())
    assert verdict["expected_error"]["low"] < error < min(verdict["expected_error"]["high"], 0.13)
    assert verdict["prior_given"] == bool(option)
    assert SavedModel.load("fitted").classes == ("not ham", "ham")


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--method supervised", "--rounds 2"])
def test_the_linear_methods_get_the_report_too(run, option):
    save(np.array(["2", "10", ""])[hide(mixture(400, 0.3)[1], 30)])
    said = run(f"fit t.csv --out fitted {option}")
    assert "Method: s" in said and "Expected error" in said and "Always answering '2'" in said
    assert len(pd.read_csv("fitted/label_next.csv")) == 30


def test_the_default_fit_and_its_predictions_do_without_jax(run):
    save(hide(mixture(400, 0.3)[1], 30))
    code = f"""import sys; sys.path.insert(0, {str(Path(jgibbs.__file__).parents[1])!r})
from jgibbs.cli import app
for line in "fit t.csv --out a", "predict a t.csv --out b":
    app(line.split(), standalone_mode=False)
sys.exit("jax" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
