"""What the benchmarks share: a clock, and the folder of real data sets."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Timed(NamedTuple):
    """A call's value, its wall seconds, and its CPU seconds over all threads."""

    value: Any
    wall: float
    cpu: float


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Timed:
    wall, cpu = time.perf_counter(), time.process_time()
    value = function(*args, **kwargs)
    return Timed(value, time.perf_counter() - wall, time.process_time() - cpu)


def data_folder() -> Path:
    if "JGIBBS_DATA" not in os.environ:
        raise SystemExit("Set JGIBBS_DATA to the folder of real data sets")
    return Path(os.environ["JGIBBS_DATA"])
