"""A folder's sweep resumes and grows, and nothing that it holds is lost."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jgibbs as jg
from jgibbs.files import locked
from jgibbs.store import Store
from tests.experiments import LOGISTIC, MEAN


def checkpoints(folder):
    return sorted(folder.glob("checkpoints/work-*"))


@pytest.fixture
def computed(monkeypatch):
    """For each cell of each finished task, the numbers of its blocks."""
    done, add = [], Store.add

    def record(self, keys, records):
        done.extend(records[":block"].tolist())
        add(self, keys, records)

    monkeypatch.setattr(Store, "add", record)
    return done


def interrupted(monkeypatch, *arguments, **options):
    """Run a sweep until its first task is stored, and return that task's first block."""
    add, kept = Store.add, []

    def add_then_interrupt(self, keys, records):
        add(self, keys, records)
        kept.append(records[":block"][0].tolist())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "add", add_then_interrupt)
        jg.sweep(*arguments, **options)
    return kept[0]


def test_more_trials_extend_a_finished_run(tmp_path, computed):
    jg.sweep(MEAN, trials=1024, out=tmp_path)
    computed.clear()
    extended = jg.sweep(MEAN, trials=2048, out=tmp_path)
    assert sorted(np.ravel(computed)) == list(range(64, 128))
    xr.testing.assert_identical(extended, jg.sweep(MEAN, trials=2048))


def test_a_sweep_grown_in_three_steps_is_the_sweep_run_at_once(tmp_path, computed):
    def grow(**axes):
        computed.clear()
        return jg.sweep(LOGISTIC, axes, trials=512, baseline=True, out=tmp_path)

    first = grow(lam=[0, 1], threshold=[0, 1])
    grow(lam=[0, 1, 2], threshold=[0, 1])
    grown = grow(lam=[0.0, 1.0, 2.0], threshold=[0, 0.5, 1])
    assert np.size(computed) == 3 * 32
    for name in ("gen_error", "risk_se", "error_rate_blocks"):
        xr.testing.assert_equal(grown[name].sel(lam=[0, 1], threshold=[0, 1]), first[name])
    whole = jg.sweep(LOGISTIC, {"lam": [0, 1, 2], "threshold": [0, 0.5, 1]}, trials=512)
    for name in ("gen_error_blocks", "risk_blocks", "keep_rate_blocks"):
        np.testing.assert_allclose(grown[name], whole[name], atol=1e-8)


def test_a_new_axis_or_statistic_keeps_what_was_there(tmp_path, computed):
    first = jg.sweep(MEAN, out=tmp_path)
    more = jg.sweep(MEAN, {"threshold": [0, 1]}, statistics="brier", out=tmp_path)
    assert more["brier"].notnull().all()
    assert more["cross_cov"].sel(threshold=0) == first["cross_cov"]
    computed.clear()
    xr.testing.assert_equal(jg.sweep(MEAN, {"threshold": [0, 1]}, out=tmp_path), more)
    assert not computed
    with pytest.raises(jg.InputError, match="would drop.*threshold"):
        jg.sweep(MEAN, {"threshold": [0, 2]}, out=tmp_path)


def test_an_abandoned_run_stands_in_no_later_ones_way(tmp_path, monkeypatch, computed):
    first = jg.sweep(MEAN, {"lam": [1, 4]}, out=tmp_path)
    interrupted(monkeypatch, MEAN, {"lam": [1, 4, 3]}, out=tmp_path)
    computed.clear()
    xr.testing.assert_identical(jg.sweep(MEAN, {"lam": [1, 4]}, out=tmp_path), first)
    assert not computed
    grown = jg.sweep(MEAN, {"lam": [1, 4, 2]}, out=tmp_path)
    assert np.size(computed) == 64 and grown["risk"].sel(lam=[1, 4]).equals(first["risk"])


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_interrupt_keeps_the_work_done(tmp_path, monkeypatch, computed, overwrite):
    options = {"trials": 2048, "out": tmp_path, "overwrite": overwrite}
    other = jg.sweep(MEAN, seed=1, out=tmp_path) if overwrite else None
    kept = interrupted(monkeypatch, MEAN, **options)
    assert other is None or jg.load(tmp_path).identical(other)
    computed.clear()
    resumed = jg.sweep(MEAN, **options)
    assert computed and kept not in computed
    xr.testing.assert_identical(resumed, jg.sweep(MEAN, trials=2048))


