import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import entr, expit

import jgibbs as jg
from jgibbs import pnu
from jgibbs.pnu.inputs import Samples
from jgibbs.studies.pnu import pnu_table, pnu_validation, pnu_variance
from jgibbs.studies.pnu.datasets import Dataset
from jgibbs.studies.pnu.entropy import entropy_minimisers
from tests.pnu.reference import FORMULAS, by_definition, draw


def write(folder, name, rows=400, classes=(-1, 1)):
    y = np.repeat(classes, rows)
    x = np.random.default_rng(0).normal(size=(len(y), 2)) + 0.7 * y[:, None]
    pd.DataFrame({"a": x[:, 0], "b": 100 * x[:, 1], "label": y}).to_csv(folder / name, index=False)
    return folder


def test_the_table_has_every_method_and_the_published_figures(tmp_path):
    table, figure = pnu_table(trials=2, data=write(tmp_path, "Banana.csv"))
    assert list(table["method"]) == ["pnu", "punu", "pn", "entropy"] * 2
    assert list(table["n"]) == [10] * 4 + [50] * 4
    published = [0.301, 0.321, np.nan, 0.358, 0.19, 0.264, np.nan, 0.206]
    assert list(table["error_rate_published"]) == pytest.approx(published, nan_ok=True)
    assert table["error_rate"].between(0.1, 0.35).all() and (table["error_rate_se"] > 0).all()
    assert len(figure.axes) == 2


def test_a_split_shares_no_row():
    dataset = Dataset("rows", -np.arange(1.0, 31)[:, None], np.arange(1.0, 21)[:, None])
    parts = dataset.split(np.random.default_rng(0), (3, 7), (5, 5), (15, 15))
    assert [[len(x) for x in part] for part in parts] == [[3, 7], [5, 5], [15, 8]]
    assert len(np.unique(np.concatenate(sum(parts, [])))) == 43


def test_the_batched_entropy_fit_finds_a_local_minimum():
    positive, negative, unlabeled = rows = draw(np.random.default_rng(0), 7, 3, 40)
    basis = pnu.Basis(unlabeled[:12], 1.5)
    etas, ridges = np.array([0.1, 1.0]), np.array([1e-3, 0.1])
    fits = entropy_minimisers(basis, Samples(negative, positive, unlabeled), 0.5, etas, ridges)
    features = [basis(x) for x in rows]

    def risk(w, eta, ridge):
        scores = [x @ w for x in features]
        entropy = np.mean(entr(expit(scores[2])) + entr(expit(-scores[2])))
        labeled = by_definition(FORMULAS["logistic"], *scores, 0.5, 0)
        return (labeled + eta * entropy) / (1 + eta) + ridge / 2 * w @ w

    for i, j in np.ndindex(2, 2):
        best = minimize(risk, fits[i, j], (etas[i], ridges[j]), tol=1e-9)
        assert risk(fits[i, j], etas[i], ridges[j]) == pytest.approx(best.fun, rel=1e-5)


def test_unlabeled_rows_reduce_the_variance_once_there_are_enough(tmp_path):
    table = pnu_variance(trials=40, data=write(tmp_path, "blobs.csv")).table
    ratio = table[table["mix_rule"] == "Theorem 4"].set_index("m")
    assert (ratio["variance_ratio"] + 4 * ratio["variance_ratio_se"])[300].max() < 1
    assert (ratio["variance_ratio"] - 4 * ratio["variance_ratio_se"])[10].min() > 1


def test_the_validation_study_runs_on_bundled_data_and_repeats():
    first, again, other = (pnu_validation(seed=seed, trials=10).table for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)
    assert len(first) == 3 * 2 * 4 and first["error_ratio"].between(0.5, 2).all()


def test_bad_folders_are_refused_before_any_work(tmp_path):
    with pytest.raises(jg.InputError, match="CSV files"):
        pnu_table(data=tmp_path)
    with pytest.raises(jg.InputError, match="trials"):
        pnu_table(trials=1, data=write(tmp_path, "a.csv"))
    with pytest.raises(jg.InputError, match=r"b\.csv.*185 rows of class -1, but it has 50"):
        pnu_table(data=write(tmp_path, "b.csv", rows=50))
    with pytest.raises(jg.InputError, match="two classes"):
        pnu_table(data=write(tmp_path, "b.csv", classes=(1, 2, 3)))


@pytest.mark.slow
def test_pnu_comes_near_the_published_table(data_folder):
    table = pnu_table(data=data_folder).table.query("method == 'pnu'")
    assert len(table) == 12 and table["error_rate_se"].max() < 0.015
    assert (table["error_rate"] <= table["error_rate_published"] + 0.025).sum() >= 11
