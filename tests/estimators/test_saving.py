"""What `jgibbs fit` leaves on disk, and what opens it again."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jgibbs.estimators import SavedModel

VERSION_1 = Path(__file__).parent / "format-1" / "logistic.json"
DATA = Path("fitted/model.training-data.json")


def written(path):
    return pd.read_csv(path, keep_default_na=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def patients(tmp_path):
    rng = np.random.default_rng(0)
    income = rng.uniform(20_000, 90_000, 300).round(2)
    names = ["".join(letters) for letters in rng.choice(list("abcdefghij"), (300, 9))]
    table = pd.DataFrame({"income": income, "age": rng.integers(20, 80, 300)})
    table["note"] = [
        f"a visit by {name} in {['May', 'June', 'July'][i % 3]}" for i, name in enumerate(names)
    ]
    table["label"] = np.where(np.arange(300) < 30, np.where(income > 5e4, "ill", "well"), "")
    table.to_csv(tmp_path / "t.csv", index=False)
    return income, names


@pytest.mark.parametrize(
    ("options", "needs_rows"),
    [
        ("", True),
        ("--method supervised", False),
        pytest.param("--method pnu --basis gaussian --nu 0.1", True, marks=pytest.mark.slow),
    ],
)
def test_model_json_holds_nothing_of_any_row(run, patients, options, needs_rows):
    income, names = patients
    said = run(f"fit t.csv --out fitted {options}")
    text = Path("fitted/model.json").read_text()
    numbers = re.findall(r"(?<=[ \[])-?\d[\d.e+-]*", text)
    assert len(numbers) < 150  # fewer than one for each row
    assert list(json.loads(text)["content"]["model"]) == ["kind"]
    assert not set(map(float, numbers)) & set(income) and not any(name in text for name in names)
    assert DATA.exists() == needs_rows == (f"{DATA.name} holds rows and labels" in said)


def test_training_data_that_is_missing_or_of_another_fit_is_named(run, patients):
    run("fit t.csv --out fitted")
    run("fit t.csv --out other --seed 1")
    SavedModel.load("fitted").save("copy.json")
    run("predict copy.json t.csv --out new")
    assert Path("new/predictions.csv").read_text() == Path("fitted/predictions.csv").read_text()
    Path("other", DATA.name).replace(DATA)
    assert "is not the training data that" in run("predict fitted t.csv", status=2)
    assert "Keep the two files together" in run("predict other t.csv", status=2)


@pytest.mark.parametrize("ours", [True, False])
def test_a_model_without_rows_takes_old_training_data_away_but_no_other_file(run, ours):
    Path("fitted").mkdir()
    SavedModel.load(VERSION_1.parent.with_name("format-2") / "ensemble.json").save(
        "fitted/model.json"
    )
    if not ours:
        DATA.write_text('{"mine": 1}')
    SavedModel.load(VERSION_1).save("fitted/model.json")
    assert set(contents("fitted")) == {"model.json"} | (set() if ours else {DATA.name})


def test_an_overwrite_that_fails_half_way_leaves_the_old_folder_whole(run, patients):
    resource = pytest.importorskip("resource")
    run("fit t.csv --out fitted")
    Path("fitted/notes.txt").write_text("mine")
    before, limits = contents("fitted"), resource.getrlimit(resource.RLIMIT_FSIZE)
    pd.read_csv("t.csv").assign(remarks="x" * 3000).to_csv("t.csv", index=False)
    again = "fit t.csv --out fitted --overwrite --seed 1 --ignore remarks"
    resource.setrlimit(resource.RLIMIT_FSIZE, (800_000, limits[1]))
    try:
        said = run(again, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "predictions.csv cannot be written" in said and contents("fitted") == before
    run(again)
    after = contents("fitted")
    assert after.keys() == before.keys() and after["model.json"] != before["model.json"]


@pytest.mark.parametrize("failing", range(4))
def test_a_save_that_is_interrupted_at_any_move_is_undone(run, monkeypatch, failing):
    Path("fitted").mkdir()
    stored = VERSION_1.parent.with_name("format-2")
    SavedModel.load(stored / "ensemble.json").save("fitted/model.json")
    before, replace, moves = contents("fitted"), Path.replace, []

    def interrupted(source, target):
        if Path("fitted") in (source.parent, target.parent):
            moves.append(source)
            if len(moves) == failing + 1:
                raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        SavedModel.load(stored / "kernel.json").save("fitted/model.json")
    assert contents("fitted") == before


def test_a_folder_in_the_way_is_not_replaced(run, patients):
    Path("fitted/verdict.json").mkdir(parents=True)
    Path("fitted/verdict.json/mine").touch()
    assert "is a folder" in run("fit t.csv --out fitted --overwrite", status=2)
    assert Path("fitted/verdict.json/mine").exists() and not Path("fitted/model.json").exists()


def test_a_model_saved_by_the_first_release_still_opens(run):
    """Never regenerate the file: it stands for those that users hold."""
    Path("t.csv").write_text("town,x\nOslo,1\nRome,\n")
    Path("model.json").write_bytes(VERSION_1.read_bytes())
    run("predict model.json t.csv --out new")
    content = json.loads(VERSION_1.read_text())["content"]
    fill = content["feature_encoding"]["columns"][0]["fill"]
    z = (np.array([[1, 1, 0], [fill, 0, 1]]) - content["centre"]) / content["scale"]
    score = np.c_[z, [content["intercept"]] * 2] @ content["draws"][0]
    rows = written("new/predictions.csv")
    np.testing.assert_allclose(rows["probability_yes"], 1 / (1 + np.exp(-score)))
    assert rows["prediction"].tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("version", "kind"), [(1, "softmax"), (1, "kernel"), (2, "ensemble"), (2, "kernel")]
)
def test_released_models_predict_as_they_did(run, version, kind):
    """A release wrote each model and its predictions, on categories, gaps and odd spellings."""
    stored = Path(__file__).parent / f"format-{version}"
    for name in (f"{kind}.json", "new.csv"):
        Path(name).write_bytes((stored / name).read_bytes())
    run(f"predict {kind}.json new.csv --out new")
    then = written(stored / f"{kind}.csv")
    pd.testing.assert_frame_equal(written("new/predictions.csv"), then, rtol=1e-10, atol=0)


def test_version_3_differs_only_in_the_kinds_of_column_that_it_lacks(run, patients):
    run("fit t.csv --out fitted")
    model = Path("fitted/model.json")
    model.write_text(json.dumps(json.loads(model.read_text()) | {"version": 3}))
    run("predict fitted t.csv --out new")
    assert Path("new/predictions.csv").read_text() == Path("fitted/predictions.csv").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "is damaged, or is not"),
        (lambda text: b"\x80\x04\x95 a pickle", "is damaged, or is not"),
        (lambda text: b"[1, 2]", "is damaged, or is not"),
        (lambda text: text.replace(b'"intercept": 4', b'"intercept": 5'), "has changed since"),
        (lambda text: text.replace(b'"version": 1', b'"version": 5'), "Upgrade jgibbs"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(run, damage, message):
    Path("model.json").write_bytes(damage(VERSION_1.read_bytes()))
    assert message in run("predict model.json t.csv", status=2)


def test_a_missing_model_or_column_is_named(run):
    Path("t.csv").write_text("x\n1\n")
    assert "cannot open the model" in run("predict nowhere t.csv", status=2)
    Path("model.json").write_bytes(VERSION_1.read_bytes())
    assert "'town'" in run("predict model.json t.csv", status=2)
