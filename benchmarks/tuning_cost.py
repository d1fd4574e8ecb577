"""What `jgibbs tune` costs on real problems, against a sweep of eight thresholds.

Run as `python -m benchmarks.tuning_cost [PROBLEM ...]`, with JGIBBS_DATA set. Each command runs at
its defaults in a new process with an empty cache, so its time includes imports, compiling and the
figure. A single tuned threshold is then held against the sweep's best, on that sweep's own trials.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import jgibbs as jg
from benchmarks.common import data_folder

THRESHOLDS = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
PROBLEMS = {  # a sweep would otherwise take four values of λ
    "banana": "banana.csv --model mlp --lam 1",
    "susy8": "susy8.csv --model mlp --hidden 8 --lam 3",
    "banking20": "embeddings/banking20.npz --per class",
    "banking20-large": "embeddings/banking20.npz --n 100 --lam 4 --per class",
}


def cpu_seconds(command: str, problem: str, out: Path, *options: str) -> float:
    file, *settings = problem.split()
    arguments = [command, str(data_folder() / file), *settings, *options, "--out", str(out)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        program = [sys.executable, "-m", "jgibbs", *arguments]
        subprocess.run(program, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def against_sweep(problem: str, threshold: float, seconds: float, out: Path) -> str:
    def sweep(values: list[float]) -> float:
        return cpu_seconds("sweep", problem, out, "--threshold", ",".join(map(repr, values)))

    peer = sweep(THRESHOLDS)
    best = jg.load(out)["risk"].squeeze().idxmin("threshold").item()
    sweep(sorted({*THRESHOLDS, threshold}))  # the stored sweep grows by one cell
    gap = jg.difference(jg.load(out), {"threshold": threshold}, {"threshold": best})
    return (
        f"{seconds / peer:.2f} times the sweep's {peer:.0f}. The risk at T = {threshold:.3g} less "
        f"that at its best, {best:g}, is {gap['risk'].item():+.5f} ± {gap['risk_se'].item():.5f}"
    )


def against_one_threshold(tuned: dict) -> str:
    gaps = tuned["minus_tuned"]["one threshold"]
    parts = [f"{k} {-gaps[k]:+.4f} ± {gaps[f'{k}_se']:.4f}" for k in ("risk", "error_rate")]
    return f"less the best single threshold, {tuned['best_single']:.3g}: {', '.join(parts)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS, help=", ".join(PROBLEMS))
    for name in parser.parse_args().problems:
        with tempfile.TemporaryDirectory() as folder:
            seconds = cpu_seconds("tune", PROBLEMS[name], Path(folder, "tune"))
            tuned = json.loads(Path(folder, "tune", "tuned.json").read_text())
            if tuned["best_single"] is None:
                found = PROBLEMS[name], tuned["threshold"], seconds, Path(folder, "sweep")
                outcome = against_sweep(*found)
            else:
                outcome = against_one_threshold(tuned)
        print(f"{name}: {seconds:.0f} CPU s at {tuned['trials']} trials, {outcome}", flush=True)


if __name__ == "__main__":
    main()
