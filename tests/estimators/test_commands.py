import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jgibbs.estimators import GibbsEnsembleClassifier, SavedModel
from jgibbs.tables import read_table


@pytest.fixture
def people(blobs, tmp_path):
    x, y, _ = blobs
    frame = pd.DataFrame({"code": [f"{i:04}" for i in range(len(x))][::-1], "a": x[:, 0].round(2)})
    frame["b"] = x[:, 1].round(1).astype(str)
    frame["town"] = np.where(x[:, 2] > -4.925, "=Oslo", "Rome")
    frame["sick"] = np.array(["no", "yes", ""])[y]
    frame.loc[5, "b"] = "n/a"
    frame.to_csv(tmp_path / "people.csv", index=False)
    return frame


def written(path):
    return pd.read_csv(path, dtype={"code": str, "b": str}, keep_default_na=False)


FIT = "fit people.csv --label sick --ignore code --out fitted"


def test_fit_writes_the_users_rows_with_class_and_probability(run, people):
    said = run(FIT)
    rows, verdict = written("fitted/predictions.csv"), Path("fitted/verdict.json").read_text()
    pd.testing.assert_frame_equal(rows[people.columns], people.replace("=Oslo", "'=Oslo"))
    table = read_table("people.csv", label="sick", ignore="code")
    model = GibbsEnsembleClassifier().fit(table.features, table.labels)
    assert rows["prediction"].tolist() == model.predict(table.features).tolist()
    probabilities = model.predict_proba(table.features)
    np.testing.assert_allclose(rows[["probability_no", "probability_yes"]], probabilities)
    np.testing.assert_allclose(rows["probability"], probabilities.max(axis=1))
    assert "300 unlabeled rows" in said and "error: we cannot tell" in said
    error = json.loads(verdict)["error"]
    assert error["verdict"] == "cannot tell" and error["low"] < error["gain"] < error["high"]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--method self-training",
        "--method entropy",
        "--method supervised",
        "--method pnu",
        pytest.param("--method pnu --basis gaussian --nu 0.1", marks=pytest.mark.slow),
        pytest.param("--alpha 72", marks=pytest.mark.slow),
    ],
)
def test_predict_repeats_fit_on_columns_in_another_order(run, people, options):
    run(f"{FIT} {options}")
    people[["town", "b", "a"]][::-1].to_csv("new.tsv", sep="\t", index=False)
    run("predict fitted new.tsv --out new")
    old, new = written("fitted/predictions.csv")[::-1], written("new/predictions.csv")
    assert old["prediction"].tolist() == new["prediction"].tolist()
    np.testing.assert_allclose(old["probability_yes"], new["probability_yes"], rtol=1e-12)


def test_results_are_kept_unless_overwritten_and_user_columns_are_never_replaced(run, people):
    run(FIT)
    before = Path("fitted/predictions.csv").read_text()
    assert "--overwrite" in run(f"{FIT} --eta 1", status=2)
    assert "nu must be" in run(f"{FIT} --overwrite --nu -1", status=2)
    assert Path("fitted/predictions.csv").read_text() == before
    run("predict fitted/model.json fitted/predictions.csv --out again")
    assert {"prediction", "jgibbs_prediction"} < set(written("again/predictions.csv"))


def table(labels):
    rows = [f"{i},{label}" for i, label in enumerate(labels)]
    Path("t.csv").write_text("\n".join(["x,label", *rows]))


@pytest.mark.parametrize(
    ("labels", "options", "classes", "remark"),
    [
        ([0, 0, -1, -1, -1, 1, 1], "", ("0", "1"), "-1 is read as unlabeled"),
        ([-1, -1, 0, 0, 0, 1, 1], "--unlabeled 0", ("-1", "1"), "3 written '0'"),
        ([-1, -1, "", 1, 1], "", ("-1", "1"), "1 unlabeled row"),
        (["no", "No ", "", "yes", "yes"], "", ("No", "yes"), "merged 'No' = 'no'"),
        (["a", "a", "b", "b"], "", ("a", "b"), "as no row is unlabeled"),
        (["a", "", "", "b"], "", ("a", "b"), "only one row is labeled 'a', 'b'"),
        (["a", "a", "b", "b", "c", "c", ""], "", ("a", "b", "c"), "On 6 held-out"),
    ],
)
def test_how_labels_are_read(run, labels, options, classes, remark):
    table(labels)
    assert remark in run(f"fit t.csv --out fitted {options}")
    assert SavedModel.load("fitted").classes == classes
    run("predict fitted t.csv --out new")
    assert Path("new/predictions.csv").read_text() == Path("fitted/predictions.csv").read_text()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([-1, -1, 0, 0, 0, 1, 1], "", "Pass --unlabeled 0 or --unlabeled -1"),
        (["a", "A", ""], "", "holds only the class"),
        (["", "", ""], "", "holds no labels"),
        (np.arange(12) / 8, "", "look like measurements"),
        ([f"id{i}" for i in range(101)], "", "look like measurements or IDs"),
        (["a", "b", "c", ""], "--method pnu", "3 classes"),
        (["a", "b", ""], "--method forest", "--method must be one of"),
        (["a", "b", ""], "--method entropy --rounds 2", "--rounds does not apply"),
        (["a", "b", ""], "--nu much", "nu must be"),
        (["a", "b", ""], "--method pnu --alpha hot", "alpha must be"),
        (["a", "b", ""], "--class-weight a=x", "--class-weight must be numbers"),
        (["a", "b", ""], "--labeler firm", "labeler must be one of"),
        (["a", "b", ""], "--seed -1", "seed must be"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, labels, options, message):
    table(labels)
    assert message in run(f"fit t.csv --out fitted {options}", status=2)
    assert not list(Path().glob("fitted/[!.]*"))


def test_a_stray_word_among_numbers_names_its_row_and_column(run):
    Path("t.csv").write_text("x,label\n1,a\n2,a\nabout 5,b\n6,b\n")
    assert "row 4, column 'x': 'about 5'" in run("fit t.csv", status=2)


def test_a_row_of_totals_is_named_and_does_no_harm(run, people):
    run(FIT)
    Path("people.csv").write_text(Path("people.csv").read_text() + "all,250,35000,,\n")
    said = run(f"{FIT}2")
    assert "2 wild cells, such as 250 (row 326, 'a')" in said
    clean, dirty = (
        written(f"{out}/predictions.csv")["prediction"] for out in ("fitted", "fitted2")
    )
    assert (clean == dirty[:-1]).mean() > 0.98


def test_fitting_predictions_again_does_not_learn_from_them(run, people):
    run(FIT)
    assert "an earlier prediction" in run(
        "fit fitted/predictions.csv --label sick --ignore code --out 2"
    )
    first, second = (written(f"{out}/predictions.csv") for out in ("fitted", "2"))
    np.testing.assert_allclose(second["jgibbs_probability"], first["probability"])


def test_an_npz_is_fitted_as_its_arrays_are_in_python(run, blobs):
    x, y, _ = blobs
    np.savez("rows.npz", x=x, y=y)
    np.savez("new.npz", x=x[:5])
    assert "300 unlabeled rows" in run("fit rows.npz --out fitted")
    run("predict fitted new.npz --out new")
    expected = GibbsEnsembleClassifier().fit(x, y).predict_proba(x[:5])[:, 1]
    np.testing.assert_allclose(pd.read_csv("new/predictions.csv")["probability_1"], expected)
    advised = pd.read_csv("fitted/label_next.csv")
    assert advised["x"].tolist() == [f"x[{row}]" for row in advised["row"]]
    assert (y[advised["row"]] == -1).all()
