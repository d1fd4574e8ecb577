import errno
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

import jgibbs as jg
from jgibbs.files import locked
from jgibbs.runner.checkpoints import Checkpoints
from jgibbs.runner.folder import pieces_in
from jgibbs.runner.worker import Worker
from tests.experiments import MEAN


@pytest.fixture
def blocks_run(monkeypatch):
    """The blocks that have been computed, and not read from a checkpoint."""
    blocks, run = [], Worker.run

    def record(self, task):
        blocks.extend(task.blocks)
        return run(self, task)

    monkeypatch.setattr(Worker, "run", record)
    return blocks


def test_more_trials_extend_a_finished_run(tmp_path, blocks_run):
    jg.sweep(MEAN, trials=1024, out=tmp_path)
    blocks_run.clear()
    extended = jg.sweep(MEAN, trials=2048, out=tmp_path)
    assert sorted(blocks_run) == list(range(64, 128))
    xr.testing.assert_identical(extended, jg.sweep(MEAN, trials=2048))


def test_a_truncated_checkpoint_loses_only_itself(tmp_path, blocks_run):
    jg.sweep(MEAN, trials=512, out=tmp_path)
    whole = jg.sweep(MEAN, trials=1024, out=tmp_path)
    piece = pieces_in(tmp_path)[0]
    piece.write_bytes(piece.read_bytes()[:2000])
    blocks_run.clear()
    with pytest.warns(UserWarning, match="damaged"):
        xr.testing.assert_identical(jg.sweep(MEAN, trials=1024, out=tmp_path), whole)
    assert sorted(blocks_run) == list(range(32))


def test_a_full_disk_loses_no_finished_work(tmp_path, monkeypatch):
    first = jg.sweep(MEAN, trials=512, out=tmp_path)
    files = sorted(tmp_path.rglob("*"))

    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", no_space)
        jg.sweep(MEAN, trials=1024, out=tmp_path)
    assert sorted(tmp_path.rglob("*")) == files
    xr.testing.assert_identical(jg.load(tmp_path), first)


def test_an_interrupt_keeps_the_work_done(tmp_path, monkeypatch, blocks_run):
    add, kept = Checkpoints.add, []

    def add_then_interrupt(self, reports):
        add(self, reports)
        kept.extend(reports[0].blocks)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "add", add_then_interrupt)
        jg.sweep(MEAN, trials=2048, out=tmp_path)
    blocks_run.clear()
    resumed = jg.sweep(MEAN, trials=2048, out=tmp_path)
    assert kept and not set(kept) & set(blocks_run)
    xr.testing.assert_identical(resumed, jg.sweep(MEAN, trials=2048))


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


def test_other_data_are_refused(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    jg.sweep(MEAN.set(data=jg.Table(x, y)), trials=32, out=tmp_path)
    x[17, 1] += 1
    with pytest.raises(jg.InputError, match="the data in data.x changed"):
        jg.sweep(MEAN.set(data=jg.Table(x, y)), trials=32, out=tmp_path)


def test_a_folder_in_use_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(jg.InputError, match="another run is using"):
        jg.sweep(MEAN, out=tmp_path)


@pytest.mark.slow
def test_twenty_kills_change_nothing(tmp_path):
    def start(folder):
        options = "--n 200 --lam 1,10 --threshold 0,1 --trials 480000 --statistics risk"
        command = [sys.executable, "-m", "jgibbs", "sweep", "logistic", *options.split()]
        return subprocess.Popen([*command, "--out", tmp_path / folder], stdout=subprocess.DEVNULL)

    rng, checkpoints = np.random.default_rng(0), tmp_path / "killed"
    for _ in range(20):
        before, process = len(pieces_in(checkpoints)), start("killed")
        while len(pieces_in(checkpoints)) == before:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.6))
        process.kill()
        process.wait()
    assert start("killed").wait() == start("whole").wait() == 0
    xr.testing.assert_identical(jg.load(tmp_path / "killed"), jg.load(tmp_path / "whole"))
