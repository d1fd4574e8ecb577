"""The time and memory of the whole `jgibbs fit` command, verdict included, as a table grows.

python -m benchmarks.fit_scaling [--classes 2] [--labels 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier as Peer

from benchmarks.common import timed
from jgibbs.estimators import SelfTrainingClassifier

ROWS, FEATURES = (10_000, 100_000), 50


def draw(rows: int, classes: int, labels: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    means = 0.25 * rng.normal(size=(classes, FEATURES))
    y = np.arange(rows) % classes
    x = rng.normal(size=(rows, FEATURES)) + means[y]
    return x, np.where(np.arange(rows) < labels, y, -1)


def run_command(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak GB of a new process, with nothing compiled before."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame = pd.DataFrame(x.round(6)).add_prefix("x").assign(label=np.where(y < 0, None, y))
        frame.to_csv(folder / "table.csv", index=False)
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "jgibbs", "fit", folder / "table.csv", "--out", folder / "out"],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("jgibbs fit failed")
        return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--labels", type=int, default=100)
    options = parser.parse_args()
    tables = {rows: draw(rows, options.classes, options.labels) for rows in ROWS}
    # The commands come first, since a child's peak memory starts from its parent's.
    columns = ["command s", "command CPU s", "command GB"]
    frame = pd.DataFrame([run_command(*table) for table in tables.values()], list(ROWS), columns)
    for rows, (x, y) in tables.items():
        fit = SelfTrainingClassifier().fit
        frame.loc[rows, "first fit s"] = timed(fit, x, y).wall
        warm = min((timed(fit, x, y) for _ in range(3)), key=lambda run: run.wall)
        frame.loc[rows, ["warm fit s", "warm fit CPU s"]] = warm.wall, warm.cpu
        frame.loc[rows, "scikit-learn s"] = timed(Peer(LogisticRegression()).fit, x, y).wall
    frame.loc["ratio"] = frame.iloc[1] / frame.iloc[0]
    print(frame.round(2).to_string())


if __name__ == "__main__":
    main()
