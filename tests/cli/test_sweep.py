import functools
import json
import subprocess
import sys

import pandas as pd
import pytest

import jgibbs as jg
from jgibbs.cli import main, settings
from jgibbs.simulation import catalogue


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, for its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_a_sweep_prints_a_table_and_writes_three_files(run, tmp_path):
    status, text = run("sweep mean --n 5 --lam 0,1,4 --threshold 0,1 --alpha 10")
    assert status == 0
    assert all(word in text for word in ("gen_error", "risk", "exact", "±", "0.4181"))
    (folder,) = (tmp_path / "results").iterdir()
    assert jg.load(folder)["gen_error"].shape == (3, 2)
    assert (folder / "result.png").read_bytes().startswith(b"\x89PNG")
    assert {"skl_se", "skl_theory", "gen_from_partition"} <= set(pd.read_csv(folder / "result.csv"))


def test_a_failed_cell_sets_status_1_and_the_others_are_kept(run):
    status, text = run(
        "sweep logistic --n 10 --lam 2 --threshold 0 --nu 0,0.05 --trials 64 --out r"
    )
    assert status == 1
    assert "No number at nu = 0" in text
    assert pd.read_csv("r/result.csv")["gen_error"].isna().tolist() == [True, False]


@pytest.mark.slow
def test_a_file_gives_the_result_of_the_bundled_set_that_it_holds(run):
    from sklearn.datasets import load_breast_cancer

    bundle = load_breast_cancer(as_frame=True)
    frame = bundle.data.assign(Diagnosis=bundle.target_names[bundle.target])
    frame.to_csv("cells.csv", sep=";", index=False)
    options = "--n 20 --lam 1 --trials 32 --out"
    assert run(f"sweep cells.csv --label diagnosis {options} file")[0] == 0
    assert run(f"sweep breast-cancer {options} bundled")[0] == 0
    assert jg.load("file")["risk"].item() == pytest.approx(jg.load("bundled")["risk"].item())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mean --n 0", "n must be"),
        ("mean --lam 1,x", "'x' is not a number"),
        ("mean --lam 1,1", "repeats the value 1"),
        ("mean --nu 0.1", "no setting named 'nu'"),
        ("logistic --sampler nuts", "needs a finite alpha"),
        ("logistic --method guess", "method must be one of"),
        ("wine --model logistic", "two-class model"),
        ("mean --prior-scale 2", "needs a finite --alpha"),
        ("mean --alpha 10 --draws 64", "--draws needs --sampler"),
        ("mean --label y", "--label needs a table"),
        ("logistic --centres 5 --sigma 1,5", "sigma takes one value"),
        ("nowhere.csv", "nowhere.csv"),
    ],
)
def test_bad_input_sets_status_2_and_writes_nothing(run, tmp_path, options, message):
    status, text = run(f"sweep {options}")
    assert status == 2
    assert message in text
    assert not list(tmp_path.iterdir())


def test_a_users_file_is_not_overwritten(run, tmp_path):
    (tmp_path / "result.csv").write_text("mine")
    status, text = run("sweep mean --out .")
    assert (status, (tmp_path / "result.csv").read_text()) == (2, "mine")
    assert "--overwrite" in text


def test_info_lists_devices_and_versions(run):
    status, text = run("info")
    assert status == 0
    assert "device 0" in text and "jax 0." in text


def test_help_loads_no_heavy_library():
    script = "import sys, jgibbs.cli; assert not {'jax', 'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_a_real_table(run, data_folder):
    assert run("sweep --lam 0,1,10 --nu 0.02 --out r", data_folder / "magic.csv")[0] == 0
    result = jg.load("r")
    assert (result["gen_error_se"] < 0.05 * result["gen_error"]).all()
    assert (result["error_rate"] < 0.3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--centres 100000000", "centres must be"),
        ("--model mlp --hidden 100000000", "hidden must be"),
        ("--d 10000000 --whole-rows", "Lower lam, n or d"),
        ("--hidden 16", "--hidden needs --model mlp"),
        ("--standardize", "--standardize needs a table"),
        ("--unlabeled-file other.csv", "--unlabeled-file needs a table"),
        ("--momentum 0.5", "--momentum needs --labeler freematch"),
        ("--max-trials 5000", "max_trials is the cap for rtol"),
        ("--method pnu --eta 2", "eta has no effect on PNU"),
        ("--mu 1 --norm 2", "mu or norm"),
    ],
)
def test_an_option_is_never_ignored_or_ruinous(run, options, message):
    status, text = run(f"sweep logistic {options}")
    assert status == 2 and message in text


def test_a_mixtures_options_reach_the_experiment(run, tmp_path):
    options = "--intercept --norm 1.5 --flip 0.2 --lam 1 --set method.threshold=0,1"
    assert run(f"sweep mean {options} --trials 1 --out", tmp_path / "out")[0] == 0
    result = jg.load(tmp_path / "out")
    settings = json.loads(result.attrs["settings"])["experiment"]
    assert settings["data"]["intercept"] and settings["data"]["norm"] == 1.5
    assert result["shift_gap"].dims == ("method.threshold",) and (result["shift_gap"] < 0).all()


def test_a_new_parts_setting_appears_in_the_help(run, monkeypatch):
    class Cautious(jg.HardLabels):
        """A labeler.

        Attributes:
            caution: how sure a label must be.
        """

        caution: float = jg.setting(2.0)
        name = "cautious"

    monkeypatch.setitem(catalogue.PARTS, "Cautious", Cautious)
    for name in ("_declarations", "_options"):
        monkeypatch.setattr(settings, name, functools.cache(getattr(settings, name).__wrapped__))
    text = " ".join(run("sweep --help")[1].replace("│", " ").split())
    assert "--caution NUMBERS How sure a label must be. By default 2. For cautious." in text


def test_the_version(run):
    assert run("--version") == (0, f"jgibbs {jg.__version__}\n")
