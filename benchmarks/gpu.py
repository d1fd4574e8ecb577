"""This machine's devices against one of its CPU cores: the same results, and how much faster.

It runs from a checkout without installing jgibbs, and with no GPU it compares all the cores with
one. The exit status is 1 if the results disagree.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np

import jgibbs as jg
from benchmarks.common import timed

# One thread for jgibbs, XLA and BLAS each. It is timed in CPU seconds, so it needs no pinning.
ONE_CORE = {"JAX_PLATFORMS": "cpu"} | dict.fromkeys(
    ("LOKY_MAX_CPU_COUNT", "PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
)


class Workload(NamedTuple):
    """`run(trials)` gives means and standard errors.

    Attributes:
        trials: on which the results are compared, and a CPU is timed.
        gpu_trials: on which a GPU is timed, as it needs thousands of trials in each batch.
        tolerance: in standard errors. Minimisers see the same data on both sides, and so must
            agree to a fraction of one. Chains and a network's steps magnify rounding errors.
    """

    run: Callable[[int], tuple]
    trials: int
    gpu_trials: int
    tolerance: float


def sweep(experiment: jg.Experiment, axes: dict, dtype: str, trials: int) -> tuple:
    result = jg.sweep(experiment, axes, trials=trials, dtype=dtype, progress=False)
    return result["gen_error"].values, result["gen_error_se"].values


def tune(trials: int) -> tuple:
    method = jg.PseudoLabel(threshold=0.1, abstain="zero")
    experiment = jg.Experiment(jg.GaussianMixture(d=10), jg.MeanEstimation(), method, n=10, lam=10)
    tuned = jg.tune(experiment, starts=0.1, trials=trials, progress=False)
    return tuple(tuned.scores.to_frame().loc["tuned", ["risk", "risk_se"]])


def embeddings(rows: int = 3000, features: int = 384, classes: int = 20) -> jg.Table:
    """A made-up table of the shape that a sentence encoder gives, so that no file is needed."""
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    topics = rng.normal(size=(classes, 32))[y] + 1.5 * rng.normal(size=(rows, 32))
    x = topics @ rng.normal(size=(32, features)) + 4 * rng.normal(size=(rows, features))
    return jg.Table(x / np.linalg.norm(x, axis=1, keepdims=True), y)


def workloads() -> dict[str, Workload]:
    logistic = jg.Experiment(jg.GaussianMixture(mu=0.7), jg.Logistic(nu=0.01), n=1000)
    grid = {"lam": [0.5, 1, 3, 10, 30], "threshold": [0, 0.5, 1, 2]}
    mean = jg.Experiment(jg.GaussianMixture(), jg.MeanEstimation(), n=5)
    wide_grid = {"lam": np.arange(32), "threshold": np.linspace(0, 3, 32)}
    gibbs = logistic.set(mu=2.0, n=50, lam=4, alpha=100.0, prior_scale=1.0)
    mlp = jg.Network(module=eqx.nn.MLP(10, "scalar", 32, 1, key=jax.random.key(0)), nu=0)
    adam = jg.Adam(learning_rate=0.01, train_steps=200)
    network = jg.Experiment(jg.GaussianMixture(norm=1.5, d=10), mlp, solver=adam, n=50, lam=10)
    softmax = jg.Experiment(embeddings(), jg.Softmax(nu=0.01), n=100, lam=10)

    def sweeping(experiment: jg.Experiment, axes: dict, dtype: str = "float64") -> Callable:
        return functools.partial(sweep, experiment, axes, dtype)

    return {
        "logistic": Workload(sweeping(logistic, grid), 1024, 2**15, 0.1),
        "logistic-float32": Workload(sweeping(logistic, grid, "float32"), 1024, 2**15, 0.1),
        "mean": Workload(sweeping(mean, wide_grid), 1024, 2**14, 0.1),
        "network": Workload(sweeping(network, {"threshold": [0, 2]}, "float32"), 256, 2**14, 4),
        "embeddings": Workload(sweeping(softmax, {"confidence": [0.5, 0.9]}), 128, 2**11, 0.1),
        **{
            name: Workload(sweeping(gibbs, {"sampler": [name]}, "float32"), 512, 2**14, 4)
            for name in ("hmc", "nuts", "sgld")
        },
        "tuning": Workload(tune, 1024, 1024, 4),
    }


def measure(workload: Workload, trials: int, timed_trials: int) -> dict:
    first = timed(workload.run, trials)
    if timed_trials != trials:
        workload.run(timed_trials)  # wider batches are another program
    mean, se = (np.ravel(values).tolist() for values in first.value)
    _, wall, cpu = timed(workload.run, timed_trials)
    rates = {"rate": timed_trials / wall, "cpu_rate": timed_trials / cpu}
    return {"mean": mean, "se": se, "first_call": first.wall, **rates}


def on_one_core(name: str, trials: int) -> dict:
    command = [sys.executable, "-m", "benchmarks.gpu", name, f"--trials={trials}", "--one-core"]
    return json.loads(subprocess.check_output(command, env=os.environ | ONE_CORE))


def main() -> None:
    known = workloads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}. By default, all")
    parser.add_argument("--trials", type=int, help="in place of each workload's own numbers")
    parser.add_argument("--one-core", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no workload {unknown[0]}. Choose from {', '.join(known)}")
    if options.one_core:
        print(json.dumps(measure(known[options.names[0]], options.trials, options.trials)))
        return
    devices, agreed = [device.device_kind for device in jax.local_devices()], []
    print(f"JAX {jax.__version__} on {devices}", flush=True)
    for name in options.names or known:
        workload = known[name]
        trials = options.trials or workload.trials
        is_wide = jax.default_backend() != "cpu" and not options.trials
        ours = measure(workload, trials, workload.gpu_trials if is_wide else trials)
        theirs = on_one_core(name, trials)
        distance = np.max(np.abs(np.subtract(ours["mean"], theirs["mean"])) / theirs["se"])
        agreed.append(distance <= workload.tolerance)
        print(
            f"{name}: {ours['rate']:,.0f} trials a second, {ours['rate'] / theirs['cpu_rate']:.1f} "
            f"times one core; first call {ours['first_call']:.0f} s; {distance:.1g} standard "
            f"errors from the CPU, {'agrees' if agreed[-1] else 'DISAGREES'}",
            flush=True,
        )
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
