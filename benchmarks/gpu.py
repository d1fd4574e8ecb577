"""This machine's devices against one of its CPU cores: the same results, and how much faster.

It runs from a checkout without installing jgibbs, and with no GPU it compares all the cores with
one. The exit status is 1 if the results disagree.
"""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

import jgibbs as jg
from benchmarks.common import timed

ONE_CORE = "--one-core"


class Workload(NamedTuple):
    """`run(trials)` gives means and standard errors. A GPU is timed on `scale` times the trials.

    Minimisers see the same data on both sides, and so must agree to a fraction of an error.
    """

    run: Callable[[int], tuple]
    trials: int
    scale: int
    tolerance: float


def sweep(experiment: jg.Experiment, axes: dict, dtype: str, trials: int) -> tuple:
    result = jg.sweep(experiment, axes, trials=trials, dtype=dtype, progress=False)
    return result["gen_error"].values, result["gen_error_se"].values


def tune(trials: int) -> tuple:
    method = jg.PseudoLabel(threshold=0.1, abstain="zero")
    experiment = jg.Experiment(jg.GaussianMixture(d=10), jg.MeanEstimation(), method, n=10, lam=10)
    tuned = jg.tune(experiment, starts=0.1, trials=trials, progress=False)
    return tuple(tuned.scores.to_frame().loc["tuned", ["risk", "risk_se"]])


def workloads() -> dict[str, Workload]:
    logistic = jg.Experiment(jg.GaussianMixture(mu=0.7), jg.Logistic(nu=0.01), n=1000)
    grid = {"lam": [0.5, 1, 3, 10, 30], "threshold": [0, 0.5, 1, 2]}
    mean = jg.Experiment(jg.GaussianMixture(), jg.MeanEstimation(), n=5)
    wide_grid = {"lam": np.arange(32), "threshold": np.linspace(0, 3, 32)}
    gibbs = logistic.set(mu=2.0, n=50, lam=4, alpha=100.0, prior_scale=1.0)

    def sweeping(experiment: jg.Experiment, axes: dict, dtype: str) -> Callable:
        return functools.partial(sweep, experiment, axes, dtype)

    return {
        "logistic grid, float64": Workload(sweeping(logistic, grid, "float64"), 1024, 32, 0.1),
        "logistic grid, float32": Workload(sweeping(logistic, grid, "float32"), 1024, 32, 0.1),
        "32 × 32 mean grid": Workload(sweeping(mean, wide_grid, "float64"), 1024, 16, 0.1),
        "HMC": Workload(sweeping(gibbs, {"sampler": ["hmc"]}, "float32"), 512, 32, 4),
        "NUTS": Workload(sweeping(gibbs, {"sampler": ["nuts"]}, "float32"), 512, 1, 4),
        "SGLD": Workload(sweeping(gibbs, {"sampler": ["sgld"]}, "float32"), 512, 1, 4),
        "tuning": Workload(tune, 1024, 1, 4),
    }


def measure(workload: Workload, on_gpu: bool) -> dict:
    first = timed(workload.run, workload.trials)
    trials = workload.trials * (workload.scale if on_gpu else 1)
    if trials > workload.trials:
        workload.run(trials)  # wider batches are another program
    mean, se = (np.ravel(values).tolist() for values in first.value)
    rate = trials / timed(workload.run, trials).wall
    return {"mean": mean, "se": se, "first_call": first.wall, "rate": rate}


def main() -> None:
    if ONE_CORE in sys.argv:
        print(json.dumps({name: measure(load, False) for name, load in workloads().items()}))
        return
    core = str(max(os.sched_getaffinity(0)))
    child = subprocess.Popen(
        ["taskset", "-c", core, sys.executable, "-m", "benchmarks.gpu", ONE_CORE],
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
    )
    on_gpu = jax.default_backend() != "cpu"
    print(f"JAX {jax.__version__} on {[device.device_kind for device in jax.local_devices()]}")
    # A GPU can work while the one core does. The other cores would compete with it.
    early = {name: measure(load, True) for name, load in workloads().items()} if on_gpu else {}
    one_core, agreed = json.loads(child.communicate()[0]), []
    for name, workload in workloads().items():
        ours, theirs = early.get(name) or measure(workload, False), one_core[name]
        distance = np.max(np.abs(np.subtract(ours["mean"], theirs["mean"])) / theirs["se"])
        agreed.append(distance <= workload.tolerance)
        print(
            f"{name}: {ours['rate']:,.0f} trials a second, {ours['rate'] / theirs['rate']:.1f} × "
            f"one core; first call {ours['first_call']:.0f} s; {distance:.1g} standard errors "
            f"from the CPU, {'agrees' if agreed[-1] else 'DISAGREES'}",
            flush=True,
        )
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
