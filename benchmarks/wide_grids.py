"""Four sweeps of the sizes that users bring, each beside a scikit-learn loop and its floor."""

import argparse
import functools
import itertools
import os
import shlex
import subprocess
import sys
import tempfile
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import jgibbs as jg
from benchmarks.common import data_folder, timed
from benchmarks.logistic_grid import take_turns
from jgibbs.compiler.precision import precision
from jgibbs.compiler.programs import outermost_jit
from jgibbs.compiler.random import normal_rows

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(48)

# The first trial has run when the first values reach the store.
_UNTIL_FIRST_TRIAL = """
import os, sys, time
from jgibbs.__main__ import main
from jgibbs.store import Store
Store.add = lambda *_: (print("CPU", time.process_time(), flush=True), os._exit(0))
main()
"""


class Work(NamedTuple):
    command: str
    experiment: jg.Experiment
    axes: dict[str, list[float]]
    trials: int
    peer_trials: int


def works() -> dict[str, Work]:
    path = data_folder() / "embeddings" / "banking20.npz"
    banking = np.load(path)
    return {
        "d = 100": Work(
            "logistic --n 100 --d 100 --mu 0.15 --nu 0.1 --lam 1,4 --threshold 0,0.5,1,2",
            jg.Experiment(jg.GaussianMixture(mu=0.15, d=100), jg.Logistic(0.1), n=100),
            {"lam": [1, 4], "threshold": [0, 0.5, 1, 2]},
            2048,
            96,
        ),
        "d = 1,000": Work(
            "logistic --n 50 --d 1000 --mu 0.08 --nu 0.5 --lam 1,4 --threshold 0,0.5",
            jg.Experiment(jg.GaussianMixture(mu=0.08, d=1000), jg.Logistic(0.5), n=50),
            {"lam": [1, 4], "threshold": [0, 0.5]},
            1024,
            96,
        ),
        "digits": Work(
            "digits --n 50 --nu 0.01 --lam 1,3,10 --confidence 0.3,0.5,0.7,0.9",
            jg.Experiment(jg.Table(*load_digits(return_X_y=True)), jg.Softmax(0.01), n=50),
            {"lam": [1, 3, 10], "confidence": [0.3, 0.5, 0.7, 0.9]},
            128,
            16,
        ),
        "banking20": Work(
            f"{shlex.quote(str(path))} --n 100 --nu 0.01 --lam 10 --confidence 0.3,0.5,0.7,0.9",
            jg.Experiment(jg.Table(banking["x"], banking["y"]), jg.Softmax(0.01), n=100),
            {"lam": [10], "confidence": [0.3, 0.5, 0.7, 0.9]},
            128,
            4,
        ),
    }


def peer_trial(work: Work, rng: np.random.Generator) -> np.ndarray:
    """Each cell's plain gen-error. Cells share the rows and the teacher, and start from it."""
    data, n, nu = work.experiment.data, work.experiment.n, float(work.experiment.get("nu"))
    (lams, cuts), is_table = work.axes.values(), not data.unlimited
    rows = n + round(max(lams) * n)
    if is_table:
        order = rng.permutation(len(data.y))
        (x, test_x), (y, test_y) = (
            np.split(v[order][: rows + 750], [rows]) for v in (data.x, data.y)
        )
        # Rows of no weight keep every class in the model, as a sample of 50 can lack one.
        x, y = np.vstack([0 * x[: data.classes], x]), np.append(np.arange(data.classes), y)
    else:
        y = rng.choice([-1.0, 1.0], rows)
        x = data.mu * y[:, None] + rng.standard_normal((rows, data.d))
    extra = len(y) - rows
    model = LogisticRegression(fit_intercept=False, tol=1e-5, max_iter=1000, warm_start=True)

    def fit(x: np.ndarray, y: np.ndarray) -> None:
        weight = (np.arange(len(y)) >= extra) * 1.0 if extra else None
        model.C = 1 / (nu * (len(y) - extra))
        model.fit(x, y, weight)

    def loss(x: np.ndarray, y: np.ndarray) -> float:
        scores = x @ model.coef_.T
        if not is_table:
            return np.logaddexp(0, -y * scores[:, 0]).mean()
        return (
            np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(y)), y.astype(int)]
        ).mean()

    def population_loss() -> float:
        if is_table:
            return loss(test_x, test_y)
        w = model.coef_[0]
        margins = data.mu * w.sum() + np.linalg.norm(w) * _NODES
        return _WEIGHTS @ np.logaddexp(0, -margins) / _WEIGHTS.sum()

    (x, pool), y = np.split(x, [extra + n]), y[: extra + n]
    fit(x, y)
    teacher, guesses = model.coef_.copy(), model.predict(pool)
    sureness = model.predict_proba(pool).max(1) if is_table else abs(pool @ teacher[0])
    gaps = []
    for lam, cut in itertools.product(lams, cuts):
        kept = np.flatnonzero(sureness[: round(lam * n)] >= cut)
        model.coef_ = teacher.copy()
        fit(np.vstack([x, pool[kept]]), np.append(y, guesses[kept]))
        gaps.append(population_loss() - loss(x[extra:], y[extra:]))
    return np.reshape(gaps, (len(lams), len(cuts)))


