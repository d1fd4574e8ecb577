import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from jgibbs import studies
from jgibbs.cli.check import GROUPS
from jgibbs.cli.reproduce import STUDIES
from jgibbs.runner.worker import Worker
from jgibbs.studies.resuming import kept_sweep
from tests.experiments import MEAN
from tests.helpers import assert_agrees, reference
from tests.studies.commands import run


def reproduce(name, folder, *options):
    assert run("reproduce", name, "--out", folder, *options) == 0
    assert imread(folder / "result.png").std() > 0.05
    return pd.read_csv(folder / "result.csv")


def assert_exact(table):
    cap = 0.03 * table.gen_error_theory
    assert_agrees(table.gen_error, table.gen_error_se, table.gen_error_theory, max_se=cap)


def test_every_name_on_the_command_line_is_a_study():
    names = [name.replace("-", "_") for name in STUDIES] + [f"{name}_claims" for name in GROUPS]
    assert all(callable(getattr(studies, name)) for name in names)


@pytest.mark.slow
def test_figure_1(tmp_path):
    table = reproduce("fig1", tmp_path)
    assert len(table) == 2 * 3 * 7
    assert_exact(table)


@pytest.mark.slow
def test_figure_2(tmp_path):
    table = reproduce("fig2", tmp_path)
    assert_exact(table)
    zero = table[table.abstain == "zero"].set_index("threshold")
    assert zero.gen_error[7] < zero.gen_error[0] / 2
    assert zero.excess_risk[7] > zero.excess_risk_supervised[7] > zero.excess_risk[0]


@pytest.mark.slow
def test_figure_3(tmp_path):
    table = reproduce("fig3", tmp_path).set_index("lam")
    assert (table.gen_error_se < 0.03 * table.gen_error).all()
    simulated, limit = (
        reference(name).query("mu == 2").set_index("lam")
        for name in ("logistic_erm", "logistic_limit")
    )
    np.testing.assert_allclose(1000 * table.gen_error_theory, limit.n_gen_two_stage, rtol=1e-5)
    np.testing.assert_allclose(1000 * table.gen_error_printed, limit.n_gen_printed, rtol=1e-5)
    for name in ("gen_error", "excess_risk"):
        mean, se = table.loc[simulated.index, [name, f"{name}_se"]].to_numpy().T
        expected, expected_se = simulated[name], simulated[f"{name}_se"]
        assert_agrees(mean, se, expected, max_se=0.02 * expected, expected_se=expected_se)


def test_figure_4_on_a_small_table(tmp_path, capsys):
    rng = np.random.default_rng(0)
    label = rng.choice([-1, 1], 650)
    x = label[:, None] + rng.normal(size=(650, 2))
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": label}).to_csv(
        tmp_path / "rows.csv", index=False
    )
    options = ("--data", tmp_path / "rows.csv", "--trials", 128)
    table = reproduce("fig4", tmp_path, *options)
    assert "650 rows allow lam only up to 1" in capsys.readouterr().err
    assert table.lam.tolist() == [0, 0.5, 1] and (table.trials == 128).all()
    assert table.error_rate.between(0.05, 0.15).all()
    np.testing.assert_allclose(table.error_rate_change, table.error_rate - table.error_rate[0])
    assert reproduce("fig4", tmp_path, *options, "--overwrite").equals(table)
    assert not reproduce("fig4", tmp_path, *options, "--overwrite", "--seed", 1).equals(table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fig5", "--overwrite"], "choose from fig1"),
        (["fig1", "--overwrite", "--data", "rows.csv"], "fig1 takes no --data"),
        (["methods", "--overwrite", "--method", "best"], "no method 'best'"),
        (["fig1", "--overwrite", "--method", "pnu"], "fig1 takes no --method"),
        (["fig2", "--overwrite", "--trials", 0], "trials"),
        (["fig3", "--overwrite", "--seed", -1], "seed"),
        (["fig1"], "already holds"),
    ],
)
def test_bad_input_loses_nothing(arguments, message, tmp_path, capsys):
    (tmp_path / "result.csv").write_text("mine")
    assert run("reproduce", *arguments, "--out", tmp_path) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "result.csv").read_text() == "mine"


def test_a_studys_sweep_resumes_and_another_seed_leaves_it_alone(tmp_path, monkeypatch):
    def study(seed):
        return kept_sweep(tmp_path, "mean", MEAN, {"threshold": [0.0, 1.0]}, trials=128, seed=seed)

    first, other = study(0), study(1)
    assert (first["risk"] != other["risk"]).all()
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a block was run again"))
    assert study(0).identical(first)


@pytest.mark.slow
def test_the_comparison_of_methods(tmp_path, capsys):
    table = reproduce("methods", tmp_path, "--method", "keep-all,pnu", "--trials", 256)
    assert "breast-cancer" in capsys.readouterr().out
    assert table.groupby("problem").size().tolist() == [4] * 7 + [3]
    assert table.error_rate.between(0.02, 0.4).all()
    clean = table[table.problem == "clean"].set_index("method")
    gain, se = clean.loc["tuned", ["error_rate_less_supervised", "error_rate_less_supervised_se"]]
    assert gain == pytest.approx(clean.error_rate["tuned"] - clean.error_rate["supervised"])
    assert -gain > 4 * se > 0 and se < 0.004
    assert len(list((tmp_path / "sweeps").iterdir())) == 16
