"""The logistic grid, beside a scikit-learn loop and a batched NumPy Newton."""

import argparse
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import threadpool_limits

import jgibbs as jg
from benchmarks import grid_peers as peers
from benchmarks.common import timed

EXPERIMENT = jg.Experiment(
    jg.GaussianMixture(mu=peers.MU, d=peers.D), jg.Logistic(nu=peers.NU), n=peers.N
)


class Run(NamedTuple):
    """CPU seconds a trial, and each cell's mean gen-error and its variance for one trial."""

    seconds: float
    mean: np.ndarray
    variance: np.ndarray
    trials: int


Runner = Callable[[int, int], tuple[np.ndarray, np.ndarray]]
"""From a seed and a number of trials to each cell's mean, and its variance for one trial."""


def scikit_learn_loop(solver: str, seed: int, trials: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):  # its threads add CPU time and save none
        gaps = np.array([peers.scikit_learn_trial(rng, solver) for _ in range(trials)])
    return gaps.mean(axis=0), gaps.var(axis=0, ddof=1)


def numpy_newton(seed: int, trials: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):
        values = np.array([peers.numpy_block(rng) for _ in range(trials // peers.BLOCK)])
    return values.mean(axis=0), peers.BLOCK * values.var(axis=0, ddof=1)


def sweep(dtype: str, seed: int, trials: int) -> tuple[np.ndarray, np.ndarray]:
    result = jg.sweep(EXPERIMENT, peers.AXES, trials=trials, seed=seed, dtype=dtype, progress=False)
    return result["gen_error"].values, trials * result["gen_error_se"].values ** 2


def take_turns(runners: dict[str, tuple[Runner, int]], rounds: int) -> dict[str, Run]:
    """Each in turn, several times over, so that a drift in the machine's speed hits them all."""
    turns = [
        {name: timed(run, seed, trials) for name, (run, trials) in runners.items()}
        for seed in range(rounds)
    ]
    return {
        name: Run(
            np.mean([turn[name].cpu for turn in turns]) / trials,
            *np.mean([turn[name].value for turn in turns], axis=0),
            rounds * trials,
        )
        for name, (_, trials) in runners.items()
    }


def floor_seconds(dtype: str) -> float:
    """One trial's normal draws, and one sigmoid for each row of each cell."""
    normals = (peers.N + max(peers.POOLS)) * peers.D
    sigmoids = len(peers.AXES["threshold"]) * sum(peers.N + m for m in peers.POOLS)
    draw = jax.jit(lambda key: jax.random.normal(key, (normals,), jnp.float32))
    sigmoid = jax.jit(jax.nn.sigmoid)
    with jax.enable_x64():
        key, scores = jax.random.key(0), jnp.linspace(-4, 4, sigmoids, dtype=dtype)

        def work(repeats: int) -> None:
            for _ in range(repeats):
                jax.block_until_ready((draw(key), sigmoid(scores)))

        work(1)
        return timed(work, 500).cpu / 500


def compare(ours: Run, peer: Run, name: str) -> str:
    speed = peer.seconds / ours.seconds
    variance = np.exp(np.log(peer.variance / ours.variance).mean())
    error = np.sqrt(ours.variance / ours.trials + peer.variance / peer.trials)
    worst = np.abs((ours.mean - peer.mean) / error).max()
    return (
        f"  against {name}: {speed:.1f} × the trials per CPU second, {variance:.1f} × less "
        f"variance (geometric mean of the cells), a given standard error {speed * variance:,.0f} "
        f"× sooner; the means differ by at most {worst:.1f} standard errors"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    scikit_learn_loop(peers.SOLVERS[0], 0, 2)
    solver = min(peers.SOLVERS, key=lambda solver: timed(scikit_learn_loop, solver, 0, 12).cpu)
    others = {
        f"scikit-learn ({solver})": (functools.partial(scikit_learn_loop, solver), 48),
        "NumPy Newton": (numpy_newton, 128),
    }
    ours = {dtype: (functools.partial(sweep, dtype), 1024) for dtype in ("float64", "float32")}
    compiling = {d: timed(sweep, d, 0, 32).wall - timed(sweep, d, 0, 32).wall for d in ours}
    runs = take_turns(others | ours, rounds)
    for name in others:
        print(f"{name}: {1e3 * runs[name].seconds:.1f} ms of CPU a trial")
    for dtype in ours:
        seconds, floor = runs[dtype].seconds, floor_seconds(dtype)
        print(
            f"jgibbs {dtype}: {1e3 * seconds:.2f} ms, {seconds / floor:.1f} × the floor "
            f"of {1e3 * floor:.2f} ms; compiling takes {compiling[dtype]:.1f} s"
        )
        for name in others:
            print(compare(runs[dtype], runs[name], name))


if __name__ == "__main__":
    main()
