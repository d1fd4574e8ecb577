"""The logistic grid, beside a scikit-learn loop and a batched NumPy Newton."""

import argparse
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


def run_scikit_learn(trials: int) -> tuple[Run, str]:
    rng = np.random.default_rng(0)

    def loop(solver: str, trials: int) -> np.ndarray:
        return np.array([peers.scikit_learn_trial(rng, solver) for _ in range(trials)])

    with threadpool_limits(1):  # its threads add CPU time and save none
        loop(peers.SOLVERS[0], 1)
        solver = min(peers.SOLVERS, key=lambda solver: timed(loop, solver, 4).cpu)
        gaps, _, cpu = timed(loop, solver, trials)
    return Run(cpu / trials, gaps.mean(axis=0), gaps.var(axis=0, ddof=1), trials), solver


def run_numpy(blocks: int) -> Run:
    rng, trials = np.random.default_rng(0), blocks * peers.BLOCK
    with threadpool_limits(1):
        values, _, cpu = timed(lambda: np.array([peers.numpy_block(rng) for _ in range(blocks)]))
    return Run(cpu / trials, values.mean(axis=0), peers.BLOCK * values.var(axis=0, ddof=1), trials)


def run_jgibbs(trials: int, dtype: str) -> tuple[Run, float]:
    """The run, and the wall seconds that the first call spends compiling."""

    def sweep(trials: int):
        return jg.sweep(EXPERIMENT, peers.AXES, trials=trials, dtype=dtype, progress=False)

    compiling = timed(sweep, 32).wall - timed(sweep, 32).wall
    result, _, cpu = timed(sweep, trials)
    variance = trials * result["gen_error_se"].values ** 2
    return Run(cpu / trials, result["gen_error"].values, variance, trials), compiling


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
    parser.add_argument("--trials", type=int, default=2048)
    trials = parser.parse_args().trials
    loop, solver = run_scikit_learn(trials // 8)
    newton = run_numpy(trials // 4 // peers.BLOCK)
    print(f"scikit-learn ({solver}): {1e3 * loop.seconds:.1f} ms of CPU a trial")
    print(f"NumPy Newton: {1e3 * newton.seconds:.1f} ms")
    for dtype in ("float64", "float32"):
        ours, compiling = run_jgibbs(trials, dtype)
        floor = floor_seconds(dtype)
        print(
            f"jgibbs {dtype}: {1e3 * ours.seconds:.2f} ms, {ours.seconds / floor:.1f} × the floor "
            f"of {1e3 * floor:.2f} ms; compiling takes {compiling:.1f} s"
        )
        print(compare(ours, loop, "scikit-learn"))
        print(compare(ours, newton, "NumPy Newton"))


if __name__ == "__main__":
    main()
