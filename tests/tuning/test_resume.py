"""A folder's tuning run resumes and grows, and its finished result is never lost unasked."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest

import jgibbs as jg
from jgibbs.store import Store
from tests.tuning.problems import mean_problem

STORED = Path(__file__).parent / "stored"
"""Written by 8c65e80, for the docs' first example and for `curve([2, 10])`."""

QUICK = {"steps": 12, "formula": "never"}


class Steps:
    """Counts the steps that are simulated, and interrupts the run after the step `stop`."""

    count, stop = 0, None


@pytest.fixture
def steps(monkeypatch):
    keep, steps = Store.keep, Steps()

    def counted(self, question, answer):
        keep(self, question, answer)
        steps.count += 1
        if steps.count == steps.stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(Store, "keep", counted)
    return steps


@pytest.fixture
def curve(steps):
    """Gives a curve's cells, and the steps that were simulated for it."""

    def tune(lams, **options):
        before = steps.count
        found = jg.tune(mean_problem(), axes={"lam": lams}, **QUICK, **options)
        return found.to_dict()["cells"], steps.count - before

    return tune


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_resumes_exactly_and_grows(tmp_path, curve, steps):
    whole, total = curve([2, 10])
    steps.stop = total + 27
    with pytest.raises(KeyboardInterrupt):
        curve([2, 10], out=tmp_path)
    assert curve([2, 10], out=tmp_path) == (whole, total - 27)
    grown, new_steps = curve([1, 2, 10], out=tmp_path)
    assert grown[1:] == whole and new_steps == 10
    before = contents(tmp_path)
    assert json.loads(before[tmp_path / "tuned.json"])["cells"] == grown
    for lams, options, message in [
        ([2, 10], {}, "axes.lam was"),
        ([1, 2, 10], {"trials": 512}, r"more trials \(1024\)"),
        ([1, 2, 10], {"optimizer": optax.sgd(1.0)}, "optimizer was"),
        ([1, 2, 10], {"bounds": (0, 5)}, "bounds was"),
    ]:
        with pytest.raises(jg.InputError, match=message):
            curve(lams, out=tmp_path, **options)
    assert contents(tmp_path) == before
    assert curve([10], out=tmp_path, overwrite=True)[1] == 24


@pytest.mark.slow
def test_more_trials_reuse_the_old_steps(tmp_path, curve):
    first, _ = curve([10], out=tmp_path)
    assert curve([10, 2], out=tmp_path, trials=2048)[1] == 10
    stored = json.loads((tmp_path / "tuned.json").read_text())
    assert [cell["trials"] for cell in stored["cells"]] == [2048, 2048]
    assert stored["cells"][0]["threshold"] == first[0]["threshold"]


@pytest.mark.slow
def test_a_curve_that_grows_wider_keeps_its_old_cells(tmp_path, curve):
    first, _ = curve([2, 10], out=tmp_path)
    grown, new_steps = curve([2, 10, 40], out=tmp_path)
    assert grown[:2] == first and new_steps == 10


@pytest.mark.slow
def test_an_abandoned_run_blocks_nothing(tmp_path, curve, steps):
    finished, _ = curve([10], out=tmp_path)
    steps.stop = steps.count + 1
    with pytest.raises(KeyboardInterrupt):
        curve([10, 3], out=tmp_path)
    assert curve([10], out=tmp_path) == (finished, 0)
    assert curve([10, 2], out=tmp_path)[0][:1] == finished


def test_a_changed_learning_rate_is_another_run(tmp_path):
    jg.tune(mean_problem(), optimizer=optax.sgd(1.0), out=tmp_path, **QUICK)
    jg.tune(mean_problem(), optimizer=optax.sgd(1.0), out=tmp_path, **QUICK)
    with pytest.raises(jg.InputError, match="the code of optimizer, or a value it reads, changed"):
        jg.tune(mean_problem(), optimizer=optax.sgd(0.5), out=tmp_path, **QUICK)


