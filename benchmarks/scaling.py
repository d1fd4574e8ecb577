"""How time and memory grow with cores, trials, rows, cells and d, and how fast jgibbs starts."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import timed

_SWEEP = """
import json, os, resource, sys, time
cores, trials, thresholds, settings = json.loads(sys.argv[1])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
import numpy as np, jgibbs as jg
experiment = jg.Experiment(jg.GaussianMixture(mu=0.7), jg.Logistic(), n=1000, lam=9).set(**settings)
axes = {"threshold": np.linspace(0, 2, thresholds)}
jg.sweep(experiment, axes, trials=32, progress=False)
start, cpu = time.perf_counter(), time.process_time()
jg.sweep(experiment, axes, trials=trials, progress=False)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([time.perf_counter() - start, peak / 1e3, time.process_time() - cpu]))
"""
README_COMMAND = "sweep mean --n 5 --lam 0,1,4,20 --threshold 0,1"


def sweep(cores: int = 2, trials: int = 2048, thresholds: int = 4, **changes: float) -> list[float]:
    """Wall seconds after compiling, peak megabytes and CPU seconds, in a process of its own."""
    settings = json.dumps([cores, trials, thresholds, changes])
    return json.loads(subprocess.check_output([sys.executable, "-c", _SWEEP, settings]))


def command(arguments: str, folder: str) -> float:
    program = Path(sys.executable).with_name("jgibbs")
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
    run = [program, *arguments.split()]
    return timed(subprocess.check_output, run, cwd=folder, env=environment).wall


def print_cost_of_features(d: int, trials: int, whole_rows: bool) -> None:
    settings = {"n": 50, "lam": 4, "nu": 0.5, "norm": 2.5, "whole_rows": whole_rows}
    both = [sweep(trials=trials, d=features, **settings) for features in (1000, d)]
    _, memory, cpu = (larger / smaller for smaller, larger in zip(*both, strict=True))
    print(
        f"d = {d:,} against 1,000, at 250 rows {'drawn whole' if whole_rows else 'in their span'}: "
        f"{cpu:.2f} × the CPU time, {memory:.2f} × the memory"
    )


def main() -> None:
    seconds, megabytes, _ = sweep()
    print(f"2,048 trials of 10,000 rows in 4 cells: {seconds:.2f} s, {megabytes:.0f} MB")
    ratios = sorted(sweep(cores=1)[0] / sweep()[0] for _ in range(5))
    print(f"two cores give {ratios[2]:.2f} × one, from {ratios[0]:.2f} to {ratios[-1]:.2f}")
    larger = {"trials": {"trials": 20_480}, "rows": {"lam": 99}, "cells": {"thresholds": 40}}
    for name, change in larger.items():
        time, memory, _ = sweep(**change)
        print(
            f"ten times the {name}: {time / seconds:.1f} × the time, "
            f"{memory / megabytes:.2f} × the memory ({memory:.0f} MB)"
        )
    print_cost_of_features(100_000, trials=2048, whole_rows=False)
    print_cost_of_features(10_000, trials=256, whole_rows=True)
    with tempfile.TemporaryDirectory() as folder:
        runs = ", ".join(f"{command(README_COMMAND, folder):.1f} s" for _ in range(4))
        print(f"jgibbs {README_COMMAND}, four times: {runs}")
        print(f"jgibbs --help: {sorted(command('--help', folder) for _ in range(5))[2]:.2f} s")


if __name__ == "__main__":
    main()