def peer(work: Work, seed: int, trials: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):
        gaps = np.array([peer_trial(work, rng) for _ in range(trials)])
    return gaps.mean(axis=0), gaps.var(axis=0, ddof=1)


def sweep(work: Work, seed: int, trials: int) -> tuple[np.ndarray, np.ndarray]:
    result = jg.sweep(work.experiment, work.axes, trials=trials, seed=seed, progress=False)
    return result["gen_error"].values, trials * result["gen_error_se"].values ** 2


def floor_seconds(work: Work) -> float:
    """A trial's normal draws, and one product each way with the rows of each fit, in their span."""
    data, n, (lams, cuts) = work.experiment.data, work.experiment.n, work.axes.values()
    sizes = [n] + [n + round(lam * n) for lam in lams for _ in cuts]
    features = min(data.feature_count, max(sizes) + 1) if data.unlimited else data.feature_count

    @functools.partial(outermost_jit, one_core=True)
    def passes(xs: list, w: jax.Array) -> jax.Array:
        def trial(index: jax.Array, w: jax.Array) -> jax.Array:
            if data.unlimited:
                w += normal_rows(jax.random.key(index), features, max(sizes)).max(axis=1)
            return functools.reduce(lambda w, x: jnp.inner(w @ x, x) / x.size, xs, w)

        return jax.lax.fori_loop(0, 200, trial, w)

    with precision("float64"):
        rows = {size: jnp.ones((features, size)) for size in sizes}
        w = jnp.ones((data.classes, features))
        w = w[0] if data.classes == 2 else w
        run = lambda: jax.block_until_ready(passes([rows[size] for size in sizes], w))  # noqa: E731
        run()
        return timed(run).cpu / 200


def cold_start(work: Work) -> float:
    """The command's CPU seconds, imports included, until its first trials end with no cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _UNTIL_FIRST_TRIAL, "sweep", *shlex.split(work.command)]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        printed = subprocess.check_output([*command, "--out", f"{folder}/out"], env=environment)
    return float(printed.split(b"CPU")[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", help="the end of one sweep's name, such as 100 or digits")
    options = parser.parse_args()
    for name, work in works().items():
        if options.only and not name.endswith(options.only):
            continue
        sweep(work, 0, 1)
        runners = {
            "peer": (functools.partial(peer, work), work.peer_trials),
            "ours": (functools.partial(sweep, work), work.trials),
        }
        theirs, ours = take_turns(runners, options.rounds).values()
        error = np.sqrt(ours.variance / ours.trials + theirs.variance / theirs.trials)
        print(
            f"{name}: {1e3 * ours.seconds:.2f} ms of CPU a trial against scikit-learn's "
            f"{1e3 * theirs.seconds:.1f}, which is {theirs.seconds / ours.seconds:.1f} ×; "
            f"{ours.seconds / floor_seconds(work):.1f} × the floor; the means differ by at most "
            f"{np.abs((ours.mean - theirs.mean) / error).max():.1f} standard errors; "
            f"{cold_start(work):.1f} CPU seconds from a cold start to the first trial",
            flush=True,
        )


if __name__ == "__main__":
    main()