@pytest.mark.slow
def test_a_value_that_the_objective_reads_is_part_of_the_run(tmp_path):
    class Target:
        rate = 0.8

    def tune(**options):
        tuned = jg.tune(mean_problem(), objective=objective, starts=1, out=tmp_path, **options)
        return tuned.scores.of("tuned", "keep_rate").mean

    def objective(means):
        return (means["keep_rate"] - Target.rate) ** 2

    assert tune() == pytest.approx(0.8, abs=0.03)
    Target.rate = 0.3
    with pytest.raises(jg.InputError, match="the code of objective"):
        tune()
    assert tune(overwrite=True) == pytest.approx(0.3, abs=0.03)


def test_a_result_writes_nothing_to_its_folder_later(tmp_path):
    tuned = jg.tune(mean_problem(), out=tmp_path, **QUICK)
    before = contents(tmp_path)
    time.sleep(0.6)  # after which a store saves what it is given
    assert len(tuned.profile) == 15 and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tuned.json", "mine"),
        ("tuned.json", "[1]"),
        ("tuned.json", '{"objective": "risk", "run": 3}'),
        ("tuned.png", "mine"),
        ("result.csv", "mine"),
    ],
)
def test_a_foreign_or_damaged_file_is_left_as_it_was(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(jg.InputError, match="holds.*overwrite"):
        jg.tune(mean_problem(), axes={"lam": [2, 10]}, out=tmp_path)
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize(
    ("name", "options"), [("one.json", {}), ("curve.json", {"axes": {"lam": [2, 10]}, **QUICK})]
)
def test_an_earlier_releases_result_stays_and_reads_as_a_new_one(tmp_path, name, options):
    def flat(path):
        """A row for each cell, and a column for each key, however deep."""
        stored = json.loads(path.read_text())
        return pd.json_normalize([stored | cell for cell in stored.pop("cells", [{}])])

    result = Path(shutil.copy(STORED / name, tmp_path / "tuned.json"))
    with pytest.raises(jg.InputError, match="an earlier jgibbs.*overwrite"):
        jg.tune(mean_problem(), out=tmp_path, **options)
    assert result.read_bytes() == (STORED / name).read_bytes()

    old = flat(result)
    documented = {"threshold", "threshold_low", "threshold_high", "threshold_where", "verdict"}
    documented |= {"scores.supervised.risk_se", "minus_tuned.every row.risk", "best_extreme"}
    documented |= {"objective", "starts", "formula", "trials", "seed", "experiment.n"}
    assert documented <= set(old)
    jg.tune(mean_problem(), out=tmp_path, overwrite=True, **options)
    new = flat(result)
    assert set(old) <= set(new)
    # The search may end elsewhere, but the rules that it is held against score as they did.
    numbers = old.select_dtypes("number")
    searched = numbers.filter(regex="threshold|tuned|^steps$").columns
    same = numbers.columns.difference(searched)
    np.testing.assert_allclose(new[same], old[same], rtol=1e-6, atol=1e-9)
    found = searched.drop("steps")
    np.testing.assert_allclose(new[found], old[found], atol=0.05)


@pytest.mark.slow
def test_kills_change_nothing(tmp_path):
    def start(folder):
        options = "--n 5 --d 2 --abstain zero --lam 2,10 --steps 1500 --formula never"
        command = [sys.executable, "-m", "jgibbs", "tune", "mean", *options.split()]
        return subprocess.Popen([*command, "--out", tmp_path / folder], stdout=subprocess.DEVNULL)

    def saved():
        return len(list(tmp_path.glob("killed/checkpoints/work-*")))

    rng = np.random.default_rng(0)
    for _ in range(3):
        before, process = saved(), start("killed")
        while saved() < before + 3:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
    assert not (tmp_path / "killed" / "tuned.json").exists()
    assert start("killed").wait() == start("whole").wait() == 0
    for name in ("tuned.json", "result.csv"):
        assert (tmp_path / "killed" / name).read_text() == (tmp_path / "whole" / name).read_text()