def test_a_truncated_checkpoint_loses_only_itself(tmp_path, computed):
    jg.sweep(MEAN, trials=512, out=tmp_path)
    (path,) = checkpoints(tmp_path)
    whole = jg.sweep(MEAN, trials=1024, out=tmp_path)
    path.write_bytes(path.read_bytes()[:2000])
    computed.clear()
    with pytest.warns(UserWarning, match="damaged"):
        xr.testing.assert_identical(jg.sweep(MEAN, trials=1024, out=tmp_path), whole)
    assert sorted(np.ravel(computed)) == list(range(32))


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"\x89HDF")])
def test_a_lost_result_is_rebuilt_by_its_own_sweep_alone(tmp_path, computed, damage):
    first = jg.sweep(MEAN, out=tmp_path)
    damage(tmp_path / "result.nc")
    computed.clear()
    with pytest.raises(jg.InputError, match="damaged|already holds result.csv"):
        jg.sweep(MEAN, seed=1, out=tmp_path)
    xr.testing.assert_identical(jg.sweep(MEAN, out=tmp_path), first)
    assert not computed
    xr.testing.assert_identical(jg.load(tmp_path), first)


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        (MEAN.set(sigma=2.0), {}, "data.sigma was 1.0 and is now 2.0"),
        (MEAN, {"seed": 1}, "seed was 0 and is now 1"),
        (MEAN, {"trials": 32}, "more trials"),
    ],
)
def test_another_run_does_not_replace_a_result_unasked(tmp_path, experiment, options, message):
    first = jg.sweep(MEAN, trials=256, out=tmp_path)
    options = {"trials": 256, "out": tmp_path} | options
    with pytest.raises(jg.InputError, match=message):
        jg.sweep(experiment, **options)
    xr.testing.assert_identical(jg.load(tmp_path), first)
    xr.testing.assert_identical(jg.sweep(experiment, **options, overwrite=True), jg.load(tmp_path))
    assert jg.load(tmp_path)["risk"] != first["risk"]


def test_overwriting_keeps_the_old_result_until_the_new_run_works(tmp_path):
    first = jg.sweep(MEAN, trials=32, out=tmp_path)
    with pytest.raises(jg.InputError, match="a Gibbs teacher needs"):
        jg.sweep(MEAN.set(teacher="gibbs"), trials=32, out=tmp_path, overwrite=True)
    xr.testing.assert_identical(jg.load(tmp_path), first)


def test_a_table_that_changed_or_cannot_grow_says_why(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    experiment = MEAN.set(data=jg.Table(x, y))
    first = jg.sweep(experiment, {"lam": [4]}, trials=128, out=tmp_path)
    with pytest.raises(jg.InputError, match="a table's blocks depend on the largest m"):
        jg.sweep(experiment, {"lam": [4, 30]}, trials=128, out=tmp_path)
    x[17, 1] += 1
    with pytest.raises(jg.InputError, match="the data in data.x changed"):
        jg.sweep(MEAN.set(data=jg.Table(x, y)), {"lam": [4]}, trials=128, out=tmp_path)
    xr.testing.assert_identical(jg.load(tmp_path), first)


def test_another_versions_folder_is_refused_and_still_opens(tmp_path):
    shutil.copy(Path(__file__).parent / "format_1.nc", tmp_path / "result.nc")
    with pytest.raises(jg.InputError, match="an earlier jgibbs, whose numbers could differ"):
        jg.sweep(MEAN, out=tmp_path)
    assert "gen_error" in jg.load(tmp_path)


def test_a_folder_in_use_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(jg.InputError, match="another run is using"):
        jg.sweep(MEAN, out=tmp_path)


def test_a_float32_axis_reads_as_it_was_typed(tmp_path):
    result = jg.sweep(MEAN, {"threshold": jnp.array([0.1, 0.2])}, out=tmp_path)
    assert pd.read_csv(tmp_path / "result.csv")["threshold"].tolist() == [0.1, 0.2]
    assert jg.difference(result, {"threshold": 0.2}, {"threshold": 0.1})["keep_rate"] < 0


@pytest.mark.slow
def test_twenty_kills_change_nothing(tmp_path):
    def start(folder):
        options = "--n 200 --lam 1,10 --threshold 0,1 --trials 480000 --statistics risk"
        command = [sys.executable, "-m", "jgibbs", "sweep", "logistic", *options.split()]
        return subprocess.Popen([*command, "--out", tmp_path / folder], stdout=subprocess.DEVNULL)

    rng, folder = np.random.default_rng(0), tmp_path / "killed"
    for _ in range(20):
        before, process = len(checkpoints(folder)), start("killed")
        while len(checkpoints(folder)) == before:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.6))
        process.kill()
        process.wait()
    assert start("killed").wait() == start("whole").wait() == 0
    xr.testing.assert_identical(jg.load(tmp_path / "killed"), jg.load(tmp_path / "whole"))
