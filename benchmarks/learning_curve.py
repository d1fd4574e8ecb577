"""What more values of n cost in compiling: a learning curve, and a second size in one process."""

import os
import resource
import subprocess
import sys
import tempfile

import jax

import jgibbs as jg
from benchmarks.common import timed


def from_an_empty_cache(sizes: str) -> float:
    """The CPU seconds of the whole command."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jgibbs", "sweep", "logistic", "--n", sizes, "--lam", "4"]
        environment, before = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}, used()
        subprocess.run(
            [*command, "--out", f"{folder}/out"], env=environment, check=True, capture_output=True
        )
    return used() - before


def main() -> None:
    curve, alone = (from_an_empty_cache(sizes) for sizes in ("10,20,40,80,160", "160"))
    print(f"five sizes: {curve:.1f} CPU s, which is {curve / alone:.2f} × the largest alone")
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, _, **__: events.append(name))
    for n in (50, 60):
        events.clear()
        experiment = jg.Experiment(jg.GaussianMixture(), jg.Logistic(), n=n, lam=4)
        seconds = timed(jg.sweep, experiment, progress=False).cpu
        compiled = sum("backend_compile" in name for name in events)
        print(f"n = {n}: {seconds:.1f} CPU s, and {compiled} programs compiled")


if __name__ == "__main__":
    main()
