"""Free text through a pretrained model. The tests that are marked `encoder` run a real one."""

import json
import shutil
import socket
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from jgibbs import InputError
from jgibbs.estimators import GibbsEnsembleClassifier as Ensemble
from jgibbs.tables import features, read_features, read_table

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = {
    "animal": "dog cat horse sheep rabbit goat tiger wolf zebra monkey donkey lion",
    "vehicle": "car bus truck tram van scooter tractor taxi bicycle train jeep motorbike",
}
# No word tells the class of two rows, so only what the words mean can help.
TEXTS = [f"Today I saw a {thing} outside" for names in THINGS.values() for thing in names.split()]
TRUTH = np.repeat(list(THINGS), 12)
TABLE = pd.DataFrame({"text": TEXTS, "label": np.where(np.arange(24) % 12 < 3, TRUTH, "")})


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


@pytest.fixture(scope="module")
def network():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL)


@pytest.fixture
def folder(network, tmp_path):
    network.save(str(tmp_path / "mini"), create_model_card=False)
    yield tmp_path / "mini"
    shutil.rmtree(tmp_path / "mini", ignore_errors=True)


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.mark.parametrize("installed", [None, types.SimpleNamespace(__version__="5.1.0")])
def test_a_missing_or_old_library_is_named_with_its_extra(run, monkeypatch, installed):
    monkeypatch.setitem(sys.modules, "sentence_transformers", installed)
    assert "pip install '.[text]'" in run("fit t.csv --encoder some/model", status=2)
    assert not Path("results").exists()


def test_an_encoder_that_is_absent_or_has_nothing_to_do_is_refused(run):
    assert "there is no encoder in" in run("fit t.csv --encoder ./gone", status=2)
    assert "no column is free text" in run(f"fit wine --encoder {MODEL}", status=2)
    with pytest.raises(InputError, match="no column is free text"):
        Ensemble(encoder=MODEL).fit([[0], [1], [2]], [0, 1, None])
    with pytest.raises(InputError, match="a model's name or its folder, not 3"):
        read_table("t.csv", encoder=3)
    with pytest.raises(InputError, match="fitted without an encoder"):
        read_features("wine", read_table("wine").feature_encoding, encoder=MODEL)


@pytest.mark.encoder
def test_fit_learns_what_words_mean_and_predict_repeats_it(run):
    assert "1 embedded text column" in run(f"fit t.csv --encoder {MODEL} --out fitted")
    assert (pd.read_csv("fitted/predictions.csv")["prediction"] == TRUTH).mean() > 0.9
    run("predict fitted t.csv --out new")
    assert Path("new/predictions.csv").read_text() == Path("fitted/predictions.csv").read_text()
    saved = Path("fitted/model.json").read_text()
    (column,) = json.loads(saved)["content"]["feature_encoding"]["columns"]
    assert column["encoder"] == MODEL and len(column["revision"]) == 40 and "Today" not in saved


@pytest.mark.encoder
def test_the_features_are_the_librarys_own(network, capsys, monkeypatch):
    texts = [text + end for text in TEXTS for end in "!?"]
    texts += [texts[0], "very " * 300, "", "n/a"]
    pd.DataFrame({"text": texts, "size": 2.5, "label": "a"}).to_csv("more.csv", index=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    table = read_table("more.csv", encoder=MODEL)
    assert " texts" in capsys.readouterr().err
    expected = network.encode([*texts[:-1], ""])
    np.testing.assert_allclose(table.features[:, :-1], expected, atol=1e-5)
    assert "2 missing cells" in table.summary and "start of 1 long text" in table.summary
    monkeypatch.setattr(features, "MAX_ONE_HOT_BYTES", 10_000)
    with pytest.raises(InputError, match="Use fewer rows"):
        read_table("more.csv", encoder=MODEL)


@pytest.mark.encoder
def test_the_keyword_of_a_classifier():
    model = clone(Ensemble(encoder=MODEL)).fit(TABLE[["text"]], TABLE["label"])
    new = pd.DataFrame({"text": ["A giraffe walked by", "An ambulance drove by"]})
    assert model.predict(new).tolist() == ["animal", "vehicle"]


@pytest.mark.encoder
def test_a_sweep_and_its_replay_from_elsewhere(run, folder, monkeypatch):
    TABLE.assign(label=TRUTH).to_csv("all.csv", index=False)
    run("sweep all.csv --encoder mini --unlabeled-file t.csv --n 6 --lam 1 --nu 1 --out swept")
    monkeypatch.chdir("swept")
    assert "embedded text" in run("replay .")


@pytest.mark.encoder
def test_the_same_model_is_known_in_any_place(run, folder):
    run("fit t.csv --encoder mini --out fitted")
    folder.rename("moved")
    assert "Give --encoder the folder" in run("predict fitted t.csv --out a", status=2)
    for place in "moved", MODEL:
        run(f"predict fitted t.csv --encoder {place} --out a --overwrite")
        assert Path("a/predictions.csv").read_text() == Path("fitted/predictions.csv").read_text()
    Path("moved").rename(folder)


def change_a_rare_word(folder):
    from safetensors.numpy import load_file, save_file

    weights = load_file(folder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][-1] += 0.01
    save_file(weights, folder / "model.safetensors")


@pytest.mark.encoder
@pytest.mark.parametrize(
    "change",
    [
        change_a_rare_word,
        lambda f: edit(f / "1_Pooling/config.json", lambda c: c | {"pooling_mode": "cls"}),
        lambda f: edit(f / "sentence_bert_config.json", lambda c: c | {"max_seq_length": 64}),
    ],
    ids=["weights", "pooling", "length"],
)
def test_predict_refuses_another_model_in_the_same_folder(run, folder, change):
    run("fit t.csv --encoder mini --out fitted")
    change(folder)
    assert "is not the encoder that" in run("predict fitted t.csv --out new", status=2)
    assert not Path("new").exists()


@pytest.mark.encoder
def test_a_folders_own_code_is_not_run(run, folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'trace')!r}, 'w')\nclass Own: ...")
    edit(folder / "config.json", lambda c: c | {"auto_map": {"AutoModel": "own.Own"}})
    asks = {"trust_remote_code": True, "attn_implementation": "no such attention"}
    edit(folder / "sentence_bert_config.json", lambda c: c | {"model_kwargs": asks})
    read_table("t.csv", encoder=folder)
    edit(folder / "modules.json", lambda c: [*c[:-1], c[-1] | {"type": "own.Own"}])
    assert "need no code of its own" in run("fit t.csv --encoder mini", status=2)
    assert not (tmp_path / "trace").exists()


@pytest.mark.encoder
@pytest.mark.parametrize("name", ["pytorch_model.bin", "adapter_model.bin"])
def test_pickled_weights_are_refused_even_if_the_folder_asks_for_them(run, folder, tmp_path, name):
    import torch

    class LeavesATrace:
        def __reduce__(self):
            return open, (str(tmp_path / "trace"), "w")

    (folder / "model.safetensors").unlink()
    torch.save(LeavesATrace(), folder / name)
    if name == "adapter_model.bin":  # the one pickle that a configuration may name
        edit(folder / "config.json", lambda c: c | {"transformers_weights": name})
    asks = {"weights_only": False, "use_safetensors": False}
    edit(folder / "sentence_bert_config.json", lambda c: c | {"model_kwargs": asks})
    assert "must have safetensors weights" in run("fit t.csv --encoder mini", status=2)
    assert not (tmp_path / "trace").exists()


@pytest.mark.encoder
def test_a_model_that_would_follow_links_is_refused(run, folder, network, monkeypatch):
    monkeypatch.setattr(type(network), "modalities", ["text", "image"])
    assert "a model for text alone" in run("fit t.csv --encoder mini", status=2)


@pytest.mark.encoder
def test_a_folder_is_read_and_used_with_no_connection(folder, monkeypatch):
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("no connection")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    TABLE.replace(TEXTS[0], "https://example.invalid/dog.png").to_csv("t.csv", index=False)
    assert read_table("t.csv", encoder=folder).features.shape == (24, 384)
    assert not attempts
